"""A client for Stability AI's REST API."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

lazy import httpx

from workbench.config.keys import find_key
from workbench.config.schema import STABILITY_KEY_VARIABLE, MediaSettings, ProviderSettings
from workbench.core.errors import ToolError
from workbench.core.text import truncate_line
from workbench.packs.media.images import InputImage
from workbench.packs.media.jobs import (
    REQUEST_TIMEOUT_S,
    ContentFilteredError,
    MediaJob,
    MediaResult,
    VendorUnavailableError,
    build_status_error,
)
from workbench.system.http import create_http_client

_MAX_PROMPT_CHARS = 10_000
_MAX_BODY_BYTES = 10 * 2**20
_MAX_PIXELS = 9_437_184
_MAX_SEED = 4_294_967_294
_FRACTION_FIELDS = ("strength", "preserve_original_subject", "light_source_strength")


def validate_request(fields: Mapping[str, Any], images: Mapping[str, InputImage]) -> None:
    """Raise `ToolError` if `fields` or `images` exceed Stability's limits, before the user approves a charge."""
    for name, value in fields.items():
        if name.endswith("prompt") and len(value) > _MAX_PROMPT_CHARS:
            raise ToolError(f"{name} may have {_MAX_PROMPT_CHARS:,} characters at most.")
        if name in _FRACTION_FIELDS and not 0 <= value <= 1:
            raise ToolError(f"{name} must be from 0 to 1.")
    if not 0 <= fields.get("seed", 0) <= _MAX_SEED:
        raise ToolError(f"seed must be from 0 to {_MAX_SEED}.")
    if sum(len(image.data) for image in images.values()) > _MAX_BODY_BYTES:
        raise ToolError("Stability takes 10 MiB of images at most in one request.")
    for name, image in images.items():
        short_side, long_side = sorted((image.width, image.height))
        if (
            short_side < 64
            or short_side * long_side > _MAX_PIXELS
            or (long_side > short_side * 2.5 and name != "background_reference")
        ):
            limits = f"sides of 64 pixels or more, {_MAX_PIXELS:,} pixels at most, and an aspect ratio within 2.5:1"
            raise ToolError(f"Stability cannot take {image.description}. It needs {limits}.")


class StabilityClient:
    def __init__(self, settings: MediaSettings) -> None:
        if not (key := find_key("stability", ProviderSettings(api_key_env=STABILITY_KEY_VARIABLE))):
            raise ToolError(f"There is no API key for Stability. Set {STABILITY_KEY_VARIABLE}.")
        self._key = key.value
        self._model = settings.stability_model
        self.url = settings.stability_url.rstrip("/")

    def generate_image(self, fields: Mapping[str, Any], images: Mapping[str, InputImage]) -> MediaResult:
        return _parse_image_response(self._post_form(f"generate/{self._model}", fields, images, "image/*"))

    def start_relight_job(self, fields: Mapping[str, Any], images: Mapping[str, InputImage]) -> MediaJob:
        return self.get_job(self._post_form("edit/replace-background-and-relight", fields, images, "*/*").json()["id"])

    def get_job(self, job_id: str) -> MediaJob:
        def poll_result() -> MediaResult | None:
            response = self._send_request("GET", f"results/{job_id}", "*/*")
            return None if response.status_code == 202 else _parse_image_response(response)

        return MediaJob(f"stability:{job_id}", poll_result)

    def _post_form(
        self, path: str, fields: Mapping[str, Any], images: Mapping[str, InputImage], accept: str
    ) -> httpx.Response:
        parts: dict[str, Any] = {name: (None, str(value)) for name, value in fields.items()}
        parts |= {name: (name, image.data, image.media_type) for name, image in images.items()}
        return self._send_request("POST", f"stable-image/{path}", accept, parts)

    def _send_request(self, method: str, path: str, accept: str, parts: dict[str, Any] | None = None) -> httpx.Response:
        headers = {"authorization": f"Bearer {self._key}", "accept": accept}
        try:
            with create_http_client(self.url, timeout=REQUEST_TIMEOUT_S) as client:
                response = client.request(method, f"{self.url}/{path}", headers=headers, files=parts)
        except (httpx.HTTPError, OSError, ValueError) as error:
            raise VendorUnavailableError(f"No response from Stability ({type(error).__name__}: {error}).") from None
        if not response.is_success:
            raise _build_response_error(response)
        return response


def _build_response_error(response: httpx.Response) -> ToolError:
    status, reason = response.status_code, response.text
    with suppress(ValueError, LookupError, TypeError):
        reason = "; ".join(response.json()["errors"])
    reason = truncate_line(reason, 500).rstrip(".")
    if status == 403:
        return ContentFilteredError("Stability", reason)
    hint = f" Check {STABILITY_KEY_VARIABLE}." if status == 401 else ""
    return build_status_error("Stability", status, f"{reason}.{hint}")


def _parse_image_response(response: httpx.Response) -> MediaResult:
    if response.headers.get("finish-reason") == "CONTENT_FILTERED":
        raise ContentFilteredError("Stability", "the result was blurred by its filter")
    if not (media_type := response.headers.get("content-type", "")).startswith("image/"):
        raise ToolError(f"Stability sent no image: {truncate_line(response.text, 200)}")
    return MediaResult(response.content, media_type)
