import subprocess

import pytest

from workbench.core.actions import CommandAction
from workbench.core.approval import PermissionMode
from workbench.policy.policy import PermissionPolicy
from workbench.policy.rules import RuleSet
from workbench.workspace.sandbox.spec import SandboxStatus
from workbench.workspace.workspace import Workspace


@pytest.fixture
def policy(project):
    def create_policy(mode=PermissionMode.ASK, allow=(), deny=(), ask=(), sandbox=False, trials=False, **options):
        status = SandboxStatus(sandbox or trials, "", supports_trials=trials)
        return PermissionPolicy(Workspace(project), mode, RuleSet(allow, deny, ask=ask), lambda: status, **options)

    return create_policy


@pytest.fixture
def evaluate_command(policy):
    def evaluate(command, access="default", **options):
        return policy(**options).evaluate_action("run_command", CommandAction(command, None, access))

    return evaluate


@pytest.fixture
def shell(project, home):
    (home / ".gitconfig").write_text("[user]\nname = t\nemail = t@localhost\n[init]\ndefaultBranch = main\n")

    def run_script(command, check=True):
        result = subprocess.run(
            ["bash", "-c", command], cwd=project, stdin=subprocess.DEVNULL, capture_output=True, check=check, timeout=60
        )
        return (result.stdout + result.stderr).decode(errors="replace")

    return run_script


@pytest.fixture
def files(shell):
    """Create ordinary files, a secret file, and symlinks to it and to a directory outside the workspace."""
    shell(
        "mkdir sub plain ../outside; echo K=outside-456 > ../outside/f;"
        "printf 'b\\na\\n' | tee f sub/a.py > plain/b.py;"
        "echo K=fake-123 > .env; echo K= > .env.example; ln -s .env link; ln -s ../.env sub/deep; ln -s ../outside out"
    )


@pytest.fixture
def repository(files, shell):
    """Create a repository in which the secret file is ignored and was never committed."""
    shell("git init -q; echo .env > .gitignore; git add .; git commit -qm one; echo c >> f; git commit -qam two")


@pytest.fixture
def leaky_repository(repository, shell):
    """Create a repository in which HEAD~1 adds the secret file, which has since been modified."""
    shell("git add -f .env; git commit -qm leak; echo d >> f; git commit -qam four; echo L=fake-123 >> .env")
