"""The media tools. Each reads its input images before approval, so the approved data is the data that is sent."""

import re
from functools import partial
from typing import Any, Literal

from msgspec.structs import asdict, replace

from workbench.config.loader import Settings
from workbench.config.values import normalize_provider_name
from workbench.core.actions import ActionResult, CallContext, FetchAction, InvokeAction
from workbench.core.errors import ToolError
from workbench.packs.file_access import FileAccess
from workbench.packs.media.google import PROJECT_VARIABLE, GeminiClient, VertexClient, VideoSpec
from workbench.packs.media.images import InputImage, download_image, load_image
from workbench.packs.media.requests import MediaRequest, UsageRecorder, build_media_action, compute_cost, skip_billing
from workbench.packs.media.stability import StabilityClient, validate_request
from workbench.providers.vendors import read_first_variable

_MAX_REFERENCE_IMAGES = 14
_MAX_INLINE_BYTES = 15_000_000  # 20 MB after base64 encoding.
_MODEL_ID_PATTERN = re.compile(r"\w[\w.-]*", re.ASCII)
_JOB_ID_PATTERN = re.compile(r"(?:stability|gemini):[\w=-]+|veo:projects(?:/\w[\w.-]*)+/operations/[\w-]+", re.ASCII)


class MediaTools:
    def __init__(self, files: FileAccess, settings: Settings, record_usage: UsageRecorder = skip_billing) -> None:
        self._files = files
        self._settings = settings
        self._record_usage = record_usage

    def generate_image(
        self,
        prompt: str,
        negative_prompt: str = "",
        aspect_ratio: Literal["1:1", "16:9", "21:9", "2:3", "3:2", "4:5", "5:4", "9:16", "9:21"] | None = None,
        image: str = "",
        strength: float | None = None,
        seed: int | None = None,
        output_format: Literal["png", "jpeg", "webp"] = "png",
    ) -> InvokeAction:
        """Make an image with Stability from an English prompt. Costs money.

        :param image: The path of an image to start from.
        :param strength: How far to depart from that image, 0 to 1.
        """
        if aspect_ratio if image else strength is not None:
            raise ToolError("Give aspect_ratio only without an image, and strength only with one.")
        if image and strength is None:
            strength = 0.55
        fields = _drop_empty_fields(
            aspect_ratio=aspect_ratio, strength=strength, seed=seed, output_format=output_format
        )
        fields |= _drop_empty_fields(prompt=prompt, negative_prompt=negative_prompt)
        validate_request(fields, images := self._load_images(image=image))
        vendor, model = StabilityClient(self._settings.media), f"stability/{self._settings.media.stability_model}"
        send = partial(vendor.generate_image, fields, images)
        return self._build_action(MediaRequest(prompt, model, vendor.url, send, fields, images.values()))

    def replace_background(
        self,
        subject_image: str,
        background_prompt: str = "",
        background_reference: str = "",
        foreground_prompt: str = "",
        negative_prompt: str = "",
        preserve_original_subject: float = 0.85,
        light_source_direction: Literal["left", "right", "above", "below"] | None = None,
        light_source_strength: float | None = None,
        timeout_s: float = 300,
    ) -> InvokeAction:
        """Put an image's subject on a new background and relight it, with Stability. Images are paths. Costs money."""
        if not (subject_image and (background_prompt.strip() or background_reference)):
            raise ToolError("Give a subject_image, and a background_prompt or a background_reference.")
        if light_source_strength is not None and not light_source_direction:
            raise ToolError("light_source_strength needs a light_source_direction.")
        fields = _drop_empty_fields(
            background_prompt=background_prompt,
            foreground_prompt=foreground_prompt,
            negative_prompt=negative_prompt,
            preserve_original_subject=preserve_original_subject,
            light_source_direction=light_source_direction,
            light_source_strength=light_source_strength,
        )
        images = self._load_images(subject_image=subject_image, background_reference=background_reference)
        validate_request(fields, images)
        vendor, title = StabilityClient(self._settings.media), background_prompt.strip() or "new background"
        send = partial(vendor.start_relight_job, fields, images)
        return self._build_action(
            MediaRequest(title, "stability/relight", vendor.url, send, fields, images.values(), timeout_s)
        )

    def generate_image_gemini(
        self,
        prompt: str,
        reference_images: list[str] | None = None,
        aspect_ratio: Literal["1:1", "16:9", "21:9", "2:3", "3:2", "3:4", "4:3", "4:5", "5:4", "9:16"] | None = None,
        image_size: Literal["1K", "2K", "4K"] | None = None,
        model: str = "",
    ) -> InvokeAction:
        """Make or edit an image with Gemini, guided by the images at these paths. Costs money."""
        if len(reference_images or ()) > _MAX_REFERENCE_IMAGES:
            raise ToolError(f"Gemini takes {_MAX_REFERENCE_IMAGES} reference images at most.")
        images = _validate_total_size([load_image(self._files, source) for source in reference_images or ()])
        model = _validate_model_id(model or self._settings.media.gemini_image_model)
        vendor = GeminiClient(self._settings)
        image_config = _drop_empty_fields(aspect_ratio=aspect_ratio, image_size=image_size)
        send = partial(vendor.generate_image, model, prompt, images, image_config)
        fields = {"model": model, **image_config, "prompt": prompt}
        return self._build_action(MediaRequest(prompt, f"google/{model}", vendor.url, send, fields, images))

    def generate_video_veo(
        self,
        prompt: str,
        first_frame: str = "",
        aspect_ratio: Literal["16:9", "9:16"] = "16:9",
        resolution: Literal["360p", "720p", "1080p", "4k"] = "720p",
        duration_s: int | None = None,
        model: str = "",
        timeout_s: float = 600,
    ) -> InvokeAction | FetchAction:
        """Make a short video with Google. Costs money.

        :param first_frame: A path, URL or data URL.
        """
        media = self._settings.media
        model = _validate_model_id(
            model or (media.veo_model if read_first_variable([PROJECT_VARIABLE]) else media.gemini_video_model)
        )
        video_spec = VideoSpec(model, prompt, aspect_ratio, resolution, duration_s)
        video_spec.validate_limits()
        vendor = (VertexClient if video_spec.is_veo else GeminiClient)(self._settings)

        def build_video_action(*frames: InputImage) -> InvokeAction:
            send = partial(vendor.start_video_job, video_spec, frames[0] if frames else None)
            fields, uploads = _drop_empty_fields(**asdict(video_spec)), _validate_total_size([*frames])
            billed_s = duration_s or video_spec.max_duration_s
            return self._build_action(
                MediaRequest(prompt, f"google/{model}", vendor.url, send, fields, uploads, timeout_s, billed_s)
            )

        def download_first_frame(context: CallContext) -> ActionResult:
            return ActionResult(
                "Downloaded the first frame.",
                next_action=build_video_action(download_image(first_frame, context.cancel)),
            )

        if first_frame.startswith(("http://", "https://")):
            return FetchAction("GET", first_frame, download_first_frame, "It is the first frame of a video.")
        return build_video_action(*self._load_images(frame=first_frame).values())

    def fetch_media(self, job_id: str, timeout_s: float = 600) -> InvokeAction:
        """Get the result of a job that timed out or was cancelled."""
        if not _JOB_ID_PATTERN.fullmatch(job_id):
            raise ToolError("Give the job's id as it was reported, starting with stability:, gemini: or veo:.")
        vendor_name, _, vendor_job_id = job_id.partition(":")
        google_client_type = VertexClient if vendor_name == "veo" else GeminiClient
        vendor = (
            StabilityClient(self._settings.media) if vendor_name == "stability" else google_client_type(self._settings)
        )
        title = f"{vendor_name} {vendor_job_id[-12:]}"
        return self._build_action(
            MediaRequest(title, "", vendor.url, partial(vendor.get_job, vendor_job_id), {"job": job_id}, (), timeout_s)
        )

    def _load_images(self, **sources: str) -> dict[str, InputImage]:
        return {name: load_image(self._files, source) for name, source in sources.items() if source}

    def _build_action(self, request: MediaRequest) -> InvokeAction:
        vendor, _, model = request.model.partition("/")
        # The settings store the prefix "google/" as "gemini/".
        price = self._settings.prices.get(f"{normalize_provider_name(vendor)}/{model}")
        request = replace(request, cost_usd=compute_cost(request, price))
        return build_media_action(request, self._files, self._settings.media, self._record_usage)


def _drop_empty_fields(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, "")}


def _validate_model_id(name: str) -> str:
    if not _MODEL_ID_PATTERN.fullmatch(name):
        raise ToolError("model must be a plain id, such as gemini-3-pro-image.")
    return name


def _validate_total_size(images: list[InputImage]) -> list[InputImage]:
    if sum(len(image.data) for image in images) > _MAX_INLINE_BYTES:
        raise ToolError(f"Google takes {_MAX_INLINE_BYTES // 10**6} MB of images at most in one request.")
    return images
