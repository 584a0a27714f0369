"""The dialog for a form that an MCP server asks the user to fill in."""

import math
from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from workbench.core.approval import Approval, Decision
from workbench.core.errors import ConfigError
from workbench.core.form import FormField, FormValue
from workbench.core.json_schema import SchemaValidator
from workbench.core.text import truncate_line
from workbench.tui.render.styled_text import ContentBlock, StyledSpan, WrappedTextBlock
from workbench.tui.screens.dialog import ModalDialog
from workbench.tui.screens.question import AnswerOption
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.tui.widgets.cursor_view import UnfocusableList
from workbench.tui.widgets.line_input import LineInput

_MAX_TITLE_CHARS = 24
_PLACEHOLDERS = {
    "text": "Type the value",
    "number": "Type a number",
    "choice": "Type the number of a choice",
    "choices": "Type the numbers of your choices, such as 1 3",
}


class FormDialog(ModalDialog[Decision]):
    """A list of fields, of which the input edits the selected one. Only the last row, Send, submits the form."""

    BINDINGS = [
        Binding("up,shift+tab", "step(-1)", show=False),
        Binding("down,tab", "step(1)", show=False),
        Binding("pageup", "scroll_page(-1)", show=False),
        Binding("pagedown", "scroll_page(1)", show=False),
    ]

    def __init__(self, approval: Approval) -> None:
        self._server_name, _, self._message = approval.subject.partition("\n")
        super().__init__(f"The MCP server {self._server_name} asks", classes="small")
        self.approval = approval
        self._texts = [_format_default(field) for field in approval.fields]
        self._index = 0  # of the selected field; one past the last for Send
        self._error = ""
        self._row_indexes: list[int] = []  # of the block for each field, and for Send
        self.rows = UnfocusableList([])
        self.input = LineInput()
        self.input.styles.margin = (1, 1, 0, 0)

    def compose_content(self) -> ComposeResult:
        yield self.rows.wrap_in_frame(classes="body fitted")
        yield self.input

    def build_buttons(self) -> Sequence[BarChip]:
        is_on_send = self._index == len(self._texts)
        return [
            *([build_key_chip("↑/↓", "Field", "screen.step(1)")] if self._texts else []),
            build_key_chip("enter", "Send" if is_on_send else "Next", "screen.accept"),
            build_key_chip("esc", "Decline", "screen.close"),
        ]

    def on_mount(self) -> None:
        self._select_row(0)

    def on_input_changed(self) -> None:
        if self._index < len(self._texts) and self.input.value != self._texts[self._index]:
            self._texts[self._index], self._error = self.input.value, ""
            self._refresh_rows()

    def on_input_submitted(self) -> None:
        self.action_accept()

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        if self.rows.cursor in self._row_indexes:
            self._select_row(self._row_indexes.index(self.rows.cursor))

    def action_step(self, direction: int) -> None:
        self._select_row(max(0, min(self._index + direction, len(self._texts))))

    def action_scroll_page(self, direction: int) -> None:
        self.rows.scroll_rows(direction * max(self.rows.size.height - 1, 1))

    def action_accept(self) -> None:
        """Validate the selected field and go to the next. On Send, validate all fields and submit the form."""
        is_on_send, answers = self._index == len(self._texts), {}
        if not is_on_send:
            self._texts[self._index] = self.input.value  # `Changed` may not have arrived yet
        for index in range(len(self._texts)) if is_on_send else [self._index]:
            field = self.approval.fields[index]
            try:
                if (value := parse_answer(field, self._texts[index])) is not None:
                    answers[field.name] = value
            except ValueError as error:
                self._select_row(index, str(error))
                return
        if is_on_send:
            self.close(Decision(approved=True, answers=answers))
        else:
            self.action_step(1)

    def _select_row(self, index: int, error: str = "") -> None:
        self._index, self._error = index, error
        field = self.approval.fields[index] if index < len(self._texts) else None
        self.input.value = self._texts[index] if field else ""
        self.input.select_all()  # typing replaces the value
        self.input.placeholder = _PLACEHOLDERS[field.kind] if field else f"Enter sends this to {self._server_name}"
        self.button_bar.set_chips(self.build_buttons())
        self._refresh_rows()

    def _refresh_rows(self) -> None:
        fields = self.approval.fields
        blocks: list[ContentBlock] = [
            WrappedTextBlock(*([(line, "bold")] for line in f"{self._message}\n".split("\n")))
        ]
        width = min(max((len(field.title) for field in fields), default=0), _MAX_TITLE_CHARS) + 4
        self._row_indexes, details = [], list[ContentBlock]()
        for index, (field, text) in enumerate(zip(fields, self._texts, strict=True)):
            self._row_indexes.append(len(blocks))
            label = truncate_line(field.title, _MAX_TITLE_CHARS) + (" *" if field.is_required else "")
            blocks.append(AnswerOption([_format_answer(field, text)], bullet=(label.ljust(width), "accent")))
            if index == self._index:
                blocks += (details := self._build_details(field))
        self._row_indexes.append(len(blocks))
        self.rows.set_blocks([*blocks, AnswerOption([("Send", "success")])], keep_position=True)
        self.rows.move_cursor_to(self._row_indexes[self._index], rows_after=len(details))
        self.fit_to_content()

    def _build_details(self, field: FormField) -> list[ContentBlock]:
        full_title = field.title if len(field.title) > _MAX_TITLE_CHARS else ""
        notes = [(self._error, "error"), (full_title, "muted"), (field.description, "muted")]
        return [
            *(WrappedTextBlock([note], bullet=("  ", "")) for note in notes if note[0]),
            *(
                WrappedTextBlock([(label, "")], bullet=(f"  {number} ", "accent"))
                for number, (label, _) in enumerate(field.options, 1)
            ),
        ]


