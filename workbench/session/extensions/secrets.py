"""Keeps the project's secrets registered, and lists and reveals those that a conversation has hidden."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.agent.turn import AgentTurn
from workbench.core.actions import Action
from workbench.core.events import ContextAdded, Notice
from workbench.core.messages import ToolCall
from workbench.core.redaction import PLACEHOLDER, Secret, get_known_secrets, is_revealed, reveal_secret
from workbench.policy.secret_sources import SecretFileScanner
from workbench.session.conversation import Conversation
from workbench.session.extensions.extension import SessionExtension


class HiddenSecret(NamedTuple):
    """A secret that was replaced by a placeholder in the model's history."""

    placeholder: str
    line: str  # the first line in which the model saw the placeholder
    secret: Secret | None  # None after a resume, until the text that contains the value is read again


class SecretsExtension(SessionExtension):
    """Scans for secret files before each tool call, and tracks the placeholders that the model has seen."""

    def __init__(
        self, scanner: SecretFileScanner, get_conversation: Callable[[], Conversation], is_interactive: bool
    ) -> None:
        self._scanner = scanner
        self._get_conversation = get_conversation
        self._is_interactive = is_interactive
        self._has_notified = False
        self._checked_count = 0  # the number of history messages already searched for placeholders
        scanner.start_indexing()

    def before_call(self, turn: AgentTurn, call: ToolCall, action: Action) -> str:
        self._scanner.scan_workspace()
        return ""

    def on_turn_end(self, turn: AgentTurn) -> None:
        """Notify the user once that the model saw placeholders."""
        if self._has_notified or turn.is_subagent:
            return
        new_messages = turn.history.messages[self._checked_count :]
        self._checked_count = len(turn.history.messages)
        if any(PLACEHOLDER.search(message.text) for message in new_messages):
            self._has_notified = True
            hint = " /secrets lists them." if self._is_interactive else ""
            turn.emit(Notice(f"Secrets were hidden from the model, which saw [redacted:…] instead.{hint}"))

    def list_hidden_secrets(self) -> list[HiddenSecret]:
        """Return the secrets whose placeholders are in the model's history, in order of first appearance."""
        known_secrets = get_known_secrets()
        hidden: dict[str, HiddenSecret] = {}
        for message in self._get_conversation().history.messages:
            for match in PLACEHOLDER.finditer(message.text):
                secret = known_secrets.get(match[0])
                if match[0] not in hidden and not (secret and is_revealed(secret.value)):
                    before = message.text[max(match.start() - 40, 0) : match.start()].rpartition("\n")[2]
                    hidden[match[0]] = HiddenSecret(match[0], before.lstrip() + match[0], secret)
        return list(hidden.values())

    def reveal_secret(self, placeholder: str, value: str) -> None:
        """Notify the model that `placeholder` stands for `value`. No turn may be running."""
        reveal_secret(value)
        text = f"The user revealed a secret. {placeholder} is: {value}"
        self._get_conversation().add_event(ContextAdded("Secret revealed", text, "the model is told"))
