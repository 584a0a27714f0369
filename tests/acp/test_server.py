import asyncio
import base64
import json
import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import acp
import pytest
from acp import RequestError, schema

from tests.support.loop_harness import make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Metered, Say, Stall, Status
from tests.support.terminal_harness import COMMAND
from tests.support.waiting import TIMEOUT_S, wait_until
from workbench.config.provider_setup import save_provider
from workbench.workspace.sandbox.sandbox import probe_sandbox


class FakeEditor:
    """A fake ACP client that records session updates and answers permission requests from `answers`."""

    def __init__(self):
        self.updates, self.permission_requests, self.answers = [], [], []
        self.waiting = asyncio.Event()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.permission_requests.append((tool_call, options))
        if not self.answers:
            self.waiting.set()
            await asyncio.Future()
        expected = self.answers.pop(0)
        option = next(option for option in options if expected in (option.kind, option.name))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        )

    async def send_prompt(self, *blocks):
        prompt = [schema.TextContentBlock(text=block) if isinstance(block, str) else block for block in blocks]
        return (await self.agent.prompt(session_id=self.id, prompt=prompt)).stop_reason

    def get_updates(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def get_text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.get_updates(kind))


@pytest.fixture
def command(server):
    return [*COMMAND, "acp", "--base-url", server.url, "--model", "mock", "--no-skill-router"]


@pytest.fixture
def connect(project, command):
    @asynccontextmanager
    async def connect(load=None):
        editor = FakeEditor()
        async with asyncio.timeout(90), acp.spawn_agent_process(editor, *command, env=os.environ) as (agent, _):
            await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
            if load:
                await agent.load_session(cwd=str(project), session_id=load, mcp_servers=[])
            editor.agent = agent
            editor.id = load or (await agent.new_session(cwd=str(project), mcp_servers=[])).session_id
            yield editor

    return connect


async def test_task_with_approval_completes_and_replays(connect, server, project):
    (project / "a.py").write_text("x = 1\n")
    tasks = ("set_tasks", {"done": ["look"], "doing": ["fix"]})
    server.script(
        Say("On it. ", [make_read_call("a.py"), tasks], "Hm, x."),
        Say(calls=[make_edit_call("a.py", "1", "2")]),
        Say("Done."),
    )
    async with connect() as editor:
        editor.answers = ["allow_once"]
        assert await editor.send_prompt("fix it") == "end_turn"
    assert (project / "a.py").read_text() == "x = 2\n"
    [(call, _)] = editor.permission_requests
    diff = call.content[-1]
    assert (diff.path, diff.old_text, diff.new_text) == (str(project / "a.py"), "x = 1\n", "x = 2\n")

    server.script(Say("Again."))
    async with connect(load=editor.id) as resumed_editor:
        for view in (editor, resumed_editor):
            assert (view.get_text(), view.get_text("agent_thought_chunk")) == ("On it. Done.", "Hm, x.")
            assert [call.kind for call in view.get_updates("tool_call")] == ["read", "think", "edit"]
            assert view.get_updates("tool_call")[0].locations[0].path == str(project / "a.py")
            assert [entry.status for entry in view.get_updates("plan")[0].entries] == ["completed", "in_progress"]
            last = view.get_updates("tool_call_update")[-1]
            assert (last.tool_call_id, last.status, last.content[-1]) == (call.tool_call_id, "completed", diff)
        assert (resumed_editor.get_text("user_message_chunk"), resumed_editor.permission_requests) == ("fix it", [])
        await resumed_editor.send_prompt("more")
    assert "fix it" in json.dumps(server.requests[-1])
    assert "debugger" in [
        command.name for command in editor.get_updates("available_commands_update")[0].available_commands
    ]


async def test_model_picker_usage_and_session_list(connect, server, project, home):
    server.pages["/models"] = {"data": [{"id": "mock", "context_length": 9000}, {"id": "other"}]}
    server.default = Metered(Say("Done."), input_tokens=100, output_tokens=10, cached_tokens=40)
    async with connect() as editor:
        await editor.send_prompt("first prompt")
        options = (
            await editor.agent.set_config_option(config_id="mode", session_id=editor.id, value="plan")
        ).config_options
        provider = options[1].current_value.partition("/")[0]
        response = await editor.agent.set_config_option(
            config_id="model", session_id=editor.id, value=f"{provider}/other"
        )
        await editor.send_prompt("second prompt")
        [listed] = (await editor.agent.list_sessions(cwd=str(project))).sessions
        assert (await editor.agent.list_sessions(cwd=str(home))).sessions == []
        with pytest.raises(RequestError, match="There is no option 'speed'"):
            await editor.agent.set_config_option(config_id="speed", session_id=editor.id, value="fast")

    mode_option, model_option = response.config_options
    assert (mode_option.current_value, model_option.current_value) == ("plan", f"{provider}/other")
    assert {option.value for option in model_option.options} == {f"{provider}/mock", f"{provider}/other"}
    assert [request["model"] for request in server.requests] == ["mock", "other"]
    usage = editor.get_updates("usage_update")[-1]
    assert (usage.used, usage.cumulative_usage.total_tokens, usage.cumulative_usage.cached_read_tokens) == (
        110,
        220,
        80,
    )
    assert (listed.session_id, listed.cwd, listed.title) == (editor.id, str(project), "first prompt")


