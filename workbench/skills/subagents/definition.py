"""The `SubagentDefinition` type, into which every supported file format is translated."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from workbench.config.setup_items import Scope, SetupItem
from workbench.core.approval import PermissionMode
from workbench.core.errors import ToolError
from workbench.providers.vendors import ReasoningEffort
lazy from workbench.providers.pricing.token_estimate import estimate_tokens

ITEM_KIND = "subagent"


class SubagentError(ToolError):
    """A subagent cannot be found or loaded."""


class SubagentDefinition(Struct, frozen=True):
    name: str
    description: str = ""
    prompt: str = ""  # if empty, the main agent's system prompt is used
    path: Path = Path()
    scope: Scope = "user"
    source: str = "builtin"  # "project", "user" or "plugin"
    needs_consent: bool = False  # for its mode and provider; false for the user's own omd-tui directory
    tools: tuple[str, ...] | None = None  # glob patterns for omd-tui's tool names; None selects all
    disallowed_tools: tuple[str, ...] = ()
    model: str = ""  # an alias, an id or provider/model; if empty, the main agent's model is used
    effort: ReasoningEffort | None = None
    max_turns: int | None = None
    skills: tuple[str, ...] = ()
    mode: PermissionMode | None = None
    is_background: bool = False
    uses_worktree: bool = False
    hooks: dict[str, Any] = {}  # in the format of Claude Code's settings, not validated
    memory: str = ""  # "user", "project" or "local": where Claude Code keeps its notes
    problems: tuple[tuple[str, str], ...] = ()  # each ignored key or value, with the reason

    @property
    def token_count(self) -> int:
        """The estimated number of tokens in the prompt."""
        return estimate_tokens(len(self.prompt.encode()))

    @property
    def mode_item(self) -> SetupItem:
        """The record that needs consent before `mode` may be looser than the conversation's."""
        is_permissive = self.mode in (PermissionMode.EDITS, PermissionMode.AUTO)
        return self._build_item("mode", self.mode or "", "lets this subagent act without asking" * is_permissive)

    @property
    def provider_item(self) -> SetupItem:
        """The record that needs consent before `model` may select another provider."""
        return self._build_item("model", self.model, "sends code to this provider" * ("/" in self.model))

    def iter_setup_items(self) -> Iterator[SetupItem]:
        yield SetupItem(ITEM_KIND, self.path, self.scope, self.name)
        yield from (item for item in (self.mode_item, self.provider_item) if item.effect)
        for key, reason in self.problems:
            yield self._build_item(key, "", "")._replace(problem=reason)

    def _build_item(self, key: str, value: str, effect: str) -> SetupItem:
        effect = effect if self.needs_consent else ""
        return SetupItem("subagent setting", self.path, self.scope, f"{self.name} {key}", effect=effect, value=value)


GENERAL_SUBAGENT = SubagentDefinition("general-purpose")
# Prompts that were written for Claude Code and Codex ask for these by name.
BUILTIN_SUBAGENTS = {
    **dict.fromkeys(("general-purpose", "general", "default", "worker"), GENERAL_SUBAGENT),
    **{name: SubagentDefinition(name, mode=PermissionMode.PLAN) for name in ("explore", "explorer", "plan")},
}
