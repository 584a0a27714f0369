"""Classifies and describes the errors that the MCP SDK raises."""

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, PreRegistrationRequiredError

from workbench.core.redaction import mask_credentials
from workbench.core.text import truncate_line


def _unwrap_exception_group(error: BaseException) -> BaseException:
    return _unwrap_exception_group(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def is_sign_in_required(error: BaseException) -> bool:
    return isinstance(_unwrap_exception_group(error), AuthorizationRequiredError)


def describe_error(error: BaseException) -> str:
    """Return a one-line description of `error`, with credentials masked."""
    error = _unwrap_exception_group(error)
    if isinstance(error, PreRegistrationRequiredError):
        return "The server accepts only pre-registered OAuth clients. Set its oauth field or an Authorization header."
    cause = f" ({error.__cause__})" if isinstance(error.__cause__, httpx2.HTTPError) and str(error.__cause__) else ""
    return truncate_line(mask_credentials(f"{str(error).rstrip('.') or type(error).__name__}{cause}."), 2_000)
