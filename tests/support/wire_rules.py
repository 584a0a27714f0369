"""Request validation that mirrors the real APIs: message history rules for each protocol, and vendor-specific rules."""

import base64
import json
import re
from functools import cache
from urllib.parse import unquote


class RequestRejectedError(Exception):
    pass


def find_problem(protocol, vendor, request):
    """Return the reason why the real API would reject `request`, or None if it is valid."""
    try:
        _require(not re.search("[\ud800-\udfff]", json.dumps(request, ensure_ascii=False)), "lone surrogate")
        extract_images(protocol, request)
        _check_history(list(_HISTORY_PARSERS[protocol](request)))
        _VENDOR_VALIDATORS.get(vendor, lambda request: None)(request)
    except RequestRejectedError as rejection:
        return str(rejection)
    return None


def _require(condition, message):
    if not condition:
        raise RequestRejectedError(message)


def _check_history(steps):
    """Validate the order of `steps`, which are (kind, value) pairs. A kind is user, text, call, result or paused."""
    _require(steps and steps[0][0] == "user", "the history must start with a user message")
    _require(steps[-1][0] in ("user", "result", "paused"), "the history must not end with the assistant")
    seen, pending_call_ids, previous = set(), [], None
    for kind, value in steps:
        if kind == "result":
            _require(value in pending_call_ids, f"result {value} answers no call")
            pending_call_ids.remove(value)
        elif kind == "user" or previous == "result":
            _require(not pending_call_ids, f"calls {pending_call_ids} have no result")
        if kind == "call":
            _require(value not in seen, f"duplicate call id {value}")
            _require(re.fullmatch(r"[\w-]{1,40}", value, re.ASCII), f"invalid call id {value}")
            seen.add(value)
            pending_call_ids.append(value)
        elif kind in ("user", "text"):
            _require(value and value.strip(), "text must not be blank")
        previous = kind
    _require(not pending_call_ids, f"calls {pending_call_ids} have no result")


def _extract_text(content):
    if not isinstance(content, list):
        return content
    return "".join(part["text"] for part in content if not {*_IMAGE_FIELDS, "thinking"} & part.keys())


_IMAGE_FIELDS = {"image_url", "source", "image"}
_MAGIC = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8\xff", "image/gif": b"GIF8", "image/webp": b"RIFF"}


def extract_images(protocol, request):
    """Return the bytes of each image in `request`, in order."""
    try:
        containers = request["input" if protocol == "responses" else "messages"]
        return [_decode_image(*found) for container in containers for found in _iter_images(protocol, container)]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise RequestRejectedError(f"malformed block: {error!r}") from None


def _iter_images(protocol, container):
    """Yield (media type, base64 data) for each image in `container`.

    The error messages avoid the word "image", because a client would then retry without its images.
    """
    yield from ((None, data) for data in container.get("images", ()))
    content = container.get("toolResult", container).get("content") or container.get("output")
    for part in content if isinstance(content, list) else ():
        match protocol, part:
            case ("chat", {"type": "image_url", "image_url": {"url": url}}) | (
                "responses",
                {"type": "input_image", "image_url": str(url)},
            ):
                _require(container.get("role", "user") == "user", "only a user message may hold this part")
                yield re.fullmatch(r"data:(.+?);base64,(.*)", url).groups()
            case "messages", {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}:
                yield kind, data
            case "converse", {"image": {"format": kind, "source": {"bytes": data}}}:
                yield f"image/{kind}", data
            case _:
                _require(not _IMAGE_FIELDS & part.keys(), "unknown kind of content part")
                yield from _iter_images(protocol, part)


def _decode_image(media_type, encoded):
    _require(len(encoded) <= 5 * 2**20, "a block exceeds 5 MB")
    data = base64.b64decode(encoded, validate=True)
    _require(data.startswith(_MAGIC[media_type] if media_type else tuple(_MAGIC.values())), "wrong media type")
    return data


def _validate_call(id, name, arguments):
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        arguments = None
    _require(isinstance(arguments, dict), "arguments must be a JSON object")
    _require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), f"invalid tool name {name}")
    return "call", id


