"""Explains why an agent's turn failed."""

from workbench.compare.agents.process import AgentProcess
from workbench.compare.agents.protocols.base import TurnOutcome
from workbench.core.errors import WorkbenchError
from workbench.core.text import format_name_list, truncate_line
from workbench.providers.errors import AttemptError, ProviderError

_MAX_DETAIL_CHARS = 500
_MAX_LISTED_HOSTS = 3
_LOGIN_ADVICE = "Run the agent yourself to log in or renew its login, or set its API key."


def build_reported_error(process: AgentProcess, outcome: TurnOutcome, was_retrying: bool) -> WorkbenchError:
    """Return the error for the failed `outcome`: a `ProviderError` if the agent's request to its provider failed.

    That is known from the HTTP status, or from the agent having retried the request.
    """
    detail = truncate_line(outcome.error, _MAX_DETAIL_CHARS).rstrip(".") or "it gave no reason"
    message = f"The agent failed: {detail}.{_describe_refused_hosts(process)}"
    if outcome.http_status:
        kind = AttemptError.from_response(outcome.error, outcome.http_status).kind
        return ProviderError(kind, f"{message} {_LOGIN_ADVICE}" if kind == "auth" else message)
    return ProviderError("unreachable", message) if was_retrying else WorkbenchError(message)


def build_exit_error(process: AgentProcess, exit_status: int | None, protocol: str) -> WorkbenchError:
    """Return the error for a `process` that ended without reporting the end of its turn."""
    if exit_status is None:
        summary = "The agent was killed before its turn ended."
    elif exit_status:
        summary = f"The agent exited with status {exit_status} before its turn ended."
    else:
        summary = f"The agent exited without reporting a result in the {protocol} protocol."
    output = " ".join(process.diagnostics[-_MAX_DETAIL_CHARS:].split())
    return WorkbenchError(
        summary + _describe_refused_hosts(process) + (f" Its last output: {output}" if output else "")
    )


def _describe_refused_hosts(process: AgentProcess) -> str:
    if not (hosts := process.list_refused_hosts()):
        return ""
    return f" The sandbox blocked {format_name_list(hosts, _MAX_LISTED_HOSTS)}."
