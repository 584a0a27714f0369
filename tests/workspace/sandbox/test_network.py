import hashlib
import json
import shutil
import socket
import ssl
import subprocess
import threading
import zipfile

import pytest

from tests.workspace.sandbox.support import (
    commit_files,
    run_on_host,
    serve_directory,
    wait_for_result,
    wait_until,
    write_files,
)
from workbench.workspace.sandbox.proxy import http
from workbench.workspace.sandbox.proxy.connections import ConnectionServer
from workbench.workspace.sandbox.proxy.destination import Destination
from workbench.workspace.sandbox.proxy.server import NetworkPolicy, ProxyServer

ALLOW_ALL = NetworkPolicy(lambda destination: True)
HTTPS_URL = "https://site.test"
CURL_PROTOCOLS = pytest.mark.parametrize(
    "curl", ["curl -sSf", "curl -sSf --proxytunnel", "curl -sSf --socks5-hostname ${http_proxy#*//}"]
)


@pytest.fixture
def site(tmp_path):
    write_files(tmp_path / "site", {"page": "content"})
    return tmp_path / "site"


@pytest.fixture
def address(site):
    with serve_directory(site) as address:
        yield address


@pytest.fixture
def upstream_proxies(site, project):
    """Serve `site` as HTTPS_URL behind an upstream proxy. The workspace has the certificate as `ca.crt`."""
    require_program("openssl", "version")
    options = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=DNS:site.test"
    run_on_host(f"openssl req -x509 {options} -keyout ../tls-key -out {project}/ca.crt 2>&1", site)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(project / "ca.crt", site.parent / "tls-key")
    with serve_directory(site, tls_context=context) as address:
        yield {"https": f"http://{address}"}


def require_program(name, version_argument="--version"):
    if not shutil.which(name) or subprocess.run([name, version_argument], capture_output=True).returncode:
        pytest.skip(f"{name} is not installed")


@CURL_PROTOCOLS
def test_allowed_host_is_decided_once(shell, address, curl):
    destinations = []
    policy = NetworkPolicy(lambda destination: destinations.append(str(destination)) is None)
    result = shell.run_trial(f"{curl} {address}/page {address}/page; {curl} -d ' posted' {address}", policy)
    assert result.text == "contentcontent posted"
    assert destinations == [address]
    assert result.command.list_refused_destinations() == []


@CURL_PROTOCOLS
def test_refused_host_is_reported_for_its_own_command(shell, address, curl):
    other_job = shell.start_live("sleep 999", ALLOW_ALL)
    result = shell.run_live(f"{curl} {address}/page || true", NetworkPolicy(lambda destination: False))
    assert "content" not in result.text
    assert list(map(str, result.command.list_refused_destinations())) == [address]
    assert other_job.command.list_refused_destinations() == []


def test_each_host_in_one_client_is_decided(shell, site, address):
    with serve_directory(site, "127.0.0.3") as other_address:
        policy = NetworkPolicy(lambda destination: destination.host == "127.0.0.2")
        result = shell.run_live(f"curl -s {address}/page {other_address}/page", policy)
    assert result.text == f"contentThe sandbox blocked a connection to {other_address}.\n"


def test_connection_waits_for_the_decision(shell, address):
    answered = threading.Event()
    job = shell.start_live(f"curl -s {address}/page", NetworkPolicy(lambda destination: answered.wait()))
    wait_until(job.command.list_refused_destinations)
    answered.set()
    assert wait_for_result(job).text == "content"


def test_no_route_except_through_the_proxy(shell, address):
    assert shell.run_trial(f"curl -s {address}/page").exit_status == 7
    assert shell.run_live(f"curl -s --noproxy '*' {address}/page", ALLOW_ALL).exit_status == 7


def test_users_loopback_is_unreachable(shell, site):
    with serve_directory(site, "127.0.0.1") as address:
        assert shell.run_live(f"curl -s {address}/page", ALLOW_ALL).exit_status == 7
        assert "blocked" in shell.run_live(f"curl -s --noproxy '' {address}/page", ALLOW_ALL).text


