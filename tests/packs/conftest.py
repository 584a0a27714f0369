import json
import sys
from contextlib import ExitStack, nullcontext
from importlib import import_module

import pytest

from tests.support import fake_osmo
from tests.support.fake_media_vendors import KEYS, FakeMediaVendors
from tests.support.loop_harness import LoopHarness
from tests.support.model_server import Say
from workbench.agent.loop import AgentLoop
from workbench.config.loader import load_settings
from workbench.packs.file_access import GuardedFileAccess
from workbench.packs.media import jobs


@pytest.fixture
def osmo_calls(tmp_path, monkeypatch):
    """Install the fake `osmo` command, and return a function that lists the calls it accepted."""
    program, log = tmp_path / "osmo", tmp_path / "osmo.log"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{fake_osmo.__file__}" "$@"\n')
    program.chmod(0o755)
    log.touch()
    monkeypatch.setenv("OMD_OSMO_BIN", str(program))
    monkeypatch.setenv("FAKE_OSMO_LOG", str(log))
    return lambda: [tuple(json.loads(line)) for line in log.read_text().splitlines()]


@pytest.fixture
def vendors(monkeypatch):
    monkeypatch.setattr(jobs, "POLL_INTERVAL_S", 0.01)
    for vendor, variable in zip(
        KEYS, ["STABILITY_API_KEY", "GEMINI_API_KEY", "GOOGLE_OAUTH_ACCESS_TOKEN"], strict=True
    ):
        monkeypatch.setenv(variable, KEYS[vendor])
    with FakeMediaVendors() as vendors:
        yield vendors
    assert not vendors.rejections


class PackHarness(LoopHarness):
    def __init__(self, project, server, pack, flags):
        super().__init__(project, server, flags=flags)
        self.server = server
        files = GuardedFileAccess(self.tool_environment.workspace, self.tool_environment.policy)
        self.charges, module = [], import_module(f"workbench.packs.{pack}.pack")
        tools = module.create_pack_tools(files, load_settings(project, flags), self._record_usage)
        self.loop = AgentLoop(
            self.client,
            [*self.tool_environment.build_tools(self.history), *tools],
            self.tool_environment.policy.evaluate_action,
        )

    def _record_usage(self, metrics, cancel):
        return nullcontext(lambda: self.charges.append(metrics))

    def call_tool(self, tool, *preceding_calls, **arguments):
        """Call `tool` after `preceding_calls` in the same reply, and return its `CallFinished` event."""
        self.server.script(Say(calls=[*preceding_calls, (tool, arguments)]), Say("Done."))
        self.send()
        self.server.steps.clear()
        return self.results[-1]


@pytest.fixture
def create_pack_harness(project, server):
    with ExitStack() as stack:
        yield lambda pack, flags={}: stack.enter_context(PackHarness(project, server, pack, flags))
