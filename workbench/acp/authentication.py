"""The ways in which an editor's user can give omd-tui an API key."""

from typing import Any

from acp import schema

from workbench.agent.turn import AgentTurn
from workbench.core.errors import WorkbenchError
from workbench.providers.errors import ProviderError
from workbench.session.extensions.extension import SessionExtension
from workbench.session.model_resolution import MissingApiKeyError, ModelNotConfiguredError
from workbench.session.session import Session


class RejectedCredentialsError(WorkbenchError):
    pass


AUTHENTICATION_ERRORS = ModelNotConfiguredError, MissingApiKeyError, RejectedCredentialsError
_SAVED_KEY_METHOD = schema.AuthMethodAgent(
    id="api-key",
    name="Use a saved API key",
    description="Run `omd-tui config set-provider NAME` in a terminal, or set a variable such as ANTHROPIC_API_KEY.",
)
_TERMINAL_METHOD = schema.TerminalAuthMethod(
    type="terminal",
    id="setup",
    name="Set up a provider",
    description="Asks for a provider and its API key, and keeps the key in the system keyring.",
    args=["--setup"],
)


class CredentialMonitor(SessionExtension):
    """Reports whether the latest turn failed because the provider rejected the credentials."""

    _turn: AgentTurn | None = None

    def on_message(self, turn: AgentTurn, text: str) -> None:
        self._turn = turn

    @property
    def is_rejected(self) -> bool:
        failure = self._turn and self._turn.failure
        return isinstance(failure, ProviderError) and failure.kind == "auth"


def list_auth_methods(capabilities: schema.ClientCapabilities | None) -> list[Any]:
    has_terminal = capabilities and capabilities.auth and capabilities.auth.terminal
    return [_TERMINAL_METHOD, _SAVED_KEY_METHOD] if has_terminal else [_SAVED_KEY_METHOD]


def require_credentials(session: Session) -> None:
    """Raise one of `AUTHENTICATION_ERRORS` if `session` has no provider or key. Its first prompt reports others."""
    try:
        session.get_client()
    except WorkbenchError as error:
        if isinstance(error, AUTHENTICATION_ERRORS):
            raise