@CURL_PROTOCOLS
@pytest.mark.parametrize("scheme", ["http", "socks5h"])
def test_upstream_proxy_is_used(shell, address, cleanup, curl, scheme):
    destinations = []
    policy = NetworkPolicy(lambda destination: destinations.append(str(destination)) is None)
    upstream = ProxyServer(socket.create_server(("127.0.0.1", 0)), policy)
    cleanup.callback(upstream.close)
    proxies = {"all": f"{scheme}://127.0.0.1:{upstream.port}"}

    bypassing_policy = NetworkPolicy(ALLOW_ALL.is_allowed, proxies | {"no": "127.0.0.2"})
    assert (shell.run_live(f"{curl} {address}/page", bypassing_policy).text, destinations) == ("content", [])
    proxied_policy = NetworkPolicy(ALLOW_ALL.is_allowed, proxies)
    assert (shell.run_live(f"{curl} {address}/page", proxied_policy).text, destinations) == ("content", [address])


def test_upstream_credentials_reach_only_the_upstream_proxy(shell, address, cleanup, monkeypatch):
    headers = []
    listener = socket.create_server(("127.0.0.1", 0))
    upstream = ConnectionServer(listener, lambda client: headers.extend(http.read_head(client)))
    cleanup.callback(upstream.close)
    url = f"http://user:p%40ss@127.0.0.1:{upstream.port}"
    monkeypatch.setenv("HTTPS_PROXY", url)
    result = shell.run_live(f"env; curl -sp {address}", NetworkPolicy(ALLOW_ALL.is_allowed, {"https": url}))
    assert "Proxy-Authorization: Basic dXNlcjpwQHNz" in headers
    assert "p%40ss" not in result.text


@pytest.mark.parametrize("request_head", [b"nonsense", b"GET /path HTTP/1.1", b"CONNECT a.test:99999 HTTP/1.1"])
def test_malformed_request_is_rejected(cleanup, request_head):
    proxy = ProxyServer(socket.create_server(("127.0.0.1", 0)), NetworkPolicy(lambda destination: False))
    cleanup.callback(proxy.close)
    with socket.create_connection(("127.0.0.1", proxy.port)) as client:
        client.sendall(request_head + b"\r\n\r\n")
        assert http.read_head(client)[0] == "HTTP/1.1 400 Bad Request"


@pytest.mark.parametrize(
    ("host", "expected"), [("Example.TEST.", "example.test"), ("127.1", "127.0.0.1"), ("::ffff:7f00:2", "127.0.0.2")]
)
def test_host_normalization(host, expected):
    assert Destination.parse(host, 80).host == expected


@pytest.mark.parametrize("host", ["", "a b", "a\x1b[0m", "a.test\r\nHeader: x"])
def test_invalid_host(host):
    with pytest.raises(ValueError):
        Destination.parse(host, 80)


def test_https_is_tunnelled_with_its_certificate_checked(shell, site, upstream_proxies):
    commit_files(site / "library", {"file": "cloned "})
    run_on_host("git update-server-info", site / "library")
    policy = NetworkPolicy(lambda destination: True, upstream_proxies)
    clone = f"GIT_SSL_CAINFO=$PWD/ca.crt git clone -q {HTTPS_URL}/library/.git /tmp/x; cat /tmp/x/file"
    script = f'{clone}; curl -s --cacert ca.crt {HTTPS_URL}/page; curl -s {HTTPS_URL}/page; echo " $?"'
    assert shell.run_trial(script, policy).text == "cloned content 60\n"  # curl's status for an untrusted certificate


def test_go_downloads_a_module_over_https(shell, project, site, upstream_proxies):
    require_program("go", "version")
    module = "example.test/sample"
    write_files(site / module / "@v", {"v1.0.0.info": '{"Version": "v1.0.0"}', "v1.0.0.mod": f"module {module}\n"})
    with zipfile.ZipFile(site / module / "@v/v1.0.0.zip", "w") as archive:
        archive.writestr(f"{module}@v1.0.0/sample.go", "package sample")
    write_files(project, {"go.mod": f"module app\nrequire {module} v1.0.0\n"})
    variables = f"SSL_CERT_FILE=$PWD/ca.crt GOPROXY={HTTPS_URL} GOSUMDB=off GOTOOLCHAIN=local"
    script = f"{variables} go mod download {module} && cat ~/go/pkg/mod/{module}@v1.0.0/sample.go"
    assert shell.run_trial(script, NetworkPolicy(lambda destination: True, upstream_proxies)).text == "package sample"


