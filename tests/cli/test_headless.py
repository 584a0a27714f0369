import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.loop_harness import make_command_call, make_read_call, make_write_call
from tests.support.model_server import Metered, Say, Stall, Status
from tests.support.terminal_harness import COMMAND


@pytest.fixture
def start_cli(project, server):
    def start_cli(*arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [*COMMAND, "--base-url", server.url, "--model", "mock", *arguments]
        return subprocess.Popen(command, cwd=project, text=True, **pipes)

    return start_cli


@pytest.fixture
def run_omd(start_cli):
    def run_omd(*arguments, piped=None):
        process = start_cli(*arguments, stdin=subprocess.PIPE)
        out, err = process.communicate(piped, timeout=60)
        return process.returncode, out, err

    return run_omd


@pytest.mark.parametrize(
    ("wire", "path"), [("chat", "completions"), ("responses", "responses"), ("messages", "messages")]
)
def test_text_output_is_only_the_answer(run_omd, server, project, wire, path):
    server.script(Say("Writing.", [make_write_call("a.txt", "a")]), Say("All done"))
    flags = ["--wire", wire, "--tools", "write_file", "--dangerously-skip-permissions"]
    assert run_omd("-p", "write it", *flags) == (0, "All done\n", "")
    assert (project / "a.txt").read_text() == "a"
    assert server.requests[0].path.endswith(path)
    assert len(server.requests[0]["tools"]) == 1


def test_call_needing_approval_is_denied_and_reported(run_omd, server, project):
    server.script(
        Metered(Say(calls=[make_command_call("touch m"), make_command_call("touch ok")]), 1000, 20),
        Metered(Say("Partly."), 1100, 5),
    )
    status, out, _ = run_omd("--output-format", "json", "go", "--allow", "run_command(touch ok)", "-p")
    result = json.loads(out)
    assert (status, result["subtype"], result["result"], result["num_turns"]) == (0, "success", "Partly.", 2)
    assert result["usage"] == {"input_tokens": 2100, "output_tokens": 25, "total_cost_usd": None}
    assert [bool(call["error"]) for call in result["tool_calls"]] == [True, False]
    assert [path.name for path in project.iterdir()] == ["ok"]


def test_stream_json_prints_one_object_per_line(run_omd, server):
    server.script(Say("Looking.", [make_read_call("a")]), Say("Nothing."))
    lines = run_omd("-p", "go", "--output-format", "stream-json")[1].splitlines()
    assert [json.loads(line)["type"] for line in lines] == [
        "assistant",
        "tool_use",
        "tool_result",
        "assistant",
        "result",
    ]


def test_piped_input_is_appended_to_the_prompt(run_omd, server):
    server.script(Say("Read."))
    run_omd("-p", "explain", piped="\ufeffsome log\n")
    assert server.requests[0]["messages"][-1]["content"] == "explain\n\nsome log"


def test_slow_stdin_is_awaited_with_a_reminder(start_cli, server):
    server.script(Say("Read."))
    process = start_cli("-p", "hi", stdin=subprocess.PIPE)
    assert "--no-stdin" in process.stderr.readline()
    process.communicate("late")
    assert server.requests[0]["messages"][-1]["content"] == "hi\n\nlate"


@pytest.mark.parametrize(
    ("error_response", "cause"),
    [
        (Status(401, {"error": {"message": "no"}}), "key"),
        (Status(404, {"error": {"message": "model not found"}}), "mock"),
    ],
)
def test_provider_failure_prints_one_line(run_omd, server, error_response, cause):
    server.script(error_response)
    status, out, err = run_omd("-p", "hi")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err


@pytest.mark.parametrize(
    "invalid_arguments", [["--nonsense"], ["--tools", "nope"], ["--max-turns", "0"], ["-C", "absent"], []]
)
def test_bad_usage_exits_2_with_json(run_omd, server, invalid_arguments):
    status, out, _ = run_omd(
        "-p", *(["hi"] if invalid_arguments else []), "--output-format", "json", *invalid_arguments
    )
    assert (status, json.loads(out)["is_error"]) == (2, True)
    assert not server.requests


def test_provider_failure_writes_only_json_to_stdout(run_omd, server):
    server.script(Status(401, {"error": {"message": "no"}}))
    status, out, _ = run_omd("-p", "hi", "--output-format", "json")
    result = json.loads(out)
    assert (status, result["is_error"], "key" in result["error"]) == (1, True, True)


def test_missing_model_prints_setup_instructions(project):
    completed = subprocess.run([*COMMAND, "-p", "hi"], cwd=project, input="", capture_output=True, text=True)
    assert completed.returncode == 2
    assert "ANTHROPIC_API_KEY" in completed.stderr and "--demo" in completed.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_and_the_result_is_still_printed(start_cli, server, signal_number):
    server.script(Stall(Say("So far")))
    process = start_cli("-p", "go", "--output-format", "json")
    assert server.stalled.wait(60)
    process.send_signal(signal_number)
    assert json.loads(process.communicate(timeout=60)[0])["stop_reason"] == "cancelled"
    assert process.returncode == 130


@pytest.mark.parametrize("output_format", ["text", "json", "stream-json"])
def test_closed_stdout_prints_no_traceback(start_cli, server, output_format):
    server.script(Say("Nobody reads this.", [make_read_call("a")]), Say("Nor this."))
    process = start_cli("-p", "go", "--output-format", output_format)
    process.stdout.close()
    assert (process.stderr.read(), process.wait(60)) == ("", 1)


def test_continue_resumes_after_a_kill_during_a_tool_call(start_cli, run_omd, server, project):
    (project / "a.txt").write_text("kept output")
    server.script(
        Say(calls=[make_read_call("a.txt"), make_command_call("kill -9 $(cat pid)"), make_read_call("a.txt")]),
        Say("Resumed."),
    )
    process = start_cli("-p", "first", "--dangerously-skip-permissions", stdin=subprocess.PIPE)
    (project / "pid").write_text(str(process.pid))
    process.communicate("", timeout=60)
    assert process.returncode == -signal.SIGKILL
    assert run_omd("-c", "-p", "go on")[:2] == (0, "Resumed.\n")
    roles = [message["role"] for message in server.requests[-1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "tool", "tool", "user"]
    assert "kept output" in json.dumps(server.requests[-1])


def test_continue_without_a_conversation_prints_a_notice(run_omd, server):
    server.script(Say("Fresh."))
    assert "no earlier conversation" in run_omd("-c", "-p", "hi")[2]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_while_waiting_for_stdin_prints_a_result(start_cli, signal_number):
    process = start_cli("-p", "go", "--output-format", "json", stdin=subprocess.PIPE)
    process.stdin.write("x" * 1_000_000)  # more than a pipe holds, so it returns only once the reading has begun
    process.send_signal(signal_number)
    out, err = process.communicate(timeout=60)
    assert (process.returncode, json.loads(out)["stop_reason"]) == (130, "cancelled")
    assert "Traceback" not in err


def test_signal_during_startup_prints_a_result(project, server):
    signal_in_an_import = (
        "import os, sys; from workbench.cli.main import main; "
        "sys.addaudithook(lambda event, on: event == 'import' and on[0] == 'sqlite3' and os.kill(os.getpid(), 15)); "
        "main()"
    )
    flags = ["--base-url", server.url, "--model", "mock", "-p", "hi", "--output-format", "json"]
    completed = subprocess.run(
        [sys.executable, "-c", signal_in_an_import, *flags], cwd=project, input=b"", capture_output=True
    )
    assert (completed.returncode, json.loads(completed.stdout)["stop_reason"], completed.stderr) == (
        130,
        "cancelled",
        b"",
    )
    assert not server.requests


def test_closed_stdout_cancels_the_run(start_cli, server, project):
    server.script(Say(calls=[make_read_call("a")]), Stall(Say(calls=[make_write_call("late", "x")])), Say("Done."))
    process = start_cli("-p", "go", "--output-format", "stream-json", "--mode", "edits")
    assert server.stalled.wait(60)
    process.stdout.close()
    server.release()
    assert (process.stderr.read(), process.wait(60)) == ("", 1)
    assert not list(project.iterdir())


def test_unencodable_output_characters_are_escaped(run_omd, server, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    server.script(Say("ok ✓"))
    assert run_omd("-p", "go") == (0, "ok \\u2713\n", "")


def test_tool_call_on_the_last_turn_fails_with_no_answer(run_omd, server):
    server.script(
        Say("Looking.", [("read_fragment", '{"path": "a", "limit": 1e999}')]), Say(calls=[make_read_call("b")])
    )
    status, out, _ = run_omd("-p", "go", "--max-turns", "2", "--output-format", "json")
    result = json.loads(out, parse_constant=pytest.fail)
    assert (status, result["result"], result["stop_reason"], len(result["tool_calls"])) == (1, "", "max_turns", 2)


@pytest.fixture
def schema(project):
    definition = {"properties": {"n": {"$ref": "#/$defs/n"}}, "required": ["n"], "$defs": {"n": {"type": "integer"}}}
    (project / "schema.json").write_text(json.dumps(definition), encoding="utf-8-sig")
    return "--json-schema", "schema.json"


def test_reply_is_retried_until_it_matches_the_schema(run_omd, server, schema):
    server.script(Say("Four."), Say('{"n": "4"}'), Say('Here:\n```json\n{"n": 4}\n```'))
    status, out, _ = run_omd("-p", "count", *schema, "--output-format", "json")
    result = json.loads(out)
    assert (status, result["structured_output"], result["result"], result["num_turns"]) == (0, {"n": 4}, '{"n": 4}', 3)
    assert "$.n: '4' is not of type 'integer'" in server.requests[-1]["messages"][-1]["content"]
    assert "$defs" in server.requests[0]["messages"][-1]["content"]


@pytest.mark.parametrize(("limit", "requests"), [("9", 3), ("2", 2)])
def test_answer_that_never_matches_the_schema_fails_and_is_not_printed(run_omd, server, schema, limit, requests):
    server.default = Say("{}")
    status, out, err = run_omd("-p", "count", *schema, "--max-turns", limit)
    assert (status, out, len(server.requests)) == (1, "", requests)
    assert "'n' is a required property" in err


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("{", "not JSON"), ('{"type": 3}', "$.type"), ('{"items": {"$ref": "URL/s"}}', "not in it")],
)
def test_invalid_schema_is_rejected_and_nothing_is_fetched(run_omd, server, project, text, expected_message):
    fetched = []
    server.pages["/s"] = lambda request: fetched.append(request) or {}
    (project / "schema.json").write_text(text.replace("URL", server.url))
    status, _, err = run_omd("-p", "go", "--json-schema", "schema.json")
    assert (status, expected_message in err, fetched, server.requests) == (2, True, [], [])


@pytest.mark.skipif(not shutil.which("jq"), reason="the example needs jq")
@pytest.mark.parametrize(("faults", "status"), [([], 0), (["It divides by zero."], 1)])
def test_documented_review_example_sets_the_exit_status(server, project, faults, status):
    page = (Path(__file__).parents[2] / "docs" / "headless.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    (project / "ci").mkdir()
    (project / "ci" / "review.schema.json").write_text(blocks["json"])
    setup = f"""omd-tui() {{ {shlex.join(COMMAND)} --provider ollama --wire chat --base-url {server.url} "$@"; }}
        export OMD_OLLAMA_MODEL=m; git init -q; git config user.name Test; git config user.email test@localhost
        git commit -q --allow-empty -m base; BASE=$(git rev-parse HEAD); echo 1/0 > a; git add a; git commit -qm a
    """
    server.default = Say(json.dumps({"faults": faults}))
    completed = subprocess.run(["bash", "-c", setup + blocks["bash"]], cwd=project, capture_output=True, text=True)
    assert (completed.returncode, completed.stdout.splitlines(), completed.stderr) == (status, faults, "")
    assert "+1/0" in json.dumps(server.requests[-1])


@pytest.mark.parametrize(
    ("words", "expected_message"),
    [
        (["-p", "go", "--modle", "x"], "The nearest is --mode or --model."),
        (["-p", "go", "--api-key=hunter2"], "There is no flag --api-key."),
        (["config", "set-provider", "claude", "hunter2"], "Too many arguments"),
        (["skill", "list"], "The nearest is skills."),
        (["--", "doctr"], "needs a terminal"),
    ],
)
def test_usage_error_is_reported_without_quoting_values(project, words, expected_message):
    completed = subprocess.run([*COMMAND, *words], cwd=project, capture_output=True, text=True, check=False)
    assert (completed.returncode, expected_message in completed.stderr, "hunter2" in completed.stderr) == (
        2,
        True,
        False,
    )


def test_help_command_prints_subcommand_usage():
    assert b"usage: omd-tui undo" in subprocess.check_output([*COMMAND, "help", "undo"])


@pytest.mark.parametrize(("data", "status"), [("café".encode("utf-16"), 0), (b"\x89PNG\r\n\0\0", 2)])
def test_piped_input_is_decoded_by_byte_order_mark(start_cli, server, tmp_path, data, status):
    server.script(Say("Read."))
    (tmp_path / "piped").write_bytes(data)
    with (tmp_path / "piped").open() as piped, start_cli("-p", stdin=piped) as process:
        assert process.wait(60) == status
    assert [request["messages"][-1]["content"] for request in server.requests] == ([] if status else ["café"])
