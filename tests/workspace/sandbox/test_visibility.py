import errno
import os
import sys
import threading
from pathlib import Path

import pytest

from tests.workspace.sandbox.support import commit_files, run_on_host, wait_for_result, write_files
from workbench.policy.secrets import is_secret
from workbench.workspace.sandbox.linux import other_projects
from workbench.workspace.sandbox.linux.index.inotify import Inotify
from workbench.workspace.sandbox.linux.index.tree_index import TreeIndex
from workbench.workspace.sandbox.linux.registry_credentials import redact_registry_credentials
from workbench.workspace.sandbox.spec import SandboxError

# Prints the file once its mask is in place, or after a timeout.
READ_WHEN_MASKED = """
echo started
until test -e /tmp/continue; do sleep 0.01; done
for i in $(seq 2000); do test -s {0} || break; sleep 0.01; done; cat {0}
"""


@pytest.fixture(params=["run_live", "run_trial"])
def run_script(request, create_shell):
    return lambda script, **options: getattr(create_shell(**options), request.param)(script)


def test_secret_files_are_unreadable_at_any_depth(run_script, project):
    names = [".env", "a/b/c/d/e/server.pem", "node_modules/x/.env", "deploy/.ssh/config"]
    write_files(project, dict.fromkeys(names, "SECRET") | {".env.example": "public"})
    result = run_script(f"chmod -R u+r .; cat .env.example {' '.join(names)}")
    assert "SECRET" not in result.text
    assert "public" in result.text
    assert set(result.command.wait_for_exit().opened_masks) == {
        f"{project}/{name}".removesuffix("/config") for name in names
    }


def test_denied_paths_are_unreadable(run_script, project):
    write_files(project, {"exports/data.csv": "SECRET", "elsewhere/data.csv": "SECRET"})
    options = {"is_hidden": lambda path: "/exports/" in path, "hidden_paths": [project / "elsewhere"]}
    assert run_script("cat exports/data.csv elsewhere/data.csv", **options).text == (
        "cat: exports/data.csv: No such file or directory\ncat: elsewhere/data.csv: No such file or directory\n"
    )


def test_hidden_paths_open_as_empty_unless_git_could_commit_the_blank(create_shell, project):
    commit_files(project, {".gitignore": ".env\n", "test.key": "SECRET", "exports/a/test_data.py": "SECRET"})
    write_files(project, {".env": "SECRET", "untracked.key": "SECRET"})
    shell = create_shell(is_hidden=lambda path: "/exports/" in path or is_secret(path))
    script = "cat .env untracked.key test.key exports/a/test_data.py | tr -d '\\n'; git status --short"
    assert shell.run_trial(script).text == "?? untracked.key\n"
    assert shell.run_live(script).text.splitlines()[:3] == [
        f"cat: {name}: Permission denied" for name in ("untracked.key", "test.key", "exports/a/test_data.py")
    ]
    run_on_host("git add -f .env", project)
    assert shell.run_live("cat .env").text == "cat: .env: Permission denied\n"


def test_trial_sees_toolchains_but_no_other_project_outside_home(create_shell):
    """The checkout of this project stands for another project, and its interpreter for a toolchain."""
    source = Path(__file__).resolve()
    if other_projects._SYSTEM_NAMES.intersection(source.parts[1:2]):
        pytest.skip("the checkout is not under a directory such as /srv or /work")
    script = f"{sys.executable} -c 'import msgspec; print(1)'; test -e {source} && echo visible"
    shell = create_shell()
    assert shell.run_trial(script).text == "1\n"
    assert shell.run_live(script).text == "1\nvisible\n"
    assert create_shell(extra_directories=[source.parent]).run_trial(script).text == "1\nvisible\n"


def test_the_parent_of_a_workspace_in_a_system_directory_counts_as_a_project_directory():
    directories = other_projects.list_project_directories([Path("/usr/bin/app"), Path("/usr/app"), Path("/app")])
    assert "/usr/bin" in directories
    assert not {"/", "/usr"} & set(directories)


