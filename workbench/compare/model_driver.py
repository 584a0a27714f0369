"""A candidate that is a model, which works in an omd-tui session."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

from msgspec.structs import replace

from workbench.agent.turn import AgentTurn
from workbench.compare.driver import CandidateConfig, Driver, DriverContext
from workbench.core.cancellation import CancelToken
from workbench.core.events import TurnFinished
from workbench.core.messages import AssistantMessage, ReasoningPart
from workbench.providers.client import Client
from workbench.providers.errors import ProviderError
from workbench.providers.model import Model
from workbench.session.conversation import UnsavedConversation
from workbench.session.extensions.extension import CommandSpec, MentionSpec, SessionExtension
from workbench.session.extensions.mcp_servers import McpExtension
from workbench.session.hermetic_environment import HermeticEnvironment
from workbench.session.session import Session


class CandidateSpec(NamedTuple):
    model: str
    skill: str = ""
    effort: str = ""

    def __str__(self) -> str:
        return self.model + (f"+{self.skill}" if self.skill else "") + (f"@{self.effort}" if self.effort else "")


@dataclasses.dataclass(frozen=True)
class ModelConfig(CandidateConfig):
    client: Client
    skill: str = ""

    @property
    def canonical_spec(self) -> str:
        return str(CandidateSpec(self.model.spec, self.skill, self.model.effort or ""))

    @property
    def model(self) -> Model:
        return self.client.model

    def open_driver(self, context: DriverContext) -> Driver:
        return _ModelDriver(self, context)

    def clone(self) -> Self:
        return dataclasses.replace(self, client=self.client.clone())

    def close(self) -> None:
        self.client.close()


class _McpReferencesExtension(SessionExtension):
    """Lets a candidate's prompt use the resources and prompts of the parent's MCP servers, but not their tools."""

    def __init__(self, servers: McpExtension) -> None:
        self._servers = servers

    def get_mentions(self) -> Sequence[MentionSpec]:
        return self._servers.get_mentions()

    def get_commands(self) -> Sequence[CommandSpec]:
        return self._servers.get_commands()


class _TurnCollector(SessionExtension):
    """Collects the turns of a session and of its subagents."""

    def __init__(self) -> None:
        self.turns: list[AgentTurn] = []

    def before_turn(self, turn: AgentTurn) -> None:
        self.turns.append(turn)


class _ModelDriver(Driver):
    def __init__(self, config: ModelConfig, context: DriverContext) -> None:
        self._client, self._context = config.client, context
        parent = context.parent
        # A skill that the router selected for only some candidates would bias the comparison.
        settings = replace(parent.settings, skills=replace(parent.settings.skills, router=False))
        skills = (*parent.options.skills, *filter(None, [config.skill]))
        options = replace(parent.options, settings=settings, skills=skills, is_model_fixed=True)
        if isinstance(context.environment, HermeticEnvironment):
            context.environment.admit_skills(skills)
            if config.model.web_search:  # the provider could find the solution in a public repository
                self._client = Client(dataclasses.replace(config.model, web_search=False))
        history = (strip_reasoning(m) if isinstance(m, AssistantMessage) else m for m in context.messages)
        conversation = UnsavedConversation(
            parent.conversations, parent.root, context.emit, context.conversation_id, history
        )
        self._session = Session(
            options, context.emit, self._client, environment=context.environment, conversation=conversation
        )
        self._session.approver = context.request_approval
        self._session.extensions.append(_McpReferencesExtension(parent.get_extension(McpExtension)))
        self._collector = _TurnCollector()
        self._session.extensions.append(self._collector)

    def run_turn(self, prompt: str, cancel: CancelToken) -> TurnFinished:
        with self._context.pause_timer():
            self._client.preload_dependencies()
        self._collector.turns.clear()
        finished = self._session.run_turn(prompt, cancel, self._context.budget)
        failures = (turn.failure for turn in self._collector.turns)
        self.provider_error = next((error for error in failures if isinstance(error, ProviderError)), None)
        return finished

    def close(self) -> None:
        self._session.close()


def strip_reasoning(message: AssistantMessage) -> AssistantMessage:
    """Return `message` without reasoning parts, whose signatures are invalid once the tools or earlier messages
    differ.
    """
    return replace(message, parts=tuple(part for part in message.parts if not isinstance(part, ReasoningPart)))
