"""Files that make the user's git run a program are protected like `.git/hooks`."""

import pytest

from tests.support.loop_harness import make_write_call
from tests.support.session_harness import SessionHarness, write_files
from workbench.core.actions import EditAction
from workbench.core.approval import Decision, PermissionMode
from workbench.policy.policy import PermissionPolicy
from workbench.workspace.workspace import Workspace

HOOK = "scripts/hooks/pre-commit"
SUBMODULE = (
    "git init -q ../lib; git -C ../lib commit -q --allow-empty -m one;"
    "git -c protocol.file.allow=always submodule -q add ../lib lib;"
)
SETUPS = {
    "relative": ("git config core.hooksPath scripts/hooks", HOOK),
    "absolute": ('git config core.hooksPath "$PWD/scripts/hooks/"', HOOK),
    "global": ("git config --global core.hooksPath scripts/hooks", HOOK),
    "xdg": ("mkdir -p ~/.config/git; git config -f ~/.config/git/config core.hooksPath scripts/hooks", HOOK),
    "tilde": ("ln -s \"$PWD\" ~/p; git config core.hooksPath '~/p/scripts/hooks'", HOOK),
    "missing directory": ("git config core.hooksPath new/hooks", "new/hooks/pre-push"),
    "project root": ("git config core.hooksPath .", "pre-commit"),
    "symlinked directory": ("ln -s scripts/hooks h; git config core.hooksPath h", HOOK),
    "symlinked hook": (f"ln -s ../../{HOOK} .git/hooks/pre-commit", HOOK),
    "symlink in hooksPath": (f"mkdir h; ln -s ../{HOOK} h/pre-commit; git config core.hooksPath h", HOOK),
    "include": ("git config include.path ../shared.cfg", "shared.cfg"),
    "conditional include": ("git config includeIf.onbranch:other.path ../shared.cfg", "shared.cfg"),
    "nested include": ("git config include.path ../a.cfg; git config -f a.cfg include.path b.cfg", "b.cfg"),
    "included hooksPath": ("git config include.path ../a.cfg; git config -f a.cfg core.hooksPath scripts/hooks", HOOK),
    "symlinked global config": ('mv ~/.gitconfig gitconfig; ln -s "$PWD/gitconfig" ~/.gitconfig', "gitconfig"),
    "filter": (f"git config filter.x.clean 'sh {HOOK} %f'", HOOK),
    "fsmonitor": (f"git config core.fsmonitor {HOOK}", HOOK),
    "alias": (f"git config alias.x '!./{HOOK} main.py'", HOOK),
    "separate git directory": ("git init -q --separate-git-dir meta", "meta/hooks/pre-commit"),
    "submodule": (SUBMODULE + "git -C lib config core.hooksPath hooks", "lib/hooks/pre-commit"),
    "submodule's hooks in the parent": (SUBMODULE + "git -C lib config core.hooksPath ../scripts/hooks", HOOK),
    "nested repository": ("git init -q inner; git -C inner config core.hooksPath hooks", "inner/hooks/pre-commit"),
    "nested worktree": (
        "git commit -q --allow-empty -m one; git worktree add -q tree; git config core.hooksPath hooks",
        "tree/hooks/pre-commit",
    ),
}


@pytest.fixture(autouse=True)
def empty_repository(project, shell):
    write_files(project, {HOOK: "original\n", "main.py": ""})
    shell("git init -q")


def evaluate_edit(policy, root, path):
    return policy.evaluate_action("write_file", EditAction(Workspace(root).resolve_location(path), None, {})).ruling


@pytest.mark.parametrize(("setup", "path"), SETUPS.values(), ids=SETUPS)
def test_edit_requires_approval_once_git_config_references_the_file(
    project, shell, policy, evaluate_command, setup, path
):
    edits_policy = policy(PermissionMode.EDITS, allow=["edit_file(**)"])
    assert evaluate_edit(edits_policy, project, path) == "allow"
    shell(setup)
    assert [evaluate_edit(edits_policy, project, name) for name in (path, "main.py")] == ["ask", "allow"]
    assert [evaluate_command(f"touch {name}", allow=["run_command"]).ruling for name in (path, "main.py")] == [
        "ask",
        "allow",
    ]


def test_hooks_are_protected_from_a_subdirectory_and_a_linked_worktree(project, shell):
    shell("git config core.hooksPath scripts/hooks; git add .; git commit -qnm one; git worktree add -q ../tree")
    for root, path in ((project / "scripts", "hooks/pre-commit"), (project.parent / "tree", HOOK)):
        policy = PermissionPolicy(Workspace(root), PermissionMode.EDITS)
        assert [evaluate_edit(policy, root, name) for name in (path, "main.py")] == ["ask", "allow"]


def test_worktree_inside_its_bare_repository_is_editable(project, shell):
    shell("git add .; git commit -qm one; git clone -q --bare . bare; git -C bare worktree add -q tree")
    outer, inner = (
        PermissionPolicy(Workspace(root), PermissionMode.EDITS) for root in (project, project / "bare/tree")
    )
    paths = ("bare/hooks/post-receive", "bare/config", "bare/tree/main.py")
    assert [evaluate_edit(outer, project, path) for path in paths] == ["ask", "ask", "allow"]
    assert evaluate_edit(inner, project / "bare/tree", "main.py") == "allow"


def test_a_hooks_path_from_the_environment_is_protected(project, policy, monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "core.hooksPath", "VALUE_0": "scripts/hooks"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert evaluate_edit(policy(PermissionMode.EDITS), project, HOOK) == "ask"


def test_a_rejected_edit_leaves_the_hook_unchanged(project, shell, server):
    with SessionHarness(project, server) as harness:
        harness.answer = lambda approval: Decision(approved=False, message="No.")
        shell("git config core.hooksPath scripts/hooks")
        harness.run_tool_calls(
            [make_write_call("scripts/hooks/pre-push", "x")], [make_write_call("scripts/build.sh", "x")]
        )
    assert sorted(path.name for path in project.glob("scripts/**/*")) == ["build.sh", "hooks", "pre-commit"]
