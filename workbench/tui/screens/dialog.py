"""The modal dialog base class and the generic text, message and input dialogs."""

from collections.abc import Sequence

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen

from workbench.tui.external_editor import edit_text
from workbench.tui.internals.rendering import CachedThemeTextArea
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock, escape_unprintable
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, ChipBar, build_key_chip
from workbench.tui.widgets.line_input import LineInput


class ModalDialog[ResultT](ModalScreen[ResultT]):
    """A framed dialog with a title and a button bar. Subclasses implement `compose_content`."""

    MARGIN_MIN_HEIGHT = 20  # rows; on a shorter screen, the dialog has no margins
    AUTO_FOCUS = "Input, TextArea, BlockView"
    BINDINGS = [Binding("escape", "close", show=False, priority=True)]

    def __init__(self, title: str, classes: str = "") -> None:
        super().__init__(classes=classes)
        self.heading = title
        self.button_bar = ChipBar()

    def compose_content(self) -> ComposeResult:
        raise NotImplementedError

    def build_buttons(self) -> Sequence[BarChip]:
        return [build_key_chip("esc", "Close", "screen.close")]

    def compose(self) -> ComposeResult:
        with Vertical(id="frame") as frame:
            frame.border_title = Content(escape_unprintable(self.heading))
            yield from self.compose_content()
            yield self.button_bar

    def on_mount(self) -> None:
        self.button_bar.set_chips(self.build_buttons())
        self.fit_to_content()

    def on_resize(self) -> None:
        self.fit_to_content()

    def fit_to_content(self) -> None:
        """Set the frame's height to that of its content. Otherwise a `fitted` view would fill the screen."""
        frame, screen = self.query_one("#frame"), self.app.size
        self.set_class(screen.height < self.MARGIN_MIN_HEIGHT, "short")
        if not frame.query(".fitted"):
            return
        assert frame.styles.max_width
        width = min(screen.width, int(frame.styles.max_width.value)) - frame.gutter.width
        total_height = frame.gutter.height
        for child in frame.children:
            view, scrollbar_width = (child.children[0], 1) if child.children else (child, 0)
            height = view.get_content_height(screen, screen, width - scrollbar_width)
            limit = view.styles.max_height.resolve(screen, screen) if view.styles.max_height else height
            total_height += min(height, int(limit)) + child.gutter.height + child.styles.margin.height
        frame.styles.height = total_height

    def action_close(self) -> None:
        self.close()

    def close(self, result: ResultT | None = None) -> None:
        if self.is_active:  # a second key can arrive before the screen is gone
            self.dismiss(result)


class TextDialog(ModalDialog[str]):
    """Read-only content with optional (key, label) `answers`. It is dismissed with the key that was pressed."""

    def __init__(
        self, title: str, blocks: Sequence[ContentBlock], answers: Sequence[tuple[str, str]] = (), classes: str = ""
    ) -> None:
        super().__init__(title, classes)
        self.view = BlockView(blocks)
        self._answers = dict(answers)

    def compose_content(self) -> ComposeResult:
        yield self.view.wrap_in_frame(classes="body fitted")

    def build_buttons(self) -> Sequence[BarChip]:
        answers = [build_key_chip(key, label, f"screen.answer({key!r})") for key, label in self._answers.items()]
        return [*answers, build_key_chip("esc", "Cancel" if answers else "Close", "screen.close")]

    def on_key(self, event: events.Key) -> None:
        if event.key in self._answers:
            self.close(event.key)

    def action_answer(self, key: str) -> None:
        self.close(key)


class MessageDialog(TextDialog):
    """A short message. With `confirm_label`, it is a question that `y` confirms."""

    def __init__(self, title: str, *sentences: str, confirm_label: str = "") -> None:
        super().__init__(
            title,
            [WrappedTextBlock([(text, "")]) for text in sentences],
            [("y", confirm_label)] if confirm_label else [],
            "small",
        )


class InputDialog(ModalDialog[str]):
    """A dialog that asks for one line of text."""

    def __init__(self, title: str, explanation: str, submit_label: str = "Save", value: str = "") -> None:
        super().__init__(title, classes="small")
        self._explanation, self._submit_label = explanation, submit_label
        self.input = LineInput(value)

    def compose_content(self) -> ComposeResult:
        yield AutoHeightView([WrappedTextBlock(*([(line, "")] for line in self._explanation.split("\n")))])
        yield self.input

    def build_buttons(self) -> Sequence[BarChip]:
        return [
            build_key_chip("enter", self._submit_label, "screen.accept"),
            build_key_chip("esc", "Cancel", "screen.close"),
        ]

    def on_input_submitted(self) -> None:
        self.action_accept()

    def action_accept(self) -> None:
        self.close(self.input.value)


class TextEditorDialog(ModalDialog[str]):
    """A multi-line text editor. `name` is the file name that is used for the external editor."""

    BINDINGS = [Binding("ctrl+s", "accept", show=False), Binding("ctrl+g", "open_external_editor", show=False)]

    def __init__(self, title: str, text: str, name: str) -> None:
        super().__init__(title)
        self._file_name = name
        self.text_area = CachedThemeTextArea(text, soft_wrap=False, compact=True, tab_behavior="indent")
        self.text_area.cursor_blink = False
        self.text_area.styles.height = max(self.text_area.document.line_count + 4, 8)
        self.text_area.indent_type = "tabs" if "\n\t" in f"\n{text}" else "spaces"

    def compose_content(self) -> ComposeResult:
        yield self.text_area

    def build_buttons(self) -> Sequence[BarChip]:
        return [
            build_key_chip("ctrl+s", "Keep", "screen.accept"),
            build_key_chip("ctrl+g", "$EDITOR", "screen.open_external_editor"),
            build_key_chip("esc", "Cancel", "screen.close"),
        ]

    def fit_to_content(self) -> None:
        super().fit_to_content()
        self.text_area.styles.max_height = max(self.app.size.height - 4, 1)

    def action_accept(self) -> None:
        self.close(self.text_area.text)

    def action_open_external_editor(self) -> None:
        if (edited := edit_text(self.app, self.text_area.text, self._file_name)) is not None:
            self.close(edited)


class AutoHeightView(BlockView, can_focus=False):
    """A view that is as tall as its text."""
