"""The agent-independent entries that an agent's output is parsed into, and the interface of a protocol."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import astuple

from workbench.compare.agents.process import AgentProcess
from workbench.core.events import ReasoningDelta, TextDelta, TurnEndReason
from workbench.core.messages import Json, MessagePart
from workbench.core.usage import TokenUsage
from workbench.session.imports.entries import ResultEntry

_MAX_NUMBER = 10**12


class ReplyEnd(NamedTuple):
    """The reply is complete, so its calls are starting."""


class UsageEntry(NamedTuple):
    """The usage since the previous such entry. It also ends the reply."""

    usage: TokenUsage
    cost_usd: float = 0.0  # 0 is unknown: agents report that for a model whose price they do not know
    is_one_request: bool = False  # as opposed to a sum over several
    is_cost_included: bool = False  # whether an earlier entry had the cost of these tokens


class RetryEntry(NamedTuple):
    """A request failed, and the agent will send it again."""

    message: str


class TurnOutcome(NamedTuple):
    """The end of the turn, unless the agent continues and reports another."""

    reason: TurnEndReason = "end_turn"
    error: str = ""
    http_status: int = 0  # of the failed request, if the agent reported it


type StreamEntry = (
    TextDelta | ReasoningDelta | MessagePart | ReplyEnd | ResultEntry | UsageEntry | RetryEntry | TurnOutcome
)


class AgentProtocol(ABC):
    """The protocol of one run, whose agent works in `directory`. Its rows are outside data, of any shape."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.reset_totals()

    def run_prompt(self, process: AgentProcess, prompt: str, is_resumed: bool) -> Iterator[StreamEntry]:
        """Send `prompt` to the newly started `process`, and yield the entries of its turn."""
        if not is_resumed:
            self.reset_totals()
        process.write_text(prompt)
        process.close_input()
        for row in process.read_rows():
            yield from self.parse_row(row)

    @abstractmethod
    def parse_row(self, row: Json) -> Iterator[StreamEntry]:
        """Yield the entries in `row`. An unknown row has none."""

    def reset_totals(self) -> None:
        """Start the cumulative usage and cost again, for a new session of the agent."""
        self._total_usage, self._total_cost_usd = TokenUsage(), 0.0

    def subtract_previous_cost(self, total_usd: float) -> float:
        """Return the increase of the session's cumulative cost `total_usd`, which is 0 if it was not reported."""
        previous_usd, self._total_cost_usd = self._total_cost_usd, total_usd or self._total_cost_usd
        return total_usd - previous_usd if total_usd >= previous_usd else total_usd  # a lower total has restarted

    def subtract_previous_usage(self, totals: Json, keys: Sequence[str]) -> TokenUsage:
        """Return the increase of the session's cumulative `totals`, whose `keys` are in the order of `TokenUsage`."""
        pairs = zip(keys, astuple(self._total_usage), strict=False)
        increase = TokenUsage(*(max(get_count(totals, key) - previous_count, 0) for key, previous_count in pairs))
        self._total_usage += increase
        return increase


def get_number(row: Json, key: str) -> float:
    """Return `row[key]` if it is a plausible count or cost, and otherwise 0."""
    value = row.get(key)
    return value if isinstance(value, int | float) and 0 < value < _MAX_NUMBER else 0


def get_count(row: Json, key: str) -> int:
    return int(get_number(row, key))


def build_usage(uncached_tokens: int, read_tokens: int, write_tokens: int, output_tokens: int) -> TokenUsage:
    """Return the usage of a request whose input count `uncached_tokens` excludes cache reads and writes."""
    return TokenUsage(uncached_tokens + read_tokens + write_tokens, read_tokens, write_tokens, output_tokens)
