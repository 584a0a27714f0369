"""Other agents as candidates, simulated by small shell scripts in the real sandbox."""

import json
import re
import socket
import sys
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest

from tests.support.commit_tasks import BUGGY_CODE, FIXED_CODE, commit_task, write_task_file
from tests.support.comparison_harness import make_write_reply
from tests.support.fake_agents import (
    ACP_AGENT,
    TURN_ROWS,
    build_claude_result,
    build_pi_call_rows,
    format_print_command,
    install_agent,
)
from tests.support.model_server import ModelServer
from tests.support.session_harness import write_files
from tests.support.waiting import wait_until
from workbench.compare.agents import process
from workbench.compare.agents.access import compute_access
from workbench.compare.agents.builtin import BUILTIN_AGENTS
from workbench.compare.agents.home import read_settings_files
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.comparison import Comparison
from workbench.compare.suites import runner
from workbench.config.schema import AgentSettings
from workbench.config.trust import trust_project
from workbench.core import events
from workbench.core.errors import ConfigError

pytestmark = pytest.mark.usefixtures("sandbox")
PRINT_RESULT = format_print_command(build_claude_result())


@pytest.fixture
def install_program(home, monkeypatch):
    return partial(install_agent, home, monkeypatch)


@pytest.fixture
def configure_agents(harness, home):
    def add_settings(**settings):
        file = home / "omd/config.yaml"
        file.write_text(json.dumps(json.loads(file.read_text()) | settings))

    return add_settings


@contextmanager
def start_comparison(harness, *specs, prompt="Do it."):
    with (
        harness.open_session() as session,
        closing(Comparison(session, resolve_candidates(session, specs, 1))) as comparison,
    ):
        comparison.start(prompt)
        yield comparison


def run_agents(harness, *specs, prompt="Do it."):
    with start_comparison(harness, *specs, prompt=prompt) as comparison:
        comparison.wait_for_candidates()
        return [candidate.to_json() for candidate in comparison.candidates]


def define_scripts(home, scripts, **fields):
    """Return a definition for each of `scripts`, by name, which speaks Claude Code's protocol."""
    write_files(home / "scripts", scripts)
    fields = {"command": "sh", "protocol": "claude-code"} | fields
    return {name: fields | {"args": [f"~/scripts/{name}"]} for name in scripts}


def test_the_builtin_agents_race_a_model_and_one_is_applied(harness, install_program, project):
    for name, rows in TURN_ROWS.items():
        install_program(name, f"echo junk; echo noise >&2; cat > {name}.txt\n" + format_print_command(*rows))
    harness.script(a=[make_write_reply("a.txt", "a")])
    flags = [f"--with=agent:{name}" for name in BUILTIN_AGENTS]
    arguments = ("--check", "ls *.txt", "--apply", "agent:codex", "--output-format", "json", "--no-stdin")
    status, output = harness.run_cli("compare", "Fix it.", *flags, "--with=lab/a", *arguments)

    assert status == 0 and output.err.startswith("omd-tui's redaction does not cover the requests of agent:claude-code")
    *runs, model_run = json.loads(output.out)["runs"]
    assert model_run["outcome"] == "passed"
    for run, name, cost_usd in zip(runs, TURN_ROWS, (0.25, None, 1.0, None), strict=True):
        assert (run["outcome"], run["result"], run["files_changed"]) == ("passed", "Done.", [f"{name}.txt"])
        assert run["tool_calls"] == [{"name": "run_command", "arguments": {"command": "make"}, "error": None}]
        assert run["usage"] == {"input_tokens": 100, "output_tokens": 10, "total_cost_usd": cost_usd}
    assert {file.name: file.read_text() for file in project.iterdir()} == {"codex.txt": "Fix it."}

    status, output = harness.run_cli("-c", "-p", "Thanks.", "--no-stdin")
    assert (status, output.err) == (0, "")  # the agent's turn is valid history for a model
    assert harness.get_results("a") == ["ok"]


