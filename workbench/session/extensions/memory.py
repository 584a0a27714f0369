"""Sends the repository's notes to the model, and provides the tool that changes them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from workbench.agent.turn import AgentTurn
from workbench.config.loader import Settings
from workbench.core.actions import Action, EditAction, InsertLines, ReplaceText, ResolvedPath, TextOperation
from workbench.core.errors import ConfigError, ToolError
from workbench.core.events import CallFinished, ContextAdded, Notice
from workbench.core.messages import ToolCall
from workbench.core.text import sanitize_text
from workbench.core.tool import Tool
from workbench.policy.policy import MEMORY_TOOL
from workbench.policy.secrets import is_secret
from workbench.session.extensions.extension import SessionExtension
from workbench.session.memory import MAX_CHARS, MAX_LINES, MAX_NOTE_CHARS, Memory, read_memory_file, truncate_notes
from workbench.session.tool_environment import ToolEnvironment
from workbench.system.text_file import split_lines

_LABEL = "Memory"
_PREAMBLE = (
    "Notes from earlier conversations in this repository. They replace any earlier version, and may be outdated."
)
_REMOVED_MESSAGE = "The notes from earlier conversations were removed. Stop relying on them."


class MemoryExtension(SessionExtension):
    """A change to the notes is an `EditAction`, so it is shown and undone like any other edit."""

    def __init__(
        self, environment: ToolEnvironment, get_settings: Callable[[], Settings], is_interactive: bool
    ) -> None:
        self.memory = Memory(environment.checkout_root)
        self._environment, self._get_settings = environment, get_settings
        self._is_interactive = is_interactive
        self._tools = [] if environment.is_isolated else [Tool.from_callable(self.remember)]
        self._emitted_warnings: set[str] = set()

    def is_enabled(self) -> bool:
        return not self._environment.is_hermetic and self._get_settings().memory and self.memory.is_enabled()

    def list_builtin_tools(self) -> Sequence[Tool]:
        """Return the tools for the main agent. Subagents get the notes, but cannot change them."""
        return self._tools if self.is_enabled() else ()

    def on_message(self, turn: AgentTurn, text: str) -> None:
        sections = self._read_sections(turn) if self.is_enabled() else {}
        message = "\n\n".join([_PREAMBLE, *sections.values()]) if sections else _REMOVED_MESSAGE
        if message != turn.history.persistent_context.get(_LABEL, _REMOVED_MESSAGE):
            turn.emit(ContextAdded(_LABEL, message, ", ".join(sections) or "removed", lasting=True))

    def after_call(self, turn: AgentTurn, call: ToolCall, action: Action, finished: CallFinished) -> str:
        """Report a change to the notes if there is no screen that shows its diff."""
        if not self._is_interactive and call.name == MEMORY_TOOL and isinstance(action, EditAction):
            lines = (line for diff in finished.diffs for hunk in diff.hunks for line in hunk.lines if line[0] in "+-")
            if changes := "".join(lines).rstrip():
                turn.emit(Notice(f"The repository's notes changed; `omd-tui undo` reverts that.\n{changes}"))
        return ""

    def remember(self, note: str = "", forget: str = "") -> EditAction:
        """Save a short, lasting fact for later conversations. `forget` quotes a saved note to delete."""
        note, forget = " ".join(sanitize_text(note).split()), forget.strip()
        if not (note or forget) or len(note) > MAX_NOTE_CHARS:
            raise ToolError(f"Pass `forget`, or a `note` of at most {MAX_NOTE_CHARS} characters.")
        text, file = self.memory.read_notes(), self.memory.file
        lines = split_lines(text)
        if note and not forget and (len(lines) >= MAX_LINES or len(text) + len(note) > MAX_CHARS):
            raise ToolError("Memory is full. Pass `forget` too, to replace an outdated note.")
        if forget:
            matches = [line for line in lines if forget in line]
            if len(matches) != 1:
                raise ToolError(f"`forget` must quote exactly one note, but it is in {len(matches)}.")
            operation: TextOperation = ReplaceText(matches[0], f"- {note}\n" if note else "")
        else:
            operation = InsertLines(len(lines) + 1, f"- {note}\n")
        if not file.exists():
            self.memory.write_notes("")  # only an existing file accepts several insertions in one reply
        location = ResolvedPath(file, file, file.name, is_in_workspace=False)
        return EditAction(location, operation, {})

    def _read_sections(self, turn: AgentTurn) -> dict[str, str]:
        """Return the text for each memory file that has any, by the name that the user sees."""
        policy, sections = self._environment.policy, {}
        if claude_file := self.memory.find_claude_file():
            path = Path(os.path.realpath(claude_file))
            if not (is_secret(path) or policy.denies_read(path)) and (text := self._read_file(turn, path)):
                policy.allow_reading(claude_file.parent.resolve())  # for the topic files that it links to
                sections["Claude Code's notes"] = f'<memory from="{claude_file}" read-only>\n{text}\n</memory>'
        if text := self._read_file(turn, self.memory.file):
            sections["notes for this repository"] = f"<memory>\n{text}\n</memory>"
        return sections

    def _read_file(self, turn: AgentTurn, file: Path) -> str:
        try:
            return sanitize_text(truncate_notes(read_memory_file(file)))
        except ConfigError as error:
            if str(error) not in self._emitted_warnings:
                self._emitted_warnings.add(str(error))
                turn.emit(Notice(str(error), "warning"))
            return ""