def _validate_result(id, content):
    _require(_extract_text(content).strip(), "a tool result must not be blank")
    return "result", id


def _flatten_alternating_turns(turns):
    roles = [turn["role"] for turn in turns]
    _require(all(role == ("user", "assistant")[n % 2] for n, role in enumerate(roles)), "roles must alternate")
    _require(all(turn["content"] for turn in turns), "content must not be empty")
    return [(turn["role"], block) for turn in turns for block in turn["content"]]


def _remove_system_turns(turns):
    roles = " ".join(turn["role"] for turn in turns)
    _require(roles.count("system") == roles.count("user system"), "a system message must follow a user turn")
    return [turn for turn in turns if turn["role"] != "system"]


def _parse_chat(request):
    _require(request.get("tools") or "tool_choice" not in request, "tool_choice needs tools")
    _require(request.get("stream") or "stream_options" not in request, "stream_options needs stream")
    for position, message in enumerate(request["messages"]):
        role, calls = message["role"], message.get("tool_calls", [])
        _require(role != "system" or position == 0, "the system message must come first")
        if function := message.get("function_call"):
            calls = [{"id": f"f{position}", "function": function}]
        if role in ("tool", "function"):
            yield _validate_result(message.get("tool_call_id", f"f{position - 1}"), message["content"])
        elif role != "system" and (message["content"] or not calls):
            yield "user" if role == "user" else "text", _extract_text(message["content"])
        yield from (_validate_call(call["id"], **call["function"]) for call in calls)


def _parse_messages(request):
    _require("max_tokens" in request, "max_tokens is required")
    _require(not {"temperature", "top_p", "top_k"} & request.keys(), "sampling parameters are not supported")
    _require(json.dumps(request).count('"cache_control":') <= 4, "at most 4 cache breakpoints")
    for role, block in _flatten_alternating_turns(_remove_system_turns(request["messages"])):
        if block["type"] == "text":
            yield "user" if role == "user" else "text", block["text"]
        elif block["type"] == "tool_use":
            yield _validate_call(block["id"], block["name"], block["input"])
        elif block["type"] == "tool_result":
            _require(isinstance(block["content"], str) or not block["is_error"], "a failure must hold only text")
            yield _validate_result(block["tool_use_id"], block["content"])
        elif block["type"] == "thinking":
            _require(block.get("signature") == f"signed:{block['thinking']}", "Invalid signature in thinking block")
        elif block["type"] in ("server_tool_use", "web_search_tool_result"):
            yield "paused", None


def _parse_responses(request):
    items = [item for item in request["input"] if item.get("role") != "developer"]
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
        if item["type"] == "message":
            yield "user" if item["role"] == "user" else "text", _extract_text(item["content"])
        elif item["type"] == "function_call":
            yield _validate_call(item["call_id"], item["name"], item["arguments"])
        elif item["type"] == "custom_tool_call":
            yield _validate_call(item["call_id"], item["name"], {"input": item["input"]})
        elif item["type"] == "apply_patch_call":
            yield _validate_call(item["call_id"], "apply_patch", item["operation"])
        elif item["type"] in ("function_call_output", "custom_tool_call_output", "apply_patch_call_output"):
            yield _validate_result(item["call_id"], item["output"])
        elif item["type"] == "reasoning":
            _require(item.get("encrypted_content", "").startswith("signed:"), "invalid_encrypted_content")
            _require(following.get("role") != "user", "reasoning was provided without its following item")


def _parse_ollama(request):
    for message in request["messages"]:
        calls = message.get("tool_calls", [])
        _require(all(isinstance(call["function"]["arguments"], dict) for call in calls), "cannot unmarshal string")
    return _parse_chat(request)


@cache
def _load_bedrock_service_model():
    from botocore.session import Session

    return Session().get_service_model("bedrock-runtime")


