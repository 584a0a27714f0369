"""Caches the encoding of a conversation's earlier messages, so that a request encodes only its new ones."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from workbench.core.messages import AssistantMessage, Message

type MessageEncoder = Callable[[Sequence[Message]], Iterable[Mapping[str, Any]]]


class EncodedHistory(NamedTuple):
    """`messages`, the protocol's `items` for them, and each item's JSON. It is immutable, so threads can share it."""

    messages: Sequence[Message] = ()
    items: Sequence[Any] = ()
    json_by_id: dict[int, msgspec.Raw] = {}  # `items` keeps these ids from being reused

    def advance_to(self, messages: Sequence[Message], encode: MessageEncoder) -> EncodedHistory:
        """Return the encoding of `messages`. It reuses this one if they continue it with a reply of the model."""
        new_messages = messages[len(self.messages) :]
        is_continuation = (
            new_messages
            and isinstance(new_messages[0], AssistantMessage)
            and messages[: len(self.messages)] == self.messages
        )
        prefix = self if is_continuation else EncodedHistory()
        new_items = list(encode(messages[len(prefix.messages) :]))
        new_json = {id(item): msgspec.Raw(msgspec.json.encode(item)) for item in new_items}
        return EncodedHistory(messages, [*prefix.items, *new_items], prefix.json_by_id | new_json)

    def substitute_json(self, field: Any) -> Any:
        """Return the request body's `field` with each of `items` in it replaced by its JSON."""
        return [self.json_by_id.get(id(item), item) for item in field] if isinstance(field, list) else field
