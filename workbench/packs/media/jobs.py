"""Sending and polling of media jobs. A paid request is sent only once; only status requests are retried."""

import time
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from workbench.core.actions import CallContext
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ToolError
from workbench.core.formatting import format_duration
from workbench.system.threads import run_cancellable

POLL_INTERVAL_S = 10.0  # The shortest interval that both vendors allow.
REQUEST_TIMEOUT_S = 180.0


class MediaResult(Struct, frozen=True):
    data: bytes
    media_type: str


class MediaJob(Struct, frozen=True):
    """An asynchronous generation job at a vendor."""

    id: str  # Includes the vendor, so that another process can resume the job.
    poll_result: Callable[[], MediaResult | None]  # Returns None while the job is running.


class VendorUnavailableError(ToolError):
    """A network or server failure. The state of the job is unknown."""


class JobFailedError(ToolError):
    """A permanent job failure."""


class ContentFilteredError(JobFailedError):
    """A rejection by the vendor's content moderation."""

    def __init__(self, vendor: str, reason: str) -> None:
        super().__init__(f"{vendor}'s moderation refused this: {reason.rstrip('.')}. Do not send it again as it is.")


def build_status_error(vendor: str, status: int, reason: str) -> ToolError:
    """Return the error for an HTTP `status`. Statuses 429 and 5xx give a `VendorUnavailableError`."""
    error_type = VendorUnavailableError if status == 429 or status >= 500 else ToolError
    return error_type(f"{vendor} returned HTTP {status}: {reason}")


def send_paid_request[ResultT](
    send: Callable[[], ResultT], cancel: CancelToken, record_charge: Callable[[], None]
) -> ResultT:
    """Return the result of `send`. Call `record_charge` unless the vendor explicitly rejected the request."""
    try:
        response = run_cancellable(send, cancel)
    except Cancelled:
        record_charge()
        raise
    except VendorUnavailableError as error:
        record_charge()
        raise ToolError(f"{error} It was not sent again, since it may have been charged.") from None
    record_charge()
    return response


def wait_for_job(job: MediaJob, context: CallContext, timeout_s: float, initial_delay_s: float) -> MediaResult:
    """Poll `job` for up to `timeout_s` and return its result.

    If the job may still finish, the raised `ToolError` includes its id, so that the paid result can be fetched later.
    """
    resume_hint = f'fetch_media(job_id="{job.id}") gets the result later, at no further cost.'
    context.emit_output(f"Job {job.id}\n")
    try:
        if media := _poll_job(job, context, timeout_s, initial_delay_s):
            return media
    except Cancelled:
        raise ToolError(f"The user cancelled the wait, but the job is still running. {resume_hint}") from None
    except JobFailedError:
        raise
    except ToolError as error:
        raise ToolError(f"{error} {resume_hint}") from None
    raise ToolError(f"The job did not finish within {timeout_s:g} s. {resume_hint}")


def _poll_job(job: MediaJob, context: CallContext, timeout_s: float, delay_s: float) -> MediaResult | None:
    start_time = time.monotonic()
    while True:
        context.cancel.sleep(delay_s)
        state = "No response from the vendor"
        with suppress(VendorUnavailableError):
            if media := run_cancellable(job.poll_result, context.cancel):
                return media
            state = "Still working"
        if (waited_s := time.monotonic() - start_time) >= timeout_s:
            return None
        context.emit_output(f"{state}, after {format_duration(waited_s)}\n")
        delay_s = POLL_INTERVAL_S
