import pytest

from tests.support.comparison_harness import ComparisonHarness
from tests.support.model_server import ModelServer
from workbench.workspace.sandbox.sandbox import Sandbox
from workbench.workspace.sandbox.spec import SandboxStatus


@pytest.fixture
def harness(project, home, capsys):
    with ModelServer() as server:
        yield ComparisonHarness(server, project, home, capsys)


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setattr(Sandbox, "get_status", lambda _: SandboxStatus(False, "User namespaces are disabled."))


@pytest.fixture
def sandbox(harness):
    with harness.open_session() as session:
        if not (status := session.tool_environment.shell.get_sandbox_status()).available:
            pytest.skip(status.detail)
