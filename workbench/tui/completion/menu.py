"""The completion menu above the prompt."""

from collections.abc import Callable
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widget import Widget

from workbench.core.cancellation import CancelToken
from workbench.core.errors import WorkbenchError
from workbench.tui.completion.completer import PromptCompleter
from workbench.tui.completion.query import CompletionQuery
from workbench.tui.screens.picker import PickerChoice
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.cursor_view import UnfocusableList

_MAX_MENU_ROWS = 10
_MAX_LABEL_WIDTH = 28


class CompletionMenu(Horizontal):
    """A floating list of completions. It never takes the focus; `prompt` forwards keys to it."""

    DEFAULT_CSS = """
    CompletionMenu {
        display: none;
        position: absolute;
        overlay: screen;
        width: 100vw;
        padding-left: 1;
        border: round $primary;
        border-subtitle-color: $text-muted;
        background: $background;
    }
    """

    def __init__(
        self, completer: PromptCompleter, prompt: Widget, insert_completion: Callable[[int, str], None]
    ) -> None:
        super().__init__()
        self.active_query: CompletionQuery | None = None
        self._prompt = prompt
        self._completer = completer
        self._insert_completion = insert_completion
        self._list = UnfocusableList()
        self._choices: list[PickerChoice] = []
        self._completed_query: CompletionQuery | None = None  # the query that produced `_choices`
        self._has_cursor_moved = False
        self._is_tab_pending = False
        self._cancel = CancelToken()

    def compose(self) -> ComposeResult:
        yield from (self._list, self._list.scroll_indicator)

    def set_query(self, query: CompletionQuery | None) -> None:
        """Start loading the choices for `query`, or close the menu if it is None."""
        if query == self.active_query:
            return
        self._cancel.cancel()
        self.workers.cancel_group(self._prompt, "completion")
        self.active_query, self._cancel = query, CancelToken()
        self._has_cursor_moved = self._is_tab_pending = False
        if query:
            # Not a coroutine object, which would warn if the worker were cancelled before it started.
            load_choices = partial(self._load_choices, query, self._cancel)
            self._prompt.run_worker(load_choices, group="completion")  # type: ignore[arg-type]
        else:
            self._completer.clear_cache()
            self._choices, self._completed_query, self.display = [], None, False

    def process_key(self, key: str) -> bool:
        """Handle `key` and return True, or return False if the menu does not use it."""
        if key == "tab" and self.active_query != self._completed_query:
            self._is_tab_pending = True
        elif not self.display:
            return False
        elif key in ("up", "down"):
            self._has_cursor_moved = True
            self._list.move_cursor_to(((self._list.cursor or 0) + (1 if key == "down" else -1)) % len(self._choices))
            self._show_key_hints()
        elif key == "escape":
            self.set_query(None)
        elif key == "tab" or (key == "enter" and self._should_accept_on_enter):
            self._accept_choice(self._list.cursor or 0)
        else:
            return False
        return True

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        message.stop()
        self._accept_choice(message.index)

    def on_unmount(self) -> None:
        self._completer.close()

    @property
    def _should_accept_on_enter(self) -> bool:
        """Whether Enter accepts a choice. It submits instead for an exact match, for an argument, which may be new,
        and for a command that the text is no prefix of, so that a mistyped name never becomes another command.
        """
        if self._has_cursor_moved or not (query := self.active_query) or query != self._completed_query:
            return self._has_cursor_moved
        name = query.text.lower()
        if query.kind == "command" and not (self._choices and self._choices[0].label.lower().startswith(f"/{name}")):
            return False
        is_exact_match = any(choice.label.lower().strip("/") == name.strip("/") for choice in self._choices)
        return query.kind != "argument" and not (is_exact_match or name.endswith("/"))

    def _accept_choice(self, index: int) -> None:
        if self.active_query and index < len(self._choices):
            self._insert_completion(self.active_query.start, self._choices[index].value)

    async def _load_choices(self, query: CompletionQuery, cancel: CancelToken) -> None:
        try:
            async for choices in self._completer.iter_completions(query, cancel):
                self._show_choices(query, choices)
        except WorkbenchError:  # the command reports the error when it runs
            self._show_choices(query, [])

    def _show_choices(self, query: CompletionQuery, choices: list[PickerChoice]) -> None:
        values = [choice.value for choice in choices]
        selected_value = (
            self._choices[self._list.cursor or 0].value if self._has_cursor_moved and self._choices else None
        )
        self._choices, self._completed_query, self.display = choices, query, bool(choices)
        if not choices:
            return
        label_width = min(max(len(choice.label) for choice in choices), _MAX_LABEL_WIDTH)
        for choice in choices:
            choice.label_width = label_width
        height = min(len(choices), _MAX_MENU_ROWS, max(self._prompt.region.y - 4, 1)) + 2
        self.styles.height, self.styles.offset = height, (-2, -height - 1)
        self._list.set_blocks(choices)
        if selected_value in values:
            self._list.move_cursor_to(values.index(selected_value))
        self._show_key_hints()
        if self._is_tab_pending:
            self._accept_choice(0)

    def _show_key_hints(self) -> None:
        keys = "tab/enter Accept" if self._should_accept_on_enter else "tab Accept  enter Send"
        if self.border_subtitle != (hint := f"↑/↓ Choose  {keys}  esc Close"):
            self.border_subtitle = hint
