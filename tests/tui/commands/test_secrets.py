"""The /secrets command."""

import json

from tests.support.app_harness import run_app
from tests.support.loop_harness import make_read_call, make_write_call
from tests.support.model_server import Say
from tests.support.secrets import GITHUB_TOKEN, OPENAI_KEY


async def test_redacted_secrets_are_listed_and_one_can_be_revealed(project, server):
    (project / "config.py").write_text(f'TOKEN = "{GITHUB_TOKEN}"\n')
    server.script(Say(calls=[make_read_call("config.py")]), Say("Read."))
    async with run_app(project, server, flags={"mode": "edits", "skills": {"router": False}}) as harness:
        await harness.send(f"!echo {OPENAI_KEY}")
        await harness.wait_for_text("Shared with the model")
        await harness.wait_until_idle()
        await harness.send("go")
        await harness.wait_for_text("Secrets were hidden")
        await harness.wait_until_idle()
        await harness.send("/secrets")
        await harness.wait_for_text("GitHub token")
        await harness.press("down", "enter")
        await harness.wait_for_text(GITHUB_TOKEN)
        assert GITHUB_TOKEN not in json.dumps(server.requests)

        await harness.press("y")
        await harness.wait_for_text("Secret revealed")
        server.script(Say(calls=[make_write_call("copy.txt", GITHUB_TOKEN)]), Say("Copied."))
        await harness.send("copy it")
        await harness.wait_for_text("Copied.")
    assert GITHUB_TOKEN in json.dumps(server.requests[-2]) and OPENAI_KEY not in json.dumps(server.requests)
    assert (project / "copy.txt").read_text() == GITHUB_TOKEN
