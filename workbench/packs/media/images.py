"""Loading of input images, and previews of generated images for the conversation."""

import base64
import io

from msgspec import Struct
lazy import httpx
lazy import PIL.Image

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.extras import require_extra
from workbench.core.messages import ImageAttachment
from workbench.packs.file_access import FileAccess
lazy from workbench.tools.web.client import HttpFetcher

_SUPPORTED_FORMATS = ("PNG", "JPEG", "WEBP")
_MAX_PREVIEW_PIXELS = 768


class InputImage(Struct, frozen=True):
    label: str
    data: bytes
    media_type: str
    width: int
    height: int

    @property
    def description(self) -> str:
        return f"{self.label} ({self.width}×{self.height}, {len(self.data):,} bytes)"


def load_image(files: FileAccess, source: str) -> InputImage:
    """Load the image at `source`, which is a path or a data URL."""
    if not source.startswith("data:"):
        return identify_image(files.resolve_source(source).label, files.read_bytes(source))
    try:
        return identify_image("a data URL", base64.b64decode(source.partition(";base64,")[2]))
    except ValueError:
        raise ToolError("The data URL does not contain valid base64.") from None


def download_image(url: str, cancel: CancelToken) -> InputImage:
    fetcher = HttpFetcher(httpx.Request("GET", url, headers={"user-agent": "omd-tui"}))
    response = fetcher.fetch_response(cancel)
    if response.next_request:
        raise ToolError(f"The image has moved to another host. Call again with {response.next_request.url}")
    if failure_reason := fetcher.failure_reason or (response.is_error and f"HTTP status {response.status_code}"):
        raise ToolError(f"Cannot download {url}. {failure_reason}.")
    return identify_image(url, bytes(fetcher.body))


def identify_image(label: str, data: bytes) -> InputImage:
    """Detect the format and size of `data`. Raise `ToolError` unless it is a PNG, JPEG or WebP image."""
    require_extra("media", "PIL")
    try:
        image = PIL.Image.open(io.BytesIO(data), formats=_SUPPORTED_FORMATS)
    except OSError, PIL.Image.DecompressionBombError:
        raise ToolError(f"{label} is not a PNG, JPEG or WebP image of a usable size.") from None
    subtype = "jpeg" if image.format == "MPO" else str(image.format).lower()  # MPO is a multi-frame JPEG.
    return InputImage(label, data, f"image/{subtype}", *image.size)


def create_previews(label: str, data: bytes) -> tuple[ImageAttachment, ...]:
    """Return a JPEG thumbnail of `data` in a tuple, or an empty tuple if `data` is not an image."""
    try:
        image = PIL.Image.open(io.BytesIO(data), formats=_SUPPORTED_FORMATS)
        image.thumbnail((_MAX_PREVIEW_PIXELS, _MAX_PREVIEW_PIXELS))
        image.convert("RGB").save(preview := io.BytesIO(), "JPEG", quality=80)
    except OSError:
        return ()
    return (ImageAttachment(label, "image/jpeg", preview.getvalue()),)
