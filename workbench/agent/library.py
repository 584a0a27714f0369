"""The public `Agent` API, which runs the agent loop with OpenAI-style message dicts as input and output."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from workbench.agent.event_stream import add_event_logging, stream_events
from workbench.agent.history import MessageHistory
from workbench.agent.loop import AgentLoop
from workbench.agent.skill_router import SkillRouter
from workbench.agent.turn import AgentTurn
from workbench.core import pydantic_tool
from workbench.core.actions import Action, ReadAction
from workbench.core.approval import Approval, Decision, PolicyDecision
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ConfigError, WorkbenchError
from workbench.core.events import (
    INCOMPLETE_TURN_MESSAGES,
    CallFinished,
    ContextAdded,
    Event,
    EventEmitter,
    RequestFinished,
    TurnEndReason,
    TurnFinished,
)
from workbench.core.messages import Json, UserMessage
from workbench.core.text import replace_lone_surrogates, sanitize_text
from workbench.core.tool import Tool
from workbench.policy.secret_sources import register_environment_secrets
from workbench.providers import openai_format
from workbench.providers.client import Client
from workbench.skills.registry import SkillRegistry
lazy from workbench.agent.skill_injection import SkillInjector
lazy from workbench.skills.messages import find_loaded_skills
lazy from workbench.tools.skills import create_skill_tools


class RunError(WorkbenchError):
    """A run ended without an answer. `messages` contains the messages so far, and `__cause__` any underlying error."""

    def __init__(self, message: str, reason: TurnEndReason = "error", messages: Sequence[Json] = ()) -> None:
        super().__init__(message)
        self.reason, self.messages = reason, list(messages)


@dataclass(eq=False)
class Agent:
    """A model with tools and skills. It keeps no state between runs, so threads can share one instance."""

    client: Client
    tools: Sequence[Tool | Callable[..., Any]] = ()
    tool_choice: str | Json = "auto"
    system_prompt: str | Sequence[str] = ""
    _: KW_ONLY
    skills: SkillRegistry | None = None
    skill_router: SkillRouter | None = None
    auto_skill_routing: bool = True
    expose_skill_tools: bool = True
    approve: Callable[[Approval], bool | Decision] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.client, Client):
            raise ConfigError("An agent takes a Client, as in Agent(Client(Model.from_env())).")
        self.tools = _convert_tools(list(self.tools))
        if self.skill_router and self.skills is None:
            raise ConfigError("A skill_router needs skills to choose from. Pass skills=SkillRegistry(...).")

    def run(
        self, messages: str | Sequence[Json], attempts_limit: int = 10, *, cancel: CancelToken | None = None
    ) -> list[Json]:
        """Answer `messages` with at most `attempts_limit` requests, and return the new messages, the answer last.

        Raise `RunError` if the run ends without an answer, and `Cancelled` if `cancel` is cancelled.
        """
        loop, turn = self._prepare_run(messages, attempts_limit)
        events: list[Event] = []
        turn.listener = add_event_logging(lambda event: events.append(event) if event.is_persistent else None)
        turn.cancel = cancel or turn.cancel
        finished = loop.run(turn)
        if finished.reason == "cancelled":
            raise Cancelled
        if error_message := _get_error_message(finished, turn.failure):
            raise RunError(error_message, finished.reason, messages_from(events)) from turn.failure
        return messages_from(events)

    def stream(
        self, messages: str | Sequence[Json], attempts_limit: int = 10, *, cancel: CancelToken | None = None
    ) -> Generator[Event]:
        """Run like `run`, but yield the events. The last is always `TurnFinished`, even after a failure.

        Closing the generator early cancels the run.
        """
        loop, turn = self._prepare_run(messages, attempts_limit)

        def run_loop(listener: EventEmitter) -> None:
            turn.listener = add_event_logging(listener)
            loop.run(turn)

        return stream_events(run_loop, turn.cancel, cancel or CancelToken())

    def _prepare_run(self, messages: str | Sequence[Json], attempts_limit: int) -> tuple[AgentLoop, AgentTurn]:
        if attempts_limit < 1:
            raise ConfigError("attempts_limit must be at least 1.")
        system, previous_messages = openai_format.from_dicts(
            [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        )
        prompt = (
            replace_lone_surrogates(previous_messages.pop().text)
            if previous_messages and isinstance(previous_messages[-1], UserMessage)
            else ""
        )
        if not (previous_messages or prompt.strip()):
            raise ConfigError("There is nothing to answer. Give a prompt, or messages that hold one.")
        register_environment_secrets()
        history = MessageHistory(previous_messages)
        sections = [self.system_prompt] if isinstance(self.system_prompt, str) else self.system_prompt
        tools = self._collect_tools(history)
        system_prompt = sanitize_text("\n\n".join(filter(None, [*sections, system])))
        loop = AgentLoop(self.client, tools, self._evaluate_action, system_prompt, attempts_limit)
        loop.tool_choice = _validate_tool_choice(openai_format.parse_tool_choice(self.tool_choice), tools)
        if self.skills is not None:
            loop.observers = [SkillInjector(self.skills, self.skill_router if self.auto_skill_routing else None)]
        return loop, AgentTurn(prompt, history, lambda _: None, self._request_approval)

    def _collect_tools(self, history: MessageHistory) -> list[Tool]:
        if self.skills is None or not self.expose_skill_tools:
            return _convert_tools(self.tools)
        return _convert_tools(
            [*self.tools, *create_skill_tools(self.skills, lambda name: name in find_loaded_skills(history.messages))]
        )

    def _evaluate_action(self, tool_name: str, action: Action) -> PolicyDecision:
        """Allow reads, and require approval for any other `action` if `approve` is set.

        The file tools enforce their own path restrictions, which no decision here can override.
        """
        if isinstance(action, ReadAction):
            return PolicyDecision("allow", read_only=True)
        return PolicyDecision("ask", f"{tool_name} needs approval.") if self.approve else PolicyDecision("allow")

    def _request_approval(self, approval: Approval, cancel: CancelToken) -> Decision:
        assert self.approve
        cancel.raise_if_cancelled()
        answer = self.approve(approval)
        if not isinstance(answer, bool | Decision):  # a coroutine, for example, is truthy and would approve
            raise ConfigError(f"approve must return True, False or a Decision, not {type(answer).__name__}.")
        return answer if isinstance(answer, Decision) else Decision(answer)


def messages_from(events: Iterable[Event]) -> list[Json]:
    """Return the OpenAI-style messages that a run's `events` add to the conversation."""
    history = MessageHistory()
    for event in events:
        if isinstance(event, ContextAdded | RequestFinished | CallFinished):
            history.apply_event(event)
    return openai_format.to_dicts(history.messages)


