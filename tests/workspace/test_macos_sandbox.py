"""The macOS profile's text. No test here runs sandbox-exec."""

from contextlib import closing
from pathlib import Path

import pytest

from tests.support.session_harness import write_files
from workbench.tools.shell import ShellTools
from workbench.workspace.sandbox.macos import backend
from workbench.workspace.sandbox.macos.profile import ProfileSpec, build_profile
from workbench.workspace.sandbox.spec import SandboxError
from workbench.workspace.workspace import Workspace


@pytest.fixture
def seatbelt(project):
    with closing(backend.SeatbeltBackend(ShellTools(Workspace(project)).sandbox)) as seatbelt:
        yield seatbelt


def test_profile_quotes_paths_and_puts_denials_last():
    root = Path('/w "x"')
    profile = build_profile(ProfileSpec(root, Path("/t"), [root / ".git"], [root / "a/.env"], [".omd"]))
    assert profile.split("\n")[-6:] == [
        r'(allow file-read* file-write* (subpath "/w \"x\"") (subpath "/t"))',
        r'(deny file-write* (subpath "/w \"x\"/.git"))',
        r'(deny file-write* (require-all (subpath "/w \"x\"") (regex "^/w\\ \"x\"/(.*/)?\\.[oO][mM][dD](/|$)")))',
        r'(deny file-read* file-write* (subpath "/w \"x\"/a/.env"))',
        r'(deny file-write-unlink (literal "/w \"x\""))',
        r'(deny file-write-unlink (literal "/w \"x\"/a"))',
    ]


def test_profile_allows_the_user_temporary_directory_terminals_and_java():
    profile = build_profile(
        ProfileSpec(Path("/w"), Path("/t"), [Path("/w/.git")], []), Path("/private/var/folders/a/T")
    )
    assert profile.index('(allow file-write* (subpath "/private/var/folders/a/T"))') < profile.index(
        "(deny file-write*"
    )
    assert '(regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")' in profile
    assert '(allow sysctl-write (sysctl-name "kern.grade_cputype"))' in profile


def test_secrets_are_hidden_and_the_missing_target_of_a_protected_symlink_is_read_only(seatbelt, project, home):
    write_files(project, {"a/.env": "", ".git/config": "", "source.py": ""})
    write_files(home, {".ssh/id": ""})
    (project / ".mcp.json").symlink_to("servers.json")
    spec = seatbelt.build_profile_spec()
    assert {project / "a/.env", home.resolve() / ".ssh"} <= set(spec.hidden)
    assert spec.read_only == {project / name for name in (".git", ".mcp.json", "servers.json")}


def test_too_many_guarded_paths_are_an_error(seatbelt, project, monkeypatch):
    monkeypatch.setattr(backend, "MAX_GUARDED_PATHS", 0)
    write_files(project, {".env": ""})
    with pytest.raises(SandboxError, match="cannot guard"):
        seatbelt.build_profile_spec()
