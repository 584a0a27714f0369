"""Clients for Gemini and Veo, built on Google's SDK."""

import base64
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from msgspec import Struct
lazy from google.auth.exceptions import DefaultCredentialsError, RefreshError
lazy from google.genai import Client, types
lazy from google.oauth2.credentials import Credentials

from workbench.config.keys import find_key
from workbench.config.loader import Settings
from workbench.core.errors import ToolError, WorkbenchError
from workbench.core.extras import require_extra
from workbench.core.redaction import register_credential
from workbench.core.text import truncate_line
from workbench.packs.media.images import InputImage
from workbench.packs.media.jobs import (
    REQUEST_TIMEOUT_S,
    ContentFilteredError,
    JobFailedError,
    MediaJob,
    MediaResult,
    VendorUnavailableError,
    build_status_error,
)
from workbench.providers.vendors import load_builtin_vendors, read_first_variable
from workbench.system.http import create_http_client

PROJECT_VARIABLE = "GOOGLE_CLOUD_PROJECT"
_MODERATION_PATTERN = re.compile(
    "safety|prohibited|blocklist|recitation|spii|responsible ai|guidelines|content.?polic", re.I
)


class VideoSpec(Struct, frozen=True):
    model: str
    prompt: str
    aspect_ratio: str
    resolution: str
    duration_s: int | None

    @property
    def is_veo(self) -> bool:
        return self.model.startswith("veo")

    @property
    def max_duration_s(self) -> int:
        if self.is_veo:
            return 8
        return 10 if "omni-1.1" in self.model else 15

    def validate_limits(self) -> None:
        """Raise `ToolError` if the model does not support the duration or resolution."""
        if not self.is_veo:
            max_duration_s = self.max_duration_s
            if self.duration_s is not None and not 3 <= self.duration_s <= max_duration_s:
                raise ToolError(f"{self.model} makes clips of 3 to {max_duration_s} seconds.")
        elif self.resolution == "360p":
            raise ToolError("Veo makes 720p, 1080p or 4k.")
        elif self.duration_s not in ((None, 4, 6, 8) if self.resolution == "720p" else (None, 8)):
            raise ToolError("Veo makes clips of 4, 6 or 8 seconds, and only of 8 at 1080p and 4k.")


class GeminiClient:
    """A Gemini API client that authenticates with an API key."""

    def __init__(self, settings: Settings) -> None:
        require_extra("media", "google.genai")
        provider = settings.get_provider_settings("gemini")
        if provider.base_url:  # The stored key belongs to a gateway and must not be sent to Google.
            self._key = read_first_variable(load_builtin_vendors()["gemini"].key_variables)
        else:
            self._key = settings.unsaved_keys.get("gemini") or (
                stored_key.value if (stored_key := find_key("gemini", provider)) else ""
            )
        if not self._key:
            raise ToolError(f"There is no API key for Gemini. Set GEMINI_API_KEY; for Veo, set {PROJECT_VARIABLE}.")
        register_credential(self._key)
        self.url = settings.media.gemini_url

    def generate_image(
        self, model: str, prompt: str, references: Sequence[InputImage], image_config: dict[str, str]
    ) -> MediaResult:
        parts = [types.Part.from_bytes(data=image.data, mime_type=image.media_type) for image in references]
        config: Any = {"response_modalities": ["TEXT", "IMAGE"], "image_config": image_config or None}
        config["automatic_function_calling"] = {"disable": True}
        with self._open_client() as client:
            contents = types.UserContent([types.Part(text=prompt), *parts])
            response = client.models.generate_content(model=model, contents=contents, config=config)
        if response.prompt_feedback and (block_reason := response.prompt_feedback.block_reason):
            raise ContentFilteredError("Google", block_reason.name)
        for part in response.parts or ():
            if (blob := part.inline_data) and blob.data and not part.thought:
                return MediaResult(blob.data, blob.mime_type or "image/png")
        reasons = [candidate.finish_reason.name for candidate in response.candidates or () if candidate.finish_reason]
        raise _build_job_error(
            " ".join([*reasons, *(part.text or "" for part in response.parts or () if not part.thought)])
        )

    def start_video_job(self, spec: VideoSpec, frame: InputImage | None) -> MediaJob:
        content: Any = [{"type": "text", "text": spec.prompt}]
        if frame:
            content.insert(
                0, {"type": "image", "data": base64.b64encode(frame.data).decode(), "mime_type": frame.media_type}
            )
        response_format: Any = {"type": "video", "aspect_ratio": spec.aspect_ratio, "resolution": spec.resolution}
        response_format |= {"duration": f"{spec.duration_s}s"} if spec.duration_s else {}
        task: Any = {"video_config": {"task": "image_to_video" if frame else "text_to_video"}}
        with self._open_client() as client:
            interaction: Any = client.interactions.create(
                model=spec.model,
                input=content,
                response_format=response_format,
                generation_config=task,
                background=True,
            )
        return self.get_job(interaction.id)

    def get_job(self, interaction_id: str) -> MediaJob:
        def poll_result() -> MediaResult | None:
            with self._open_client() as client:
                interaction: Any = client.interactions.get(interaction_id)
                if interaction.status in ("queued", "in_progress"):
                    return None
                if not (video := interaction.output_video):
                    errors = [error.message or "" for error in interaction.errors or ()]
                    raise _build_job_error(" ".join([f"{interaction.status}.", *errors, interaction.output_text or ""]))
                data = base64.b64decode(video.data) if video.data else _download_file(client, video.uri)
                return MediaResult(data, video.mime_type or "video/mp4") if data else None

        return MediaJob(f"gemini:{interaction_id}", poll_result)

    def _open_client(self) -> AbstractContextManager[Client]:
        return _open_sdk_client(self.url, "v1beta", vertexai=False, api_key=self._key)


