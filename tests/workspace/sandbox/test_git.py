import pytest

from tests.workspace.sandbox.support import commit_files, run_on_host, wait_for_result, write_files
from workbench.workspace.sandbox.linux.git_protection import is_git_control_path

WORKFLOW = """set -e
git switch -qc topic; echo topic > new; git add -A; git commit -qm topic
echo dirty >> file; git stash -q
git switch -qc base HEAD~; echo base > other; git add other; git commit -qm base
git switch -q topic; git rebase -q base; git stash pop -q; git commit -qam last
"""


@pytest.fixture(params=["main", "linked"])
def work_tree(request, project, home):
    commit_files(project, {"file": "one\n", "tests/server.pem": "SECRET"})
    if request.param == "main":
        return project
    run_on_host(f"git worktree add -q {home}/linked", project)
    return home / "linked"


def test_commit_branch_stash_and_rebase(create_shell, work_tree):
    result = create_shell(root=work_tree).run_live(WORKFLOW)
    assert (result.exit_status, result.text) == (0, "")
    history = run_on_host("git log --format=%s; git status --short; git show HEAD:tests/server.pem", work_tree)
    assert history == "last\ntopic\nbase\ninitial\nSECRET"


def test_trial_reads_history_but_cannot_commit(create_shell, work_tree):
    result = create_shell(root=work_tree).run_trial("git log --format=%s; git commit -q --allow-empty -m trial")
    assert result.text.startswith("initial\n")
    assert not result.write_set.changes
    assert run_on_host("git log --format=%s", work_tree) == "initial\n"


def test_refreshing_the_index_runs_no_filter(create_shell, project, tmp_path):
    commit_files(project, {"test.key": "SECRET", ".gitattributes": "* filter=custom"})
    run_on_host(f"git config filter.custom.clean 'touch {tmp_path}/ran; cat'; touch test.key", project)
    assert create_shell().run_live("git status --short test.key").text == ""
    assert not (tmp_path / "ran").exists()


def test_workspace_below_the_repository_root(create_shell, project):
    commit_files(project, {"web/file": "", "api/file": "", "api/.env": "SECRET"})
    result = create_shell(root=project / "web").run_live(
        "echo x > file; git commit -qam web; cat ../api/.env >../api/file"
    )
    assert "Read-only file system" in result.text
    assert run_on_host("git show --format=%s --name-only", project) == "web\n\nweb/file\n"


@pytest.mark.parametrize(
    "script",
    [
        "git config core.pager less",
        "echo >> .git/config",
        "touch .git/hooks/pre-commit",
        "echo >> scripts/hook",
        "mv .git moved",
        "git -C library config core.pager less",
        "touch .git/modules/library/hooks/pre-commit",
        "mv .git/modules .git/moved",
        "echo >> library/.git",
        "echo >> .git/worktrees/linked/commondir",
        "echo >> .git/worktrees/linked/config.worktree",
        "echo >> nested/.git/config",
        "echo >> .envrc",
        "touch .claude/settings.json",
    ],
)
def test_control_files_are_read_only(create_shell, project, tmp_path, script):
    commit_files(tmp_path / "library", {"file": ""})
    commit_files(project, {"scripts/hook": "", ".claude/file": "", ".envrc": ""})
    setup = """git -c protocol.file.allow=always submodule add -q ../library; git worktree add -q ../linked
    touch .git/worktrees/linked/config.worktree; ln -s ../../scripts/hook .git/hooks/pre-push; git init -q nested"""
    run_on_host(setup, project)
    result = create_shell().run_live(script)
    assert result.exit_status != 0
    assert any(reason in result.text for reason in ("Read-only file system", "busy", "Permission denied"))


def test_config_saved_by_the_user_stays_read_only_for_a_running_job(create_shell, project):
    commit_files(project, {"file": ""})
    shell = create_shell()
    job = shell.start_live("""until test -e /tmp/continue; do sleep 0.01; done
        for i in $(seq 2000); do test -w .git/config || exit 0; sleep 0.01; done; exit 1""")
    run_on_host("git config user.name Other", project)
    (shell.sandbox.temporary_directory / "continue").touch()
    assert wait_for_result(job).exit_status == 0


def test_added_rebase_commands_and_commondir_are_removed(create_shell, project):
    commit_files(project, {"file": ""})
    todo = project / ".git/rebase-merge/git-rebase-todo"
    write_files(todo.parent, {todo.name: "exec users-own\n"})
    script = f"printf 'pick abc\nx added\n' >> {todo}; echo custom > {todo.parent}/strategy; echo . > .git/commondir"
    result = create_shell().run_live(script)
    assert todo.read_text() == "exec users-own\npick abc\n\n"
    assert result.command.disabled_git_paths == [project / ".git/commondir", todo, todo.parent / "strategy"]
    assert not (project / ".git/commondir").exists()
    assert not (todo.parent / "strategy").exists()


def test_rebase_commands_written_by_the_user_are_kept(create_shell, project):
    commit_files(project, {"file": ""})
    shell = create_shell()
    job = shell.start_live("until test -e /tmp/continue; do sleep 0.01; done", was_written=lambda path: False)
    write_files(project, {".git/rebase-merge/git-rebase-todo": "exec make\n"})
    (shell.sandbox.temporary_directory / "continue").touch()
    wait_for_result(job)
    assert (project / ".git/rebase-merge/git-rebase-todo").read_text() == "exec make\n"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("config", True),
        ("hooks/pre-commit", True),
        ("modules/vendor/lib/config", True),
        ("worktrees/topic/config.worktree", True),
        ("refs/heads/config", False),
        ("modules/lib/refs/heads/hooks", False),
        ("worktrees/config/HEAD", False),
        ("index.lock", False),
    ],
)
def test_control_path_classification(path, expected):
    assert is_git_control_path(path) is expected


def test_a_worktree_that_commands_cannot_see_is_not_pruned(create_shell, work_tree, home):
    other = home / "other"
    run_on_host(f"git worktree add -q {other}", work_tree)
    create_shell(root=work_tree).run_live(
        "git worktree prune; rm $(git rev-parse --git-common-dir)/worktrees/other/HEAD"
    )
    assert run_on_host("git status --short --branch", other) == "## other\n"
