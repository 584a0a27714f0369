"""Converts the content blocks and diffs in a transcript to our types."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import Literal

from workbench.core.diffs import FileDiff, Hunk
from workbench.core.messages import ImageAttachment, Json
from workbench.session.imports.rows import get_object, get_objects, get_string
from workbench.workspace.images import MAX_IMAGE_BYTES, detect_media_type

_HUNK_HEADER = re.compile(r"^@@ -(\d{1,9})\S* \+(\d{1,9})\S* @@.*\n", re.MULTILINE)


def list_blocks(row: Json, key: str) -> list[Json]:
    """Return the content blocks in `row[key]`, where a string counts as one text block."""
    return [{"type": "text", "text": text}] if (text := get_string(row, key)) else get_objects(row, key)


def convert_blocks(blocks: Iterable[Json]) -> tuple[str, tuple[ImageAttachment, ...]]:
    """Return the text and the images in `blocks`. An attachment that cannot be sent becomes a note in the text."""
    texts, images = list[str](), list[ImageAttachment]()
    for block in blocks:
        if block.get("type") not in ("image", "input_image", "document", "input_file"):
            texts.append(get_string(block, "text"))
        elif image := _decode_image(block, f"image {len(images) + 1}"):
            images.append(image)
        else:
            texts.append("[An attachment was not imported.]")
    return "\n".join(filter(None, texts)), tuple(images)


def build_hunk(old_start: int, new_start: int, lines: Iterable[object]) -> Hunk:
    """Return the hunk of the unified diff `lines`, which have no line endings."""
    kept_lines = (line for line in lines if isinstance(line, str) and line.startswith((" ", "-", "+")))
    return Hunk(max(old_start, 1), max(new_start, 1), tuple(f"{line}\n" for line in kept_lines))


def parse_hunks(unified_diff: str) -> list[Hunk]:
    fields = _HUNK_HEADER.split(unified_diff)[1:]
    return [
        build_hunk(int(old_start), int(new_start), body.split("\n"))
        for old_start, new_start, body in zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    ]


def build_whole_file_diff(path: str, status: Literal["added", "deleted"], content: str) -> FileDiff:
    prefix = "+" if status == "added" else "-"
    hunk = build_hunk(1, 1, (prefix + line for line in content.removesuffix("\n").split("\n")))
    return build_diff(path, [hunk] if content else [], status)


def build_diff(path: str, hunks: list[Hunk], status: Literal["added", "modified", "deleted"] = "modified") -> FileDiff:
    return FileDiff(path, status, tuple(hunks), sum(hunk.added for hunk in hunks), sum(hunk.removed for hunk in hunks))


def to_display_path(path: str, directory: str) -> str:
    """Return `path` relative to `directory` if it is inside it, and otherwise unchanged."""
    return str(PurePath(path).relative_to(directory)) if PurePath(path).is_relative_to(directory) else path


def _decode_image(block: Json, name: str) -> ImageAttachment | None:
    encoded = get_string(get_object(block, "source"), "data") or get_string(block, "image_url").partition(",")[2]
    with suppress(ValueError):
        data = base64.b64decode(encoded)
        if len(data) <= MAX_IMAGE_BYTES and (media_type := detect_media_type(data)):
            return ImageAttachment(name, media_type, data)
    return None
