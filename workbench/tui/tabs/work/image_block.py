"""Renders an image with half-block characters, two pixels per cell."""

import io
from functools import lru_cache
from itertools import groupby

lazy import PIL.Image
lazy import PIL.ImageOps

from workbench.core.extras import build_install_command
from workbench.core.messages import ImageAttachment
from workbench.tui.render.styled_text import BLANK_ROW, ContentBlock, ScreenRow, wrap_spans

_MAX_IMAGE_ROWS = 20  # so that it fits in the preview
_MAX_PIXELS = 40_000_000
_PALETTE_SIZE = 128  # a style is cached for each pair of colours
_BACKGROUND_COLOR = "#808080"  # keeps dark and light images visible where they are transparent


class ImageBlock(ContentBlock):
    """The preview of an image, or a message that says why it cannot be drawn."""

    def __init__(self, image: ImageAttachment) -> None:
        self._image = image

    def render_rows(self, width: int) -> list[ScreenRow]:
        try:
            return list(_render_image(self._image.data, max(width, 1)))
        except ImportError:
            reason = f"To see images here, run `{build_install_command('media')}`."
        except Exception:  # Pillow's decoders raise errors of many kinds
            reason = f"{self._image.name} is damaged, or too large to draw."
        return [BLANK_ROW, *wrap_spans([(reason, "muted")], width)]


@lru_cache(maxsize=8)
def _render_image(data: bytes, width: int) -> tuple[ScreenRow, ...]:
    source = PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP", "GIF"))
    if source.width * source.height > _MAX_PIXELS:
        raise ValueError
    source.thumbnail((width * 4, width * 4))  # shrink first, so that the steps below are fast
    thumbnail = PIL.ImageOps.exif_transpose(source).convert("RGBA")
    thumbnail.thumbnail((width, _MAX_IMAGE_ROWS * 2))
    opaque_image = PIL.Image.alpha_composite(
        PIL.Image.new("RGBA", thumbnail.size, _BACKGROUND_COLOR), thumbnail
    ).convert("RGB")
    pixels = opaque_image.quantize(_PALETTE_SIZE).convert("RGB").tobytes()
    colors = [f"#{pixels[start : start + 3].hex()}" for start in range(0, len(pixels), 3)]
    lines = [colors[start : start + thumbnail.width] for start in range(0, len(colors), thumbnail.width)]
    lines.append(["background"] * thumbnail.width)
    return tuple(_render_pixel_row(upper, lower) for upper, lower in zip(lines[:-1:2], lines[1::2], strict=True))


def _render_pixel_row(upper: list[str], lower: list[str]) -> ScreenRow:
    runs = groupby(f"{foreground} on_{background}" for foreground, background in zip(upper, lower, strict=True))
    return ScreenRow(tuple(("▀" * len(list(cells)), style) for style, cells in runs))
