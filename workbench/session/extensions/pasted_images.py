"""Keeps the images that were pasted from the clipboard, for the prompts that contain their placeholders.

The store belongs to the process, like the clipboard, so a draft works in any conversation or comparison.
"""

import re
from collections.abc import Iterator

from workbench.core.errors import WorkbenchError
from workbench.core.messages import ImageAttachment
from workbench.system.file_io import compute_digest
from workbench.workspace.images import detect_media_type, fit_image

_MAX_STORED_IMAGES = 20
_PLACEHOLDER_PATTERN = re.compile(r"\[(image [0-9a-f]{6})]")
_images: dict[str, ImageAttachment] = {}


def store_pasted_image(data: bytes) -> str:
    """Store the image `data` and return its placeholder. Raise `WorkbenchError` if it cannot be attached."""
    if not detect_media_type(data):
        raise WorkbenchError("The clipboard's image is not a PNG, JPEG, GIF or WebP file.")
    name = f"image {compute_digest(data)[:6]}"  # not a counter, so that an old prompt never names another image
    _images.pop(name, None)
    _images[name] = fit_image(name, data)[0]
    if len(_images) > _MAX_STORED_IMAGES:
        del _images[next(iter(_images))]
    return f"[{name}]"


def find_pasted_images(text: str) -> Iterator[tuple[str, ImageAttachment | None]]:
    """Yield the name in each placeholder of `text` with its image, or with None if that is no longer stored."""
    for name in dict.fromkeys(_PLACEHOLDER_PATTERN.findall(text)):
        yield name, _images.get(name)