def parse_answer(field: FormField, text: str) -> FormValue | None:
    """Return the value that the typed `text` gives `field`, or None if it is empty. Raise `ValueError` if invalid."""
    if not (text := text.strip()):
        if field.is_required:
            raise ValueError("This field is required.")
        return None
    value: FormValue = text
    if field.kind == "number":
        value = _parse_number(text)
    elif field.options:
        values = [value for _, value in _select_options(field, text)]
        value = list(map(str, values)) if field.kind == "choices" else values[0]
    try:
        errors = SchemaValidator(field.constraints, "The field's schema").describe_errors(value)
    except ConfigError as error:
        errors = str(error)
    if errors:
        raise ValueError(errors.replace("$: ", ""))
    return value


def _parse_number(text: str) -> int | float:
    try:
        if math.isfinite(number := float(text)):
            return int(text) if text.lstrip("+-").isdecimal() else number
    except ValueError:
        pass
    raise ValueError("Type a number.")


def _select_options(field: FormField, text: str) -> list[tuple[str, FormValue]]:
    """Return the options of `field` that `text` names by number or by label."""
    by_key = {label.casefold(): (label, value) for label, value in field.options}
    by_key |= {str(number): option for number, option in enumerate(field.options, 1)}
    keys = text.casefold().replace(",", " ").split() if field.kind == "choices" else [text.strip().casefold()]
    if not (keys and by_key.keys() >= set(keys)):
        raise ValueError(f"Type a number from 1 to {len(field.options)}.")
    return [by_key[key] for key in dict.fromkeys(keys)]


def _format_default(field: FormField) -> str:
    if not field.options:
        return "" if field.default is None else str(field.default)
    defaults = field.default if isinstance(field.default, list) else [field.default]
    return " ".join(str(number) for number, (_, value) in enumerate(field.options, 1) if value in defaults)


def _format_answer(field: FormField, text: str) -> StyledSpan:
    if not (field.options and text.strip()):
        return text or " ", ""
    try:
        return ", ".join(label for label, _ in _select_options(field, text)), ""
    except ValueError:
        return text, "muted"
