"""Translates a `hooks` object in Claude Code's format, which Codex and plugins also use, into `Hook` objects."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from workbench.config.documents import SettingsDocument
from workbench.config.setup_items import SetupItem
from workbench.core.text import encode_json
from workbench.policy.claude_rules import RuleBases, translate_rules
from workbench.policy.rules import PermissionRule
from workbench.session.hooks.hook import Hook, HookEvent, HookProtocol, HttpHandler, PromptHandler

MAX_HOOKS_PER_FILE = 200
_SCRIPT_NAME_PATTERN = re.compile(r"(?<=/)[\w.-]+\.(?:sh|py|[cm]?js|ts|rb|cmd)\b")
_EXACT_NAMES_PATTERN = re.compile(r"[A-Za-z0-9_ ,|-]+")
_PATH_VARIABLE_PATTERN = re.compile(r"(\$\{(?:CLAUDE_PROJECT_DIR|(?:CLAUDE_)?PLUGIN_(?:ROOT|DATA))\})")


_PROMPT_TIMEOUT_S = 30
_PROMPT_EVENTS = (
    "prompt_submit",
    "tool_proposed",
    "approval_request",
    "after_tool",
    "tool_failure",
    "stop",
    "subagent_stop",
)
_EFFECTS = {HttpHandler: "posts the event to this address", PromptHandler: "asks your model this"}


class _EventSpec(NamedTuple):
    event: HookEvent
    timeout_s: float = 600
    subjects: tuple[str, ...] = ()  # all the values that a matcher is compared with, if they are a fixed set
    has_matcher: bool = True


_EVENTS = {
    "SessionStart": _EventSpec("conversation_start", subjects=("startup", "resume", "clear", "compact")),
    "SessionEnd": _EventSpec("conversation_end", 1.5, ("other",)),
    "UserPromptSubmit": _EventSpec("prompt_submit", 30, has_matcher=False),
    "PreToolUse": _EventSpec("tool_proposed"),
    "PermissionRequest": _EventSpec("approval_request"),
    "Notification": _EventSpec("notification", subjects=("permission_prompt",)),
    "PostToolUse": _EventSpec("after_tool"),
    "PostToolUseFailure": _EventSpec("tool_failure"),
    "PreCompact": _EventSpec("before_compaction", subjects=("manual", "auto")),
    "PostCompact": _EventSpec("after_compaction", subjects=("manual", "auto")),
    "SubagentStart": _EventSpec("subagent_start"),
    "SubagentStop": _EventSpec("subagent_stop"),
    "Stop": _EventSpec("stop", has_matcher=False),
}


class _CommandHandler(Struct):
    command: Annotated[str, Meta(pattern=r"\A\s*[^\s\x00][^\x00]*\Z")]
    args: tuple[str, ...] | None = None
    shell: str = "bash"


class _Options(Struct, rename={"condition": "if", "is_async": "async", "on_failure": "onFailure"}):
    timeout: Annotated[float, Meta(gt=0)] | None = None
    condition: str = ""
    is_async: bool = False
    on_failure: Literal["continue", "block"] = "continue"


class HookSource(NamedTuple):
    """A file that defines hooks, and the context in which they run."""

    document: SettingsDocument
    protocol: HookProtocol
    directory: Path  # the working directory
    variables: Mapping[str, str]


class HookEntry(NamedTuple):
    item: SetupItem
    hook: Hook | None = None  # None if `item` is unsupported


def parse_hooks(source: HookSource) -> Iterator[HookEntry]:
    """Yield an entry for each handler in `source`, and for each part of it that is malformed."""
    document = source.document
    item = SetupItem("hook", document.file, document.scope)
    definitions = document.get_value("hooks") or {}
    if not isinstance(definitions, dict):
        yield HookEntry(item._replace(problem="`hooks` must be an object"))
        return
    for index, (event_name, matcher, handler) in enumerate(_iter_handlers(definitions)):
        if index == MAX_HOOKS_PER_FILE:
            yield HookEntry(item._replace(problem=f"only the first {MAX_HOOKS_PER_FILE} hooks of a file are read"))
            return
        name = f"{event_name}({matcher})" if matcher else event_name
        try:
            hook = _translate_handler(source, event_name, matcher, handler)
        except ValueError as error:
            yield HookEntry(item._replace(name=name, problem=str(error), value=encode_json(handler)))
        else:
            value = hook.command + (f"  # if {handler['if']}" if hook.conditions else "")
            effect = _EFFECTS[type(hook.handler)] if hook.handler else "runs this command"
            yield HookEntry(item._replace(name=name, effect=effect, value=value), hook)


def _iter_handlers(definitions: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield the event name, matcher and definition of each handler. The definition is None in a malformed group."""
    for event_name, groups in definitions.items():
        for group in groups if isinstance(groups, list) else [None]:
            if isinstance(group, dict) and isinstance(group.get("hooks"), list):
                yield from ((event_name, group.get("matcher"), handler) for handler in group["hooks"])
            else:
                yield event_name, None, None