def test_home_shows_only_toolchains(run_script, home, monkeypatch):
    private_names = ["Documents/tax.txt", "code/other/main.py", ".cargo/credentials.toml", ".config/git/credentials"]
    write_files(home, dict.fromkeys(private_names, "SECRET") | {"sdk/lib/data": "library", "sdk/bin/tool": "cat $1"})
    (home / "sdk/bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "sdk/bin"), prepend=os.pathsep)
    result = run_script(f"tool ~/sdk/lib/data; cd; cat {' '.join(private_names)}; touch new sdk/bin/new")
    assert result.text.startswith("library")
    assert "SECRET" not in result.text
    assert not list(home.rglob("new"))


def test_workspace_inside_a_hidden_directory_is_visible(run_script, home):
    write_files(home, {"data/worktree/file": "visible", "data/database": "SECRET"})
    result = run_script("cat file ../database", root=home / "data/worktree", hidden_paths=[home / "data"])
    assert result.text == "visiblecat: ../database: No such file or directory\n"


def test_workspace_containing_home_is_refused(create_shell, home):
    with pytest.raises(SandboxError, match="contains the home directory"):
        create_shell(root=home)


def test_package_caches_are_private_and_separate_for_trials(create_shell, home):
    write_files(home, {".cargo/registry/existing": "host "})
    shell = create_shell()
    shell.run_and_close_trial("printf trial > ~/.cargo/registry/new")
    assert shell.run_trial("cat ~/.cargo/registry/*").text == "host trial"
    assert shell.run_live("cat ~/.cargo/registry/*").text == "host "
    assert not (home / ".cargo/registry/new").exists()


def test_no_phantom_entries(run_script, project):
    write_files(project, {"file": ""})
    assert run_script("ls -A").text == "file\n"


@pytest.mark.parametrize("has_watches", [True, False])
def test_secrets_added_or_moved_later_are_hidden(create_shell, project, monkeypatch, has_watches):
    def reject_watch(self, directory):
        raise OSError(errno.ENOSPC, "No space left on device")

    if not has_watches:
        monkeypatch.setattr(Inotify, "add_watch", reject_watch)
    write_files(project, {"old/deep/.env": "SECRET"})
    shell = create_shell()
    shell.run_live("mv old .git")
    write_files(project, {"new/deep/.env": "SECRET", ".git/deep/id_rsa": "SECRET"})
    assert shell.run_live("cat new/deep/.env .git/deep/{.env,id_rsa}").text == ""


def test_directory_that_makes_a_file_secret_cannot_be_renamed(create_shell, project):
    write_files(project, {".docker/config.json": "SECRET"})
    assert "busy" in create_shell().run_live("mv .docker plain").text


def test_secret_saved_by_rename_is_hidden_from_a_running_job(create_shell, project):
    write_files(project, {".env": "SECRET", "saved": "SECRET"})
    shell = create_shell()
    job = shell.start_live(READ_WHEN_MASKED.format(".env"))
    (project / "saved").replace(project / ".env")
    (shell.sandbox.temporary_directory / "continue").touch()
    assert wait_for_result(job).text == "started\n"


def test_command_can_read_a_secret_file_that_it_created(shell):
    assert shell.run_live("printf own > test.key; sleep 0.2; cat test.key; rm test.key").text == "own"


def test_secret_added_by_the_user_is_hidden_from_a_running_trial(create_shell, project):
    shell = create_shell()
    job = shell.start_trial(READ_WHEN_MASKED.format("deep/.env"))
    write_files(project, {"deep/.env": "SECRET"})
    (shell.sandbox.temporary_directory / "continue").touch()
    assert wait_for_result(job).text == "started\n"
    assert job.command.hidden_paths == {str(project / "deep/.env")}


def test_command_waits_for_the_scan_for_secrets(create_shell, project, monkeypatch):
    write_files(project, {"deep/.env": "SECRET"})
    scan_may_start = threading.Event()
    run_updates = TreeIndex._run_updates
    monkeypatch.setattr(TreeIndex, "_run_updates", lambda index: scan_may_start.wait() and run_updates(index))
    shell = create_shell()
    assert not shell.sandbox.wait_for_scan(0)
    threading.Timer(0.3, scan_may_start.set).start()
    assert shell.run_trial("cat deep/.env").text == ""


def test_tracked_npmrc_keeps_its_settings(run_script, project):
    commit_files(project, {".npmrc": "ignore-scripts=true\n//registry.test/:_authToken=SECRET\n", "test.key": "SECRET"})
    result = run_script("cat .npmrc; git status --short; git diff")
    assert result.text == f"ignore-scripts=true\n{'#' * 34}\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"_auth = abc\r\nfund=false\r\n", b"###########\r\nfund=false\r\n"),
        (b"//r.test/:_password=x\n", b"#####################\n"),
        (b"//r.test/:_authToken=${NPM_TOKEN}\n", b"//r.test/:_authToken=${NPM_TOKEN}\n"),
        (b"registry=https://u:p@r.test/\n", b"registry=https://r.test/    \n"),
        (b"@scope:registry=https://r.test/@scope\n", b"@scope:registry=https://r.test/@scope\n"),
    ],
)
def test_npmrc_redaction(content, expected):
    assert redact_registry_credentials(content) == expected
