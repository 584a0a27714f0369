import subprocess
import sys
from pathlib import Path

from workbench.workspace.sandbox.linux import sandbox
from workbench.workspace.sandbox.linux.self_test import find_sandbox_problem

PRINT_PROBLEM = """
from workbench.workspace.sandbox.linux.client import Launcher
from workbench.workspace.sandbox.linux.self_test import find_sandbox_problem
print(find_sandbox_problem(Launcher()))
"""


def test_passes_on_a_kernel_without_landlock(launcher, monkeypatch):
    monkeypatch.setattr(sandbox, "can_restrict_socket_files", lambda: False)
    assert find_sandbox_problem(launcher) is None


def test_names_the_operation_that_was_allowed(launcher, monkeypatch):
    monkeypatch.setattr(sandbox.GuardPlanner, "plan_guards", lambda *arguments: [])
    assert "It allowed a read of a secret file" in find_sandbox_problem(launcher)


def test_names_the_setting_that_forbids_user_namespaces(launcher):
    """The limit is set inside a new user namespace, and applies only there."""
    script = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
    arguments = ["unshare", "--map-root-user", "sh", "-ec", script, "sh", sys.executable, "-c", PRINT_PROBLEM]
    output = subprocess.check_output(arguments, cwd=Path(__file__).parents[3], text=True)
    assert "create a user namespace" in output
    assert "sysctl user.max_user_namespaces=15000" in output
