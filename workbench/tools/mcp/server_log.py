"""A bounded log of an MCP server's output, with credentials masked."""

from workbench.core.redaction import mask_credentials
from workbench.core.text import truncate_line

MAX_LOG_CHARS = 100_000


class McpServerLog:
    def __init__(self) -> None:
        self._text = ""

    def write(self, text: str) -> None:
        self._text += text
        if len(self._text) > 2 * MAX_LOG_CHARS:
            # Mask first: truncation could split a secret, whose remainder would no longer match.
            self._text = mask_credentials(self._text)[-MAX_LOG_CHARS:]

    @property
    def lines(self) -> list[str]:
        return mask_credentials(self._text).splitlines()

    @property
    def last_error_line(self) -> str:
        """The last recent unindented line that contains "error", or else the last line.

        The last line alone is not enough, because a stack trace may follow the error.
        """
        lines = [line for line in self.lines[-30:] if line.strip()]
        errors = [line for line in lines if "error" in line.lower() and not line[0].isspace()]
        return truncate_line((errors or lines or [""])[-1], 200)
