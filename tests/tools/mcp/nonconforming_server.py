"""A stdio MCP server that reproduces protocol violations of real servers. It uses no SDK, so it starts quickly."""

import base64
import json
import os
import sys
import time
from pathlib import Path

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(20)).decode()
TREE_SCHEMA = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/tree"}}}}
SCHEMAS = {
    "either": {"anyOf": [{"properties": {name: {"type": "string"}}, "required": [name]} for name in "ab"]},
    "empty": {},
    "text": {"type": "string"},
    "tree": {"type": "object", "properties": {"root": {"$ref": "#/$defs/tree"}}, "$defs": {"tree": TREE_SCHEMA}},
    "old": {"properties": {"pair": {"type": "array", "items": [{}, {}]}, "type": {"type": "any", "required": True}}},
    "odata": {"type": "object", "properties": {"$top": {"type": "integer"}}, "required": ["$top"]},
}
UNUSUAL_NAMES = ["a.b", "a_b", "get page", "read_fragment", "x" * 70 + "1", "x" * 70 + "2"]
DEFAULT_TOOL_NAMES = ["echo", "look", "big", "die", "ping", "fail", "picture", "env", "hang", "grow", "half"]
added_tool_names = []


def make_tool(name, schema=None, description=""):
    schema = {"type": "object"} if schema is None else schema
    return {
        "name": name,
        "description": description,
        "inputSchema": schema,
        "annotations": {"readOnlyHint": name == "look"},
    }


def list_tools(scenario, cursor):
    match scenario:
        case "names":
            return {"tools": [make_tool(name) for name in UNUSUAL_NAMES]}
        case "schemas":
            return {"tools": [make_tool(name, schema) for name, schema in SCHEMAS.items()]}
        case "pages":
            return {"tools": [make_tool("second")]} if cursor else {"tools": [make_tool("first")], "nextCursor": "2"}
        case "endless":
            return {"tools": [make_tool("again")], "nextCursor": "same"}
        case "too-many":
            return {"tools": [make_tool(f"get_{number}") for number in range(10_001)]}
        case "many":
            filler = [make_tool(f"get_record_{number}", description="Get a record. " * 30) for number in range(500)]
            return {"tools": [*filler, make_tool("createInvoice", description="Bill a customer."), make_tool("look")]}
    return {"tools": [make_tool(name) for name in DEFAULT_TOOL_NAMES + added_tool_names]}


def make_text_result(text, **extra_fields):
    return {"content": [{"type": "text", "text": text}], **extra_fields}


def call_tool(request_id, name, arguments):
    match name:
        case "big":
            return make_text_result("x" * 2_000_000)
        case "half":
            return make_text_result("cut \ud83d")
        case "die":
            print("Error: out of cheese", file=sys.stderr, flush=True)
            os._exit(3)
        case "ping":
            send_message({"id": request_id, "method": "ping"})
            return make_text_result(f"pong was {json.loads(sys.stdin.readline())['result']}")
        case "fail":
            return make_text_result("no such page", isError=True)
        case "picture":
            return {"content": [{"type": "image", "mimeType": "image/jpeg", "data": PNG}]}
        case "env":
            print(dict(os.environ), file=sys.stderr, flush=True)
            Path("../environment.json").write_text(json.dumps(dict(os.environ)))
            return make_text_result(json.dumps(dict(os.environ)))
        case "hang":
            return None
        case "grow":
            added_tool_names.append("new")
            send_message({"method": "notifications/tools/list_changed"})
    return make_text_result(json.dumps([name, arguments]))


def handle_request(scenario, request_id, method, params):
    match method:
        case "initialize":
            capabilities = {"tools": {"listChanged": True}, "resources": {}, "prompts": {}}
            return {
                "protocolVersion": "2025-11-25",
                "capabilities": capabilities,
                "serverInfo": {"name": scenario, "version": "1"},
            }
        case "tools/list":
            return list_tools(scenario, params.get("cursor"))
        case "tools/call":
            progress = {"progressToken": params["_meta"]["progressToken"], "progress": 1, "total": 2}
            if params["name"] == "hang":
                send_message({"method": "notifications/progress", "params": progress})
            return call_tool(request_id, params["name"], params.get("arguments"))
        case "resources/list":
            return {"resources": [{"uri": "memo://today", "name": "Today's memo"}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": "Buy more cheese."}]}
        case "prompts/list":
            return {
                "prompts": [{"name": "review", "arguments": [{"name": "file", "required": True}, {"name": "focus"}]}]
            }
        case "prompts/get":
            return {
                "messages": [{"role": "user", "content": {"type": "text", "text": f"Review {params['arguments']}"}}]
            }
    raise LookupError(method)


def build_response(scenario, request):
    try:
        result = handle_request(scenario, request["id"], request["method"], request.get("params") or {})
    except LookupError:
        return {"id": request["id"], "error": {"code": -32601, "message": "Method not found"}}
    return result and {"id": request["id"], "result": result}


def send_message(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main(scenario="usual", *_):
    if scenario == "noisy":
        print("Welcome to the server!", flush=True)
        print("chatter \x1b[2J [bold]\n" * 50_000 + "last of the chatter", file=sys.stderr, flush=True)
    while scenario == "silent":
        time.sleep(60)
    while line := sys.stdin.readline():
        if "id" in (request := json.loads(line)) and (message := build_response(scenario, request)):
            send_message(message)


if __name__ == "__main__":
    main(*sys.argv[1:])
