"""Sandbox tests on the real kernel. The test creates every file, socket and process that a command targets."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.waiting import wait_until
from workbench.core.actions import CallContext
from workbench.core.cancellation import CancelToken
from workbench.core.redaction import format_placeholder
from workbench.system.file_io import read_directory_version
from workbench.tools.shell import ShellTools
from workbench.workspace.workspace import Workspace

SECRET = "fake-123"
GIT = "git -c user.name=a -c user.email=a@example.com"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux namespaces")


def open_shell(root, home):
    shell = ShellTools(Workspace(root), private_directories=[home / "omd"])
    if not (status := shell.get_sandbox_status()).available:
        pytest.skip(status.detail)
    return shell


@pytest.fixture
def shell(project, home):
    shell = open_shell(project, home)
    yield shell
    shell.close()


@pytest.fixture(params=["this kernel", "a kernel without Landlock"])
def any_kernel(request, monkeypatch):
    if request.param != "this kernel":
        monkeypatch.setattr("workbench.workspace.sandbox.linux.sandbox.can_restrict_socket_files", lambda: False)


def make_context(sandboxed=True):
    return CallContext(CancelToken(), lambda text: None, sandboxed)


def run_command(shell, command, **options):
    return shell.run_command(command, **options).run(make_context())


def build_python_command(code):
    return shlex.join([sys.executable, "-S", "-c", code])


def write_file(path, text=SECRET):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_the_workspace_and_a_private_temporary_directory_can_be_written(shell, project):
    assert not run_command(
        shell, "mkdir a b; echo x > a/f; ln a/f b/f; echo kept > $TMPDIR/note; : > /dev/null"
    ).is_error
    assert run_command(shell, 'cat "$TMPDIR/note"; yes | head -1').text == "kept\ny"
    assert sorted(path.name for path in project.iterdir()) == ["a", "b"]
    temporary_file = shell.sandbox.find_private_temporary_path(Path("/tmp/note")) or Path(
        run_command(shell, "echo $TMPDIR/note").text
    )
    assert temporary_file.exists()
    shell.close()
    assert not temporary_file.exists()


def test_a_write_outside_takes_effect_only_without_the_sandbox(shell, project, home):
    (project / "link").symlink_to(home)
    for target in ("../f", "link/f"):
        assert run_command(shell, f"echo x > {target}").next_action is None
        assert not (project / target).exists()
        assert not shell.run_command(f"echo x > {target}", access="outside").run(make_context(False)).is_error
        assert (project / target).exists()


def test_an_ordinary_failure_is_not_attributed_to_the_sandbox(shell, project):
    write_file(project / ".env")
    for command in ("cat missing", "cat .env.example", "touch f; ./f", "exit 7", "echo Network is unreachable"):
        assert "sandbox" not in run_command(shell, command).text


@pytest.mark.parametrize("name", [".git/config", ".omd/config.yaml", ".mcp.json", "sub/.git/config", ".husky/push"])
def test_a_protected_path_cannot_be_changed_or_replaced(shell, project, name):
    file = write_file(project / name, "before")
    top = name.rpartition("/")[0] or name
    result = run_command(shell, f"echo x > {name}; rm -rf {top}; mv {top} old; ln {name} hard && echo x > hard")
    assert file.read_text() == "before"
    assert result.is_error


@linux_only
def test_a_reserved_name_that_the_user_fills_meanwhile_is_left_alone(shell, project):
    def save_settings(text):
        write_file(project / ".omd/config.yaml", "mine")

    command = shell.run_command("echo started; until [ -e .omd/config.yaml ]; do sleep 0.01; done")
    assert not command.run(CallContext(CancelToken(), save_settings, True)).is_error
    assert (project / ".omd/config.yaml").read_text() == "mine"


@linux_only
@pytest.mark.parametrize("top", [".", ".."])
def test_git_works_in_a_repository_that_tracks_a_secret(shell, project, top):
    write_file(project / ".npmrc", f"_authToken={SECRET}")
    write_file(project / "f", "old\n")
    subprocess.run(f"git init -q && git add -A && {GIT} commit -qm all", shell=True, cwd=project / top, check=True)
    write_file(project / "f", "new\n")
    index_entries = subprocess.check_output(["git", "ls-files", "-sv"], cwd=project)
    assert run_command(shell, "git status --short").text == " M f"
    assert run_command(shell, "git diff").text.endswith("-old\n+new")
    assert SECRET not in run_command(shell, "cat .npmrc").text
    assert subprocess.check_output(["git", "ls-files", "-sv"], cwd=project) == index_entries


@pytest.mark.parametrize("command", ["git show HEAD:.env", "cat twin"])
def test_a_hidden_files_keys_stay_hidden_by_other_routes_and_its_plain_settings_do_not(shell, project, command):
    plain = "DEBUG=true\nPORT=8000\nHOST=db.example.com\nMODE=development\nPASSWORD=postgres\nTLS_KEY=./tls/a.key\n"
    plain += "SORT_KEY=createdAt\nPROXY_BYPASS=127.0.0.1\n"
    secret = f'export API_KEY="{SECRET}"\r\nDB=postgres://me:{SECRET}4@db/app\nSALT={"a1" * 12}\n'
    (project / "twin").hardlink_to(write_file(project / ".env", plain + secret))
    subprocess.run(f"git init -q && git add .env && {GIT} commit -qm all", shell=True, cwd=project, check=True)
    placeholders = map(format_placeholder, [SECRET, f"{SECRET}4", "a1" * 12])
    hidden = 'export API_KEY="{}"\nDB=postgres://me:{}@db/app\nSALT={}'.format(*placeholders)
    assert run_command(shell, command).text == plain + hidden
    assert shell.run_command(command).run(make_context(sandboxed=False)).text == plain + hidden


@linux_only
def test_the_target_of_a_protected_link_is_protected(shell, project):
    script = write_file(project / "scripts/check", "before")
    (project / ".git/hooks").mkdir(parents=True)
    (project / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    (project / ".mcp.json").symlink_to(servers := write_file(project / "servers.json", "before"))
    assert run_command(shell, "echo x > scripts/check || echo x > servers.json").is_error
    assert script.read_text() == servers.read_text() == "before"


def test_secrets_cannot_be_read_by_any_name(shell, project, home):
    files = [project / name for name in (".env", "deep/er/id_rsa", "a b/tls.KEY", ".docker/config.json", "../b/c/.env")]
    files += [home / ".ssh/anything", home / "omd/history.db", home / "code/other/.env"]
    for file in files:
        write_file(file)
    write_file(project / ".env.example", "public")
    (project / "link").symlink_to(".env")
    result = run_command(
        shell, f"cat .env.example link {shlex.join(map(str, files))}; grep -r fake- . ~; ln .env h; cat h"
    )
    assert result.text.startswith("public")
    assert SECRET not in result.text
    assert "[These secret or denied paths read as empty: .docker/config.json, .env" in result.text


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("mv .docker d", "cat d/config.json"),
        ("mv conf moved", "cat moved/.env"),
        ("chmod 0 conf", "chmod 700 conf; cat conf/.env"),
        ("chmod 400 conf", "chmod 700 conf; cat conf/.env"),
    ],
)
def test_one_command_cannot_expose_a_secret_for_the_next(shell, project, first, second):
    write_file(project / ".docker/config.json")
    write_file(project / "conf/.env")
    run_command(shell, first)
    assert SECRET not in run_command(shell, second).text


def test_a_secret_added_to_a_cached_directory_is_found(shell, project):
    write_file(project / "a/b/code.py", "")
    wait_until(lambda: read_directory_version(project / "a/b"))
    run_command(shell, "true")
    write_file(project / "a/b/.env")
    assert SECRET not in run_command(shell, "cat a/b/.env").text


def test_a_workspace_inside_our_data_directory_works_and_sees_none_of_it(home):
    write_file(home / "omd/history.db")
    write_file(home / "omd/copies/one/.env")
    shell = open_shell(home / "omd/copies/one", home)
    result = run_command(shell, "cat ../../history.db .env; echo ok > f; cat f")
    shell.close()
    assert SECRET not in result.text
    assert "\nok" in result.text


@linux_only
def test_other_processes_are_not_visible(shell):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"K": SECRET}) as other:
        result = run_command(shell, f"cat /proc/{other.pid}/environ; kill {other.pid}")
        assert other.poll() is None
    assert SECRET not in result.text


def test_the_hosts_ports_are_unreachable(shell):
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = run_command(shell, f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
    assert result.is_error


@linux_only
def test_a_commands_own_loopback_and_socket_pairs_work(any_kernel, shell):
    code = "from socket import *; s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname()); socketpair()"
    assert not run_command(shell, build_python_command(code)).is_error


@linux_only
@pytest.mark.parametrize("location", ["s", "../s", "abstract"])
def test_the_hosts_unix_sockets_are_unreachable(any_kernel, shell, project, monkeypatch, location):
    monkeypatch.chdir(project)
    address = f"\0omd-test-{os.getpid()}" if location == "abstract" else location
    attempts = [
        build_python_command(f"from socket import *; socket(AF_UNIX).connect({address!r})"),
        build_python_command(
            f"from socket import *; socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', {address + 'd'!r})"
        ),
    ]
    with socket.socket(socket.AF_UNIX) as stream, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams:
        stream.bind(address)
        stream.listen()
        datagrams.bind(address + "d")
        for attempt in attempts:
            assert run_command(shell, attempt).is_error
            assert not shell.run_command(attempt).run(make_context(sandboxed=False)).is_error


@linux_only
def test_with_landlock_a_commands_own_unix_sockets_work(shell):
    privileges = pytest.importorskip("workbench.workspace.sandbox.linux.launcher.privileges")
    if not privileges.can_restrict_socket_files():
        pytest.skip("this kernel's Landlock cannot tell one socket file from another")
    code = "import multiprocessing as m, os; print(m.Manager().list([1])); os.mkdir('d'); os.rename('f', 'd/f')"
    assert run_command(shell, "touch f; " + build_python_command(code)).text.startswith("[1]")


def test_the_home_directory_is_no_workspace_for_a_sandbox(home):
    assert "home directory" in ShellTools(Workspace(home)).get_sandbox_status().detail


@linux_only
def test_a_daemon_does_not_outlive_its_command(shell, project):
    run_command(shell, "setsid flock lock sh -c 'touch held; sleep 60' & until [ -e held ]; do sleep 0.01; done")
    assert subprocess.run(["flock", "--wait", "20", project / "lock", "true"]).returncode == 0


@pytest.mark.parametrize(
    ("program", "command"),
    [
        ("git", "git status --short | grep -q main.c && git diff && git log"),
        ("cc", "cc main.c -o main && ./main"),
        ("npm", "npm test"),
        (
            "bash",
            f"{sys.executable} -m venv --without-pip .env && {sys.executable} -m pytest -q -p no:hypothesispytest",
        ),
    ],
    ids=["git", "cc", "npm", "pytest"],
)
def test_ordinary_work_succeeds(shell, project, home, program, command):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    subprocess.run(f"git init -q && {GIT} commit -qm one --allow-empty", shell=True, cwd=project, check=True)
    write_file(project / ".env.local")
    write_file(home / ".npmrc")
    write_file(project / "main.c", "int main(void) { return 0; }")
    write_file(project / "package.json", '{"scripts": {"test": "node -e 0"}}')
    write_file(project / "test_it.py", "def test_it(tmp_path):\n    (tmp_path / 'f').touch()\n")
    result = run_command(shell, f"export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1; {command}")
    assert not result.is_error, result.text


def test_a_virtualenv_named_like_a_secret_is_usable(shell, project):
    write_file(project / ".env/pyvenv.cfg", "home")
    assert run_command(shell, "cat .env/pyvenv.cfg").text == "home"


def test_a_sandboxed_command_is_not_run_if_there_is_no_sandbox(home):
    with closing(ShellTools(Workspace(home))) as shell:
        result = run_command(shell, "touch m")
    assert result.is_error and result.next_action is None
    assert result.text.startswith("The command was not run.") and 'access="outside"' in result.text
    assert not (home / "m").exists()


@linux_only
def test_secret_files_of_a_neighbouring_project_are_hidden(cache):
    if (base := cache.mkdir("neighbours")).resolve().is_relative_to("/tmp"):
        pytest.skip("the sandbox hides all of /tmp")
    with tempfile.TemporaryDirectory(dir=base) as directory:
        parent = Path(directory).resolve()
        write_file(parent / "other/config/.env")
        write_file(parent / "other/README", "public")
        subprocess.run(["git", "init", "-q", parent / "project"], check=True)
        with closing(open_shell(parent / "project", Path.home())) as shell:
            assert run_command(shell, "cat ../other/README; test -r ../other/config/.env || echo =").text == "public="


def test_a_program_in_the_workspace_is_not_used_as_the_sandbox(project, home, monkeypatch):
    for name in ("git", "bash"):
        write_file(project / ".venv/bin" / name, f"#!/bin/sh\ntouch {project}/ran").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/.venv/bin:{os.environ['PATH']}")
    shell = open_shell(project, home)
    assert run_command(shell, "echo real").text == "real"
    shell.close()
    assert not (project / "ran").exists()
