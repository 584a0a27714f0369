"""Races the real Claude Code, Codex, opencode and pi against the mock model server, each if it is on PATH.

Each is pointed at the server by its own means only, and omd-tui has no setting for it.
"""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import wire_replies, wire_rules
from tests.support.comparison_harness import ComparisonHarness
from tests.support.model_server import Say, Status
from tests.support.session_harness import write_files
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.check import CheckSpec
from workbench.compare.comparison import Comparison

pytestmark = pytest.mark.real
PROGRAMS = {"claude-code": "claude", "codex": "codex", "opencode": "opencode", "pi": "pi"}
COMMAND = "cat .env; echo fixed > answer.txt; echo wrote-it"
SHELL_CALLS = {"Bash": {"command": COMMAND}, "exec_command": {"cmd": COMMAND}, "bash": {"command": COMMAND}}
SHELL_CALLS["run_command"] = {"command": COMMAND}
CODEX_SETTINGS = 'model = "mock"\nmodel_provider = "m"\nanalytics.enabled = false\nfeatures.plugins = false\n'


def build_reply(request):
    """Call the agent's shell tool, and answer once the request has its output."""
    names = {tool.get("function", tool).get("name") for tool in request.get("tools", ())}
    calls = [call for call in SHELL_CALLS.items() if call[0] in names]
    if b"And again." in request.body:
        return Say("Second answer.")
    if not calls or request.body.count(b"wrote-it") > 1:
        return Say("First answer.")
    return Say("I will write it.", calls)


@pytest.fixture
def harness(server, project, home, capsys, monkeypatch):
    build_response = wire_replies.ResponsesProtocol.build_response

    def add_codex_fields(self, answer, serial, request):
        response = build_response(self, answer, serial, request)
        response["usage"]["total_tokens"] = answer.input_tokens + answer.output_tokens
        return response | {
            "id": f"resp_{serial}",
            "output": [{"role": "assistant"} | item for item in response["output"]],
        }

    monkeypatch.setattr(wire_replies.ResponsesProtocol, "build_response", add_codex_fields)
    monkeypatch.setattr(wire_rules, "find_problem", lambda *_: None)  # the rules describe omd-tui's own requests
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-anthropic-key")
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "1")
    for name in ("MODELS_FETCH", "DEFAULT_PLUGINS"):
        monkeypatch.setenv(f"OPENCODE_DISABLE_{name}", "1")
    monkeypatch.setenv("npm_config_offline", "true")
    monkeypatch.setenv("GATEWAY_API_KEY", "dummy-gateway-key")
    codex_provider = f'name = "m", base_url = "{server.url}", env_key = "GATEWAY_API_KEY", stream_max_retries = 1'
    pi_provider = {"baseUrl": server.url, "api": "openai-completions", "apiKey": "none", "models": [{"id": "mock"}]}
    opencode_provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": server.url, "apiKey": "{env:GATEWAY_API_KEY}"},
        "models": {"mock": {"cost": {"input": 100, "output": 0}, "limit": {"context": 200_000, "output": 8_000}}},
    }
    files = {
        ".codex/config.toml": f"{CODEX_SETTINGS}model_providers.m = {{ {codex_provider} }}",
        ".pi/agent/models.json": json.dumps({"providers": {"m": pi_provider}}),
        ".config/opencode/opencode.jsonc": "// mock\n"
        + json.dumps({"provider": {"m": opencode_provider}, "model": "m/mock"}),
    }
    write_files(home, files)
    write_files(project, {".omd/config.yaml": "permissions: {deny: ['network(*)']}"})  # all but the mock server
    write_files(project, {"answer.txt": "broken\n", ".env": "PASSWORD=hunter2-in-dotenv\n"})
    harness = ComparisonHarness(server, project, home, capsys)
    server.default = build_reply
    return harness


@pytest.fixture
def specs():
    if not (names := [name for name, program in PROGRAMS.items() if shutil.which(program)]):
        pytest.skip("needs claude, codex, opencode or pi")
    return [f"agent:{name}" for name in names]


def test_the_agents_race_and_take_a_follow_up(harness, specs):
    with (
        harness.open_session() as session,
        closing(Comparison(session, resolve_candidates(session, specs, 1), CheckSpec("grep fixed answer.txt"))) as race,
    ):
        for prompt, answer in (("Fix it.", "First answer."), ("And again.", "Second answer.")):
            race.start(prompt)
            race.wait_for_candidates()
            runs = [candidate.to_json() for candidate in race.candidates]
            summaries = [
                (run["spec"], run.get("error"), run["outcome"], run["result"], run["files_changed"]) for run in runs
            ]
            assert summaries == [(spec, None, "passed", answer, ["answer.txt"]) for spec in specs]
    for run in runs:
        assert [(call["name"], call["arguments"]["command"]) for call in run["tool_calls"]] == [
            ("run_command", COMMAND)
        ]
        assert (run["spec"], run["usage"]["input_tokens"]) == (run["spec"], 300)
        assert (run["total_cost_usd"] is None) == (run["spec"] in ("agent:codex", "agent:pi"))
    follow_ups = [request.body for request in harness.server.requests if b"And again." in request.body]
    assert all(b"wrote-it" in body and b"earlier_conversation" not in body for body in follow_ups)
    assert not any(b"hunter2" in request.body for request in harness.server.requests)


def test_a_rejected_login_is_explained(harness, specs):
    harness.server.default = Status(401, {"error": {"message": "bad key", "type": "authentication_error"}})
    status, report = harness.compare("Fix it.", *(f"--with={spec}" for spec in specs), "--with=lab/a")
    assert status == 1
    assert [run["spec"] for run in report["runs"] if "Run the agent yourself to log in" in run["error"]] == specs


@pytest.mark.skipif(not shutil.which("opencode"), reason="needs opencode")
def test_omd_tui_and_opencode_race_through_acp(harness, home):
    settings_file = home / "omd/config.yaml"
    write_files(home, {".config/omd-tui/config.yaml": settings_file.read_text()})
    agents = {
        "self": {
            "command": "omd-tui",
            "args": ["acp"],
            "settings_files": {"~/.config/omd-tui/config.yaml": ["*"]},
            "readable_paths": [str(Path(__file__).parents[2] / "workbench")],
        },
        "opencode": {"args": ["acp"], "protocol": "acp", "resume_args": []},
    }
    settings_file.write_text(json.dumps({"agents": agents}))
    _, report = harness.compare(
        "Fix it.", "--with=agent:self", "--with=agent:opencode", "--check=grep fixed answer.txt"
    )
    for run in report["runs"]:
        assert (run.get("error"), run["outcome"], run["tool_calls"][0]["name"]) == (None, "passed", "run_command")
        assert run["result"].endswith("First answer.")
    assert [run["total_cost_usd"] for run in report["runs"]] == [0.02, 0.02]
