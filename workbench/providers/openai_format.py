"""Converts between the library's OpenAI-style dicts and provider-independent messages."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import msgspec

from workbench.core.errors import ConfigError
from workbench.core.messages import (
    AssistantMessage,
    Json,
    Message,
    MessagePart,
    TextPart,
    ToolCall,
    ToolResult,
    UserMessage,
)
from workbench.core.request import ToolSpec
from workbench.providers.images import build_image_messages, from_data_url, to_data_url

_PROVIDER_STATE_KEY = "provider_state"  # preserves signed reasoning in the dicts that the caller sends back


def from_dicts(dicts: Sequence[Json]) -> tuple[str, list[Message]]:
    """Parse OpenAI-style `dicts` into a system prompt and messages. Raise `ConfigError` for an invalid entry."""
    system, messages = [], []
    for index, entry in enumerate(dicts):
        try:
            if entry["role"] in ("system", "developer"):
                system.append(_extract_text(entry["content"]))
            else:
                messages.append(_parse_message(entry))
        except KeyError as error:
            raise ConfigError(f"Message {index} has no {error}.") from None
        except (TypeError, ValueError, AttributeError) as error:
            raise ConfigError(f"Message {index} is not an OpenAI-style message: {error}.") from None
    return "\n\n".join(system), messages


def to_dicts(messages: Iterable[Message]) -> list[Json]:
    dicts: list[Json] = []
    for are_results, group in groupby(messages, key=lambda message: isinstance(message, ToolResult)):
        group_messages = list(group)
        dicts += map(
            to_dict, [*group_messages, *build_image_messages(group_messages)] if are_results else group_messages
        )
    return dicts


def to_dict(message: Message) -> Json:
    if isinstance(message, UserMessage):
        images = [{"type": "image_url", "image_url": {"url": to_data_url(image)}} for image in message.images]
        return {
            "role": "user",
            "content": [*images, {"type": "text", "text": message.text}] if images else message.text,
        }
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    entry: Json = {"role": "assistant", "content": message.text or (None if message.calls else "")}
    if message.calls:
        entry["tool_calls"] = [encode_tool_call(call) for call in message.calls]
    if any(part.extra for part in message.parts):
        entry[_PROVIDER_STATE_KEY] = msgspec.to_builtins(message)
    return entry


def encode_tool_call(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def parse_tool_spec(definition: Json) -> ToolSpec:
    function = definition.get("function", definition)
    if "name" not in function:
        raise ConfigError("A tool definition has no 'name'.")
    parameters = function.get("parameters") or {"type": "object", "properties": {}}
    return ToolSpec(function["name"], function.get("description") or "", parameters)


def parse_tool_choice(choice: str | Json | None) -> str:
    return parse_tool_spec(choice).name if isinstance(choice, dict) else choice or "auto"


def serialize_arguments(arguments: Any) -> str:
    """Return tool call `arguments` as JSON text. Servers send them as text, as an object or as null."""
    if isinstance(arguments, str | None):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def _parse_message(entry: Json) -> Message:
    if entry["role"] == "user":
        return _parse_user_message(entry.get("content"))
    role, text = entry["role"], _extract_text(entry.get("content"))
    if role == "tool":
        return ToolResult(entry["tool_call_id"], text)
    if role == "function":
        return ToolResult(entry["name"], text)
    if role != "assistant":
        raise ValueError(f"the role {role!r} is unknown")
    if _PROVIDER_STATE_KEY in entry:
        original = msgspec.convert(entry[_PROVIDER_STATE_KEY], AssistantMessage)
        if original.text == text and to_dict(original).get("tool_calls") == entry.get("tool_calls"):
            return original
    parts: list[MessagePart] = [TextPart(text)] if text else []
    for call in entry.get("tool_calls") or []:
        parts.append(
            ToolCall(call["id"], call["function"]["name"], serialize_arguments(call["function"].get("arguments")))
        )
    if function := entry.get("function_call"):
        parts.append(ToolCall(function["name"], function["name"], serialize_arguments(function.get("arguments"))))
    return AssistantMessage(tuple(parts))


def _parse_user_message(content: Any) -> UserMessage:
    if not isinstance(content, list):
        return UserMessage(_extract_text(content))
    images = tuple(from_data_url(part["image_url"]["url"]) for part in content if "image_url" in part)
    return UserMessage(_extract_text([part for part in content if "image_url" not in part]), images)


def _extract_text(content: Any) -> str:
    if isinstance(content, str | None):
        return content or ""
    if not isinstance(content, list) or any("text" not in part for part in content):
        raise ValueError("its content must be text, or a list of text parts")
    return "\n".join(part["text"] for part in content)