def _parse_converse(request):
    from botocore.validate import ParamValidator

    model = unquote(request.path.split("/")[-2])
    shape = _load_bedrock_service_model().operation_model("ConverseStream").input_shape
    report = ParamValidator().validate({"modelId": model, **request}, shape)
    _require(not report.has_errors(), report.generate_report())
    for role, block in _flatten_alternating_turns(request["messages"]):
        _require("toolUse" not in block or "toolConfig" in request, "toolConfig must be defined when using toolUse")
        if "text" in block:
            yield "user" if role == "user" else "text", block["text"]
        elif call := block.get("toolUse"):
            yield _validate_call(call["toolUseId"], call["name"], call["input"])
        elif result := block.get("toolResult"):
            yield _validate_result(result["toolUseId"], result["content"])


_HISTORY_PARSERS = {
    "chat": _parse_chat,
    "messages": _parse_messages,
    "responses": _parse_responses,
    "ollama": _parse_ollama,
    "converse": _parse_converse,
}


def _forbid_fields(*fields):
    def check(request):
        _require(not request.keys() & set(fields), f"unknown field among {fields}")

    return check


def _validate_claude(request):
    if re.search(r"claude-\w+-5-[5-9]", request.get("model", request.path)):
        _require("budget_tokens" not in request.get("thinking", {}), "budget_tokens is not supported")
        _require(request.get("tool_choice", {}).get("type") not in ("any", "tool"), "tool choice cannot be forced")
    if "block_binding" in request.get("thinking", {}):
        _require("thinking-binding-controls" in request.headers.get("anthropic-beta", ""), "needs its beta")


def _validate_openai(request):
    _require("max_tokens" not in request, "use max_completion_tokens")
    if "input" in request:
        functions = [tool for tool in request.get("tools", []) if tool["type"] == "function"]
        for schema in (tool["parameters"] for tool in functions if tool.get("strict") is not False):
            is_closed = schema.get("additionalProperties") is False
            _require(is_closed and schema.get("required") == list(schema["properties"]), "the schema is not closed")


def _validate_gemini(request):
    for message in request["messages"]:
        for call in message.get("tool_calls", [])[:1]:
            signed = any("thought_signature" in extra for extra in call.get("extra_content", {}).values())
            _require(signed, "Function call is missing a thought_signature")


def _validate_vertex(request):
    if "/publishers/anthropic/" not in request.path:
        return _validate_gemini(request)
    _require("model" not in request and request.get("anthropic_version"), "the model belongs in the path")
    return _validate_claude(request)


def _validate_mistral(request):
    known = {"model", "messages", "stream", "stream_options", "max_tokens", "tools", "tool_choice", "prompt_cache_key"}
    _require(request.keys() <= known | {"parallel_tool_calls", "reasoning_effort"}, "Extra inputs are not permitted")
    roles = " ".join(message["role"] for message in request["messages"])
    _require("tool user" not in roles, "Unexpected role 'user' after role 'tool'")
    for message in request["messages"]:
        for call in message.get("tool_calls", []):
            _require(re.fullmatch("[A-Za-z0-9]{9}", call["id"]), "Tool call id must be 9 letters and digits")


def _validate_deepseek(request):
    _require("tool_choice" not in request, "Thinking mode does not support this tool_choice")
    replies = [message for message in request["messages"] if message["role"] == "assistant"]
    _require(all("reasoning_content" in reply for reply in replies), "reasoning_content must be passed back")


_VENDOR_VALIDATORS = {
    "deepseek": _validate_deepseek,
    "claude": _validate_claude,
    "openai": _validate_openai,
    "azure": _validate_openai,
    "gemini": _validate_gemini,
    "vertex": _validate_vertex,
    "mistral": _validate_mistral,
    "perplexity": _forbid_fields("store", "include", "tool_choice", "parallel_tool_calls", "prompt_cache_key"),
    "cohere": _forbid_fields("stream_options", "parallel_tool_calls", "max_completion_tokens"),
    "openrouter": _forbid_fields("max_completion_tokens", "reasoning_effort"),
    "ollama": _forbid_fields("max_completion_tokens"),
}