async def test_missing_api_key_requires_authentication(project, server):
    capabilities = schema.ClientCapabilities(auth=schema.AuthCapabilities(terminal=True))
    async with (
        asyncio.timeout(90),
        acp.spawn_agent_process(FakeEditor(), *COMMAND, "acp", env=os.environ) as (agent, _),
    ):
        response = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION, client_capabilities=capabilities)
        terminal_method, key_method = response.auth_methods
        for request in (agent.new_session(cwd=str(project), mcp_servers=[]), agent.authenticate(key_method.id)):
            with pytest.raises(RequestError, match="ANTHROPIC_API_KEY") as raised:
                await request
            assert raised.value.code == -32000

        setup_command = [*COMMAND, "acp", *terminal_method.args]
        await asyncio.to_thread(subprocess.run, setup_command, input=b"ollama\n", capture_output=True, check=True)
        await asyncio.to_thread(save_provider, "ollama", {"model": "mock", "base_url": server.url})

        await agent.authenticate(key_method.id)
        assert (await agent.new_session(cwd=str(project), mcp_servers=[])).config_options[
            1
        ].current_value == "ollama/mock"


async def test_reject_allow_always_question_and_mode_change(connect, server, project):
    question = ("ask_user", {"question": "Which?", "options": ["red", "blue"]})
    calls = [make_command_call("touch no"), make_write_call("a", "1"), make_write_call("a", "2"), question]
    server.script(
        *(Say(calls=[call]) for call in calls), Say("Done."), Say(calls=[make_write_call("b", "")]), Say("A plan.")
    )
    async with connect() as editor:
        editor.answers = ["reject_once", "allow_always", "blue"]
        await editor.send_prompt("go")
        assert "blue" in server.requests[-1]["messages"][-1]["content"]
        await editor.agent.set_session_mode(session_id=editor.id, mode_id="plan")
        await editor.send_prompt("go on")
        with pytest.raises(RequestError, match="no mode"):
            await editor.agent.set_session_mode(session_id=editor.id, mode_id="wild")
    assert {path.name: path.read_text().strip() for path in project.iterdir()} == {"a": "2"}
    assert (len(editor.permission_requests), editor.permission_requests[0][0].title) == (3, "touch no")


async def test_cancel_stops_stream_or_permission_request_and_session_continues(connect, server, project):
    server.script(Stall(Say("So far")), Say(calls=[make_write_call("a", "1")]), Say("Still here."))
    async with connect() as editor:
        for wait_until_blocked in (lambda: asyncio.to_thread(server.stalled.wait, 60), editor.waiting.wait):
            turn = asyncio.create_task(editor.send_prompt("go"))
            await wait_until_blocked()
            with pytest.raises(RequestError, match="already running"):
                await editor.send_prompt("too soon")
            await editor.agent.cancel(session_id=editor.id)
            assert await turn == "cancelled"
        assert await editor.send_prompt("again") == "end_turn"
    assert not list(project.iterdir())


async def test_attachments_are_sent_to_the_model_and_errors_are_reported(connect, server, project):
    uri = (project / "my notes.md").as_uri()
    unsaved = schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text="unsaved words"))
    image = schema.ImageContentBlock(data=base64.b64encode(b"\x89PNG\r\n\x1a\n").decode(), mime_type="image/png")
    server.script(Status(401, {"error": {"message": "no"}}), Say("Seen."))
    async with connect() as editor:
        with pytest.raises(RequestError, match="refused the credentials") as raised:
            await editor.send_prompt("see", unsaved)
        assert raised.value.code == -32000
        await editor.send_prompt(
            "see", unsaved, image, schema.ResourceContentBlock(name="b", uri=(project / "b.py").as_uri())
        )
        with pytest.raises(RequestError, match="no directory"):
            await editor.agent.new_session(cwd=str(project / "absent"), mcp_servers=[])
        with pytest.raises(RequestError, match="conversation"):
            await editor.agent.load_session(cwd=str(project), session_id="nope", mcp_servers=[])
    assert [request["model"] for request in server.requests] == ["mock", "mock"]
    sent = json.dumps(server.requests[-1]["messages"])
    assert sent.count("unsaved words") == 1
    assert all(part in sent for part in (f"{project}/my notes.md", f"{project}/b.py", image.data))


