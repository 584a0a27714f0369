"""Accumulates a streamed reply, emits its deltas as events, and builds the message parts."""

import re
import time
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from workbench.core.events import CallDelta, EventEmitter, ReasoningDelta, StopReason, TextDelta
from workbench.core.messages import Json, MessagePart, OpaquePart, ReasoningPart, TextPart, ToolCall
from workbench.core.text import replace_json_surrogates, replace_lone_surrogates
from workbench.core.usage import TokenUsage
from workbench.providers.compat.think_tags import DEFAULT_THINK_TAG, ThinkTagSplitter

PartKind = Literal["text", "reasoning", "call", "opaque"]


class PartBuilder(Struct, eq=False):
    kind: PartKind
    extra: Json = {}
    id: str = ""
    name: str = ""
    index: int = 0  # among the calls
    chunks: list[str] = []
    emitted_count: int = 0  # the number of chunks already emitted as events

    def build_part(self) -> MessagePart:
        text = replace_lone_surrogates("".join(self.chunks))
        extra = replace_json_surrogates(self.extra) if self.extra else {}
        if self.kind == "call":
            return ToolCall(replace_lone_surrogates(self.id), replace_lone_surrogates(self.name), text, extra)
        if self.kind == "opaque":
            return OpaquePart(extra)
        return TextPart(text, extra) if self.kind == "text" else ReasoningPart(text, extra)


class ReplyBuilder:
    """A reply in progress. A wire appends its content, and sets `stop` when it is complete."""

    def __init__(self, emit: EventEmitter, think_tag: str = DEFAULT_THINK_TAG) -> None:
        self.parts: list[PartBuilder] = []
        self.stop: StopReason | None = None  # None until the provider marks the reply complete
        self.usage = TokenUsage()
        self.reported_cost_usd: float | None = None
        self.search_count = 0
        self.context_window: int | None = None
        self.first_token_at: float | None = None
        self._emit = emit
        self._call_count = 0
        self._think_splitter = ThinkTagSplitter(think_tag)
        self._tagged_reasoning = PartBuilder("reasoning", {"tag": think_tag})
        self._pending_parts: dict[PartBuilder, None] = {}
        self._sources: dict[str, str] = {}

    def open_part(self, kind: PartKind, extra: Json | None = None) -> PartBuilder:
        self.parts.append(PartBuilder(kind, extra or {}))
        return self.parts[-1]

    def open_call(self, call_id: str, name: str) -> PartBuilder:
        call = PartBuilder("call", id=_require_string(call_id), name=_require_string(name), index=self._call_count)
        self.parts.append(call)
        self._call_count += 1
        self._pending_parts[call] = None
        return call

    def append_chunk(self, part: PartBuilder, chunk: str) -> None:
        if chunk:
            part.chunks.append(_require_string(chunk))
            self._pending_parts[part] = None

    def text(self, piece: str) -> None:
        """Append `piece` to the reply's text, or to its reasoning if it is inside leading think tags."""
        if self._think_splitter.state == "answer":
            self.append_text(piece)
        elif piece:
            self._append_split_text(*self._think_splitter.split_chunk(_require_string(piece)))

    def append_text(self, piece: str) -> None:
        if not piece:
            return
        if self.parts and (part := self.parts[-1]).kind == "text" and part in self._pending_parts:
            part.chunks.append(_require_string(piece))  # nearly every token
        else:
            self.append_chunk(self.get_or_open_part("text"), piece)

    def replace_content(self, part: PartBuilder, content: str) -> None:
        """Make `content` the final content of `part`, without emitting it as a delta."""
        self.flush()
        part.chunks, part.emitted_count = [content] if content else [], 1

    def get_or_open_part(self, kind: PartKind) -> PartBuilder:
        return self.parts[-1] if self.parts and self.parts[-1].kind == kind else self.open_part(kind)

    def add_citation(self, source: Json) -> None:
        if isinstance(url := source.get("url"), str) and re.match("https?://", url):
            self._sources.setdefault(url, source.get("title") or url)

    def flush(self) -> bool:
        """Emit the pending chunks, and return whether there were any.

        This runs before each network wait, so one read yields one event per part.
        """
        if self._pending_parts and self.first_token_at is None:
            self.first_token_at = time.monotonic()
        pending_parts, self._pending_parts = self._pending_parts, {}
        for part in pending_parts:
            delta = _pop_pending_text(part)
            if part.kind == "call" and (part.name or delta):
                self._emit(CallDelta(part.index, replace_lone_surrogates(part.name), delta))
            elif delta and part.kind != "opaque":
                self._emit(TextDelta(delta) if part.kind == "text" else ReasoningDelta(delta))
        return bool(pending_parts)

    def finish_text(self) -> None:
        """Append the text that is still buffered. An unclosed think tag that ends the turn encloses the answer."""
        self._append_split_text(*self._think_splitter.pop_buffer())
        is_unclosed = self._think_splitter.state == "reasoning" and self._tagged_reasoning in self.parts
        if is_unclosed and self.stop == "end_turn" and not self._call_count:
            self.parts.remove(self._tagged_reasoning)
            self.append_text("".join(self._tagged_reasoning.chunks).strip())

    def finish_reply(self) -> None:
        self.finish_text()
        if self._sources:
            self.append_chunk(
                self.open_part("text"), "\n\nSources:\n\n" + "\n".join(_format_source_links(self._sources))
            )
        self.flush()

    def build_parts(self) -> list[MessagePart]:
        return [part.build_part() for part in self.parts if not _is_empty(part)]

    @property
    def character_count(self) -> int:
        return sum(len(chunk) for part in self.parts for chunk in part.chunks)

    def _append_split_text(self, reasoning: str, text: str) -> None:
        if reasoning and not self._tagged_reasoning.chunks:
            self.parts.append(self._tagged_reasoning)
        self.append_chunk(self._tagged_reasoning, reasoning)
        self.append_text(text)


def _require_string(value: object) -> str:
    """Return `value`, or raise `TypeError` if it is not a string.

    Checking on arrival keeps the parts valid, because even a failed reply is displayed and billed.
    """
    if not isinstance(value, str):
        raise TypeError(f"{type(value).__name__} instead of a string")
    return value


def _is_empty(part: PartBuilder) -> bool:
    if part.kind == "call":  # some servers fill in every field of the protocol, with empty values
        return not part.name and "".join(part.chunks) in ("", "{}")
    return not part.chunks and (part.kind == "text" or not part.extra)


def _pop_pending_text(part: PartBuilder) -> str:
    pending_text = "".join(part.chunks[part.emitted_count :])
    high_surrogate = (
        pending_text[-1:] if "\ud800" <= pending_text[-1:] <= "\udbff" else ""
    )  # held until the low surrogate
    pending_text = pending_text.removesuffix(high_surrogate)
    part.chunks[part.emitted_count :] = [pending_text, high_surrogate] if high_surrogate else [pending_text]
    part.emitted_count += 1
    return replace_lone_surrogates(pending_text)


def _format_source_links(sources: dict[str, str]) -> Iterator[str]:
    for url, title in sources.items():
        label = re.sub(r"([\\\[\]<>*_`])", r"\\\1", " ".join(title.split()))
        target = re.sub(r"[\x00-\x20()<>\\]", lambda match: f"%{ord(match[0]):02X}", url)
        yield f"- [{label}]({target})"