def _get_error_message(finished: TurnFinished, failure: Exception | None) -> str:
    if failure and not isinstance(failure, WorkbenchError):
        raise failure  # propagate an exception from the caller's own callback or script
    return finished.error or INCOMPLETE_TURN_MESSAGES.get(finished.reason, "")


def _convert_tools(definitions: Sequence[Tool | Callable[..., Any]]) -> list[Tool]:
    if not all(isinstance(tool, Tool) or callable(tool) for tool in definitions):
        raise ConfigError("Each tool is a Tool or a function. Put * before a list, as in [mine, *make_file_tools()].")
    tools = [tool if isinstance(tool, Tool) else pydantic_tool.Tool.from_callable(tool) for tool in definitions]
    if duplicate_names := [name for name, count in Counter(tool.name for tool in tools).items() if count > 1]:
        raise ConfigError(
            f"Two tools are named {duplicate_names[0]}. Rename one with Tool.from_callable(..., name=...)."
        )
    return tools


def _validate_tool_choice(choice: str, tools: Sequence[Tool]) -> str:
    allowed = ["auto", "none", *(["required"] if tools else []), *(tool.name for tool in tools)]
    if choice not in allowed:
        raise ConfigError(f"tool_choice cannot be {choice!r}. Choose from: {', '.join(allowed)}.")
    return choice
