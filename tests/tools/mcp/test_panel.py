from tests.support.app_harness import run_app
from tests.support.model_server import Say
from tests.tools.mcp.support import make_nonconforming_server, set_servers


async def test_verbose_server_connects_and_its_log_is_readable(project, server, capfd):
    set_servers(noisy=make_nonconforming_server("noisy"), missing={"command": "no-such-server"})
    async with run_app(project, server, size=(80, 24)) as harness:
        await harness.send("/mcp")
        await harness.wait_for_text("11 tools")
        await harness.wait_for_text("read-only")
        await harness.press("l")
        await harness.wait_for_text("last of the chatter")
        await harness.press("down")
        await harness.wait_for_text("no-such-server was not found")
        await harness.pilot.resize_terminal(1, 1)
        await harness.pilot.resize_terminal(80, 24)
        await harness.press("escape")
        server.script(Say(calls=[("mcp__noisy__echo", {"n": 1})]), Say("Echoed."))
        await harness.send("go")
        await harness.answer("y")
        await harness.wait_for_text("Echoed.")
        await harness.send("/mcp health")
        await harness.wait_for_text("Answered in")
    assert "chatter" not in "".join(capfd.readouterr())


async def test_reload_discovers_a_newly_added_server(project, server):
    async with run_app(project, server) as harness:
        await harness.send("/mcp status")
        await harness.wait_for_text("No MCP server is set")
        await harness.press("escape")
        set_servers(s=make_nonconforming_server("pages"))
        await harness.send("/mcp reload")
        await harness.wait_for_text("2 tools")
