import pytest

from workbench.core import text
from workbench.core.approval import PermissionMode

READ_ONLY_COMMANDS = """git status --short
git --no-pager log --oneline -n 5 --graph
git log -p -3 --format='%h %s' -- f
git diff HEAD~1 HEAD
git diff --cached --stat
git show HEAD@{0}
git show HEAD:f
git blame -L 1,2 f
git grep -n a -- '*.py'
git branch -a --sort=-committerdate
git branch --list 'm*'
git -C sub ls-files
git rev-parse --abbrev-ref HEAD
git remote -v
git config --get user.name
git remote get-url origin
git symbolic-ref --short HEAD
git log @{u}..HEAD --oneline
git diff no-such-branch...HEAD
git stash list"""
SECRET_PRINTING_COMMANDS = """git show HEAD:.env
git show :.env
git show -s HEAD:./.env
git show HEAD~1
git diff
git diff HEAD~2 HEAD
git diff --stat -p
git diff --diff-filter M
git diff HEAD:f..HEAD:.env
git log -p
git log -p --graph --oneline -2
git log --patch-with-stat
git grep K
git grep -- K HEAD
git grep '(' -e K ')' HEAD
git blame .env
git -C sub diff
git status -vv
git cat-file -p HEAD:.env"""


def test_common_read_only_git_commands_are_allowed(repository, evaluate_command):
    for command in READ_ONLY_COMMANDS.split("\n"):
        assert evaluate_command(command).ruling == "allow", (command, evaluate_command(command).reason)


def test_a_tracked_secret_is_not_printed_under_any_rule_or_sandbox(leaky_repository, shell, evaluate_command):
    blob = shell("git rev-parse HEAD:.env").strip()
    for command in [*SECRET_PRINTING_COMMANDS.split("\n"), f"git show {blob[:8]}", f"git diff HEAD:f..{blob}"]:
        assert "fake-123" in shell(command), command
        assert evaluate_command(command, allow=["run_command(git *)"]).ruling == "ask", command
        assert evaluate_command(command, mode=PermissionMode.AUTO, sandbox=True).ruling == "ask", command


def test_commands_that_omit_a_tracked_secret_are_allowed(leaky_repository, evaluate_command):
    for command in ("git diff --stat", "git show", "git log -p -1", "git diff -- . ':!.env'", "git log -- .env"):
        assert evaluate_command(command).ruling == "allow", command


def test_deleted_or_renamed_secret_file_is_still_protected(leaky_repository, shell, evaluate_command):
    shell("git mv .env notes; git commit -qam move")
    for command in ("git show", "git log -p --follow notes", "git grep K HEAD~1"):
        assert evaluate_command(command).ruling == "ask", command


def test_a_secret_staged_by_the_same_command_is_detected(repository, shell, evaluate_command):
    shell("rm .gitignore")
    assert evaluate_command("git add -A && git diff --cached", allow=["run_command(git add *)"]).ruling == "ask"


@pytest.mark.parametrize(
    ("setup", "command"),
    [
        ("git config core.fsmonitor 'touch ran'", "git status"),
        ("git config diff.external 'touch ran;:'", "git diff"),
        ("git config diff.x.textconv 'touch ran; cat'; echo '* diff=x' > .gitattributes", "git log -p"),
        ("git config filter.x.clean 'touch ran; cat'; echo '* filter=x' > .gitattributes", "git diff"),
        ("printf '[core]\\nfsmonitor=touch ran' > more; git config include.path ../more", "git ls-files -m"),
        (
            "mkdir h; echo 'touch ran' > h/post-index-change; chmod +x h/*; git add f; git config core.hooksPath h;"
            "touch -t 200101010000 f",
            "git status",
        ),
        (
            "git clone -q . inner; git add inner; git -C inner config core.fsmonitor 'touch ../ran'",
            "git status",
        ),
        (
            "git clone -q --bare . b; git -C b config diff.external 'touch ../ran;:'",
            "cd b && git diff HEAD~1 HEAD",
        ),
    ],
)
def test_configured_programs_require_approval_and_analysis_does_not_run_them(
    repository, project, shell, evaluate_command, setup, command
):
    shell(f"echo e >> f; {setup}")
    decision = evaluate_command(command)
    assert (decision.ruling, decision.read_only, (project / "ran").exists()) == ("ask", False, False)
    shell(command)
    assert (project / "ran").exists()


def test_git_lfs_and_user_config_are_trusted(repository, shell, evaluate_command):
    shell("git config filter.lfs.clean 'git-lfs clean -- %f'; git config --global core.pager delta")
    assert evaluate_command("git status").ruling == "allow"


def test_a_token_in_a_remote_url_is_a_secret(repository, shell, evaluate_command):
    shell("git remote add origin https://user:fake-123@localhost/a.git")
    assert [evaluate_command(command).ruling for command in ("git remote", "git remote -v")] == ["allow", "ask"]


@pytest.mark.parametrize(
    "setting",
    [
        "remote.origin.url https://user:fake-789@localhost/a.git",
        "remote.origin.url https://fake-789-as-long-as-a-token@localhost/a.git",
        "http.https://localhost/.extraheader 'AUTHORIZATION: basic fake-789'",
    ],
)
def test_git_config_token_requires_approval_to_read_and_is_masked_elsewhere(
    repository, shell, evaluate_command, setting
):
    reads = ("cat .git/config", "grep -r fake .git", "git remote get-url origin", "git config remote.origin.url")
    shell("git remote add origin https://someone@localhost/a.git")
    assert {evaluate_command(command).ruling for command in reads} == {"allow"}
    shell(f"git config {setting}")
    assert {evaluate_command(command).ruling for command in reads} == {"ask"}
    assert "fake-789" not in text.mask_credentials(shell("git config --list"))


def test_a_worktree_masks_the_token_of_its_repository(shell, evaluate_command):
    shell("git init -q ../main; cd ../main; git commit -qm a --allow-empty; git worktree add ../project")
    shell("git remote add origin https://user:fake-789@localhost/a.git")
    evaluate_command("git config --list")
    assert "fake-789" not in text.mask_credentials(shell("git config --list"))


def test_a_diff_outside_a_subdirectory_workspace_requires_approval(files, shell, evaluate_command):
    shell("rm .env link sub/deep out; cd ..; git init -q; git add .; echo x | tee -a outside/f >> project/f")
    assert "outside the workspace" in evaluate_command("git diff").reason
    assert evaluate_command("git diff .").reason == ""
