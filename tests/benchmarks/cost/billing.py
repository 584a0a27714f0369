"""Bills requests by each vendor's caching rules. It shares no code with the product, whose estimates it checks."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

Json = dict[str, Any]
MIN_CACHED_TOKENS = 1024
# US dollars per million tokens, which are the same for claude-sonnet-5-6 and gpt-6.2-sol.
PRICES = {"uncached": 2.0, "read": 0.1, "written": 2.5, "long_written": 4.0, "output": 10.0}
_MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
_UNBILLED_KEYS = ("type", "id", "call_id", "tool_use_id", "signature", "status")
_MAX_LOOKBACK_BLOCKS = 20  # Anthropic, from each breakpoint
_MAX_MATCHED_BREAKPOINTS = 80  # OpenAI


class Usage(NamedTuple):
    uncached: int = 0
    read: int = 0
    written: int = 0
    long_written: int = 0
    output: int = 0

    @property
    def input_tokens(self) -> int:
        return self.uncached + self.read + self.written + self.long_written


class Block(NamedTuple):
    content: Any
    token_count: int
    lifetime_s: int | None = None  # set if the block is a breakpoint


def count_tokens(value: Any) -> int:
    """Count four bytes of text as a token, and two tokens for the framing of each object."""
    if isinstance(value, dict):
        return 2 + sum(count_tokens(item) for key, item in value.items() if key not in _MARKER_KEYS + _UNBILLED_KEYS)
    if isinstance(value, list):
        return sum(map(count_tokens, value))
    return -(-len(value.encode()) // 4) if isinstance(value, str) else 0


def _normalize_content(value: Any) -> Any:
    """Remove the breakpoints from `value`, and replace a list of one text block with its text."""
    if isinstance(value, dict):
        return {key: _normalize_content(item) for key, item in value.items() if key not in _MARKER_KEYS}
    if isinstance(value, list):
        is_text = len(value) == 1 and isinstance(value[0], dict) and value[0].get("type") in ("text", "input_text")
        return value[0]["text"] if is_text else list(map(_normalize_content, value))
    return value


def _create_block(value: Any, lifetime_s: int | None = None) -> Block:
    content = _normalize_content(value)
    is_definition = isinstance(value, dict) and value.keys() & {"input_schema", "parameters", "tools", "tool"}
    token_count = count_tokens(json.dumps(content, separators=(",", ":")) if is_definition else content)
    return Block(content, token_count, lifetime_s)


@dataclass
class PromptCache:
    """One vendor's cache. A block has the lifetime that was paid for it, and a hit needs all blocks before it."""

    lifetime_s: int
    _breakpoints: set[bytes] = field(default_factory=set)
    _blocks: dict[bytes, tuple[float, int]] = field(default_factory=dict)  # the last use and the lifetime

    def list_blocks(self, request: Json) -> Iterator[Block]:
        raise NotImplementedError

    def select_matchable(self, stored: list[int], breakpoints: list[int]) -> list[int]:
        """Return the `stored` block indexes that a request with `breakpoints` can match."""
        raise NotImplementedError

    def compute_cost(self, usage: Usage) -> float:
        return sum(PRICES[name] * count for name, count in usage._asdict().items()) / 1e6

    def process_request(self, request: Json, now: float) -> Usage:
        blocks = list(self.list_blocks(request))
        keys = list(accumulate(blocks, _extend_hash, initial=request["model"].encode()))[1:]
        totals = [*accumulate(block.token_count for block in blocks), 0]  # index -1 is the empty prefix
        breakpoints = [n for n, block in enumerate(blocks) if block.lifetime_s and totals[n] >= MIN_CACHED_TOKENS]
        live_count = next((n for n, key in enumerate(keys) if sum(self._blocks.get(key, (-1, 0))) < now), len(keys))
        stored = [index for index in range(live_count) if keys[index] in self._breakpoints]
        hit = max(self.select_matchable(stored, breakpoints), default=-1)
        for key in keys[: hit + 1]:
            self._blocks[key] = now, self._blocks[key][1]
        end, written = hit, {False: 0, True: 0}
        for index in breakpoints:
            self._breakpoints.add(keys[index])
            if index > end and (lifetime_s := blocks[index].lifetime_s):
                self._blocks |= dict.fromkeys(keys[end + 1 : index + 1], (now, lifetime_s))
                written[lifetime_s > self.lifetime_s] += totals[index] - totals[end]
                end = index
        return Usage(totals[-2] - totals[end], totals[hit], written[False], written[True])


def _extend_hash(prefix: bytes, block: Block) -> bytes:
    return hashlib.sha256(prefix + json.dumps(block.content, sort_keys=True).encode()).digest()


@dataclass
class AnthropicCache(PromptCache):
    lifetime_s: int = 300

    def list_blocks(self, request: Json) -> Iterator[Block]:
        tools = [tool for tool in request.get("tools", ()) if not tool.get("defer_loading")]
        # Claude Code's first system block is accounting data for the server, and not part of the prompt.
        system = [block for block in _as_blocks(request.get("system")) if "billing-header" not in block["text"][:30]]
        blocks = [_create_block(block, _read_lifetime_s(block)) for block in (*tools, *system)]
        blocks.append(Block([request.get("thinking"), request.get("output_config")], 0))
        for message in request["messages"]:
            blocks += [_create_block(block, _read_lifetime_s(block)) for block in _as_blocks(message.get("content"))]
        yield from blocks[:-1]
        yield blocks[-1]._replace(lifetime_s=blocks[-1].lifetime_s or _read_lifetime_s(request))

    def select_matchable(self, stored: list[int], breakpoints: list[int]) -> list[int]:
        return [index for index in stored if any(0 <= end - index < _MAX_LOOKBACK_BLOCKS for end in breakpoints)]


def _as_blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _read_lifetime_s(block: Json) -> int | None:
    return {"5m": 300, "1h": 3600}[control.get("ttl", "5m")] if (control := block.get("cache_control")) else None


@dataclass
class OpenAiCache(PromptCache):
    lifetime_s: int = 1800

    def list_blocks(self, request: Json) -> Iterator[Block]:
        lifetime_s = {"30m": 1800, "12h": 12 * 3600}[request.get("prompt_cache_options", {}).get("ttl", "30m")]
        yield Block(request.get("reasoning"), 0)
        yield from map(_create_block, (*request.get("tools", ()), request.get("instructions")))
        for item in request["input"]:
            is_breakpoint = item is request["input"][-1] or '"prompt_cache_breakpoint"' in json.dumps(item)
            fields = {key: value for key, value in item.items() if key not in ("id", "status", "summary")}
            yield _create_block(fields, lifetime_s if is_breakpoint else None)

    def select_matchable(self, stored: list[int], breakpoints: list[int]) -> list[int]:
        return stored[-_MAX_MATCHED_BREAKPOINTS:]

    def compute_cost(self, usage: Usage) -> float:
        """Double the input prices and raise the output price by half above 272,000 input tokens."""
        cost, output_cost = super().compute_cost(usage), super().compute_cost(Usage(output=usage.output))
        return 2 * cost - output_cost / 2 if usage.input_tokens > 272_000 else cost
