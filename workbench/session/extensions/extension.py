"""The base class of session extensions, and the mentions and commands that they can define."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from workbench.agent.observer import TurnObserver
from workbench.core.cancellation import CancelToken
from workbench.core.tool import Tool


class MentionSpec(NamedTuple):
    """A resource that a prompt can attach as `@name`."""

    name: str  # without the @
    help: str
    read: Callable[[CancelToken], str]  # called on the turn's thread; may raise `WorkbenchError`


class CommandSpec(NamedTuple):
    """A slash command that expands to a prompt."""

    name: str  # without the slash
    help: str
    expand: Callable[[str, CancelToken], str]  # maps the arguments to a prompt, on the turn's thread
    argument_hint: str = ""  # such as "[ISSUE]"


class SessionExtension(TurnObserver):
    """A turn observer that can add tools, mentions and slash commands.

    The first prompt waits for the constructor, so do slow work on a thread or at first use.
    """

    def get_tools(self) -> Sequence[Tool]:
        """Return the tools to add. Called at the start of each turn; a change invalidates the provider's cache."""
        return ()

    def get_mentions(self) -> Sequence[MentionSpec]:
        """Return the mentions to add. Called on a worker thread, for completion and for each message with a mention."""
        return ()

    def get_commands(self) -> Sequence[CommandSpec]:
        """Return the commands to add. Called on a worker thread, for completion and for each slash command."""
        return ()

    def on_trust_change(self) -> None:
        """Apply what the user has just trusted or confirmed in the workbench. Called on a worker thread."""

    def close(self) -> None:
        """Stop any processes and threads that the extension started."""
