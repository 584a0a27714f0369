"""Emulates tool calls and `tool_choice` with text, for models that do not support them natively."""

import json
import re
from collections.abc import Iterator
from itertools import count, groupby

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from workbench.core.events import EventEmitter
from workbench.core.messages import AssistantMessage, Message, TextPart, ToolResult, UserMessage
from workbench.core.request import ModelRequest
from workbench.providers.compat.think_tags import DEFAULT_THINK_TAG, find_partial_tag
from workbench.providers.http.framing import parse_json_or_text
from workbench.providers.images import collect_images
from workbench.providers.reply_builder import PartBuilder, ReplyBuilder

_TOOL_PROMPT_TEMPLATE = """# Tools

To call a tool, write this, outside any code block, then end your reply. The result comes in the next message.

<{tag}>
{{"name": "TOOL_NAME", "arguments": {{"PARAMETER": "VALUE"}}}}
</{tag}>

The tools:
{tools}"""
_TOOL_CHOICE_INSTRUCTIONS = {
    "none": "Answer now, without calling a tool.",
    "required": "Answer by calling one of the tools.",
}
_CALL_START_PATTERN = re.compile(r'\s*\{\s*"name"\s*:\s*"([^"\\]*)"\s*,\s*"arguments"\s*:\s*(?=\S)')
_MAX_CALL_START_CHUNKS = 200
_CODE_DELIMITER_PATTERN = re.compile(r"(?P<fence>^ *`{3,}(?!.*`)|(?<!`)`{3,}(?=\w*\s*$))|`+|\n", re.MULTILINE)


class _TextToolCall(Struct):
    name: str
    arguments: Raw = Raw()
    parameters: Raw = Raw()  # Llama models use this key for the arguments


def emulate_tool_calls(
    request: ModelRequest, emit: EventEmitter, think_tag: str = DEFAULT_THINK_TAG
) -> tuple[ModelRequest, ReplyBuilder]:
    """Return `request` with its tools, calls and results as text, and a builder that parses tagged calls."""
    tag = _find_unused_tag(request)
    messages = list(_convert_messages_to_text(request, tag))
    if not request.tools:
        return replace(request, messages=messages), ReplyBuilder(emit, think_tag)
    tool_prompt = _TOOL_PROMPT_TEMPLATE.format(
        tag=tag, tools="\n".join(msgspec.json.encode(tool).decode() for tool in request.tools)
    )
    system = f"{request.system}\n\n{tool_prompt}".lstrip()
    return replace(request, system=system, messages=messages, tools=()), _TaggedReplyBuilder(emit, think_tag, tag)


def emulate_tool_choice(request: ModelRequest) -> ModelRequest:
    """Return `request` with its `tool_choice` as an instruction after the last message."""
    instruction = _TOOL_CHOICE_INSTRUCTIONS.get(
        request.tool_choice, f"Answer by calling the {request.tool_choice} tool."
    )
    *earlier, last = request.messages
    if isinstance(last, UserMessage):
        return replace(
            request, messages=[*earlier, replace(last, text=f"{last.text}\n\n{instruction}")], tool_choice="auto"
        )
    return replace(request, messages=[*earlier, last, UserMessage(instruction)], tool_choice="auto")


def emulate_system_role(request: ModelRequest) -> ModelRequest:
    """Return `request` with its system prompt at the start of its first message, which is a user message."""
    first, *later = request.messages
    assert isinstance(first, UserMessage)
    return replace(request, system="", messages=[replace(first, text=f"{request.system}\n\n{first.text}"), *later])


def _find_unused_tag(request: ModelRequest) -> str:
    """Return a tag name that occurs nowhere in `request`, so that quoted text cannot be parsed as a call."""
    texts = (request.system, *(message.text for message in request.messages))
    used_tags = {tag for text in texts for tag in re.findall(r"<(tool_call\d*)>", text)}
    return next(tag for number in count() if (tag := f"tool_call{number or ''}") not in used_tags)


def _convert_messages_to_text(request: ModelRequest, tag: str) -> Iterator[Message]:
    names: dict[str, str] = {}
    for is_reply, group in groupby(request.messages, key=lambda message: isinstance(message, AssistantMessage)):
        texts, messages = [], list(group)
        for message in messages:
            if isinstance(message, ToolResult):
                texts.append(f'<tool_result name="{names[message.call_id]}">\n{message.text}\n</tool_result>')
            elif message.text:
                texts.append(message.text.rstrip())
            for call in message.calls if isinstance(message, AssistantMessage) else ():
                names[call.id] = call.name
                texts.append(f'<{tag}>\n{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}\n</{tag}>')
        text = "\n\n".join(texts)
        yield AssistantMessage((TextPart(text),)) if is_reply else UserMessage(text, collect_images(messages))


