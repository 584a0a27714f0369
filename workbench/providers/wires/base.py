"""The base classes and shared functions of the wire protocols."""

import importlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import groupby
from typing import Any, ClassVar, Literal

from workbench.core.cancellation import CancelToken
from workbench.core.events import AGENT_PURPOSE
from workbench.core.messages import AssistantMessage, Json, Message
from workbench.core.request import ModelRequest
from workbench.providers.endpoint import ModelEndpoint
from workbench.providers.http.transport import HttpTransport
from workbench.providers.reply_builder import ReplyBuilder
from workbench.providers.wires.history_cache import EncodedHistory, MessageEncoder

# The values of `ModelRequest.tool_choice` that do not name a tool, with the type that OpenAI's SDK requires.
TOOL_CHOICE_MODES: dict[str, Literal["auto", "none", "required"]] = {
    "auto": "auto",
    "none": "none",
    "required": "required",
}
_HISTORY_FIELDS = ("messages", "input")  # sent last, so that consecutive bodies share their first bytes
OPENAI_REASONING_MODEL_PATTERN = re.compile(r"(^|[./])(gpt-[5-9](?!.*chat)|o\d)")


class Wire(ABC):
    """A protocol that sends requests to `endpoint`. Subclasses implement `exchange`."""

    supports_result_images: ClassVar[bool] = True  # if not, a user message after the results contains them

    def __init__(self, endpoint: ModelEndpoint) -> None:
        self.endpoint = endpoint

    @abstractmethod
    def exchange(self, request: ModelRequest, draft: ReplyBuilder, cancel: CancelToken) -> None:
        """Send `request`, whose history is already repaired, and write the reply into `draft`.

        Set `draft.stop` last. Raise `AttemptError` on failure.
        """

    def can_send_tools(self, request: ModelRequest) -> bool:
        """Return whether `request` can use native tool calls. If not, they are emulated in the text."""
        return True

    def can_send_tool_choice(self, tool_choice: str) -> bool:
        """Return whether `tool_choice` can be sent as a field. If not, it becomes a prompt instruction."""
        return "tool_choice" not in self.endpoint.quirks.rejects

    def preload_dependencies(self) -> None:  # noqa: B027
        pass

    def close(self) -> None:  # noqa: B027
        pass


class HttpWire(Wire):
    def __init__(self, endpoint: ModelEndpoint) -> None:
        super().__init__(endpoint)
        self.transport = HttpTransport(endpoint)
        self._encoded_history = EncodedHistory()

    def preload_dependencies(self) -> None:
        self.transport.preload_dependencies()

    def close(self) -> None:
        self.transport.close()

    def encode_history(self, request: ModelRequest, encode: MessageEncoder) -> list[Any]:
        """Return the messages of `request` encoded by `encode`, reusing the cached encoding of earlier messages.

        The items are shared with the cache, so copy an item before modifying it.
        """
        history = self._encoded_history.advance_to(request.messages, encode)
        if request.purpose == AGENT_PURPOSE:
            self._encoded_history = history
        return list(history.items)

    def get_search_tool_type(self, request: ModelRequest) -> str:
        """Return the type of the provider's web search tool, or "" if it is off or `request` is not the agent's."""
        return self.endpoint.search_tool_type if request.purpose == AGENT_PURPOSE else ""

    def post_request(
        self, path: str, body: Json, builder: ReplyBuilder, cancel: CancelToken, headers: dict[str, str] | None = None
    ) -> AbstractContextManager[Iterator[Json]]:
        """POST `body` to `path` and stream the events, omitting fields that are None or that the vendor rejects."""
        rejects = self.endpoint.quirks.rejects
        accepted_fields = {
            name: self._encoded_history.substitute_json(value)
            for name, value in sorted(body.items(), key=lambda field: field[0] in _HISTORY_FIELDS)
            if value is not None and name not in rejects
        }
        return self.transport.stream_events(path, accepted_fields, cancel, builder.flush, headers)


def create_wire(endpoint: ModelEndpoint) -> Wire:
    """Create the wire for `endpoint`. The protocol `name` is the class `NameWire` in the module `name`."""
    module = importlib.import_module(f"{__package__}.{endpoint.wire}")
    wire: Wire = getattr(module, f"{endpoint.wire.title()}Wire")(endpoint)
    return wire


def group_alternating_turns(
    encode_blocks: Callable[[Message], Iterable[object]], messages: Iterable[Message]
) -> list[Json]:
    """Group `messages` into alternating user and assistant turns, with tool results in the user's turn."""
    return [
        {
            "role": "assistant" if is_reply else "user",
            "content": [block for message in group for block in encode_blocks(message)],
        }
        for is_reply, group in groupby(messages, key=lambda message: isinstance(message, AssistantMessage))
    ]
