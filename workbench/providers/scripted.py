"""A scripted model for the demo and for tests. Only its wire differs from a real model's."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec import Struct

from workbench.core.cancellation import CancelToken
from workbench.core.messages import Json
from workbench.core.request import ModelRequest
from workbench.providers.client import Client
from workbench.providers.endpoint import ModelEndpoint
from workbench.providers.errors import ProviderError
from workbench.providers.model import Model, Price
from workbench.providers.reply_builder import ReplyBuilder
from workbench.providers.vendors import VendorQuirks
from workbench.providers.wires.base import Wire


class Say(Struct, frozen=True):
    """One scripted reply, with optional tool calls and reasoning."""

    text: str = ""
    calls: Sequence[tuple[str, Json | str]] = ()  # names and arguments; a string is sent as it is, valid or not
    reasoning: str = ""


ReplyScript = Sequence[Say] | Callable[[ModelRequest], Say]


def scripted_client(
    script: ReplyScript, tokens_per_s: float | None = None, name: str = "demo", price: Price | None = None
) -> Client:
    """Return a client that replies from `script`, at `tokens_per_s` or without delay, and at `price` or free."""
    model = Model(name=name, provider="scripted", price=price or Price(input=0, output=0), context_window=200_000)
    endpoint = ModelEndpoint(model, "chat", "", "", VendorQuirks(), is_official=True)
    return Client(model, wire=_ScriptedWire(endpoint, script, tokens_per_s))


def split_into_chunks(text: str) -> list[str]:
    return re.findall(r"\s*\S{1,12}|\s+", text)


def encode_arguments(arguments: Json | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class _ScriptedWire(Wire):
    def __init__(self, endpoint: ModelEndpoint, script: ReplyScript, tokens_per_s: float | None) -> None:
        super().__init__(endpoint)
        self._get_next_reply = script if callable(script) else partial(_pop_next_reply, iter(script))
        self._chunk_delay_s = 1 / tokens_per_s if tokens_per_s else 0

    def exchange(self, request: ModelRequest, draft: ReplyBuilder, cancel: CancelToken) -> None:
        def stream_text(text: str, append_chunk: Callable[[str], None]) -> None:
            for chunk in split_into_chunks(text):
                cancel.sleep(self._chunk_delay_s)
                append_chunk(chunk)
                draft.flush()

        reply = self._get_next_reply(request)
        stream_text(reply.reasoning, partial(draft.append_chunk, draft.open_part("reasoning")))
        stream_text(reply.text, draft.text)
        for name, arguments in reply.calls:
            stream_text(encode_arguments(arguments), partial(draft.append_chunk, draft.open_call("", name)))
        draft.stop = "end_turn"


def _pop_next_reply(replies: Iterator[Say], request: ModelRequest) -> Say:
    if (reply := next(replies, None)) is None:
        raise ProviderError("bad_request", "The scripted model has reached the end of its script.")
    return reply
