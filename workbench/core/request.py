"""Provider-independent model requests and replies."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from msgspec import Struct

from workbench.core.cancellation import CancelToken
from workbench.core.events import AGENT_PURPOSE, EventEmitter, StopReason
from workbench.core.messages import AssistantMessage, Json, Message
from workbench.core.usage import RequestMetrics


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: Json
    allows_strict: bool = False  # the tool takes null for an optional parameter, and needs no other property
    grammar: str = ""  # in Lark syntax, for the only parameter, `input`, if a provider can take it as plain text


class CostEstimate(NamedTuple):
    spec: str  # provider/model
    purpose: str
    usd: float | None  # None if no price is known
    maximum_usd: float = 0.0  # the cost of a request that fills the context window
    per_token: bool = True  # False for a fixed price, for which `usd` is exact


# A budget's check of one paid request. Entering blocks until the request is admitted, or raises.
# It yields the `emit` for that request's events.
type SpendingGuard = Callable[[CostEstimate, EventEmitter, CancelToken], AbstractContextManager[EventEmitter]]


class CachePlan(Struct, frozen=True):
    """Where a request's stable prefix ends, and which parts are cached with the vendor's longer lifetime."""

    boundary_call_id: str = ""  # the last masked result; masking never changes the messages up to it again
    keeps_prefix: bool = False  # the system prompt, the tools and the messages up to the boundary
    keeps_all: bool = False  # implies `keeps_prefix`


class ModelRequest(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    tool_choice: str = "auto"  # "auto", "none", "required" or a tool's name
    parallel_tool_calls: bool | None = None  # None leaves it to the server
    purpose: str = AGENT_PURPOSE  # other purposes, such as "router", are billed but not added to the history
    cache_key: str | None = None  # the same for all requests that share a prefix
    spending_guard: SpendingGuard | None = None  # admits each attempt, retries and fallbacks included
    cache_plan: CachePlan = CachePlan()


class ModelReply(Struct, frozen=True):
    message: AssistantMessage
    stop: StopReason
    meter: RequestMetrics
