"""Keeps a conversation within the context window and the lowest price tier, by truncating and summarizing."""

from collections.abc import Sequence

from msgspec.structs import replace

from workbench.agent.summary_prompt import build_summary, format_transcript
from workbench.agent.system_prompt import SUMMARY_PROMPT
from workbench.agent.turn import AgentTurn
from workbench.core.events import Compacted
from workbench.core.messages import AssistantMessage, Message, ToolResult, UserMessage
from workbench.core.request import ModelReply, ModelRequest
from workbench.providers.client import Client
from workbench.providers.errors import ProviderError
from workbench.providers.pricing.token_estimate import estimate_message_tokens, estimate_prompt_tokens

COMPACTION_THRESHOLD = 0.8  # fraction of the context window, or of the lowest price tier
COMPACTION_TARGET = 0.5  # fraction to compact to; low, because each compaction invalidates the prompt cache
_MAX_ATTEMPTS = 5  # each attempt roughly halves the request size
_MIN_SUMMARY_TOKENS = 300
_CHARACTERS_PER_TOKEN = 3  # conservative, because code has more tokens per character than prose


class HistoryCompactor:
    """Sends a turn's requests, compacting its history when it nears or exceeds the context window."""

    def __init__(self, client: Client, turn: AgentTurn, base_request: ModelRequest) -> None:
        """Use `base_request` as the template for each request; its messages come from `turn.history`."""
        self._client = client
        self._turn = turn
        self._history = turn.history
        self._base_request = base_request

    def send_with_compaction(self) -> ModelReply:
        """Send the history to the model, compacting it first if needed and after each context overflow."""
        if (limit := self._get_token_limit()) and self._count_used_tokens() > COMPACTION_THRESHOLD * limit:
            self.compact_history(int(COMPACTION_TARGET * limit))
        for _ in range(_MAX_ATTEMPTS):
            try:
                return self._send_request()
            except ProviderError as error:
                if error.kind != "context_overflow":
                    raise
                if not (
                    self.compact_history(int(COMPACTION_TARGET * self._count_used_tokens()))
                    or self._truncate_loaded_skills()
                ):
                    raise
        return self._send_request()

    def summarize_history(self, max_tokens: int, focus: str) -> bool:
        """Compact the history to about `max_tokens` at the user's request, even if the window is not full.

        `focus` names the topics that the summary should emphasize. Return whether the history shrank.
        """
        target = self._estimate_fixed_tokens() + min(
            max_tokens, (self._estimate_request_tokens(self._history.messages) - self._estimate_fixed_tokens()) // 2
        )
        return self.compact_history(
            min(target, int(COMPACTION_TARGET * (self._get_context_window() or 2 * target))), focus
        )

    def compact_history(self, target_tokens: int, focus: str | None = None) -> bool:
        """Compact the history to about `target_tokens` and return whether it shrank.

        If `focus` is not None, prefer a summary even when truncating tool output would be enough.
        """
        self._turn.on_compaction(None)
        history, fixed_tokens = self._history, self._estimate_fixed_tokens()
        estimated_tokens, used_tokens = self._estimate_request_tokens(history.messages), self._count_used_tokens()
        scaled_target = target_tokens * min(estimated_tokens / max(used_tokens, 1), 1)  # in estimated tokens
        token_budget = max(scaled_target - fixed_tokens, min(scaled_target / 4, (estimated_tokens - fixed_tokens) / 2))
        compaction = self._plan_compaction(int(token_budget / 2))
        older_messages = self._select_older_messages(compaction)
        exceeds_budget = (
            self._estimate_request_tokens(history.preview_compaction(compaction)) - fixed_tokens > token_budget
        )
        if (exceeds_budget or focus is not None) and estimate_message_tokens(older_messages) > max(
            token_budget / 2, _MIN_SUMMARY_TOKENS
        ):
            notes = self._request_summary(
                older_messages,
                int(COMPACTION_TARGET * (self._get_token_limit() or used_tokens) * _CHARACTERS_PER_TOKEN),
                focus or "",
            )
            compaction = replace(
                compaction, summary=build_summary(history.events, notes, int(token_budget * _CHARACTERS_PER_TOKEN / 2))
            )
        tokens_after = self._estimate_request_tokens(history.preview_compaction(compaction))
        if tokens_after - fixed_tokens >= 0.95 * (estimated_tokens - fixed_tokens):
            return False
        self._turn.emit(replace(compaction, tokens_before=used_tokens, tokens_after=tokens_after))
        self._turn.on_compaction(compaction)
        return True

    def _truncate_loaded_skills(self) -> bool:
        """Truncate skills that were loaded by a tool call, and return whether there were any.

        This is the last resort: otherwise a large skill could overflow the context window permanently.
        """
        history, compaction = self._history, Compacted(len(self._history.messages), longest_kept=0)
        if not any(isinstance(history.messages[index], ToolResult) for index in history.find_preserved_indexes()):
            return False
        self._turn.emit(
            replace(
                compaction,
                tokens_before=self._count_used_tokens(),
                tokens_after=self._estimate_request_tokens(history.preview_compaction(compaction)),
            )
        )
        return True

    def _send_request(self) -> ModelReply:
        request = replace(
            self._base_request, messages=tuple(self._history.messages), spending_guard=self._turn.spending_guard
        )
        return self._client.send_request(request, self._turn.emit, self._turn.cancel)

    def _get_token_limit(self) -> int | None:
        """Return the context window, or the size above which the model's prices rise if that is smaller.

        The first request is exempt from the price tier, because its prompt is all that compaction could shorten.
        """
        tier_tokens = self._client.get_price_record().base_tier_tokens if self._history.last_metrics else None
        return min(filter(None, [self._get_context_window(), tier_tokens]), default=None)

    def _get_context_window(self) -> int | None:
        """Return the configured window, or else the model's last reported one, or else the published one."""
        model, metrics = self._client.model, self._history.last_metrics
        if model.context_window or not metrics:
            return model.context_window
        reported_window = metrics.context_window if metrics.model == model.name else None
        return reported_window or self._client.get_price_record().context_window

    def _count_used_tokens(self) -> int:
        return self._history.count_tokens(self._base_request)

    def _estimate_request_tokens(self, messages: Sequence[Message]) -> int:
        return estimate_prompt_tokens(self._base_request) + estimate_message_tokens(messages)

    def _estimate_fixed_tokens(self) -> int:
        """Estimate the tokens of the system prompt, tools and messages that compaction preserves."""
        return self._estimate_request_tokens(
            [self._history.messages[index] for index in self._history.find_preserved_indexes()]
        )

    def _select_older_messages(self, compaction: Compacted) -> list[Message]:
        """Return the messages that a summary would replace in `compaction`."""
        messages, preserved_indexes = self._history.messages, self._history.find_preserved_indexes()
        return [messages[index] for index in range(len(messages) - compaction.kept) if index not in preserved_indexes]

    def _plan_compaction(self, token_budget: int) -> Compacted:
        """Plan to keep the latest messages that fit `token_budget`, or the last exchange with truncated results.

        A tool call is never separated from its result.
        """
        messages = self._history.messages
        kept_count = token_count = result_count = 0
        for count, message in enumerate(reversed(messages), 1):
            token_count += estimate_message_tokens([message])
            if isinstance(message, ToolResult):
                result_count += not kept_count
            elif (kept_count and token_count > token_budget) or (
                isinstance(message, AssistantMessage) and estimate_message_tokens([message]) > 2 * token_budget
            ):
                break
            else:
                kept_count = count
        return Compacted(
            kept_count, longest_kept=max(token_budget * _CHARACTERS_PER_TOKEN // max(result_count, 1), 400)
        )

    def _request_summary(self, messages: Sequence[Message], max_chars: int, focus: str) -> str:
        """Ask the model to summarize `messages`, and return its text.

        Return "" if every attempt overflows the context window; `build_summary` still records the essential facts.
        """
        focus_instruction = f"\n\nThe user wants the notes to focus on: {focus}" if focus else ""
        for _ in range(_MAX_ATTEMPTS):
            text = format_transcript(messages, max_chars)
            max_chars = len(text) // 2
            request = ModelRequest(
                SUMMARY_PROMPT, [UserMessage(f"{text}{focus_instruction}\n\nWrite the notes now.")], purpose="summary"
            )
            request = replace(request, spending_guard=self._turn.spending_guard)
            try:
                return self._client.send_request(request, self._turn.emit_if_persistent, self._turn.cancel).message.text
            except ProviderError as error:
                if error.kind != "context_overflow":
                    raise
        return ""
