"""Small programs that imitate other agents, and the rows that the real ones print."""

import json
import os
import shlex

from tests.support.session_harness import write_files


def install_agent(home, monkeypatch, name, script):
    """Install the shell `script` as the program `name`, as npm would in a prefix under `home`."""
    program = home / "prefix/lib/node_modules" / name / "cli.sh"
    write_files(program.parent, {program.name: f"#!/bin/sh\n{script}\n"})
    program.chmod(0o755)
    (link := home / "prefix/bin" / name).parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(os.path.relpath(program, link.parent))
    monkeypatch.setenv("PATH", str(link.parent), prepend=os.pathsep)


def format_print_command(*rows):
    """Return a line of shell that prints each of `rows` as JSON."""
    return "printf '%s\\n' " + " ".join(shlex.quote(json.dumps(row)) for row in rows) + "\n"


def build_claude_result(cost_usd=0.25, **fields):
    usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 10}
    return {
        "type": "result",
        "subtype": "success",
        "result": "Done.",
        "total_cost_usd": cost_usd,
        "usage": usage,
    } | fields


def build_pi_reply(content, stop_reason, cost_usd=0):
    usage = {"input": 50, "output": 5, "cost": {"total": cost_usd}}
    message = {"role": "assistant", "content": content, "usage": usage, "stopReason": stop_reason}
    return {"type": "message_end", "message": message}


def build_pi_call_rows(cost_usd=0):
    call = {"type": "toolCall", "id": "c", "name": "bash", "arguments": {"command": "make"}}
    result = {"type": "tool_execution_end", "toolCallId": "c", "result": {"content": [{"type": "text", "text": "ok"}]}}
    return [build_pi_reply([call], "toolUse", cost_usd), result]


_CODEX_ITEM = {"id": "c", "type": "command_execution", "command": "/bin/bash -lc make"}
_OPENCODE_STEP = {"tokens": {"input": 40, "output": 3, "reasoning": 2, "cache": {"read": 10}}, "cost": 0.5}
_OPENCODE_STATE = {"status": "completed", "input": {"command": "make"}, "output": "ok"}

# By program: a turn that runs `make`, gets "ok" and answers "Done.", with 100 input and 10 output tokens.
TURN_ROWS = {
    "claude": [
        {
            "type": "assistant",
            "message": {"content": [{"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "make"}}]},
        },
        {"type": "assistant", "parent_tool_use_id": "c", "message": {"content": "A subagent's text."}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "c", "content": "ok"}]}},
        {"type": "stream_event", "event": {"delta": {"type": "text_delta", "text": "Done."}}},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}},
        {"type": "stream_event", "event": {"type": "message_stop"}},
        build_claude_result(),
    ],
    "codex": [
        {"type": "item.started", "item": _CODEX_ITEM},
        {"type": "item.completed", "item": _CODEX_ITEM | {"aggregated_output": "ok", "status": "completed"}},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}},
        {"type": "turn.completed", "usage": {"input_tokens": 100, "output_tokens": 10}},
    ],
    "opencode": [
        {"type": "tool_use", "part": {"callID": "c", "tool": "bash", "state": _OPENCODE_STATE}},
        {"type": "step_finish", "part": _OPENCODE_STEP | {"reason": "tool-calls"}},
        {"type": "text", "part": {"text": "Done."}},
        {"type": "step_finish", "part": _OPENCODE_STEP | {"reason": "stop"}},
    ],
    "pi": [*build_pi_call_rows(), build_pi_reply([{"type": "text", "text": "Done."}], "stop")],
}

# It answers with the prompt, the permission that it was given, and the error for a capability that it was not.
ACP_AGENT = """
import json, pathlib, sys

def send_message(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def send_update(name, **fields):
    send_message(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": name, **fields}})

def send_request(method, **parameters):
    send_message(id=0, method=method, params=parameters)
    return json.loads(input())

send_message(id=json.loads(input())["id"], result={"protocolVersion": 1})
session_request = json.loads(input())
send_message(id=session_request["id"], result={"sessionId": "s"})
request = json.loads(input())
if (prompt := request["params"]["prompt"][0]["text"]) == "Reject.":
    sys.exit(send_message(id=request["id"], error={"code": -32000, "message": "Log in."}))
send_update("tool_call", toolCallId="c", title="Terminal", kind="execute")
send_update("tool_call_update", toolCallId="c", rawInput={"command": "make"})
options = [{"kind": "reject_once", "optionId": "no"}, {"kind": "allow_once", "optionId": "yes"}]
permission = send_request("session/request_permission", options=options)["result"]["outcome"]["optionId"]
code = send_request("fs/read_text_file", path="a.txt")["error"]["code"]
pathlib.Path(session_request["params"]["cwd"], "a.txt").write_text("a")
send_update("tool_call_update", toolCallId="c", status="failed", content=[{"content": {"text": "Failed."}}])
for text in (prompt, f" {permission} {code}"):
    send_update("agent_message_chunk", content={"type": "text", "text": text})
send_update("usage_update", used=1, size=2, cost={"amount": 0.5, "currency": "USD"})
send_message(id=request["id"], result={"stopReason": "end_turn", "usage": {"inputTokens": 7, "outputTokens": 3}})
input()
"""
