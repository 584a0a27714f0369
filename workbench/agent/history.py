"""Builds the list of messages sent to the model from a conversation's events."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from workbench.agent.cache_lifetime import CacheUsage
from workbench.core import events
from workbench.core.events import AGENT_PURPOSE
from workbench.core.messages import AssistantMessage, Message, MessagePart, TextPart, ToolCall, ToolResult, UserMessage
from workbench.core.redaction import redact_secrets
from workbench.core.request import ModelRequest
from workbench.core.tool import Tool
from workbench.core.usage import RequestMetrics
from workbench.providers.pricing.token_estimate import estimate_message_tokens, estimate_prompt_tokens
lazy from workbench.agent.masked_output import create_recall_tool, is_masked, mask_messages
lazy from workbench.skills.messages import SKILLS_TAG_PREFIX, find_loaded_skills

MAX_OLD_RESULT_CHARS = 200  # characters that compaction leaves of an old tool result
_TRUNCATION_NOTE = "\n[… cut to save room; call the tool again if you need it …]\n"


class MessageHistory:
    """The messages sent to the model, with secrets redacted.

    The list is append-only except for masking, compaction and rewind, which keeps the prompt cache and signed
    reasoning valid. Every request is built from it, so redaction here covers everything sent to a provider.
    """

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._initial_messages = list(map(_redact_message, messages))
        self.events: list[events.Event] = []  # the events that `messages` was built from
        self.masked_results: dict[str, ToolResult] = {}  # the originals, by call ID
        self._reset_state()

    def _reset_state(self) -> None:
        self.messages: list[Message] = list(self._initial_messages)
        self.persistent_context: dict[str, str] = {}  # the latest persistent text for each label
        self.last_metrics: RequestMetrics | None = None  # of the latest reply
        self.measured_message_count: int | None = None  # how many of the messages its input count covers
        self.cache_usage = CacheUsage()
        self.last_masked_call_id = ""
        self.masked_results.clear()

    @cached_property
    def recall_tool(self) -> Tool:
        return create_recall_tool(self.masked_results)

    def apply_event(self, event: events.Event) -> None:
        match event:
            case events.CallFinished() if event.parent and event.diffs:
                self.events.append(event)  # a summary names the files that subagents changed
            case _ if event.parent or not event.is_persistent:
                pass
            case events.RequestFinished() if event.purpose != AGENT_PURPOSE:
                pass
            case events.TurnFinished(withdrawn=True):
                self._truncate_at_turn(None)
            case events.ConversationRewound():
                self._truncate_at_turn(event.turn_id)
            case _:
                self.events.append(event := _redact_event(event))
                self._fold_event(event)

    def count_tokens(self, base_request: ModelRequest) -> int:
        """Return the provider's last input token count, if any, plus an estimate for later messages."""
        if self.last_metrics is None or self.measured_message_count is None:
            return estimate_prompt_tokens(base_request) + estimate_message_tokens(self.messages)
        later_messages = self.messages[self.measured_message_count :]
        return self.last_metrics.usage.input_tokens + estimate_message_tokens(later_messages)

    def preview_compaction(self, compaction: events.Compacted) -> list[Message]:
        """Return the messages that `compaction` would produce, without applying it.

        Reasoning is removed, because its signature is valid only for the original history.
        """
        split_index = len(self.messages) - compaction.kept
        older, recent = self.messages[:split_index], self.messages[split_index:]
        preserved_indexes = self.find_preserved_indexes()
        if compaction.summary:
            older = [
                *(UserMessage(older[index].text) for index in preserved_indexes if index < split_index),
                UserMessage(compaction.summary),
            ]
        preserved_texts = {
            self.messages[index].text for index in preserved_indexes if compaction.longest_kept
        }  # 0 preserves no result
        return [
            *_shrink_messages(older, MAX_OLD_RESULT_CHARS, preserved_texts, keep_images=False),
            *_shrink_messages(recent, compaction.longest_kept, preserved_texts, keep_images=True),
        ]

    def find_preserved_indexes(self) -> list[int]:
        """Return the indexes of the messages that compaction preserves: persistent context and loaded skills."""
        persistent_texts = set(self.persistent_context.values())
        latest_indexes = {
            message.text: index
            for index, message in enumerate(self.messages)
            if isinstance(message, UserMessage) and message.text in persistent_texts
        }
        return sorted({*latest_indexes.values(), *_find_active_skill_indexes(self.messages)})

    def get_context_ids(self) -> set[str]:
        """Return the IDs of the tool calls and turns whose results or attachments the model has in full."""
        results = [message for message in self.messages if isinstance(message, ToolResult) and not is_masked(message)]
        texts = {result.text for result in results}
        results += [original for original in self.masked_results.values() if original.text in texts]  # recalled
        context_ids = {result.call_id for result in results if _TRUNCATION_NOTE not in result.text}
        for event in reversed(self.events):
            if isinstance(event, events.Compacted) and event.summary:
                break
            if isinstance(event, events.TurnStarted):
                context_ids.add(event.id)
        return context_ids

    def _fold_event(self, event: events.Event) -> None:
        match event:
            case _ if event.parent:
                pass
            case events.TurnStarted() if event.prompt and not event.chore:
                self.messages.append(UserMessage(event.prompt))
            case events.SteeringMessageSent():
                self.messages.append(UserMessage(event.text))
            case events.ContextAdded():
                self.messages.append(UserMessage(event.text, event.images))
                if event.lasting:
                    self.persistent_context[event.label] = event.text
            case events.RequestFinished() if event.message:
                self.last_metrics = event.meter
                # An imported reply has no token count.
                self.measured_message_count = len(self.messages) if event.meter.usage.input_tokens else None
                self.messages.append(event.message)
                self.cache_usage.record_request(event)
            case events.CallFinished():
                self.messages.append(ToolResult(event.call_id, event.result, event.is_error, event.images))
            case events.Compacted():
                self.messages, self.measured_message_count = self.preview_compaction(event), None
                self.last_masked_call_id = ""
            case events.OutputMasked():
                self._mask_results(event)

    def _mask_results(self, masking: events.OutputMasked) -> None:
        results = {message.call_id: message for message in self.messages if isinstance(message, ToolResult)}
        self.masked_results |= {call_id: results[call_id] for call_id in results.keys() & masking.call_ids}
        self.messages, self.last_masked_call_id = list(mask_messages(self.messages, masking)), masking.call_ids[0]
        if self.last_metrics:
            usage = replace(self.last_metrics.usage, input_tokens=masking.tokens_after)
            self.last_metrics, self.measured_message_count = replace(self.last_metrics, usage=usage), len(self.messages)

    def _truncate_at_turn(self, turn_id: str | None) -> None:
        """Delete turn `turn_id` and all later events. None selects the latest turn."""
        turns = ((index, event) for index, event in enumerate(self.events) if isinstance(event, events.TurnStarted))
        del self.events[max(index for index, turn in turns if turn_id in (None, turn.id)) :]
        self._reset_state()
        for event in self.events:
            self._fold_event(event)


