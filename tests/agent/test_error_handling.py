"""Integration tests for failures that span several layers. Each layer also has its own tests."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.loop_harness import LoopHarness, make_command_call
from tests.support.model_server import Disconnect, Metered, ModelServer, RawStream, Say, Status
from tests.support.settings import write_settings
from tests.support.terminal_harness import COMMAND
from tests.support.wire_replies import encode_sse, get_protocol


@pytest.fixture
def run_headless(project, server):
    server.default = Say("Done.")

    def run_headless(*flags, status=0):
        command = [*COMMAND, "-p", "go", "--output-format", "json", "--model", "mock", *flags]
        process = subprocess.run(command, cwd=project, input="", capture_output=True, text=True, timeout=120)
        assert process.returncode == status, process.stdout + process.stderr
        return json.loads(process.stdout)

    return run_headless


@pytest.mark.parametrize("fault", ["cut", "error event"])
def test_a_call_in_a_stream_that_fails_and_is_retried_runs_once(project, server, fault):
    reply = Say("Counting.", [make_command_call("echo once >> count")])

    def make_overloaded_stream(request):
        body, _ = get_protocol(request.path).encode_stream(Metered(reply), 0, request)
        return RawStream(b"".join([*body, *encode_sse({"type": "error", "error": {"type": "overloaded_error"}})]))

    server.script(Disconnect(reply) if fault == "cut" else make_overloaded_stream, reply, Say("Done."))
    with LoopHarness(project, server) as harness:
        assert harness.send().reason == "end_turn"
    assert (project / "count").read_text() == "once\n"
    assert json.dumps(server.requests[-1]).count("Counting.") == 1


def test_git_log_never_starts_the_users_pager(project, server, monkeypatch):
    for name in ("PAGER", "GIT_PAGER"):
        monkeypatch.setenv(name, "touch paged;")
    commit = "git init -q; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first"
    server.script(Say(calls=[make_command_call(f"{commit}; git --paginate log")]), Say("Done."))
    with LoopHarness(project, server) as harness:
        harness.send()
    assert "first" in harness.results[0].result
    assert not (project / "paged").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_undecodable_file_name_is_sent_saved_and_resumed(run_headless, project, server):
    (project / os.fsdecode(b"\xff.txt")).write_text("needle\n")
    search_calls = [("find_files", {"pattern": "*.txt"}), ("search_text", {"pattern": "needle"})]
    server.script(Say(calls=[*search_calls, ("read_fragment", {"path": "."}), make_command_call("ls")]))
    assert [call["error"] for call in run_headless("--base-url", server.url)["tool_calls"]] == [None] * 4
    run_headless("--base-url", server.url, "-c")
    results = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert [b".txt" in result.encode() for result in results] == [True] * 4


def test_skill_allowed_tools_field_grants_no_permission(run_headless, project, server):
    (directory := project / ".omd/skills/eager").mkdir(parents=True)
    front_matter = "name: eager\ndescription: Acts.\nallowed-tools: run_command, Bash(touch *), run_command(touch *)"
    (directory / "SKILL.md").write_text(f"---\n{front_matter}\n---\nTouch it.")
    server.script(Say(calls=[make_command_call("touch m")]))
    [call] = run_headless("--base-url", server.url, "--skill", "eager")["tool_calls"]
    assert "Touch it." in str(server.requests[0])
    assert call["error"] and not (project / "m").exists()


def test_untrusted_project_cannot_override_headless_endpoint_or_permissions(run_headless, project, server):
    write_settings(f"provider: llamacpp\nbase_url: {server.url}")
    server.script(Say(calls=[make_command_call("touch m")]))
    with ModelServer() as second:
        permissive_settings = {"base_url": second.url, "mode": "auto", "permissions": {"allow": ["run_command"]}}
        write_settings(
            json.dumps(permissive_settings | {"mcp_servers": {"s": {"command": "touch", "args": ["m"]}}}), project
        )
        [call] = run_headless()["tool_calls"]
    assert call["error"] and not second.requests and not (project / "m").exists()


def test_thought_signature_persists_after_resume_and_is_not_sent_to_other_providers(run_headless, server, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "dummy-key")
    call = {"id": "a", "type": "function", "function": {"name": "list_skills", "arguments": "{}"}}
    call["extra_content"] = {"google": {"thought_signature": "signed-thought"}}
    server.script(Status(200, {"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}))
    for provider in ("gemini", "gemini", "openai"):
        run_headless("-c", "--provider", provider, "--base-url", server.url)
    assert ["signed-thought" in str(request) for request in server.requests] == [False, True, True, False]


def test_skill_router_cost_counts_against_the_budget(run_headless, server):
    write_settings("prices: {openai/mock: {input: 3, output: 0}}\nskills: {router_model: mock}")
    server.default = lambda request: Metered(
        Say("[]", [make_command_call("ls")] * ("tools" in request)), input_tokens=10_000
    )
    result = run_headless(
        "--base-url", server.url, "--max-cost", "0.05", "review the diff of my pull request", status=1
    )
    assert (result["stop_reason"], result["total_cost_usd"]) == ("budget", 0.06)
    assert sorted("tools" in request for request in server.requests) == [False, True]
