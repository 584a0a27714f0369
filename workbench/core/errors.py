"""Expected errors, whose messages are shown to the user or the model without a traceback."""

lazy import logging
lazy import traceback

from workbench.core.redaction import mask_credentials
from workbench.core.text import sanitize_text


class WorkbenchError(Exception):
    """Base class of expected errors. The message states the cause and, if there is one, the fix."""


class ConfigError(WorkbenchError):
    """Invalid usage or invalid settings."""


class ToolError(WorkbenchError):
    """A failed tool call. The message is returned to the model as the call's result."""


class Cancelled(Exception):
    """The run was cancelled."""


def report_error(error: Exception) -> str:
    """Return the message of an expected `error`, or report any other as an internal error."""
    return str(error) if isinstance(error, WorkbenchError) else report_internal_error(error)


def report_internal_error(error: Exception) -> str:
    """Write the traceback of the unexpected `error` to the debug log and return a message for the user."""
    log_traceback("Internal error", error)
    return sanitize_text(f"omd-tui had an internal error ({type(error).__name__}: {error}).")


def log_traceback(heading: str, error: Exception) -> None:
    """Log the traceback of `error` under `heading`, masking any credentials that it quotes."""
    logging.getLogger("workbench").debug(
        "%s\n%s", heading, mask_credentials("".join(traceback.format_exception(error)))
    )
