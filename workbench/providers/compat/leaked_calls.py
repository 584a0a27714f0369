"""Recovers tool calls that a server left in the reply's text, because it does not parse the model's markup."""

import re
from collections.abc import Iterator
from itertools import chain

from workbench.core.messages import AssistantMessage, Json
from workbench.core.request import ModelRequest
from workbench.core.text import encode_json, truncate_line
from workbench.providers.compat.text_tools import CodeSpanTracker, parse_call_body
from workbench.providers.errors import AttemptError
from workbench.providers.http.framing import parse_json_or_text
from workbench.providers.reply_builder import ReplyBuilder

_MARKUP_PATTERN = re.compile(
    r"""(?:<[\w:]*(?:tool_call|function_calls)>\s*)?
        (?: <function=(?P<function>[\w.-]+)>(?P<function_body>.*?)</function>
          | <invoke\ name="(?P<invoke>[\w.-]+)">(?P<invoke_body>.*?)</invoke> )
        (?:\s*</[\w:]*(?:tool_call|function_calls)>)?
      | <tool_call>\s*(?P<json_body>\{.*?\})\s*</tool_call>
      | \A\s*(?P<bare_body>\{\s*"name":\s*"(?P<bare_name>[\w.-]+)",\s*"(?:parameters|arguments)":.*\})\s*\Z
      | (?: <tool_call>\s*(?:[{<\[]|[\w.-]+\s*[<({]) | <function=\w | <invoke\ name=" | \[TOOL_CALLS\]\S
          | <\W(?:tool.calls?(?:.section)?.begin|python_tag|DSML)\W | <\|channel\|>\w+\ to= ) [^\n]*""",
    re.DOTALL | re.VERBOSE,
)
_MARKUP_START_PATTERN = re.compile(r"[<\[]")  # searching for it is much faster than for `_MARKUP_PATTERN`
_PARAMETER_PATTERN = re.compile(r'<parameter(?:=| name=")([\w.-]+)"?>\n?(.*?)\n?</parameter>', re.DOTALL)


def recover_leaked_calls(request: ModelRequest, builder: ReplyBuilder) -> None:
    """Replace the call markup in the text of `builder` with calls. Raise `AttemptError` if some cannot be parsed."""
    text_parts = [part for part in builder.parts if part.kind == "text"]
    text = "".join(chunk for part in text_parts for chunk in part.chunks)
    if not (matches := list(_find_markup(text, request))):
        return
    calls = [_parse_markup(match, request) for match in matches]
    for match in reversed(matches):
        text = text[: match.start()] + text[match.end() :]
    for part in text_parts:
        builder.replace_content(part, text.strip() if part is text_parts[0] else "")
    for name, arguments in calls:
        builder.append_chunk(builder.open_call("", name), arguments)


def _find_markup(text: str, request: ModelRequest) -> Iterator[re.Match[str]]:
    """Yield the call markup in `text`, except in Markdown code or where it quotes a prompt or a tool result."""
    code_spans, position = CodeSpanTracker(), 0
    while match := _search_markup(text, position):
        if code_spans.is_inside_after(text[position : match.start()]):
            position = match.start() + 1  # the match may extend past the end of the code
            continue
        position = match.end()
        if match["bare_name"] and all(tool.name != match["bare_name"] for tool in request.tools):
            continue  # an answer in JSON
        inputs = (message.text for message in request.messages if not isinstance(message, AssistantMessage))
        if not any(match[0] in quoted_text for quoted_text in inputs):
            yield match


def _search_markup(text: str, position: int) -> re.Match[str] | None:
    """Return the first match of `_MARKUP_PATTERN` in `text` from `position`."""
    starts = chain([position], (start.start() for start in _MARKUP_START_PATTERN.finditer(text, position)))
    return next(filter(None, (_MARKUP_PATTERN.match(text, start) for start in starts)), None)


def _parse_markup(match: re.Match[str], request: ModelRequest) -> tuple[str, str]:
    name, arguments = parse_call_body(match["json_body"] or match["bare_body"] or "")
    if element_name := match["function"] or match["invoke"]:
        body = match["function_body"] or match["invoke_body"] or ""
        name, arguments = element_name, _parse_element_body(element_name, body, request)
    if not name:
        raise AttemptError("invalid_call", f"the server sent it as text: {truncate_line(match[0], 80)}")
    return name, arguments


def _parse_element_body(tool_name: str, body: str, request: ModelRequest) -> str:
    """Return the arguments in `body` as JSON. A body that is not a list of parameters is returned unchanged."""
    if not body.lstrip().startswith("<parameter") or _PARAMETER_PATTERN.sub("", body).strip():
        return body.strip()
    schemas: Json = next(
        (tool.parameters.get("properties", {}) for tool in request.tools if tool.name == tool_name), {}
    )
    return encode_json(
        {
            name: value if _accepts_string(schemas.get(name)) else parse_json_or_text(value.encode(errors="replace"))
            for name, value in _PARAMETER_PATTERN.findall(body)
        }
    )


def _accepts_string(schema: object) -> bool:
    if not isinstance(schema, dict):
        return True
    return any("string" in option.get("type", ()) for option in (schema, *schema.get("anyOf", ())))
