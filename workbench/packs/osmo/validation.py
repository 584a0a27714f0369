"""Local rendering and validation of workflow templates, without the `osmo` command."""

import subprocess
import sys
from collections.abc import Mapping

import msgspec
import yaml

from workbench.core.actions import ActionResult
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.text import replace_lone_surrogates
from workbench.packs.file_access import FileAccess
from workbench.packs.osmo.workflow import ValidationResult, format_resource_summary, format_task_graph
from workbench.system.process import capture_output
from workbench.system.text_file import decode_text_file, strip_line_ending

RENDER_TIMEOUT_S = 20.0


def read_text(files: FileAccess, path: str) -> str:
    """Return the decoded text of `path` with LF line endings, as `osmo` expects. Raise `ToolError` if it is binary."""
    if not (file := decode_text_file(files.read_bytes(path))):
        raise ToolError(f"{path} is not a text file.")
    return replace_lone_surrogates(
        "".join(strip_line_ending(line) + ("\n" if line.endswith("\n") else "") for line in file.lines)
    )


def validate_template(
    text: str, values: Mapping[str, str], strings: Mapping[str, str], cancel: CancelToken
) -> ValidationResult:
    """Render and validate the template `text` in a subprocess.

    Numeric `values` are converted to numbers, as with `--set`. `strings` are never converted.
    """
    command = [sys.executable, "-P", "-m", "workbench.packs.osmo.worker"]
    request = msgspec.json.encode([text, values, strings])
    try:
        output = capture_output(command, cancel, request, timeout_s=RENDER_TIMEOUT_S).stdout
    except subprocess.TimeoutExpired:
        raise ToolError(f"The template did not finish within {RENDER_TIMEOUT_S:g} s.") from None
    if not output:
        raise ToolError("The template is too large or too deeply nested. It may render to 5 MB at most.")
    return msgspec.json.decode(output, type=ValidationResult)


def format_render_result(result: ValidationResult, label: str) -> ActionResult:
    if result.rendered is None:
        return ActionResult(result.format_report(label), is_error=True)
    return ActionResult(result.rendered)


def format_validation_result(result: ValidationResult, label: str) -> ActionResult:
    if result.issues or result.rendered is None:
        return ActionResult(result.format_report(label), is_error=True)
    workflow = yaml.safe_load(result.rendered)["workflow"]
    return ActionResult(
        "\n".join([f"{label} is valid: {format_resource_summary(workflow)}.", *format_task_graph(workflow)])
    )
