"""Provider-independent classification of request failures."""

import json
import re
from contextlib import suppress
from typing import Any, Literal

from workbench.core.errors import WorkbenchError
from workbench.core.redaction import mask_credentials
from workbench.core.text import sanitize_text, truncate_line
lazy from workbench.providers.endpoint import ModelEndpoint
lazy from workbench.providers.model import Model
lazy from workbench.providers.vendors import format_override_variable, read_first_variable

ErrorKind = Literal[
    "auth",
    "quota",
    "unknown_model",
    "unreachable",
    "proxy",
    "insecure",
    "network_settings",
    "rate_limit",
    "overloaded",
    "interrupted",
    "stalled",
    "context_overflow",
    "no_tools",
    "invalid_call",
    "role_order",
    "bad_request",
    "bad_reply",
]

_MESSAGE_TEMPLATES: dict[ErrorKind, str] = {
    "auth": "{provider} refused the credentials{detail}; {api_key_hint}.",
    "quota": "The account at {provider} is out of credit or quota{detail}; add some, or use another provider.",
    "unknown_model": "{provider} found no model {model!r} at {host}{detail}; check the name with `omd-tui models`, "
    "and the address.",
    "unreachable": "Could not reach {provider} at {host}{detail}; check the address and that the server is running.",
    "proxy": "Could not reach {provider} at {host} through the proxy{detail}; "
    "check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or list the host in NO_PROXY.",
    "insecure": "No secure connection could be made to {host}{detail}; "
    "use http:// if it has no TLS, or name its authority's certificate in SSL_CERT_FILE.",
    "network_settings": "The proxy or certificate settings cannot be used{detail}; "
    "check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and SSL_CERT_FILE.",
    "rate_limit": "{provider} is limiting requests{detail}; wait, then send again.",
    "overloaded": "{provider} is overloaded or failing{detail}; send again soon, or use another provider.",
    "interrupted": "The reply from {provider} broke off{detail}; send again.",
    "stalled": "{provider} went silent{detail}; send again, or raise idle_timeout_s for a slow model.",
    "context_overflow": "The conversation does not fit the context window of {model}{detail}; "
    "shorten it, or use a larger window.",
    "no_tools": "{model} cannot call tools{detail}; set tool_mode to text, or use another model.",
    "invalid_call": "{model} wrote a tool call that is not valid{detail}; send again, or use another model.",
    "role_order": "{provider} rejected the roles of the messages{detail}; check the server's chat template.",
    "bad_request": "{provider} rejected the request{detail}; check the model's settings.",
    "bad_reply": "The answer from {host} is not in the protocol that was expected{detail}; check the address and wire.",
}

_MAX_DETAIL_CHARS = 4000
# Status codes are too coarse, and an error inside a stream has none, so the error text takes precedence.
_PATTERN_BY_KIND: dict[ErrorKind, str] = {
    # First, because the error quotes the model's output, which may match any other pattern.
    "invalid_call": r"tool_use_failed|output_parse_failed|malformed_(function_call|tool_use|model_output)"
    r"|error parsing tool call|failed to parse tool call|invalid sequence as part of tooluse",
    "role_order": r"must alternate|should alternate|role .user. after role .tool|system role not supported"
    r"|role. does not support .system",
    "quota": r"insufficient.(quota|credit|balance|funds)|credit balance|billing.(error|hard)|out of credits"
    r"|api usage limits|spending (cap|limit)|key limit exceeded|perday|exceeded_current_quota",
    "rate_limit": r"rate.?limit|throttl|too.many.requests|resource.exhausted",
    "context_overflow": r"context.(length|window|size|limit)|(prompt|input) is too long|maximum prompt length"
    r"|input (length|token count).*exceeds|too many (input )?tokens|request.too.large|reduce the length"
    r"|tokens \+ .max_new_tokens|(prompt|input tokens) exceed|exceeded model token limit",
    "no_tools": r"not support (tools|tool.(use|call)|function)|no endpoints found that support tool"
    r"|(tools?|tool use|(tool|function) calling)\W+(is |are )?not supported|--jinja|--enable-auto-tool-choice",
    "auth": r"authentication.error|permission.error|(invalid|incorrect).api.key|api key (not valid|expired)"
    r"|pass a valid api key",
    "unknown_model": r"model.not.found|not.found.error.*model|(invalid|unknown).model|not a valid model"
    r"|model identifier is invalid",
    "bad_request": r"flagged.input|(bio|cyber|content|misalignment).policy|content.filter",
}
_OVER_TOKEN_RATE_PATTERN = r"too large for.{0,200}tokens per"  # one request exceeds the limit, so waiting cannot help
_SECONDS_BY_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_KIND_BY_STATUS: dict[int, ErrorKind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    404: "unknown_model",
    408: "overloaded",
    409: "overloaded",
    413: "context_overflow",
    429: "rate_limit",
}