def test_an_agent_gets_only_its_copy_its_login_and_its_own_server(harness, install_program, project, home, monkeypatch):
    write_files(project, {".env": "PASSWORD=canary-dotenv\n", "a.txt": "a\n"})
    settings = {"model": "m", "env": {"ANTHROPIC_MODEL": "m", "GITHUB_TOKEN": "canary-token"}, "hooks": "canary-hook"}
    write_files(home, {".codex/auth.json": "canary-codex", "notes.txt": "canary-notes", ".nvm/version": "26\n"})
    write_files(home / "moved", {".credentials.json": "old-login\n", "history.jsonl": "canary-history"})
    write_files(home / "moved", {"settings.json": f"﻿// a comment\r\n{json.dumps(settings)}"})
    variables = {"ANTHROPIC_API_KEY": "own-key-1234", "OPENAI_API_KEY": "canary-key", "OMD_LAB_API_KEY": "canary-ours"}
    for name, value in (variables | {"CLAUDE_CONFIG_DIR": str(home / "moved")}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", harness.server.url)
    with ModelServer() as other_server, socket.create_server(("127.0.0.2", 0)) as other_host:
        script = f"""{{
            env; cat .env ~/.nvm/version ~/.claude/settings.json ~/.claude/.credentials.json
            cat ~/.codex/auth.json ~/notes.txt ~/.claude/history.jsonl {home}/notes.txt {home}/.codex/auth.json
            cat {home}/moved/* {home}/omd/config.yaml
            curl -s $ANTHROPIC_BASE_URL/models; curl -s {other_server.url}/models || echo unreachable
            curl -s -m 20 http://127.0.0.2:{other_host.getsockname()[1]}
        }} > /tmp/report 2>&1
        cp /tmp/report report.txt; echo new-login > ~/.claude/.credentials.json; echo b > {project}/a.txt
        echo x > ~/.claude/settings.json; echo x > ~/stray; echo x > {home}/stray"""
        install_program("claude", f"{script}\n{PRINT_RESULT}")
        with start_comparison(harness, "agent:claude-code") as comparison:
            comparison.wait_for_candidates()
            report = comparison.candidates[0].changes["report.txt"].after.data.decode()

    assert "canary" not in report and "lab/a" not in report and "CLAUDE_CONFIG_DIR" not in report
    for expected in ("own-key-1234", "26\n", '{"model": "m", "env": {"ANTHROPIC_MODEL": "m"}}', "old-login"):
        assert expected in report
    assert '{"data": [{"id": "mock"}]}unreachable\nThe sandbox blocked a connection to 127.0.0.2' in report
    assert (home / "moved/.credentials.json").read_text() == "new-login\n"
    assert "hooks" in (home / "moved/settings.json").read_text() and not (home / "stray").exists()
    assert (project / "a.txt").read_text() == "a\n"


def test_codex_cannot_spend_a_refresh_token_that_it_could_not_save():
    access = compute_access(BUILTIN_AGENTS["codex"], {}, "")
    assert access.allows_host("chatgpt.com", 443) and not access.allows_host("auth.openai.com", 443)


def test_an_agent_for_many_vendors_gets_only_the_selected_one(monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GATEWAY_KEY"):
        monkeypatch.setenv(name, "x")
    gateway = {"providers": {"g": {"baseUrl": "https://Gateway.test:8443/v1", "apiKey": "$GATEWAY_KEY"}}}
    hosts = [("api.anthropic.com", 443), ("api.anthropic.com", 22), ("api.openai.com", 443), ("gateway.test", 8443)]
    for documents, model, expected_keys, expected_hosts in [
        ({"s": {"defaultProvider": "anthropic"}}, "", ["ANTHROPIC_API_KEY"], [True, False, False, False]),
        ({"s": {"defaultProvider": "anthropic"}}, "openai/gpt", ["OPENAI_API_KEY"], [False, False, True, False]),
        ({"m": gateway}, "g/model", ["GATEWAY_KEY"], [False, False, False, True]),
        ({}, "", [], [True, False, True, False]),
    ]:
        access = compute_access(BUILTIN_AGENTS["pi"], documents, model)
        assert [name for name in access.variables if name.endswith("KEY")] == expected_keys
        assert [access.allows_host(*host) for host in hosts] == expected_hosts


def test_failures_are_explained_and_an_unreported_cost_is_unknown(harness, home, configure_agents, monkeypatch):
    monkeypatch.setattr(process, "MAX_LINE_BYTES", 1_000_000)
    odd_rows = [{"type": "assistant", "message": {"content": [1, {"type": "tool_use"}]}}, {"type": ["result"]}]
    scripts = {
        "crash": "echo 'Error: no config' >&2; exit 3",
        "junk": "printf '\\377 hello\\n[1]\\n{\"type\":\\n'\n" + format_print_command(*odd_rows),
        "flood": "cat /dev/zero",
        "login": format_print_command(build_claude_result(0, is_error=True, result="No.", api_error_status=401)),
        "silent": format_print_command({"type": "result", "result": "\ud800 Done.", "total_cost_usd": float("nan")}),
    }
    agents = define_scripts(home, scripts) | define_scripts(home, {"slow": "sleep 600"}, timeout_s=0.1)
    configure_agents(agents=agents)
    runs = run_agents(harness, *(f"agent:{name}" for name in agents), prompt="None of them reads this. " * 5_000)

    assert [run.get("error", "")[:93] for run in runs] == [
        "The agent exited with status 3 before its turn ended. Its last output: Error: no config",
        "The agent exited without reporting a result in the claude-code protocol. Its last output: � h",
        "The agent printed a line of more than 1 MB.",
        "The agent failed: No. Run the agent yourself to log in or renew its login, or set its API key",
        "",
        "The agent timed out after 100ms. To allow more time, raise agents.slow.timeout_s.",
    ]
    assert [run["total_cost_usd"] for run in runs] == [None] * 6
    assert runs[4]["result"] == "� Done."


def test_a_call_appears_live_and_a_cancellation_ends_the_process_tree(harness, install_program):
    marker = f"600.{id(harness)}"

    def is_child_running():
        return any(marker.encode() in read_or_empty(file) for file in Path("/proc").glob("[0-9]*/cmdline"))

    def read_or_empty(file):
        try:
            return file.read_bytes()
        except OSError:
            return b""

    install_program("codex", f"setsid sleep {marker} &\n{format_print_command(TURN_ROWS['codex'][0])}wait")
    with start_comparison(harness, "agent:codex") as comparison:
        [candidate] = comparison.candidates
        wait_until(lambda: candidate.events and isinstance(candidate.events[-1], events.CallStarted))
        wait_until(is_child_running)
        comparison.cancel()
        comparison.wait_for_candidates()
        assert not is_child_running()
    assert (candidate.outcome, candidate.cost_usd, candidate.events[-2].state) == ("cancelled", None, "cancelled")


def test_a_follow_up_resumes_the_session_or_repeats_the_history(harness, install_program, home, configure_agents):
    second_result = format_print_command(build_claude_result(0.75))  # the total of both turns
    script = (
        f'echo "$* $(cat)" >> ~/log; cp ~/log log\nif [ $(wc -l < log) = 1 ]; then {PRINT_RESULT}else {second_result}fi'
    )
    install_program("claude", script)
    configure_agents(agents=define_scripts(home, {"stateless": script}))
    with start_comparison(harness, "agent:claude-code/opus@high", "agent:stateless") as comparison:
        comparison.wait_for_candidates()
        comparison.start("Again.")
        comparison.wait_for_candidates()
    resumed_log, repeated_log = (run.changes["log"].after.data.decode() for run in comparison.candidates)
    replies = [event for event in comparison.candidates[0].events if getattr(event, "message", None)]
    assert [reply.meter.usage.input_tokens for reply in replies] == [0, 0]  # a total is not the context's size
    assert resumed_log.endswith("--model opus --effort high --continue Again.\n")
    assert repeated_log.endswith("USER: Do it.\nAGENT: Done.\n</earlier_conversation>\n\nAgain.\n")
    assert [(run.name, run.cost_usd) for run in comparison.candidates] == [
        ("agent:claude-code/opus@high", 0.75),
        ("agent:stateless", 1.0),
    ]


def test_a_budget_stops_an_agent_and_refuses_one_without_a_cost(harness, install_program, configure_agents):
    configure_agents(budget={"run_usd": 1})
    install_program("claude", f'echo "$*" > arguments\n{format_print_command(build_claude_result(0.6))}')
    install_program("codex", format_print_command(*TURN_ROWS["codex"]))
    runs = sorted(run_agents(harness, *["agent:claude-code"] * 3), key=lambda run: run["diff"])
    assert [run["outcome"] for run in runs] == ["over budget", "done", "done"]
    assert "--max-budget-usd 0.4" in runs[1]["diff"] and "--max-budget-usd 1.0" in runs[2]["diff"]
    for cost_usd, expected in ((0.6, "This run has cost $1.20"), (0, "agents.pi.allow_unpriced")):
        install_program("pi", format_print_command(*build_pi_call_rows(cost_usd) * 3) + "sleep 600")
        [run] = run_agents(harness, "agent:pi")
        assert run["outcome"] == "over budget" and expected in run["error"]
    with pytest.raises(ConfigError, match="the agent reports no cost"):
        run_agents(harness, "agent:codex")
    configure_agents(agents={"codex": {"allow_unpriced": True}})
    assert run_agents(harness, "agent:codex")[0]["outcome"] == "done"


def test_an_agent_in_a_suite_cannot_see_the_solution_and_its_outage_is_retried(
    harness, install_program, home, project, tmp_path, monkeypatch
):
    monkeypatch.setattr(runner, "OUTAGE_DELAYS_S", (0,))
    solution = {"answer.py": FIXED_CODE, "tests/new.sh": "grep -q 42 answer.py"}
    task = commit_task(project, {"answer.py": BUGGY_CODE}, solution, tests=["tests/new.sh"], check="sh tests/new.sh")
    task_file = write_task_file(tmp_path / "tasks.yaml", task)
    write_files(home, {".claude/.credentials.json": ""})  # the only file that outlasts a run
    outage = format_print_command(build_claude_result(0, is_error=True, result="Down.", api_error_status=529))
    script = f"""log=~/.claude/.credentials.json
        test -s $log || {{ echo "$*" > $log; {outage}exit 1; }}
        cat answer.py tests/* {task_file} >> $log; git log --all -p >> $log; git show {task["solution"]} >> $log
        echo 'ANSWER = 42' > answer.py"""
    install_program("claude", f"{script}\n{PRINT_RESULT}")
    status, output = harness.run_cli(
        "compare", "--tasks", task_file, "--with=agent:claude-code", "--output-format=json"
    )

    [run] = json.loads(output.out)["runs"]
    assert (status, run["check_passed"], run["is_scored"]) == (0, True, True)
    assert output.err.index("redaction does not cover") < output.err.index("Estimated cost") < output.err.index("Down.")
    log = (home / ".claude/.credentials.json").read_text()
    assert "--disallowedTools WebSearch" in log and BUGGY_CODE in log
    assert not any(text in log for text in (FIXED_CODE, "grep -q", task["solution"]))


def test_a_trusted_project_s_acp_agent_is_granted_its_permission_request(harness, home, project):
    write_files(home, {"acp.py": ACP_AGENT})
    definition = {"command": sys.executable, "args": ["-I", "-S", "~/acp.py"]}
    write_files(project, {".omd/config.yaml": json.dumps({"agents": {"mine": definition}})})
    with pytest.raises(ConfigError, match="defines the agent mine, but is not trusted"):
        run_agents(harness, "agent:mine")
    trust_project(project)
    [run] = run_agents(harness, "agent:mine")
    assert (run.get("error"), run["result"], run["files_changed"]) == (None, "Do it. yes -32601", ["a.txt"])
    assert run["tool_calls"] == [{"name": "run_command", "arguments": {"command": "make"}, "error": "Failed."}]
    assert run["usage"] == {"input_tokens": 7, "output_tokens": 3, "total_cost_usd": 0.5}
    assert "Log in. Run the agent yourself" in run_agents(harness, "agent:mine", prompt="Reject.")[0]["error"]


def test_problems_are_reported_before_any_request(harness, install_program, configure_agents, home, request):
    install_program("pi", "")
    write_files(home, {".pi/agent/models.json": "{"})
    configure_agents(agents={"codex": {"command": "~/missing"}, "bare": {"command": "sh"}})
    specs = ("lab/a", "agent:codex", "agent:nope", "agent:pi+skill", "agent:bare/model", "agent:pi")
    status, output = harness.run_cli("compare", "Go.", "--no-stdin", *(f"--with={spec}" for spec in specs))
    assert status == 2 and not harness.server.requests
    for expected in (
        "missing is not an executable",
        "no agent named 'nope'",
        "skill",
        "bare.model_args",
        "models.json",
    ):
        assert expected in output.err

    assert re.search(r"agent:pi +\S+prefix/bin/pi", harness.run_cli("doctor", "--offline")[1].out)

    configure_agents(mode="plan")
    with pytest.raises(ConfigError, match="Plan mode"):
        run_agents(harness, "agent:bare")
    request.getfixturevalue("no_sandbox")
    with pytest.raises(ConfigError, match="only in the sandbox, and there is none"):
        run_agents(harness, "agent:bare")


def test_an_agents_settings_may_have_comments_and_a_malformed_file_is_reported(home):
    definition = AgentSettings(settings_files={"~/.agent/settings.jsonc": ("model",)})
    write_files(home, {".agent/settings.jsonc": '\ufeff{\r\n// a\r\n"model": "a//b", /* b */ "hooks": [1,],\r\n}'})
    assert read_settings_files(definition) == {".agent/settings.jsonc": {"model": "a//b"}}

    write_files(home, {".agent/settings.jsonc": '{"model": "a"} /* unterminated'})
    with pytest.raises(ConfigError, match=r"settings\.jsonc cannot be used: invalid JSON at line 1, column 16"):
        read_settings_files(definition)
