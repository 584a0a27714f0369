import json
import threading
from contextlib import closing
from itertools import permutations

import pytest

from tests.support.app_harness import make_session_options, run_app
from tests.support.model_server import Say
from tests.support.settings import write_settings
from workbench.config.loader import load_settings
from workbench.session.model_resolution import make_client
from workbench.session.provider_selection import ProviderSelection
from workbench.session.session import Session
from workbench.system.paths import get_config_path

WIRES = ["chat", "responses", "messages", "ollama", "converse"]


@pytest.fixture
def two_providers(server):
    server.default = Say("Hello there.")
    server.pages["/models"] = {"data": [{"id": "mock"}, {"id": "coder-32b", "context_length": 64000}]}
    write_settings(f"""
        provider: lab
        model: mock
        skills: {{router: false}}
        providers:
          lab: {{base_url: "{server.url}"}}
          claude: {{base_url: "{server.url}"}}
        prices:
          lab/coder-32b: {{input: 0.4, output: 1.6}}
    """)


@pytest.mark.parametrize(("first", "second"), permutations(WIRES, 2))
def test_calls_and_reasoning_are_preserved_across_any_protocol_switch(project, server, first, second):
    (project / "note.txt").write_text("a marked line\n")
    providers = {wire: {"base_url": server.url, "wire": wire, "model": f"m-{wire}"} for wire in (first, second)}
    providers = {f"by-{wire}": values for wire, values in providers.items()}
    write_settings(json.dumps({"provider": f"by-{first}", "providers": providers, "skills": {"router": False}}))
    calls = [("read_fragment", {"path": "note.txt"}), ("find_files", {"pattern": "*"})]
    with closing(Session(make_session_options(project), lambda _: None)) as session:
        for wire in (first, second, first):
            settings = ProviderSelection(project, f"by-{wire}", session.settings).with_values().settings
            session.switch_client(make_client(settings), settings)
            server.script(Say("Looking.", calls, f"thought of {wire}"), Say("Done.", reasoning=f"thought of {wire}"))
            assert session.start_turn("go").result(60).reason == "end_turn", server.rejections
    after_the_switch = json.dumps(server.requests[2])
    assert f"m-{second}" in after_the_switch + server.requests[2].path
    assert "a marked line" in after_the_switch and "thought of" not in after_the_switch
    assert not server.rejections


async def test_the_picker_opens_before_servers_respond_and_saves_the_selection(project, server, two_providers):
    model_list, may_respond = server.pages["/models"], threading.Event()
    server.pages["/models"] = lambda _: may_respond.wait(30) and model_list
    async with run_app(project, size=(80, 24)) as harness:
        await harness.send("/models")
        await harness.wait_for_text("claude/claude-haiku")
        assert "Asking lab, claude" in harness.get_screen_text()
        await harness.press(*"lbcdr3")
        may_respond.set()
        await harness.wait_for_text("64k     $0.4     $1.6")
        await harness.press("enter")
        await harness.wait_for_text("Now using lab/coder-32b.")
        await harness.send("hi")
        await harness.wait_for_text("Hello there.")
    assert server.requests[-1]["model"] == load_settings(project).model == "coder-32b"


async def test_a_model_from_the_environment_is_used_and_never_saved(project, two_providers, monkeypatch):
    monkeypatch.setenv("OMD_CLAUDE_MODEL", "from-the-environment")
    async with run_app(project) as harness:
        await harness.send("/switch anthropic")
        await harness.wait_for_text("Now using claude/from-the-environment.")
    assert load_settings(project).provider == "claude"
    assert "from-the-environment" not in get_config_path().read_text()


async def test_a_base_url_flag_applies_only_to_its_provider_and_is_not_saved(project, server, two_providers):
    async with run_app(project, server, flags={"max_turns": "7", "wire": "chat"}) as harness:
        await harness.send("/switch claude/one")
        await harness.wait_for_text("Now using claude/one.")
        assert harness.view.controller.session.settings.wire is None
        await harness.send("/switch openai/two")
        await harness.wait_for_text("Now using openai/two, in this window.")
        settings = harness.view.controller.session.settings
    assert (settings.base_url, settings.wire, settings.max_turns) == (server.url, "chat", 7)
    assert "openai" not in get_config_path().read_text()


async def test_effort_is_sent_in_the_next_request_and_can_be_reset(project, server, two_providers):
    async with run_app(project) as harness:
        await harness.send("/effort HIGH")
        await harness.wait_for_text("lab/mock high")
        await harness.send("hi")
        await harness.wait_for_text("Hello there.")
        assert server.requests[-1]["reasoning_effort"] == load_settings(project).effort == "high"
        await harness.send("/effort")
        await harness.wait_for_text("minimal")
        await harness.press("enter")
        await harness.wait_for_text("left to the model")
    assert load_settings(project).effort is None


async def test_setting_applies_immediately_and_overrides_only_its_own_flag(project, two_providers):
    async with run_app(project, flags={"max_turns": "7", "budget.run_usd": "1", "theme": "dark"}) as harness:
        for key, value in {"budget.run_usd": "2", "theme": "light", "model": "'coder-32b'", "mode": "plan"}.items():
            await harness.send(f"/config set {key} {value}")
            await harness.wait_for_text(f"Saved {key}.")
        await harness.wait_for_text("lab/coder-32b")
        settings = harness.view.controller.session.settings
        assert (settings.max_turns, settings.budget.run_usd, harness.app.theme, harness.view.mode) == (
            7,
            2,
            "light",
            "plan",
        )
        await harness.send("/config set budget.dya_usd 1")
        await harness.wait_for_text("day_usd")
        await harness.send("/config set theme nope")
        await harness.wait_for_text("There is no theme")
    assert load_settings(project).theme == "light"


async def test_each_report_opens_in_a_dialog(project, two_providers):
    expected = {"providers": "in use", "config": "max_turns", "validate": "no file", "health": "answered in"}
    async with run_app(project) as harness:
        for command, text in {**expected, "status": "nothing yet"}.items():
            await harness.send(f"/{command}")
            await harness.wait_for_text(text)
            await harness.press("escape")
            await harness.wait_until(lambda: len(harness.app.screen_stack) == 1)
