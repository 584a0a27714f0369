"""A long reply is read in batches, each of which takes all the data that has arrived."""

import shutil
import ssl
import subprocess

import pytest

from tests.support.client_harness import ClientHarness
from tests.support.model_server import ModelServer, RawStream
from workbench.core.events import TextDelta
from workbench.providers.client import Client

CONTENT = b'data: {"choices": [{"delta": {"content": "x"}}]}\n\n'
CERTIFICATE_COMMAND = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
)


def send_separate_records(handler, chunks):
    for chunk in chunks:
        handler.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))


@pytest.fixture
def tls_server(tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    subprocess.run(CERTIFICATE_COMMAND.split(), cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate.pem"))
    monkeypatch.setenv("no_proxy", "*")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    server = ModelServer()
    monkeypatch.setattr(server.RequestHandlerClass, "send_chunks", send_separate_records)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    with server:
        yield server


def test_a_batch_contains_every_tls_record_that_has_arrived(tls_server):
    token_count = 1000
    tls_server.script(RawStream(CONTENT * token_count + b"data: [DONE]\n\n", chunk_size=len(CONTENT)))

    with Client(tls_server.model("custom")) as client:
        harness = ClientHarness(client, None)
        assert harness.ask().message.text == "x" * token_count

    assert len(harness.filter_events(TextDelta)) < token_count / 4
