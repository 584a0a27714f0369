"""Decides, from a model's prices, when to mask old tool output and how long to cache the prompt."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.agent.masked_output import is_masked, mask_result
from workbench.agent.turn import AgentTurn
from workbench.core.events import OutputMasked
from workbench.core.messages import AssistantMessage, Message, ToolResult
from workbench.core.request import CachePlan, ModelRequest
from workbench.core.tool_aliases import find_builtin_name
from workbench.providers.caching.features import get_cache_features
from workbench.providers.client import Client
from workbench.providers.pricing.prices import TokenRates
from workbench.providers.pricing.token_estimate import estimate_message_tokens

RECENT_REPLY_COUNT = 10  # the results of this many latest replies are never masked
_MIN_RESULT_CHARS = 500  # a shorter result saves too little to justify a recall
_MIN_BATCH_TOKENS = 4000
_RECALLED_FRACTION = 0.1  # of the masked tokens; an assumption, which delays masking
_UNMASKED_TOOLS = ("ask_user", "delegate", "load_skill")  # their results are instructions or conclusions


class _Candidate(NamedTuple):
    call_id: str
    saved_tokens: int
    request_count: int  # the requests that have included it since it could first be masked


class CostOptimizer:
    """Prepares one request of `turn`. A model with no known price, or a free one, is left alone."""

    def __init__(self, client: Client, turn: AgentTurn, base_request: ModelRequest) -> None:
        self._turn, self._history, self._base_request = turn, turn.history, base_request
        self._client = client
        self._features = get_cache_features(client.endpoint)

    def optimize_request(self) -> CachePlan:
        """Mask a batch of output if that is cheaper than keeping it, and return the request's cache plan."""
        history, now = self._history, time.time()
        if not history.last_metrics:
            return CachePlan()
        rates = self._client.get_price_record().select_rates(history.last_metrics.usage.input_tokens)
        if not (rates and rates.input):
            return CachePlan()
        if self._base_request.tools and self._base_request.tool_choice != "none":
            self._mask_if_cheaper(rates, now)
        pauses = history.cache_usage.list_bridged_pauses(self._features, now, self._count_tokens())
        keeps_all = bool(pauses) and history.cache_usage.is_long_lifetime_cheaper(sum(pauses), rates)
        return CachePlan(history.last_masked_call_id, keeps_prefix=bool(pauses), keeps_all=keeps_all)

    def _mask_if_cheaper(self, rates: TokenRates, now: float) -> None:
        """Mask once the candidates have cost as much in cache reads as masking them would cost.

        The number of remaining requests is unknown. For a history that grows steadily, this rule gives the batch size
        with the lowest cost per request.
        """
        messages = self._list_unmasked_messages()
        candidates = list(_find_candidates(messages))
        saved_tokens = sum(candidate.saved_tokens for candidate in candidates)
        if saved_tokens < _MIN_BATCH_TOKENS:
            return
        if not self._is_cache_cold(now):
            read_cost = rates.cache_read * sum(item.saved_tokens * item.request_count for item in candidates)
            rewritten_tokens = estimate_message_tokens(messages) - saved_tokens
            rewrite_cost = rewritten_tokens * (rates.cache_write - rates.cache_read)
            if read_cost < rewrite_cost + _RECALLED_FRACTION * saved_tokens * rates.cache_write:
                return
        call_ids, token_count = tuple(candidate.call_id for candidate in candidates), self._count_tokens()
        tokens_after = max(token_count - saved_tokens, 0)
        self._turn.emit(OutputMasked(call_ids, self._features.binds_reasoning, token_count, tokens_after))

    def _is_cache_cold(self, now: float) -> bool:
        metrics, model = self._history.last_metrics, self._client.model
        is_same_model = metrics and (metrics.provider, metrics.model) == (model.provider, model.name)
        return not is_same_model or self._history.cache_usage.is_expired(self._features, now)

    def _list_unmasked_messages(self) -> Sequence[Message]:
        """Return the messages after the last masked result, which the next batch removes from the cache."""
        messages, call_id = self._history.messages, self._history.last_masked_call_id
        for index in reversed(range(len(messages) if call_id else 0)):
            if isinstance(message := messages[index], ToolResult) and message.call_id == call_id:
                return messages[index + 1 :]
        return messages

    def _count_tokens(self) -> int:
        return self._history.count_tokens(self._base_request)


def _find_candidates(messages: Sequence[Message]) -> Iterator[_Candidate]:
    """Yield the results in `messages` that are old and large enough to mask, the latest first."""
    reply_count, results = 0, list[ToolResult]()
    for message in reversed(messages):
        if isinstance(message, ToolResult):
            is_large = len(message.text) >= _MIN_RESULT_CHARS or message.images
            if is_large and reply_count >= RECENT_REPLY_COUNT and not is_masked(message):
                results.append(message)
        elif isinstance(message, AssistantMessage):
            for result in results:
                name = next((call.name for call in message.calls if call.id == result.call_id), "")
                if find_builtin_name(name) not in _UNMASKED_TOOLS:
                    saved_tokens = estimate_message_tokens([result]) - estimate_message_tokens([mask_result(result)])
                    yield _Candidate(result.call_id, saved_tokens, reply_count - RECENT_REPLY_COUNT + 1)
            reply_count, results = reply_count + 1, []