class ProviderError(WorkbenchError):
    """A request that failed permanently. `kind` classifies the cause."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(mask_credentials(message))
        self.kind = kind


class AttemptError(Exception):
    """The failure of one attempt. It becomes a `ProviderError` if no retry or workaround succeeds."""

    def __init__(
        self, kind: ErrorKind, detail: str = "", retry_after_s: float | None = None, status: int | None = None
    ) -> None:
        self.kind = kind
        self.detail = sanitize_text(detail)[:_MAX_DETAIL_CHARS]  # redact first: truncation could split a key
        self.retry_after_s = retry_after_s
        self.status = status

    @classmethod
    def from_response(cls, body: Any, status: int | None = None, retry_after_s: float | None = None) -> AttemptError:
        """Classify the `body` of an error response, or of an error event in a stream, which has no `status`."""
        if status in (403, 404, 405) and _is_html_page(body):  # a plain web server, not a model API
            return cls("bad_reply", f"it is a web page, with HTTP {status}", status=status)
        body_text = re.sub(r"https?://[^\s'\"]+", "", str(body)[:_MAX_DETAIL_CHARS].lower())
        matching_kinds = (kind for kind, pattern in _PATTERN_BY_KIND.items() if re.search(pattern, body_text))
        kind = next(matching_kinds, None) or _classify_status(status or _infer_status(body))
        if kind == "rate_limit" and re.search(_OVER_TOKEN_RATE_PATTERN, body_text):
            kind = "context_overflow"
        elif status == 401 or (status == 429 and kind != "quota"):
            kind = _KIND_BY_STATUS[status]
        elif kind == "bad_request" and status and status >= 500:  # the filter itself may be down
            kind = "overloaded"
        if retry_after_s is None:
            retry_after_s = _parse_retry_delay_s(body_text)
        return cls(kind, _extract_message(body) or f"HTTP {status}", retry_after_s, status)

    def to_provider_error(self, endpoint: ModelEndpoint) -> ProviderError:
        detail = f" ({truncate_line(self.detail, 300).rstrip('.')})" if self.detail else ""
        model, template = endpoint.model, _MESSAGE_TEMPLATES[self.kind]
        fields = {"provider": model.provider, "model": model.name, "host": endpoint.host, "detail": detail}
        return ProviderError(self.kind, template.format(api_key_hint=format_api_key_hint(model), **fields))


def _parse_retry_delay_s(body_text: str) -> float | None:
    """Return the delay in a phrase such as "try again in 1m30.5s". Gemini and errors in a stream have no header."""
    if not (phrase := re.search(r"(?:try again|retry) in ((?:\d+(?:\.\d+)? ?(?:ms|[smh]))+)", body_text)):
        return None
    return sum(float(count) * _SECONDS_BY_UNIT[unit] for count, unit in re.findall(r"([\d.]+) ?(ms|[smh])", phrase[1]))


def _classify_status(status: int) -> ErrorKind:
    if status < 400:
        return "bad_reply"
    return _KIND_BY_STATUS.get(status, "overloaded" if status >= 500 else "bad_request")


def _infer_status(body: Any) -> int:
    error = body.get("error", body) if isinstance(body, dict) else None
    if isinstance(error, dict) and isinstance(error.get("code"), int):
        return int(error["code"])
    return 400 if re.search("invalid|validation|not.found", str(body), re.IGNORECASE) else 500


def _extract_message(body: Any) -> str:
    if isinstance(body, list) and body:
        return _extract_message(body[0])
    if isinstance(body, dict):
        if isinstance(metadata := body.get("metadata"), dict) and (raw := metadata.get("raw")):
            with suppress(TypeError, ValueError):  # OpenRouter's own message says only that its provider failed
                raw = json.loads(raw)
            return _extract_message(raw)
        keys = ("error", "message", "Message", "detail")
        message = next((_extract_message(body[key]) for key in keys if body.get(key)), str(body))
        field = str(body.get("param") or "")  # OpenAI may name the field at fault only here
        return message if field in message else f"{field}: {message}"
    return "" if _is_html_page(body) else str(body)  # an HTML page adds nothing to the status code


def _is_html_page(body: Any) -> bool:
    return isinstance(body, str) and body.lstrip().startswith("<")


def format_api_key_hint(model: Model) -> str:
    """Return instructions for setting the API key of `model`, for use in error messages."""
    vendor_variables = model.vendor.key_variables if model.provider == model.vendor.name else ()
    override_variable = format_override_variable(model.provider, "API_KEY")
    # Prefer the variable that is in use, because it takes precedence over the others.
    set_variables = (name for name in (override_variable, *vendor_variables) if read_first_variable([name]))
    variable = next(set_variables, vendor_variables[0] if vendor_variables else override_variable)
    return f"put a valid key in {variable}, or save one with `omd-tui config set-provider {model.provider}`"
