"""The permission rules in effect, each with its origin."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from msgspec.structs import replace

from workbench.agent.observer import TurnObserver
from workbench.agent.turn import AgentTurn
from workbench.config import project_state
from workbench.config.imported_rules import collect_rules, describe_problems, load_imported_rules
from workbench.config.loader import Settings
from workbench.config.settings_file import read_entries
from workbench.config.trust import is_trusted, read_ancestor_entries, trust_project
from workbench.config.values import SettingKey, SettingValue
from workbench.core.approval import Decision, PermissionMode
from workbench.core.errors import ConfigError
from workbench.core.events import ContextAdded, Notice
from workbench.core.messages import UserMessage
from workbench.policy.policy import PermissionPolicy
from workbench.policy.rules import RuleKind, RuleSet
from workbench.system.paths import get_config_path, get_project_config_path
from workbench.system.repository import find_checkout
lazy from workbench.config.editor import edit_settings
lazy from workbench.policy.worktree_rules import mirror_restrictions

_KINDS: tuple[RuleKind, ...] = ("deny", "ask", "allow")
# Stored conversations are recognised by these prefixes.
_PLAN_MODE_ON_PREFIX, _PLAN_MODE_OFF_PREFIX = "Plan mode is on: ", "Plan mode is off: "
_PLAN_MODE_ON_TEXT = (
    f"{_PLAN_MODE_ON_PREFIX}edits are refused, and no command can change the project. Investigate, then answer with a "
    "numbered plan that names the files to change and how you will check the result."
)
_PLAN_MODE_OFF_TEXT = f"{_PLAN_MODE_OFF_PREFIX}you may now edit files and run commands."


class SourcedRule(NamedTuple):
    """A permission rule and where it was defined."""

    text: str
    kind: RuleKind
    origin: str  # "conversation", "project", "command line", "repository", "settings", "Claude Code" or "Codex"
    file: Path | None = None  # the settings file that defines it
    problem: str = ""  # why it is not enforced

    @property
    def is_imported(self) -> bool:
        return self.origin in ("Claude Code", "Codex")

    def require_removable(self) -> None:
        if self.is_imported:
            raise ConfigError(f"This rule is {self.origin}'s. To remove it, edit {self.file} and start again.")


class ProjectRules:
    """The permission rules in one checkout of a project. A change applies at once to all conversations in all of them.

    Each checkout has an instance, because some rules are anchored to its path. `sibling` is another checkout's.
    """

    def __init__(self, root: Path, settings: Settings, sibling: ProjectRules | None = None) -> None:
        self.root = root
        self.managers: WeakSet[PermissionManager] = WeakSet()
        # The lock guards the rules of every checkout and of every manager.
        self.lock: threading.RLock = sibling.lock if sibling else threading.RLock()
        self._checkouts: WeakSet[ProjectRules] = sibling._checkouts if sibling else WeakSet()
        with self.lock:
            self._checkouts.add(self)
        self.rules: list[SourcedRule] = []
        self.reload_rules(settings)

    def reload_rules(self, settings: Settings) -> None:
        """Read the rules from `settings`, the project's state and other agents' files."""
        root, imported = self.root, load_imported_rules(self.root)
        deny, ask, allow = (collect_rules(imported, kind) for kind in _KINDS)
        rules = []
        for kind in _KINDS:
            rules += _list_sourced_rules(root, settings, kind)
            items = ((rule.agent, rule.item) for rule in imported if rule.kind == kind and rule.item.name)
            rules += dict.fromkeys(
                SourcedRule(item.name, kind, agent, item.file, item.problem) for agent, item in items
            )
        rules += (SourcedRule(text, "allow", "project") for text in project_state.list_rules(root))
        with self.lock:
            self.imported_rules = RuleSet(imported_deny=deny, imported_ask=ask, imported_allow=allow)
            self.unreported_problems = describe_problems(imported)
            self._set_rules(rules)

    def add_rule(self, text: str) -> None:
        """Add the allow rule `text`, and save it in the project's state."""
        rule = SourcedRule(text, "allow", "project")
        with self.lock:
            for checkout in self._checkouts:
                if rule not in checkout.rules:
                    checkout._set_rules([*checkout.rules, rule])
        project_state.add_rule(self.root, text)

    def remove_rule(self, rule: SourcedRule) -> None:
        """Remove `rule`, and delete it from the file that stores it."""
        rule.require_removable()
        if rule.file:
            _remove_from_settings(self.root, rule.file, rule)
        elif rule.origin == "project":
            project_state.remove_rule(self.root, rule.text)
        with self.lock:
            for checkout in self._checkouts:
                checkout._set_rules([other for other in checkout.rules if other != rule])

    def _set_rules(self, rules: list[SourcedRule]) -> None:
        self.rules = rules
        for manager in self.managers:
            manager.update_policy()