def _translate_handler(source: HookSource, event_name: str, matcher: Any, definition: Any) -> Hook:
    """Return the hook for `definition`. Raise `ValueError` with the reason if it is unsupported."""
    if not (spec := _EVENTS.get(event_name)):
        raise ValueError("omd-tui does not have this event")
    if not isinstance(definition, dict):
        raise ValueError('an event must be a list of {"matcher": ..., "hooks": [{...}]} objects')
    options = msgspec.convert(definition, _Options, strict=False)
    command, handler = _translate_action(definition, spec.event, source.document)
    script = None if handler else _SCRIPT_NAME_PATTERN.search(command)
    is_prompt = isinstance(handler, PromptHandler)
    runs_after_failure = source.protocol == "codex" and spec.event == "after_tool"
    hook = Hook(
        f"{event_name} ({script[0] if script else source.document.file.name})",
        event_name,
        (spec.event, "tool_failure") if runs_after_failure else (spec.event,),
        source.protocol,
        command,
        options.timeout or (_PROMPT_TIMEOUT_S if is_prompt else spec.timeout_s),
        _compile_matcher(matcher) if spec.has_matcher else None,
        _translate_condition(options.condition, source.directory),
        options.on_failure == "block",
        ((options.is_async and not is_prompt) or spec.event == "notification") and spec.event != "conversation_end",
        source.directory,
        source.variables,
        handler,
    )
    if spec.subjects and not hook.matches_names(spec.subjects):
        raise ValueError(f"its matcher matches none of the values that omd-tui sends: {', '.join(spec.subjects)}")
    return hook


def _translate_action(
    definition: Mapping[str, Any], event: HookEvent, document: SettingsDocument
) -> tuple[str, HttpHandler | PromptHandler | None]:
    """Return the shell command of `definition`, or a description and its handler if it has another type."""
    match definition.get("type", "command"):
        case "command":
            handler = msgspec.convert(definition, _CommandHandler, strict=False)
            if handler.shell != "bash":
                raise ValueError(f"only bash is supported, and its shell is `{handler.shell}`")
            if handler.args is None:
                return handler.command, None
            return " ".join(map(_quote_word, [handler.command, *handler.args])), None
        case "http":
            request = msgspec.convert(definition, HttpHandler)
            is_shown = document.scope in ("project", "local")  # the user's own headers may hold a token
            headers = [f"{name}: {value}" if is_shown else name for name, value in request.headers.items()]
            return ", ".join([request.url, *headers, *(f"${name}" for name in request.allowed_env_vars)]), request
        case "prompt" if event in _PROMPT_EVENTS:
            question = msgspec.convert(definition, PromptHandler)
            return question.prompt + f" (model: {question.model})" * bool(question.model), question
        case "prompt":
            raise ValueError("a `prompt` hook can only judge a message, a tool call or the end of a turn")
        case handler_type:
            raise ValueError(f"only `command`, `http` and `prompt` hooks run, and its type is `{handler_type}`")


def _compile_matcher(matcher: Any) -> re.Pattern[str] | None:
    if matcher in (None, "", "*"):
        return None
    if not isinstance(matcher, str):
        raise ValueError("its matcher must be a string")
    if _EXACT_NAMES_PATTERN.fullmatch(matcher):
        return re.compile(rf"\A(?:{'|'.join(name.strip() for name in re.split('[|,]', matcher))})\Z")
    try:
        return re.compile(matcher)
    except (re.PatternError, OverflowError, RecursionError) as error:
        raise ValueError(f"its matcher is not a valid regular expression ({error})") from None


def _translate_condition(rule_text: str, directory: Path) -> tuple[PermissionRule, ...]:
    if not rule_text:
        return ()
    [translation] = translate_rules("deny", [rule_text.strip()], RuleBases(directory, (directory,)))
    if not translation.rules:
        raise ValueError(f"its `if` rule cannot be evaluated: {translation.problem}".rstrip(": "))
    return translation.rules


def _quote_word(word: str) -> str:
    """Quote `word` for bash, so that only the path variables in it are expanded."""
    parts = _PATH_VARIABLE_PATTERN.split(word)
    return "".join(f'"{part}"' if index % 2 else shlex.quote(part) for index, part in enumerate(parts) if part) or "''"
