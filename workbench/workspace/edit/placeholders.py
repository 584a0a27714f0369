"""Turns a secret's placeholder back into its value in the file that contains it, and refuses it everywhere else."""

import re
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from workbench.core.actions import EditOperation
from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.core.redaction import PLACEHOLDER, find_secret_spans, format_placeholder, get_known_secrets

_POSSIBLE_PLACEHOLDER = re.compile(rf"{PLACEHOLDER.pattern}|\[redacted:[^\]\n]{{0,40}}\]")  # abbreviated ones too
_HINT = mark_hint(
    " Refer to the secret through an environment variable or its file, or ask the user to reveal it with /secrets."
)


def restore_secrets(operation: EditOperation, file_lines: Sequence[str], label: str) -> EditOperation:
    """Replace each placeholder in `operation` with the secret in `file_lines` that it stands for.

    Raise ToolError for a placeholder whose secret is not in `file_lines`, the current content of the file `label`.
    """
    texts = {
        name: text
        for name, text in asdict(operation).items()
        if isinstance(text, str) and _POSSIBLE_PLACEHOLDER.search(text)
    }
    return replace(operation, **{name: _restore_text(text, "".join(file_lines), label) for name, text in texts.items()})


def _restore_text(text: str, file_text: str, label: str) -> str:
    in_file = {
        format_placeholder(file_text[start:end]): file_text[start:end] for start, end in find_secret_spans(file_text)
    }
    known_secrets = get_known_secrets()

    def restore_match(match: re.Match[str]) -> str:
        if value := in_file.get(match[0]):
            return value
        if (secret := known_secrets.get(match[0])) and secret.value in file_text:
            return secret.value
        # The file may have this very text, as a page about placeholders does. A malformed one overwrites no secret
        # in a file that has none.
        if match[0] in file_text or not (in_file or PLACEHOLDER.fullmatch(match[0])):
            return match[0]
        raise ToolError(
            f"Not run: {match[0]} is a placeholder, and {label} contains no secret that matches it exactly. "
            "A secret can be written only to the file that contains it." + _HINT
        )

    return _POSSIBLE_PLACEHOLDER.sub(restore_match, text)


def refuse_placeholders(text: str) -> None:
    """Raise ToolError if `text`, the arguments of a call that is not an edit, contains a placeholder."""
    if match := PLACEHOLDER.search(text):
        raise ToolError(f"Not run: {match[0]} is a placeholder, which works only in an edit of its own file." + _HINT)
