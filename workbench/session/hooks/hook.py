"""The types that every hook format is translated into."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from workbench.core.messages import Json
from workbench.policy.rules import PermissionRule

type HookEvent = Literal[
    "conversation_start",
    "conversation_end",
    "prompt_submit",
    "tool_proposed",  # once for each call, before the policy evaluates it
    "before_tool",  # once for each action that the policy does not refuse
    "approval_request",
    "notification",
    "after_tool",
    "tool_failure",
    "before_compaction",
    "after_compaction",
    "subagent_start",
    "subagent_stop",
    "stop",
    "turn_end",
]
type HookProtocol = Literal["omd", "claude", "codex"]


class HttpHandler(Struct, frozen=True, rename="camel"):
    """Posts the event to `url`. A value in `headers` may refer to the variables in `allowed_env_vars`."""

    url: Annotated[str, Meta(pattern=r"\Ahttps?://\S+\Z")]
    headers: dict[str, str] = {}
    allowed_env_vars: tuple[str, ...] = ()


class PromptHandler(Struct, frozen=True):
    """Asks a model whether the event may proceed."""

    prompt: Annotated[str, Meta(pattern=r"\S")]
    model: str = ""


class Hook(Struct, frozen=True):
    name: str
    event_name: str  # as its settings file spells it
    events: tuple[HookEvent, ...]
    protocol: HookProtocol  # the format of its stdin and stdout
    command: str  # only describes `handler`, if there is one
    timeout_s: float
    matcher: re.Pattern[str] | None = None  # searched in each name of the event's subject; None matches all
    conditions: tuple[PermissionRule, ...] = ()  # if there are any, one must match the call
    blocks_on_failure: bool = False
    is_async: bool = False
    directory: Path | None = None  # the working directory; None for the workspace root
    variables: Mapping[str, str] = {}
    handler: HttpHandler | PromptHandler | None = None  # runs instead of `command`

    def matches_names(self, names: Iterable[str]) -> bool:
        return self.matcher is None or any(map(self.matcher.search, names))


class HookOutcome(Struct, frozen=True):
    """The result of one run of a hook. Each text names the hook."""

    context: str = ""  # for the model
    message: str = ""  # for the user
    warning: str = ""  # for the user, about a failure of the hook
    objection: str = ""  # blocks the prompt, the call or the end of the turn
    ruling: Literal["", "allow", "ask"] = ""
    ruling_reason: str = ""
    updated_input: Json | None = None
    halt_reason: str = ""  # ends the turn
