"""The action for a paid media request: its approval text, billing, and saving of the result."""

import json
import mimetypes
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from msgspec import Struct

from workbench.config.schema import MediaSettings, PriceSettings
from workbench.core.actions import ActionResult, CallContext, InvokeAction, ResolvedPath
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ToolError
from workbench.core.extras import require_extra
from workbench.core.formatting import format_cost
from workbench.core.redaction import mask_credentials
from workbench.core.text import truncate_line
from workbench.core.usage import RequestMetrics, TokenUsage
from workbench.packs.file_access import FileAccess
from workbench.packs.media import jobs
from workbench.packs.media.bucket import S3Bucket, resolve_bucket
from workbench.packs.media.images import InputImage, create_previews
from workbench.packs.media.jobs import MediaJob, MediaResult
from workbench.providers.pricing.token_estimate import estimate_tokens
from workbench.system.file_io import create_file, find_unused_path, translate_os_errors
from workbench.system.threads import run_cancellable

_MAX_TIMEOUT_S = 3600
_IDENTICAL_KEYS_WARNING = (
    "The URL contains the access key, which is identical to the secret key. Use two different keys."
)


# The context manager raises on entry if the budget rejects the request, and yields a function that records the charge.
UsageRecorder = Callable[[RequestMetrics, CancelToken], AbstractContextManager[Callable[[], None]]]


def skip_billing(metrics: RequestMetrics, cancel: CancelToken) -> AbstractContextManager[Callable[[], None]]:
    """Return a usage recorder context that accepts every request and records nothing."""
    return nullcontext(lambda: None)


class MediaRequest(Struct, frozen=True):
    title: str
    model: str  # The billed "vendor/name", or "" if the request is free.
    url: str  # The vendor's base URL.
    send: Callable[[], MediaResult | MediaJob]
    fields: Mapping[str, Any] = {}
    uploads: Iterable[InputImage] = ()
    timeout_s: float = 600
    video_duration_s: int = 0
    cost_usd: float | None = None


def compute_cost(request: MediaRequest, price: PriceSettings | None) -> float | None:
    """Return the cost of `request` in USD, or None if `price` has no applicable rate."""
    if price is None:
        return None
    if request.video_duration_s and price.per_second is not None:
        return price.per_second * request.video_duration_s + (price.per_request or 0.0)
    return price.per_request


def build_media_action(
    request: MediaRequest, files: FileAccess, settings: MediaSettings, record_usage: UsageRecorder
) -> InvokeAction:
    """Return the action that sends `request` and saves the result.

    The request and the output directory are validated here, before any money is spent.
    """
    require_extra("media", "PIL")
    if not request.title.strip():
        raise ToolError("The prompt cannot be empty.")
    if not 0 < request.timeout_s <= _MAX_TIMEOUT_S:
        raise ToolError(f"timeout_s must be above 0 and at most {_MAX_TIMEOUT_S}.")
    directory, bucket = files.resolve_destination(settings.folder), resolve_bucket(settings)
    stem = "-".join(re.findall(r"[^\W_]+", request.title.lower())[:6])[:48] or "result"
    files.resolve_destination(directory.unresolved_path / f"{stem}.png")

    def generate_and_save(context: CallContext) -> ActionResult:
        with translate_os_errors("create", directory.label):
            files.resolve_destination(settings.folder).path.mkdir(parents=True, exist_ok=True)
        try:
            media = _fetch_result(request, context, record_usage)
        except ToolError as error:
            if context.cancel.is_cancelled:
                return ActionResult(str(error), is_error=True)
            raise
        saved_path = _save_media(media, files, directory, stem)
        result = {"path": saved_path.label, **(_upload_to_bucket(bucket, saved_path, media, context) if bucket else {})}
        return ActionResult(
            json.dumps(result, ensure_ascii=False), images=create_previews(saved_path.label, media.data)
        )

    return InvokeAction(
        truncate_line(request.title, 80), generate_and_save, _format_approval_detail(request, directory, bucket)
    )


def _format_approval_detail(request: MediaRequest, directory: ResolvedPath, bucket: S3Bucket | None) -> str:
    rows = [
        ("sent to", request.url),
        *(("uploads", image.description) for image in request.uploads),
        ("saved in", f"{directory.label}/" + (f" and {bucket.description}" if bucket else "")),
        *((name.replace("_", " "), value) for name, value in request.fields.items()),
    ]
    width = max(len(name) for name, _ in rows)
    price = format_cost(request.cost_usd) if request.cost_usd else "money"
    heading = f"costs {price}." if request.model else "costs nothing more."
    return "\n".join([heading, "", *(f"{name:<{width}}  {value}" for name, value in rows)])


def _fetch_result(request: MediaRequest, context: CallContext, record_usage: UsageRecorder) -> MediaResult:
    with (record_usage if request.model else skip_billing)(_build_metrics(request), context.cancel) as record_charge:
        context.emit_output(f"Waiting for {request.url}\n")
        response = jobs.send_paid_request(request.send, context.cancel, record_charge)
    if isinstance(response, MediaResult):
        return response
    return jobs.wait_for_job(
        response, context, request.timeout_s, initial_delay_s=jobs.POLL_INTERVAL_S if request.model else 0
    )


def _build_metrics(request: MediaRequest) -> RequestMetrics:
    """Return estimated metrics for `request`. Vendors report no usage, so prompt tokens mark it as billable."""
    vendor, _, name = request.model.partition("/")
    return RequestMetrics(
        vendor, name, TokenUsage(estimate_tokens(len(request.title))), request.cost_usd, estimated=True
    )


def _save_media(media: MediaResult, files: FileAccess, directory: ResolvedPath, stem: str) -> ResolvedPath:
    media_type = media.media_type.partition(";")[0]
    suffix = {"image/webp": ".webp"}.get(media_type) or mimetypes.guess_extension(media_type) or ".bin"
    target = files.resolve_destination(find_unused_path(directory.unresolved_path, stem, suffix))
    with translate_os_errors("save", target.label):
        try:
            create_file(target.path, media.data)
        except FileExistsError:  # A concurrent call created the same path.
            return _save_media(media, files, directory, stem)
    return target


def _upload_to_bucket(
    bucket: S3Bucket, saved_path: ResolvedPath, media: MediaResult, context: CallContext
) -> dict[str, str]:
    context.emit_output(f"Saved {saved_path.label}. Uploading it to {bucket.description}\n")
    try:
        url = run_cancellable(lambda: bucket.upload_media(saved_path.path.name, media), context.cancel)
    except (ToolError, Cancelled) as error:
        return {"upload_error": str(error) or "Cancelled."}
    link = {f"{media.media_type.partition('/')[0]}_url": url}
    return link if mask_credentials(url) == url else link | {"warning": _IDENTICAL_KEYS_WARNING}
