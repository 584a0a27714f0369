"""omd-tui: a terminal workbench for LLM coding agents, and the same agent as a library.

Every import here is lazy, so the command line never loads the library.
"""

lazy from workbench.agent.library import Agent, RunError, messages_from
lazy from workbench.agent.skill_router import SkillRouter
lazy from workbench.core.approval import Approval, Decision
lazy from workbench.core.cancellation import CancelToken
lazy from workbench.core.errors import Cancelled, ConfigError, ToolError, WorkbenchError
lazy from workbench.core.events import (
    ApprovalDecided,
    ApprovalRequested,
    CallDelta,
    CallFinished,
    CallOutput,
    CallProposed,
    CallStarted,
    Compacted,
    ContextAdded,
    Event,
    Notice,
    ReasoningDelta,
    RequestFinished,
    RequestStarted,
    Retrying,
    TextDelta,
    TurnFinished,
    TurnStarted,
)
lazy from workbench.core.pydantic_tool import Tool
lazy from workbench.core.redaction import reveal_secret
lazy from workbench.providers.client import Client
lazy from workbench.providers.errors import ProviderError
lazy from workbench.providers.pydantic_model import Model, Price
lazy from workbench.providers.scripted import Say, scripted_client
lazy from workbench.skills.registry import SkillRegistry
lazy from workbench.skills.skill import SkillError
lazy from workbench.tools.standalone import make_file_tools

__all__ = [
    "Agent",
    "Approval",
    "ApprovalDecided",
    "ApprovalRequested",
    "CallDelta",
    "CallFinished",
    "CallOutput",
    "CallProposed",
    "CallStarted",
    "CancelToken",
    "Cancelled",
    "Client",
    "Compacted",
    "ConfigError",
    "ContextAdded",
    "Decision",
    "Event",
    "Model",
    "Notice",
    "Price",
    "ProviderError",
    "ReasoningDelta",
    "RequestFinished",
    "RequestStarted",
    "Retrying",
    "RunError",
    "Say",
    "SkillError",
    "SkillRegistry",
    "SkillRouter",
    "TextDelta",
    "Tool",
    "ToolError",
    "TurnFinished",
    "TurnStarted",
    "WorkbenchError",
    "make_file_tools",
    "messages_from",
    "reveal_secret",
    "scripted_client",
]
