"""Sends the user's and the project's instruction files as messages, so that the system prompt stays cached."""

import threading
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakKeyDictionary

from workbench.agent.history import MessageHistory
from workbench.agent.masked_output import DIRECTORY_INSTRUCTIONS_HEADING
from workbench.agent.turn import AgentTurn
from workbench.core.actions import Action, EditAction, ReadAction
from workbench.core.events import CallFinished, ContextAdded, Notice
from workbench.core.hints import mark_hint
from workbench.core.messages import ToolCall
from workbench.core.text import format_name_list, replace_lone_surrogates
from workbench.core.usage import RequestMetrics
from workbench.policy.policy import PermissionPolicy
from workbench.session.extensions.extension import SessionExtension
from workbench.session.instructions.loader import Instructions
from workbench.session.instructions.reader import MAX_INSTRUCTION_CHARS, Section
from workbench.session.tool_environment import ToolEnvironment
from workbench.system.paths import get_config_directory
from workbench.workspace.workspace import Workspace

_MAX_LISTED_NAMES = 6
_MAX_CHANGED_PATHS = 50  # of one command
_LABEL = "Instructions"
_PREAMBLE = "Follow these instructions. They replace any earlier version, and a later file outranks an earlier one."
_REMOVED_MESSAGE = "The instruction files were removed. Stop following them."


class InstructionsExtension(SessionExtension):
    """Adds the top-level instructions to a prompt, and those for a path to a tool call that uses it."""

    def __init__(self, environment: ToolEnvironment) -> None:
        self._environment = environment
        self._workspace = Workspace(environment.checkout_root)  # not a copy, whose files the model can rewrite
        self._policy = environment.policy
        if environment.is_hermetic:  # the checkout's files are newer than the copy's
            self._workspace = Workspace(environment.workspace.root)
            self._policy = PermissionPolicy(self._workspace, rules=environment.policy.rules)
        self._instructions: Instructions | None = None  # as of the latest message
        self._lock = threading.Lock()
        self._injected_sections: WeakKeyDictionary[MessageHistory, dict[str, RequestMetrics | None]] = (
            WeakKeyDictionary()
        )
        self._emitted_warnings: set[str] = set()

    def on_message(self, turn: AgentTurn, text: str) -> None:
        context_window = turn.model and turn.model.context_window  # this many characters fill about a quarter of it
        max_chars = min(MAX_INSTRUCTION_CHARS, context_window or MAX_INSTRUCTION_CHARS)
        instructions = self._instructions = Instructions(
            self._workspace.root, self._policy, max_chars, self._environment.is_hermetic
        )
        self._emit_warnings(turn, instructions.reader.warnings)
        sections = instructions.sections
        message = "\n\n".join([_PREAMBLE, *map(self._format_section, sections)]) if sections else _REMOVED_MESSAGE
        if message != turn.history.persistent_context.get(_LABEL, _REMOVED_MESSAGE):
            names = format_name_list([self._format_name(section.file) for section in sections], _MAX_LISTED_NAMES)
            turn.emit(ContextAdded(_LABEL, message, names or "removed", lasting=True))

    def after_call(self, turn: AgentTurn, call: ToolCall, action: Action, finished: CallFinished) -> str:
        if isinstance(action, ReadAction | EditAction):
            paths = [action.location.path] if action.location else []
        else:
            paths = [self._environment.workspace.root / diff.path for diff in finished.diffs[:_MAX_CHANGED_PATHS]]
        return mark_hint(self.collect_path_instructions(turn, paths))

    def collect_path_instructions(self, turn: AgentTurn, paths: Iterable[Path]) -> str:
        """Return the instructions for `paths` in the workspace that the history of `turn` does not have yet."""
        if not self._instructions:
            return ""
        sections: list[Section] = []
        for path in paths:
            project_path = path if self._environment.is_hermetic else self._environment.to_project_path(path)
            path_sections, warnings = self._instructions.read_path_sections(project_path)
            sections += path_sections
            self._emit_warnings(turn, warnings)
        texts = (DIRECTORY_INSTRUCTIONS_HEADING + self._format_section(section) for section in dict.fromkeys(sections))
        return "\n\n".join(text for text in texts if self._should_inject(turn.history, text))

    def _should_inject(self, history: MessageHistory, section: str) -> bool:
        """Return whether `section` is missing from `history`, as it is again after a compaction or a rewind removed
        it.
        """
        with self._lock:
            injected_at = self._injected_sections.setdefault(history, {})
            # Another call of the same reply may have added it to a result that is not yet in the history.
            is_pending = section in injected_at and injected_at[section] is history.last_metrics
            injected_at[section] = history.last_metrics
        return not (is_pending or any(section in message.text for message in history.messages))

    def _format_name(self, file: Path) -> str:
        if file.parent == get_config_directory():
            return "your own"
        return self._workspace.format_path(file).replace(f"{Path.home().as_posix()}/", "~/", 1)

    def _format_section(self, section: Section) -> str:
        text = section.text
        if section.globs:
            text = f"(Only for paths that match {section.globs})\n{text}"
        return f'<instructions from="{self._workspace.format_path(section.file)}">\n{text}\n</instructions>'

    def _emit_warnings(self, turn: AgentTurn, warnings: list[str]) -> None:
        for warning in warnings:
            if warning not in self._emitted_warnings:
                self._emitted_warnings.add(warning)
                turn.emit(Notice(replace_lone_surrogates(warning), "warning"))
