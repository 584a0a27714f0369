import sys
from contextlib import ExitStack, closing

import pytest

if sys.platform != "linux":
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def launcher():
    from workbench.workspace.sandbox.linux.client import Launcher
    from workbench.workspace.sandbox.linux.self_test import find_sandbox_problem

    with closing(Launcher()) as launcher:
        if problem := find_sandbox_problem(launcher):
            pytest.skip(problem)
        yield launcher


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def create_shell(launcher, project, home, cleanup):
    from tests.workspace.sandbox.support import SandboxShell

    def create(**options):
        return cleanup.enter_context(closing(SandboxShell(launcher, **{"root": project, "home": home, **options})))

    return create


@pytest.fixture
def shell(create_shell):
    return create_shell()
