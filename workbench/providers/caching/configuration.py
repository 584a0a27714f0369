"""Keeps the cached prefix when tools or effort change, by sending each change at its position in the history.

A reply that is the first under a configuration stores it in an opaque part. It is therefore saved with the
conversation, visible only to the same model, and dropped by compaction, which invalidates the cache anyway.
"""

from collections.abc import Callable, Iterator, Sequence, Sized
from itertools import pairwise
from typing import NamedTuple, Self

from workbench.core.messages import AssistantMessage, Json, Message, OpaquePart
from workbench.providers.reply_builder import PartBuilder, ReplyBuilder

_EXTRA_KEY = "configuration"


class Configuration(NamedTuple):
    tools: dict[str, Json]  # definitions in the protocol's format, by name
    effort: str | None

    @classmethod
    def from_definitions(cls, tools: Sequence[Json], effort: str | None) -> Self:
        return cls({tool.get("name") or tool["type"]: tool for tool in tools}, effort)


class ConfigurationChange(NamedTuple):
    added_tools: list[Json]
    redefined_tools: list[Json]
    removed_tools: list[Json]
    effort: str | None  # None if it is unchanged


# Returns the items that express a change, or None if the protocol has none for it.
type ChangeEncoder = Callable[[ConfigurationChange], list[Json] | None]


class ConfigurationHistory:
    """The configurations under which `messages` were written, followed by `current`.

    If `encode_change` is None, the model takes no updates: `current` is used throughout, and nothing is recorded.
    """

    def __init__(
        self, messages: Sequence[Message], current: Configuration, encode_change: ChangeEncoder | None
    ) -> None:
        self._messages = messages
        entries = list(_find_configurations(messages)) if encode_change else [(0, current)]
        self._unrecorded = None if entries and entries[-1][1] == current else current
        if self._unrecorded:
            entries.append((len(messages), current))
        self.initial = entries[0][1]  # for the request's top-level fields
        self._updates: list[tuple[int, list[Json]]] = []
        for (_, previous), (index, configuration) in pairwise(entries):
            change = _compute_change(previous, configuration)
            if change and encode_change and (items := encode_change(change)) is not None:
                self._updates.append((index, items))
            else:
                self.initial, self._updates = configuration, []

    def insert_updates(self, items: list[Json], encode: Callable[[Sequence[Message]], Sized]) -> None:
        """Insert the updates into `items`, which is the result of `encode` for all messages."""
        for message_index, update in reversed(self._updates):
            item_index = len(encode(self._messages[:message_index]))
            items[item_index:item_index] = update

    def record_configuration(self, reply: ReplyBuilder) -> None:
        """Store the current configuration in the complete `reply`, unless an earlier reply has it."""
        if self._unrecorded and reply.parts:
            reply.parts.insert(0, PartBuilder("opaque", {_EXTRA_KEY: self._unrecorded._asdict()}))


def _find_configurations(messages: Sequence[Message]) -> Iterator[tuple[int, Configuration]]:
    for index, message in enumerate(messages):
        if type(message) is AssistantMessage and type(part := message.parts[0]) is OpaquePart:  # noqa: SIM102
            if fields := part.extra.get(_EXTRA_KEY):
                yield index, Configuration(**fields)


def _compute_change(old: Configuration, new: Configuration) -> ConfigurationChange | None:
    """Return the difference, or None if no update expresses it: a return to the default effort, or an empty list."""
    if (old.effort and not new.effort) or bool(old.tools) != bool(new.tools):
        return None
    return ConfigurationChange(
        added_tools=[tool for name, tool in new.tools.items() if name not in old.tools],
        redefined_tools=[tool for name, tool in new.tools.items() if old.tools.get(name, tool) != tool],
        removed_tools=[tool for name, tool in old.tools.items() if name not in new.tools],
        effort=new.effort if new.effort != old.effort else None,
    )