class VertexClient:
    """A Vertex AI client for Veo that authenticates with a Google Cloud project's credentials."""

    def __init__(self, settings: Settings) -> None:
        require_extra("media", "google.genai")
        self._project = read_first_variable([PROJECT_VARIABLE])
        if not self._project:
            hint = f"Set {PROJECT_VARIABLE}, or use {settings.media.gemini_video_model} with a Gemini key"
            raise ToolError(f"Veo is served only by Vertex AI. {hint}.")
        self._location = read_first_variable(["GOOGLE_CLOUD_LOCATION"]) or "us-central1"
        prefix = "" if self._location == "global" else f"{self._location}-"
        self.url = settings.media.vertex_url or f"https://{prefix}aiplatform.googleapis.com"

    def start_video_job(self, spec: VideoSpec, frame: InputImage | None) -> MediaJob:
        image = types.Image(image_bytes=frame.data, mime_type=frame.media_type) if frame else None
        source = types.GenerateVideosSource(prompt=spec.prompt, image=image)
        config = types.GenerateVideosConfig(
            aspect_ratio=spec.aspect_ratio,
            resolution=spec.resolution,
            duration_seconds=spec.duration_s,
            number_of_videos=1,
        )
        with self._open_client() as client:
            return self.get_job(str(client.models.generate_videos(model=spec.model, source=source, config=config).name))

    def get_job(self, name: str) -> MediaJob:
        def poll_result() -> MediaResult | None:
            with self._open_client() as client:
                operation = client.operations.get(types.GenerateVideosOperation.model_validate({"name": name}))
            if not operation.done:
                return None
            if not (response := operation.response):
                raise _build_job_error(str((operation.error or {}).get("message", "")))
            for generated in response.generated_videos or ():
                if generated.video and generated.video.video_bytes:
                    return MediaResult(generated.video.video_bytes, generated.video.mime_type or "video/mp4")
            if response.rai_media_filtered_count:
                raise ContentFilteredError(
                    "Google", " ".join(response.rai_media_filtered_reasons or ["the video was filtered"])
                )
            raise _build_job_error("")

        return MediaJob(f"veo:{name}", poll_result)

    def _open_client(self) -> AbstractContextManager[Client]:
        register_credential(token := read_first_variable(load_builtin_vendors()["vertex"].key_variables))
        credentials = Credentials(token) if token else None  # type: ignore[no-untyped-call]
        return _open_sdk_client(
            self.url, "v1beta1", vertexai=True, project=self._project, location=self._location, credentials=credentials
        )


@contextmanager
def _open_sdk_client(url: str, version: str, **client_options: Any) -> Iterator[Client]:
    """Yield an SDK client with retries disabled, and convert its exceptions to `ToolError`."""
    retry_options = types.HttpRetryOptions(attempts=1)  # The default would send a paid request up to five times.
    try:
        with create_http_client(url, follow_redirects=True) as http_client:
            options = types.HttpOptions(
                base_url=url,
                api_version=version,
                timeout=int(REQUEST_TIMEOUT_S * 1000),
                retry_options=retry_options,
                httpx_client=http_client,
                async_client_args={"trust_env": False},  # unused, but it would parse `no_proxy` itself
            )
            with Client(http_options=options, **client_options) as client:
                yield client
    except WorkbenchError:
        raise
    except Exception as error:  # The SDK has several exception hierarchies, and propagates its dependencies' errors.
        raise _translate_error(error) from None


def _download_file(client: Client, uri: str) -> bytes | None:
    """Download the file at `uri`, or return None if it is still being processed.

    The file is requested by name, so that the API key is sent only to the configured URL.
    """
    name = "files/" + re.split("[:?]", uri.rpartition("files/")[2])[0]
    return None if client.files.get(name=name).state == "PROCESSING" else client.files.download(file=name)


def _translate_error(error: Exception) -> ToolError:
    reason = truncate_line(str(getattr(error, "message", None) or error), 500).rstrip(".")
    if isinstance(error, DefaultCredentialsError | RefreshError):
        return ToolError(f"{reason}. Run `gcloud auth application-default login`.")
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    if not isinstance(status, int):
        return VendorUnavailableError(f"No response from Google ({type(error).__name__}: {reason}).")
    if status == 400 and _MODERATION_PATTERN.search(reason):
        return ContentFilteredError("Google", reason)
    return build_status_error("Google", status, f"{reason}.")


def _build_job_error(reason: str) -> JobFailedError:
    reason = truncate_line(reason, 500).rstrip(".") or "it gave no reason"
    if _MODERATION_PATTERN.search(reason):
        return ContentFilteredError("Google", reason)
    return JobFailedError(f"Google returned no result: {reason}.")