class CodeSpanTracker:
    """Tracks whether Markdown text ends inside code, where a tag is only an example."""

    def __init__(self) -> None:
        self._delimiter: re.Match[str] | None = None  # the opening backticks of unclosed code

    def is_inside_after(self, text: str) -> bool:
        """Consume `text`. Inline code ends with its line, so an unmatched backtick does not hide later calls."""
        for delimiter in _CODE_DELIMITER_PATTERN.finditer(text):
            backtick_count = delimiter[0].count("`")
            if self._delimiter is None:
                self._delimiter = delimiter if backtick_count else None
            elif backtick_count >= self._delimiter[0].count("`") or not (backtick_count or self._delimiter["fence"]):
                self._delimiter = None
        return self._delimiter is not None


class _TaggedReplyBuilder(ReplyBuilder):
    """A reply builder that extracts tagged tool calls from streamed text."""

    def __init__(self, emit: EventEmitter, think_tag: str, tag: str) -> None:
        super().__init__(emit, think_tag)
        self._opening_tag, self._closing_tag = f"<{tag}>", f"</{tag}>"
        self._partial_tag = ""  # buffered text that may be the start of a tag
        self._text_chunks: list[str] = []  # since the last tag
        self._code_spans = CodeSpanTracker()
        self._call_chunks: list[str] | None = None  # of the call that is being read
        self._call: PartBuilder | None = None

    def append_text(self, piece: str) -> None:
        remaining_text, self._partial_tag = self._partial_tag + piece, ""
        while remaining_text:
            tag = self._opening_tag if self._call_chunks is None else self._closing_tag
            before, found, remaining_text = remaining_text.partition(tag)
            if not found:
                self._partial_tag = find_partial_tag(before, tag)
            self._consume_text(before.removesuffix(self._partial_tag))
            if found:
                self._handle_tag(tag)

    def finish_text(self) -> None:
        super().finish_text()
        self._consume_text(self._partial_tag)
        if self._call_chunks is not None:
            self._end_call("".join(self._call_chunks))

    def _consume_text(self, text: str) -> None:
        if self._call_chunks is None:
            self._text_chunks.append(text)
            return super().append_text(text)
        self._call_chunks.append(text)
        if self._call:
            self.append_chunk(self._call, text)
        elif len(self._call_chunks) < _MAX_CALL_START_CHUNKS and (
            start := _CALL_START_PATTERN.match(body := "".join(self._call_chunks))
        ):
            self._call = self.open_call("", start[1])
            self.append_chunk(self._call, body[start.end() :])
        return None

    def _handle_tag(self, tag: str) -> None:
        body = "".join(self._call_chunks or ())
        preceding_text, self._text_chunks = "".join(self._text_chunks), []
        if self._call_chunks is None and not self._code_spans.is_inside_after(preceding_text):
            self._call_chunks = []
        elif self._call_chunks is not None and (body.rstrip(" ").endswith("\n") or not _has_unterminated_string(body)):
            self._end_call(body)
        else:
            self._consume_text(tag)

    def _end_call(self, body: str) -> None:
        name, arguments = parse_call_body(body)
        if name:
            call = self._call or self.open_call("", name)
            self.replace_content(call, arguments)
            call.name = name
        else:
            super().append_text(f"{self._opening_tag}{body}{self._closing_tag}")
        self._call_chunks = self._call = None


def _has_unterminated_string(text: str) -> bool:
    return re.sub(r"\\.", "", text).count('"') % 2 == 1


def parse_call_body(body: str) -> tuple[str, str]:
    """Return the tool name and arguments in `body`. Invalid arguments are kept so that the model gets an error."""
    try:
        call = msgspec.json.decode(body, type=_TextToolCall)
    except ValueError, RecursionError:
        if start := _CALL_START_PATTERN.match(body):
            return start[1], body[start.end() :].rstrip()
        name_match = re.search(r'"name"\s*:\s*"([^"\\]+)"', body)
        return (name_match[1] if name_match else ""), body
    arguments = bytes(call.arguments) or bytes(call.parameters)
    return call.name, parse_json_or_text(arguments) if arguments.startswith(b'"') else arguments.decode()
