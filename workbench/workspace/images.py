"""Reads image files, which are recognized by their signature."""

import io
import re
from contextlib import suppress

lazy from PIL import Image, ImageOps

from workbench.core.actions import ResolvedPath
from workbench.core.errors import ToolError
from workbench.core.messages import ImageAttachment
from workbench.core.text import format_count
from workbench.system.file_io import open_regular_file, read_file, translate_os_errors

MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64, the lowest limit among the major providers
MAX_IMAGE_EDGE = 2000  # pixels; Claude rejects more in a request with many images
_JPEG_QUALITY = 85
_IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a.*\x00",  # a text file could also start with "GIF89a"
    "image/webp": rb"RIFF....WEBPVP8",
}
_HEADER_BYTES = 1024


def is_image(location: ResolvedPath) -> bool:
    with suppress(OSError), open_regular_file(location.path) as file:
        return bool(detect_media_type(file.read(_HEADER_BYTES)))
    return False


def read_image(location: ResolvedPath) -> tuple[ImageAttachment, str] | None:
    """Return the image at `location`, scaled to fit the providers' limits, and its description.

    Return None if it is not an image.
    """
    if not is_image(location):
        return None
    with translate_os_errors("read", location.label):
        data = read_file(location.path) or b""
    image, note = fit_image(location.label, data)
    return image, f"{location.label} is an image of {format_count(len(data), 'byte')}.{note}"


def fit_image(name: str, data: bytes) -> tuple[ImageAttachment, str]:
    """Return the image `data` within the providers' limits, and a note if it was scaled, or raise `ToolError`."""
    note = ""
    try:
        with Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"]) as image:
            if len(data) > MAX_IMAGE_BYTES or max(image.size) > MAX_IMAGE_EDGE:
                data, note = _scale_image(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        if len(data) > MAX_IMAGE_BYTES or isinstance(error, Image.DecompressionBombError):
            raise ToolError(f"{name} is too large to send, and is damaged or too large to scale.") from None
    return ImageAttachment(name, detect_media_type(data[:_HEADER_BYTES]) or "", data), note


def _scale_image(original: Image.Image) -> tuple[bytes, str]:
    """Return `original` within the limits, as a PNG if that fits and otherwise as a JPEG, and a note on its size."""
    image = ImageOps.exif_transpose(original).convert("RGBA" if original.has_transparency_data else "RGB")
    width, height = image.size
    image.thumbnail((MAX_IMAGE_EDGE, MAX_IMAGE_EDGE))
    data = b"" if original.format == "JPEG" else _encode_image(image, "PNG")
    while not 0 < len(data) <= MAX_IMAGE_BYTES:
        opaque_image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        if len(data := _encode_image(opaque_image.convert("RGB"), "JPEG")) > MAX_IMAGE_BYTES:
            image = image.reduce(2)
    return data, f" It has {width}x{height} pixels, and is shown at {image.width}x{image.height}."


def _encode_image(image: Image.Image, image_format: str) -> bytes:
    image.save(output := io.BytesIO(), image_format, quality=_JPEG_QUALITY)
    return output.getvalue()


def detect_media_type(header: bytes) -> str | None:
    """Return the image media type that `header` starts with, or None."""
    return next(
        (media_type for media_type, signature in _IMAGE_SIGNATURES.items() if re.match(signature, header, re.DOTALL)),
        None,
    )
