"""The modules that the real program has loaded by its first paint, its first request and its first tool round."""

import json
import subprocess
import sys
from urllib.parse import urlsplit

from tests.support.loop_harness import make_read_call
from tests.support.model_server import Say
from tests.support.terminal_harness import TerminalHarness
from workbench.tui.themes import load_palette

SLOW_PACKAGES = {
    *("acp", "anthropic", "docstring_parser", "genai_prices", "jsonschema", "mcp", "openai", "PIL"),
    *("pydantic", "pydantic_core", "rapidfuzz", "socksio", "workbench.agent.library"),
}
SLOW_PACKAGES_WITHOUT_UI = {
    *SLOW_PACKAGES,
    "asyncio",
    "markdown_it",
    "pygments",
    "rich",
    "textual",
    "tree_sitter",
    "yaml",
}
# Eager imports in the libraries, or the search for entry points, would load these.
UNUSED_MODULES = {"calendar", "email.parser", "importlib.metadata", "importlib.resources", "msgspec.inspect"}
MAX_FIRST_REQUEST_BYTES = 9000
# The first paint starts the thread that imports the session.
RECORD_MODULES = """
import json, sys, threading
def record_modules(event, arguments):
    is_paint = event == "import" and arguments[0] == "workbench.session.session"
    if is_paint or (event == "socket.connect" and arguments[1] == {server_address}):
        with open({output_path!r}, "a") as file:
            print(json.dumps([threading.current_thread().name, list(sys.modules)]), file=file)
sys.addaudithook(record_modules)
"""


def test_a_headless_tool_round_loads_no_slow_package_and_its_first_request_is_small(project, server, monkeypatch):
    monkeypatch.setenv("OMD_OPENAI_API_KEY", "none")  # without a key, the keyring is searched
    (project / "a.py").write_text("value = 1\n")
    server.script(Say(calls=[make_read_call("a.py")]), Say("Done."))
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import workbench.__main__"
    command = [sys.executable, "-c", program, "--base-url", server.url, "--model", "mock", "-p", "hi"]

    output = subprocess.run(command, cwd=project, input="", capture_output=True, text=True, check=True).stdout

    assert "value = 1" in json.dumps(server.requests[1])
    assert "workbench.agent.loop" in output.split()
    assert SLOW_PACKAGES_WITHOUT_UI & set(output.split()) == set()
    assert {*UNUSED_MODULES, "workbench.workspace.edit.staging"} & set(output.split()) == set()
    assert int(server.requests[0].headers["Content-Length"]) <= MAX_FIRST_REQUEST_BYTES


def test_a_library_run_loads_neither_the_policy_nor_the_undo_journal(server):
    server.script(Say("Done."))
    program = (
        "import sys; from workbench import Agent, Client, Model; "
        f"Agent(Client(Model(name='mock', url={server.url!r}))).run('hi'); print(*sys.modules)"
    )

    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()

    assert len(server.requests) == 1
    assert "workbench.skills.discovery" not in modules
    assert {"workbench.policy.policy", "workbench.workspace.checkpoints", "workbench.workspace.diff"} & set(
        modules
    ) == set()


def test_the_workbench_loads_no_slow_package_before_its_first_paint_or_request(project, server, tmp_path):
    server.script(Say("Done."))
    load_palette.__wrapped__("dark")  # fills the disk cache, as an earlier launch does
    output_path, url = tmp_path / "modules.jsonl", urlsplit(server.url)
    recorder = RECORD_MODULES.format(output_path=str(output_path), server_address=(url.hostname, url.port))
    with TerminalHarness("--base-url", server.url, "--model", "mock", cwd=project, before=recorder) as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("go\r")
        terminal.wait_for_text("Done.")

    (thread_name, paint_modules), *_, (_, request_modules) = map(json.loads, output_path.read_text().splitlines())
    assert thread_name != "MainThread"
    assert {"httpx", "keyring", "markdown_it", "pygments.lexers", "workbench.agent.loop"} & set(paint_modules) == set()
    assert {"textual.command", "workbench.compare", "yaml"} & set(paint_modules) == set()
    assert "workbench.agent.loop" in request_modules
    assert SLOW_PACKAGES & set(request_modules) == set()
