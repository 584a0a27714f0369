"""The dialog for searching, opening, renaming and deleting saved conversations."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container

from workbench.core.errors import ConfigError
from workbench.core.text import format_count
from workbench.session.conversation_catalog import ConversationCatalog
from workbench.session.saved_conversations import format_age, format_conversation_cost
from workbench.storage.conversations import ConversationRecord, ConversationStore
from workbench.storage.search_index import SearchSnippet
from workbench.tui.error_handling import notify_on_error
from workbench.tui.render.markdown import render_markdown_rows
from workbench.tui.render.styled_text import (
    BLANK_ROW,
    ContentBlock,
    ScreenRow,
    WrappedTextBlock,
    justify_spans,
    wrap_spans,
)
from workbench.tui.screens.dialog import InputDialog, ModalDialog
from workbench.tui.screens.picker import PickerDialog
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.tui.widgets.cursor_view import UnfocusableList
from workbench.tui.widgets.line_input import LineInput

_MAX_SNIPPETS, _MAX_SNIPPET_ROWS = 8, 6
_MATCH_STYLE = "bold underline warning"
_SIDE_BY_SIDE_MIN_WIDTH = 120


@dataclass(eq=False)
class ConversationRow(ContentBlock):
    conversation: ConversationRecord
    is_open: bool
    show_directory: bool
    is_selectable = True

    def render_rows(self, width: int) -> list[ScreenRow]:
        conversation = self.conversation
        directory = f" {Path(conversation.project).name[:12]:>12}" if self.show_directory else ""
        title = [("● " if self.is_open else "  ", "accent"), (conversation.title, "bold" if conversation.name else "")]
        cost = format_conversation_cost(conversation)
        details = [
            (f" {conversation.origin}" if conversation.origin else "", "muted"),
            (directory, "muted"),
            (f"{cost:>9}" if cost or not conversation.origin else "", "accent"),
            (f"{format_age(conversation):>10} ", "muted"),
        ]
        return [ScreenRow(tuple(justify_spans(title, details, width)))]


@dataclass(eq=False)
class SnippetBlock(ContentBlock):
    snippet: SearchSnippet

    def render_rows(self, width: int) -> list[ScreenRow]:
        is_reply, has_match = self.snippet.speaker == "model", len(self.snippet.segments) > 1
        if is_reply and not has_match:
            rows = render_markdown_rows(self.snippet.text, width)
        else:
            pieces = enumerate(re.sub(r"\s+", " ", piece) for piece in self.snippet.segments)
            base_style = "" if is_reply else "bold"
            spans = [(text, _MATCH_STYLE if index % 2 else base_style) for index, text in pieces]
            rows = wrap_spans(spans, width, [("" if is_reply else "❯ ", "accent")])
        return [
            BLANK_ROW,
            *rows[:_MAX_SNIPPET_ROWS],
            *([ScreenRow((("…", "muted"),))] if len(rows) > _MAX_SNIPPET_ROWS else []),
        ]


class SnippetPreview(BlockView, can_focus=False):
    """The preview of a conversation. It cannot take focus, so keys go to the search input."""


class ConversationPicker(ModalDialog[str]):
    """A searchable list of conversations. It is dismissed with the id of the chosen one."""

    DEFAULT_CSS = """
    ConversationPicker {
        #found { height: 1fr; layout: vertical; }
        .half { width: 1fr; height: 1fr; }
        #excerpts { border-top: solid $border-blurred; }
        &.roomy #found { layout: horizontal; }
        &.roomy #excerpts { border-top: none; border-left: solid $border-blurred; padding-left: 1; }
    }
    """
    BINDINGS = [
        *PickerDialog.BINDINGS,
        Binding("tab", "toggle_scope", show=False, priority=True),
        Binding("ctrl+e", "rename", show=False, priority=True),
        Binding("ctrl+x", "delete", show=False, priority=True),
    ]

    def __init__(
        self,
        store: ConversationStore,
        root: Path,
        open_id: str,
        on_delete: Callable[[ConversationRecord], Awaitable[object]],
    ) -> None:
        super().__init__("Conversations", classes="picker")
        self.input = LineInput(placeholder="Search titles, prompts and replies")
        self.list, self.preview = UnfocusableList(), SnippetPreview()
        self._catalog, self._open_id, self._on_delete = ConversationCatalog(store, root), open_id, on_delete
        self._is_discovery_done = asyncio.Event()
        self._all_projects = False
        self._previewed: ContentBlock | None = None
        self._search_lock = asyncio.Lock()
        self._last_query: tuple[str, bool] | None = None  # the (text, all projects) query of the displayed results

    @property
    def selected_conversation(self) -> ConversationRecord | None:
        return self.list.current_block.conversation if isinstance(self.list.current_block, ConversationRow) else None

    def compose_content(self) -> ComposeResult:
        yield self.input
        with Container(id="found"):
            yield self.list.wrap_in_frame(classes="half")
            yield self.preview.wrap_in_frame(id="excerpts", classes="half")

    def build_buttons(self) -> list[BarChip]:
        scope_button = build_key_chip(
            "tab", "This directory" if self._all_projects else "All directories", "screen.toggle_scope"
        )
        action_buttons = [
            build_key_chip("enter", "Open", "screen.choose"),
            build_key_chip("ctrl+e", "Rename", "screen.rename"),
            build_key_chip("ctrl+x", "Delete", "screen.delete"),
        ]
        return [*(action_buttons if self.selected_conversation else []), scope_button, *super().build_buttons()]

    def on_mount(self) -> None:
        self.query_one("#frame").set_styles("height: 32; max-width: 150;")
        self.run_worker(self._load_conversations())

    def on_resize(self) -> None:
        self.set_class(self.app.size.width >= _SIDE_BY_SIDE_MIN_WIDTH, "roomy")

    def on_input_changed(self) -> None:
        self.run_worker(self._refresh_results())

    def on_input_submitted(self) -> None:
        self.action_choose()

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        """Open the clicked conversation if it is already previewed. The first click only previews it."""
        if message.view is self.list and message.block is self._previewed:
            self.action_choose()

    async def on_cursor_view_moved(self) -> None:
        blocks: list[ContentBlock] = []
        current_row = self.list.current_block
        if conversation := self.selected_conversation:
            details = (
                f"{conversation.id} · "
                f"{datetime.fromtimestamp(conversation.updated_at):%Y-%m-%d %H:%M} · {conversation.project}"
            )
            blocks.append(WrappedTextBlock([(details, "muted")]))
            with notify_on_error(self):
                blocks += map(
                    SnippetBlock,
                    await asyncio.to_thread(self._catalog.load_preview, conversation, self.input.value, _MAX_SNIPPETS),
                )
        self.preview.set_blocks(blocks)
        self._previewed = current_row

    def action_step(self, distance: int) -> None:
        self.list.move_cursor_to(self.list.find_selectable_near(distance))

    def action_toggle_scope(self) -> None:
        self._all_projects = not self._all_projects
        self.on_input_changed()

    @work
    async def action_choose(self) -> None:
        await self._refresh_results()
        if not self.selected_conversation:
            await self._is_discovery_done.wait()
        if conversation := self.selected_conversation:
            with notify_on_error(self):
                await asyncio.to_thread(self._catalog.ensure_saved, conversation)
                self.close(conversation.id)

    @work
    async def action_rename(self) -> None:
        await self._refresh_results()
        if (conversation := self.selected_conversation) and (
            name := await self.app.push_screen_wait(build_rename_dialog(conversation.name))
        ):
            with notify_on_error(self):
                await asyncio.to_thread(self._catalog.rename_conversation, conversation, name)
            await self._refresh_results(force=True)

    @work
    async def action_delete(self) -> None:
        await self._refresh_results()
        if conversation := self.selected_conversation:
            with notify_on_error(self):
                if not self._catalog.is_saved(conversation):
                    raise ConfigError(f"Only {conversation.origin} has this conversation. Delete it there.")
                await self._on_delete(conversation)
            await self._refresh_results(force=True)

    async def _load_conversations(self) -> None:
        """Show the saved conversations, then add those of other agents. A cursor that was moved stays on its row."""
        await self._refresh_results()
        with notify_on_error(self):
            if await asyncio.to_thread(self._catalog.discover_transcripts):
                await self._refresh_results(force=True)
        self._is_discovery_done.set()

    async def _refresh_results(self, force: bool = False) -> None:
        """Search for the current input, if it changed or `force` is set. A lock keeps fast typing from queuing
        searches.
        """
        async with self._search_lock:
            text, all_projects = query = self.input.value, self._all_projects
            if force or query != self._last_query:
                with notify_on_error(self):
                    records = await asyncio.to_thread(self._catalog.search_records, text, all_projects)
                    self._last_query = query
                    self._show_results(records, keep_position=force)

    def _show_results(self, conversations: list[ConversationRecord], keep_position: bool) -> None:
        scope = "in any directory" if self._all_projects else "in this directory"
        empty_message = f"Nothing {scope} matches." if self.input.value.strip() else f"No conversation yet {scope}."
        hint = "" if self._all_projects else " Tab searches all directories."
        rows = [
            ConversationRow(conversation, conversation.id == self._open_id, self._all_projects)
            for conversation in conversations
        ]
        selected = self.selected_conversation if keep_position and self.list.cursor else None
        self.list.set_blocks(rows or [WrappedTextBlock([(empty_message + hint, "muted")])], keep_position=keep_position)
        if selected and selected in conversations:
            self.list.move_cursor_to(conversations.index(selected))
        self.button_bar.set_chips(
            self.build_buttons(),
            [BarChip([(format_count(len(conversations), "conversation"), "muted")], drop_priority=1)],
        )


def build_rename_dialog(name: str) -> InputDialog:
    return InputDialog("Name the conversation", "/load NAME and --resume NAME then open it.", value=name)