def test_stdout_contains_only_protocol_messages_and_eof_ends_the_run(command, server, project):
    launcher_source = (
        "import os, sys; from workbench.cli.main import main; "
        "sys.addaudithook(lambda event, _: event == 'socket.connect' and os.write(1, b'stray ')); main()"
    )
    command = [sys.executable, "-c", launcher_source, *command[len(COMMAND) :]]
    server.script(Stall(Say("So far")))
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def send_request(id, method, **params):
        process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).encode() + b"\n"
        )
        process.stdin.flush()

    send_request(1, "session/new", cwd=str(project), mcpServers=[])
    session_id = json.loads(process.stdout.readline())["result"]["sessionId"]
    send_request(2, "session/prompt", sessionId=session_id, prompt=[{"type": "text", "text": "go"}])
    assert server.stalled.wait(60)
    out, err = process.communicate(timeout=60)
    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in out.splitlines())
    assert (process.returncode, set(err.split())) == (0, {b"stray"})
    assert server.hung_up.wait(60)


async def test_editor_mcp_servers_are_available_to_the_model(connect, server, project, tmp_path):
    (script := tmp_path / "tiny.py").write_text(
        "from mcp.server import MCPServer\napp = MCPServer('tiny')\n"
        "@app.tool()\ndef ping() -> str: return 'pong'\napp.run()"
    )
    tiny = schema.McpServerStdio(name="tiny", command=sys.executable, args=[str(script)], env=[])
    server.default = Say("Ok.")
    async with connect() as editor:
        editor.id = (await editor.agent.new_session(cwd=str(project), mcp_servers=[tiny])).session_id
        loop = asyncio.get_running_loop()

        def is_tool_sent():
            asyncio.run_coroutine_threadsafe(editor.send_prompt("go"), loop).result(TIMEOUT_S)
            return "mcp__tiny__ping" in json.dumps(server.requests[-1])

        await asyncio.to_thread(wait_until, is_tool_sent)  # the MCP server starts in the background


def test_non_pipe_stdio_is_a_usage_error(command):
    completed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert (completed.returncode, completed.stdout, "editor's settings" in completed.stderr) == (2, "", True)


async def test_claude_code_deny_rules_apply_to_tools_and_attachments(connect, server, project):
    (project / "a.csv").write_text("classified")
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text('{"permissions": {"deny": ["Read(*.csv)"]}}')
    server.script(Say(calls=[make_read_call("a.csv")]), Say("Done."))
    async with connect() as editor:
        content = schema.TextResourceContents(uri=(project / "a.csv").as_uri() + "#L1:1", text="classified")
        assert (
            await editor.send_prompt("summarize", schema.EmbeddedResourceContentBlock(resource=content)) == "end_turn"
        )
    sent = json.dumps(server.requests[-1])
    assert sent.count("`Read(*.csv)` denies") == 2 and "classified" not in sent


async def test_a_commands_changes_and_connections_are_permission_requests(connect, server, project):
    if not probe_sandbox(project).supports_trials:
        pytest.skip("trials need the Linux sandbox")
    with socket.create_server(("127.0.0.2", 0)) as listener:
        address = f"127.0.0.2:{listener.getsockname()[1]}"
        fetch = f"python -c \"import urllib.request as r; r.urlopen('http://{address}/')\""
        server.script(Say(calls=[make_command_call(f"{fetch}; echo 1 > a.txt")]), Say("Done."))
        async with connect() as editor:
            editor.answers = ["reject_once", "allow_once"]
            await editor.send_prompt("go")
    (host_request, host_options), (review, _) = editor.permission_requests
    assert (host_request.title, host_options[1].name) == (address, "Allow network(127.0.0.2) in this conversation")
    assert (review.content[-1].path, review.content[-1].new_text) == (str(project / "a.txt"), "1\n")
    assert (project / "a.txt").read_text() == "1\n"


async def test_the_first_prompt_says_what_waits_for_trust(connect, server, project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text('{"permissions": {"allow": ["Bash(make)"]}}')
    server.default = Say("Done.")
    async with connect() as editor:
        await editor.send_prompt("one")
        await editor.send_prompt("two")
    assert sum("Waiting for trust: 1 allow rule" in str(update) for update in editor.updates) == 1
