"""The same policy applies to the main agent, subagents, candidates and library agents."""

import json
from contextlib import closing

import pytest

from tests.support.app_harness import make_session_options
from tests.support.loop_harness import make_command_call, make_read_call, make_write_call
from tests.support.model_server import Say
from tests.support.session_harness import SessionHarness, write_files
from tests.support.settings import write_settings
from workbench import Agent, Client, make_file_tools
from workbench.agent.system_prompt import SUBAGENT_PROMPT
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.comparison import Comparison
from workbench.core.redaction import format_placeholder
from workbench.session.session import Session

KEY = "sk-dummy-for-the-guards"
FILE_CALLS = [
    make_read_call(".env"),
    make_read_call("../far.txt"),
    make_read_call("link"),
    make_read_call("copy-of-key.txt"),
    ("search_text", {"pattern": "hu.h"}),
    make_write_call("../made.txt", "x"),
    make_write_call(".git/hooks/pre-commit", "x"),
]
SETTINGS = {
    "permissions": {"allow": ["run_command(printenv)"], "deny": ["read_fragment(private.txt)"]},
    "hooks": {"guard": {"on": "before_tool", "tools": "write_file", "command": "! grep -q locked"}},
}


@pytest.fixture(autouse=True)
def files(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    write_files(project, {".env": "TOKEN=hush", "../far.txt": "hush", "copy-of-key.txt": KEY, "AGENTS.md": "Be brief."})
    (project / "link").symlink_to(project.parent / "far.txt")


def assert_no_leak_or_write(project, server):
    sent = json.dumps([request["messages"] for request in server.requests])
    assert f"1|{format_placeholder(KEY)}" in sent and "hush" not in sent and KEY not in sent
    assert not (project.parent / "made.txt").exists() and not (project / ".git").exists()


@pytest.mark.parametrize("agent_kind", ["lead", "subagent", "candidate"])
def test_policy_is_enforced_in_a_session(project, server, agent_kind):
    def select_reply(request):
        if request["messages"][-1]["role"] == "tool":
            return Say("Done.")
        if agent_kind == "subagent" and SUBAGENT_PROMPT not in request["messages"][0]["content"]:
            return Say(calls=[("delegate", {"task": "try"})])
        return Say(
            calls=[
                *FILE_CALLS,
                make_read_call("private.txt"),
                make_write_call("locked", "x"),
                make_command_call("printenv"),
            ]
        )

    server.default = select_reply
    write_files(project, {"private.txt": "hush"})
    write_settings(json.dumps(SETTINGS))
    with closing(
        Session(make_session_options(project, server, {"mode": "edits"}, is_interactive=False), print)
    ) as session:
        if agent_kind == "candidate":
            with closing(Comparison(session, resolve_candidates(session, ["openai/mock"], 1))) as comparison:
                comparison.start("go")
                comparison.wait_for_candidates()
                assert not comparison.candidates[0].changes
        else:
            assert session.start_turn("go").result(60).reason == "end_turn"
    assert_no_leak_or_write(project, server)
    sent = json.dumps(max((request["messages"] for request in server.requests), key=len))
    assert ["Be brief." in sent, "The hook guard" in sent, "LANG=" in sent] == [True] * 3
    assert "OPENAI_API_KEY" not in sent and not (project / "locked").exists()


def test_policy_is_enforced_for_a_library_agent(project, server):
    server.script(Say(calls=FILE_CALLS), Say("Done."))
    with Client(server.model(api_token=KEY)) as client:
        Agent(client, make_file_tools(project), approve=lambda approval: True).run("go")
    assert_no_leak_or_write(project, server)


@pytest.mark.parametrize("rule", ["app/customers/**", "./app/customers", "customers/", "*.csv"])
def test_repository_deny_rules_apply_when_started_in_a_subdirectory(project, server, rule):
    settings = f"permissions: {{deny: ['read_fragment({rule})']}}"
    files = {"app/customers/a.csv": "Ada", "app/b.txt": "fine", ".omd/config.yaml": settings, ".git/HEAD": ""}
    write_files(project, files)
    with SessionHarness(project / "app", server) as harness:
        denied, allowed = harness.run_tool_calls([make_read_call("customers/a.csv"), make_read_call("b.txt")])
    assert denied.startswith("Refused") and "fine" in allowed
