"""Selects the export format and path, redacts secrets, and writes the file."""

import json
import os
import re
from pathlib import Path

import msgspec

from workbench.config.redaction import redact_setting
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.core.events import Event
from workbench.core.redaction import redact_secrets
from workbench.core.text import escape_control_characters, transform_strings
from workbench.session.conversation import drop_rewound_events
from workbench.session.export.atif import build_trajectory
from workbench.session.export.document import build_document
from workbench.session.export.html import render_html
from workbench.session.export.markdown import render_markdown
from workbench.session.saved_conversations import to_conversation_json
from workbench.storage.conversations import ConversationRecord
from workbench.system.file_io import create_file, find_unused_path

EXPORT_FORMATS = {"md": "md", "markdown": "md", "json": "json", "html": "html", "htm": "html", "atif": "atif"}
_ATIF_SUFFIX = ".atif.json"


def export_conversation(conversation: ConversationRecord, events: list[Event], format: str) -> str:
    """Return `conversation` in `format`, with secrets redacted. Only JSON includes rewound turns."""
    record = transform_strings(to_conversation_json(conversation) | {"events": events}, _redact_text)
    if format == "json":
        return json.dumps(msgspec.to_builtins(record), indent=2) + "\n"
    event_log = drop_rewound_events(msgspec.convert(record["events"], list[Event]))
    if format == "atif":  # parsing a call's arguments can reveal a secret that JSON escapes had hidden
        trajectory = transform_strings(build_trajectory(conversation.id, event_log), _redact_text)
        return json.dumps(trajectory, indent=2) + "\n"
    document = build_document(record["title"], event_log)
    return escape_control_characters(render_html(document) if format == "html" else render_markdown(document))


def get_export_format(file: Path) -> str:
    if file.name.lower().endswith(_ATIF_SUFFIX):
        return "atif"
    if format := EXPORT_FORMATS.get(file.suffix[1:].lower()):
        return format
    raise ConfigError(f"Cannot infer the export format of {file.name}. Use .md, .json, .html or {_ATIF_SUFFIX}.")


def resolve_export_path(root: Path, target: str, title: str) -> Path:
    """Return the output path for `target`, which is a file, a directory, a format name or empty.

    Unless `target` is a file, the name is derived from `title` and is not yet in use.
    """
    if format := EXPORT_FORMATS.get(target.lower().lstrip(".")):
        return _find_unused_export_path(root, title, format)
    file = root / os.path.expanduser(target.strip("\"'"))
    return _find_unused_export_path(file, title, "md") if os.path.isdir(file) else file


def write_export_file(file: Path, text: str) -> None:
    """Write `text` to the new `file`. Raise `ConfigError` if it exists."""
    try:
        create_file(file, text.encode())
    except FileExistsError:
        raise ConfigError(f"{file} already exists and was not overwritten. Choose another name.") from None
    except OSError as error:
        raise WorkbenchError(f"Cannot write {file}: {error.strerror}.") from None


def _find_unused_export_path(directory: Path, title: str, format: str) -> Path:
    stem = "-".join(re.findall(r"\w+", _redact_text(title).lower()))[:48].strip("-") or "conversation"
    return find_unused_path(directory, stem, _ATIF_SUFFIX if format == "atif" else f".{format}")


def _redact_text(text: str) -> str:
    return redact_setting(("export",), redact_secrets(text))
