import shlex
import sys
import time
from types import SimpleNamespace

import pytest

from tests.tools.mcp.support import McpHarness, make_nonconforming_server, set_servers
from workbench.config.project_files import get_user_tools_directory


def configure_slow_server():
    command = shlex.join([sys.executable, *make_nonconforming_server()["args"]])
    set_servers(s={"command": "sh", "args": ["-c", f"sleep 1; exec {command}"]})


@pytest.mark.parametrize("flags", [{}, {"tools": ["read_lines"]}])
def test_a_headless_run_waits_for_the_whole_startup_timeout(project, server, monkeypatch, flags):
    timestamps = iter([time.monotonic() - 55])  # the session started 55 seconds ago
    clock = SimpleNamespace(monotonic=lambda: next(timestamps, time.monotonic()))
    monkeypatch.setattr("workbench.session.extensions.mcp_servers.time", clock)
    configure_slow_server()
    with McpHarness(project, server, flags) as harness:
        harness.send_prompt("see @s:memo://today")
        assert "Buy more cheese." in str(server.requests[0]["messages"])
        assert "still starting" not in harness.notices


def test_a_headless_run_waits_for_slow_python_tools(project, server):
    get_user_tools_directory().mkdir(parents=True)
    (get_user_tools_directory() / "slow.py").write_text("import time\ntime.sleep(1.5)\ndef get_answer(): return 42")
    with McpHarness(project, server) as harness:
        assert harness.call_tool("get_answer").result == "42"
