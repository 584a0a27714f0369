import msgspec
import pytest

from workbench.core.errors import ToolError
from workbench.core.events import CallFinished
from workbench.core.hints import get_hints, join_text, mark_hint, remove_hints, to_plain_text, transform_segments
from workbench.core.tool import Tool


def get_display_text(text):
    return remove_hints(text, get_hints(text))


def test_hints_survive_concatenation_errors_transforms_and_storage():
    footer = "[Cut." + mark_hint(" Read on.") + "]"
    text = join_text(["token", mark_hint("[Advice]"), "", footer, mark_hint("[Job 1]", "Job 1 runs.")], "\n")
    text = transform_segments(str(ToolError(text)), lambda segment: segment.replace("token", "<redacted>"))
    event = CallFinished("id", "done", to_plain_text(text), hints=get_hints(text))
    stored_event = msgspec.json.decode(msgspec.json.encode(event), type=CallFinished)
    assert stored_event.result == "<redacted>\n[Advice]\n[Cut. Read on.]\n[Job 1]"
    assert stored_event.display_text == "<redacted>\n[Cut.]\nJob 1 runs."


def test_output_that_equals_a_hint_is_displayed():
    assert get_display_text(join_text(["[Advice]", mark_hint("[Advice]")], "\n")) == "[Advice]"


def test_the_usage_advice_for_bad_arguments_is_not_displayed():
    def count_lines(path: str) -> str:
        """Count the lines of a file."""

    with pytest.raises(ToolError, match="Call it as") as error:
        Tool.from_callable(count_lines).prepare({})
    assert get_display_text(str(error.value)) == "Bad arguments for count_lines: path: Field required."