def _redact_event(event: events.Event) -> events.Event:
    """Redact the text that `event` adds to the messages. A reply stays as it is: the provider wrote and signed it."""
    match event:
        case events.TurnStarted():
            return replace(event, prompt=redact_secrets(event.prompt))
        case events.SteeringMessageSent() | events.ContextAdded():
            return replace(event, text=redact_secrets(event.text))
        case events.CallFinished():
            return replace(event, result=redact_secrets(event.result))
        case events.Compacted():
            return replace(event, summary=redact_secrets(event.summary))
    return event


def _redact_message(message: Message) -> Message:
    if isinstance(message, AssistantMessage):
        return replace(message, parts=tuple(map(_redact_part, message.parts)))
    return replace(message, text=redact_secrets(message.text))


def _redact_part(part: MessagePart) -> MessagePart:
    return replace(part, text=redact_secrets(part.text)) if isinstance(part, TextPart) else part


def _find_active_skill_indexes(messages: Sequence[Message]) -> Iterator[int]:
    """Yield the index of the latest message that loads each active skill, and of later unload messages."""
    remaining_skills, load_indexes = find_loaded_skills(messages), list[int]()
    tagged_indexes = [index for index, message in enumerate(messages) if message.text.startswith(SKILLS_TAG_PREFIX)]
    for index in reversed(tagged_indexes):
        reply = next((earlier for earlier in reversed(messages[:index]) if isinstance(earlier, AssistantMessage)), None)
        loaded_skills = find_loaded_skills(filter(None, [reply, messages[index]]))
        if [remaining_skills.pop(name) for name in loaded_skills if name in remaining_skills]:
            load_indexes.append(index)
    for index in tagged_indexes if load_indexes else ():
        message = messages[index]
        is_unload = isinstance(message, UserMessage) and not find_loaded_skills([message])
        if index in load_indexes or (is_unload and index > load_indexes[-1]):
            yield index


def _shrink_messages(
    messages: Iterable[Message], max_result_chars: int, preserved_texts: set[str], keep_images: bool
) -> Iterator[Message]:
    for message in messages:
        if isinstance(message, AssistantMessage):
            yield replace(message, parts=tuple(part for part in message.parts if isinstance(part, TextPart | ToolCall)))
            continue
        if (
            isinstance(message, ToolResult)
            and len(message.text) > max_result_chars
            and message.text not in preserved_texts
        ):
            half = max(max_result_chars - len(_TRUNCATION_NOTE), 2) // 2
            message = replace(message, text=message.text[:half] + _TRUNCATION_NOTE + message.text[-half:])
        yield message if keep_images else replace(message, images=())