def test_npm_asks_at_its_first_connection_and_waits_for_the_answer(shell, project, site, upstream_proxies):
    require_program("npm")
    write_files(site, {"-/ping": "{}"})
    write_files(project, {".npmrc": f"registry={HTTPS_URL}\ncafile={project}/ca.crt\nfetch-retries=0\n"})
    destinations, answered = [], threading.Event()
    policy = NetworkPolicy(
        lambda destination: destinations.append(str(destination)) or answered.wait(60), upstream_proxies
    )
    job = shell.start_live("npm ping", policy)
    wait_until(lambda: destinations)
    assert job.command.wait_for_exit(0) is None
    answered.set()
    assert "PONG" in wait_for_result(job).text
    assert destinations == ["site.test:443"]


def test_git_fetches(shell, site, address):
    commit_files(site / "library", {"file": "cloned"})
    run_on_host("git update-server-info", site / "library")
    assert (
        shell.run_live(f"git clone -q http://{address}/library/.git /tmp/x; cat /tmp/x/file", ALLOW_ALL).text
        == "cloned"
    )


@pytest.mark.parametrize("installer", ["pip", "uv pip"])
def test_python_package_installs(shell, site, address, installer):
    require_program(installer.split()[0])
    (site / "sample").mkdir()
    with zipfile.ZipFile(site / "sample/sample-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("sample.py", "installed")
        wheel.writestr("sample-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n")
        wheel.writestr("sample-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("sample-1.0.dist-info/RECORD", "")
    script = f"{installer} install --index-url http://{address} --target packages sample && cat packages/sample.py"
    assert shell.run_trial(f"PIP_CONFIG_FILE=/dev/null {script}", ALLOW_ALL).text.endswith("installed")


def test_npm_install_is_one_dependency_change(shell, project, site, address):
    require_program("npm")
    manifest = {"name": "sample", "version": "1.0.0"}
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"http://{address}/sample.tgz"}}}
    metadata = {"name": "sample", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    write_files(site, {"sample": json.dumps(metadata), "package/package.json": json.dumps(manifest)})
    run_on_host("tar czf sample.tgz package", site)
    write_files(project, {"package.json": "{}", ".npmrc": f"registry=http://{address}\naudit=false\n"})
    result = shell.run_trial("npm install sample", ALLOW_ALL)
    assert [change.path.name for change in result.write_set.changes] == ["package-lock.json", "package.json"]
    [dependency] = result.write_set.dependencies
    result.overlay.apply_changes(dependency.changes)
    assert json.loads((project / "node_modules/sample/package.json").read_text()) == manifest


def test_cargo_fetches(shell, project, site, address):
    require_program("cargo")
    package = '[package]\nname = "{}"\nversion = "1.0.0"\n'
    write_files(site, {"sample-1.0.0/Cargo.toml": package.format("sample"), "sample-1.0.0/src/lib.rs": ""})
    run_on_host("tar czf sample.crate sample-1.0.0", site)
    checksum = hashlib.sha256((site / "sample.crate").read_bytes()).hexdigest()
    entry = {"name": "sample", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    config = {"dl": f"http://{address}/{{crate}}.crate"}
    write_files(site, {"config.json": json.dumps(config), "sa/mp/sample": json.dumps(entry)})
    manifest = package.format("app") + '[dependencies]\nsample = { version = "1", registry = "local" }\n'
    write_files(project, {"Cargo.toml": manifest, "src/lib.rs": ""})
    registry = f"export CARGO_REGISTRIES_LOCAL_INDEX=sparse+http://{address}/"
    assert shell.run_live(f"{registry}; cargo fetch", ALLOW_ALL).exit_status == 0
    assert shell.run_live(f"{registry}; cargo check --offline").exit_status == 0
