"""Conversion of MCP results to text and images for the model."""

import base64
import binascii
import json
from collections.abc import Iterable
from contextlib import suppress

import mcp_types as types

from workbench.core.actions import ActionResult
from workbench.core.errors import ToolError
from workbench.core.messages import ImageAttachment
from workbench.core.text import truncate_output
from workbench.workspace.images import detect_media_type, fit_image

MAX_RESULT_CHARS = 50_000
MAX_IMAGES = 10
ContentPart = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents


def convert_call_result(result: types.CallToolResult) -> ActionResult:
    parts: list[ContentPart] = list(result.content)
    if result.structured_content is not None and not any(isinstance(part, types.TextContent) for part in parts):
        parts.append(types.TextContent(text=json.dumps(result.structured_content, ensure_ascii=False)))
    return convert_content(parts, result.is_error)


def convert_content(parts: Iterable[ContentPart], is_error: bool = False) -> ActionResult:
    """Join `parts` into one result, with at most `MAX_RESULT_CHARS` of text and `MAX_IMAGES` images."""
    images: list[ImageAttachment] = []
    text = "\n".join(_convert_part(part, images) for part in parts)
    text = truncate_output(text, MAX_RESULT_CHARS, "; ask for less")
    return ActionResult(text or "(The server sent nothing.)", is_error, images=tuple(images))


def _convert_part(part: ContentPart, images: list[ImageAttachment]) -> str:
    match part:
        case types.TextContent() | types.TextResourceContents():
            return part.text
        case types.EmbeddedResource():
            return f"[resource {part.resource.uri}]\n{_convert_part(part.resource, images)}"
        case types.ResourceLink():
            return f"[link to {part.uri}] {part.description or part.name}"
        case types.BlobResourceContents():
            return _convert_binary(part.blob, part.mime_type or "binary data", images)
    return _convert_binary(part.data, part.mime_type, images)


def _convert_binary(encoded: str, declared_type: str, images: list[ImageAttachment]) -> str:
    """Return text for the base64 data `encoded`, and append it to `images` if it is a supported image.

    The media type is detected from the data, because an image that a provider rejects also fails every later request.
    """
    try:
        data = base64.b64decode(encoded)
    except binascii.Error, ValueError:
        return f"[{declared_type} that is not valid base64]"
    if declared_type.startswith("text/"):
        return data.decode(errors="replace")
    if detect_media_type(data) and declared_type.startswith("image/") and len(images) < MAX_IMAGES:
        with suppress(ToolError):
            image, note = fit_image(f"image {len(images) + 1}", data)
            images.append(image)
            return f"[{image.name}: {image.media_type}, {len(image.data):,} bytes]{note}"
    return f"[{declared_type}, {len(data):,} bytes, which cannot be shown]"