class PermissionManager(TurnObserver):
    """Keeps `policy` up to date with the project's rules and with those that apply to one conversation only."""

    def __init__(self, policy: PermissionPolicy, project_rules: ProjectRules) -> None:
        self.policy = policy
        self._project_rules = project_rules
        self._conversation_rules: list[SourcedRule] = []
        with project_rules.lock:
            project_rules.managers.add(self)
            self.update_policy()

    @property
    def rules(self) -> list[SourcedRule]:
        return [*self._project_rules.rules, *self._conversation_rules]

    def add_rules(self, decision: Decision) -> None:
        """Add the allow rules of `decision`, in its scope."""
        for text in decision.rules:
            if decision.scope == "project":
                self._project_rules.add_rule(text)
            elif (rule := SourcedRule(text, "allow", decision.scope)) not in self._conversation_rules:
                self._conversation_rules.append(rule)
                self.update_policy()

    def remove_rule(self, rule: SourcedRule) -> None:
        if rule in self._conversation_rules:
            self._conversation_rules.remove(rule)
            self.update_policy()
        else:
            self._project_rules.remove_rule(rule)

    def inherit_conversation_state(self, parent: PermissionManager) -> None:
        """Adopt the mode and the conversation's rules of `parent`, which may be in another checkout."""
        self.policy.mode = parent.policy.mode
        if self._conversation_rules != parent._conversation_rules:
            self._conversation_rules = list(parent._conversation_rules)
            self.update_policy()

    def update_policy(self) -> None:
        with self._project_rules.lock:
            native_rules = [rule for rule in self.rules if not rule.is_imported]
            allow, ask, deny = (
                [rule.text for rule in native_rules if rule.kind == kind] for kind in ("allow", "ask", "deny")
            )
            rules = replace(self._project_rules.imported_rules, allow=allow, deny=deny, ask=ask)
            if (checkout := find_checkout(root := self._project_rules.root)) and checkout.is_linked:
                rules = mirror_restrictions(rules, root, checkout)
            self.policy.rules = rules

    def before_turn(self, turn: AgentTurn) -> None:
        """Report unenforced rules once, and announce a switch to or from plan mode."""
        problems, self._project_rules.unreported_problems = self._project_rules.unreported_problems, []
        if problems:
            turn.emit(Notice("\n".join(problems), "warning"))
        announce_plan_mode(turn, self.policy.mode)


def announce_plan_mode(turn: AgentTurn, mode: PermissionMode) -> None:
    """Tell the model if `mode` is a switch to or from plan mode.

    The announcement is a message, because a change to the system prompt would invalidate the provider's cache.
    """
    texts = (message.text for message in reversed(turn.history.messages) if isinstance(message, UserMessage))
    latest = next((text for text in texts if text.startswith((_PLAN_MODE_ON_PREFIX, _PLAN_MODE_OFF_PREFIX))), "")
    was_plan_mode, is_plan_mode = latest.startswith(_PLAN_MODE_ON_PREFIX), mode == PermissionMode.PLAN
    if is_plan_mode and not was_plan_mode:
        turn.emit(ContextAdded("Plan mode on", _PLAN_MODE_ON_TEXT, lasting=True, is_hint=True))
    elif was_plan_mode and not is_plan_mode:
        turn.emit(ContextAdded("Plan mode off", _PLAN_MODE_OFF_TEXT, lasting=True, is_hint=True))


def _list_sourced_rules(root: Path, settings: Settings, kind: RuleKind) -> list[SourcedRule]:
    """Return the rules of `kind` in `settings`, each with its origin.

    `settings` merges the rules of all layers, so each file is read again to find the rules that it defines.
    """
    texts = dict.fromkeys(getattr(settings.permissions, kind))
    file_rules = [
        SourcedRule(text, kind, "settings", file)
        for file in dict.fromkeys([get_config_path(), get_project_config_path(root)] if texts else [])
        for entry in read_entries(file)
        if entry.key == ("permissions", kind) and entry not in settings.untrusted_entries
        for text in dict.fromkeys(entry.value)
        if text in texts
    ]
    other_texts = [text for text in texts if text not in {rule.text for rule in file_rules}]
    ancestor_entries = read_ancestor_entries(root) if other_texts and kind != "allow" else []
    inherited_texts = {text for entry in ancestor_entries if entry.key == ("permissions", kind) for text in entry.value}
    return [
        *file_rules,
        *(SourcedRule(text, kind, "repository" if text in inherited_texts else "command line") for text in other_texts),
    ]


def _remove_from_settings(root: Path, file: Path, rule: SourcedRule) -> None:
    key = ("permissions", rule.kind)
    with edit_settings(file) as editor:
        was_trusted = file == get_project_config_path(root) and is_trusted(root, _to_setting_values(editor.values))
        if remaining_rules := [text for text in editor.values.get(key, ()) if text != rule.text]:
            editor.set(".".join(key), remaining_rules)
        else:
            editor.remove(".".join(key))
    if was_trusted:  # any change to the file revokes trust, but the user made this one
        trust_project(root, _to_setting_values(editor.values))


def _to_setting_values(values: Mapping[SettingKey, object]) -> list[SettingValue]:
    return [SettingValue(key, value, "") for key, value in values.items()]
