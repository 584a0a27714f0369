"""The interface between a candidate's run and what does its work: a model, another agent or a reference solution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

from workbench.core.approval import Approver
from workbench.core.cancellation import CancelToken
from workbench.core.events import EventEmitter, TurnFinished
from workbench.core.messages import Message
from workbench.providers.errors import ProviderError
from workbench.providers.model import Model
from workbench.session.budget import BudgetEnforcer
from workbench.session.copy_environment import CopyEnvironment
from workbench.session.session import Session


@dataclass(frozen=True)
class DriverContext:
    """The dependencies of one run's driver."""

    parent: Session
    environment: CopyEnvironment
    budget: BudgetEnforcer
    conversation_id: str  # the conversation to which spending is attributed
    messages: Sequence[Message]  # the history that precedes the first prompt
    emit: EventEmitter
    request_approval: Approver
    pause_timer: Callable[[], AbstractContextManager[None]]  # for set-up that must not count as working time


class Driver(ABC):
    """Does the work of one run, in the copy of its `DriverContext`."""

    provider_error: ProviderError | None = None  # what ended the latest turn, or a subagent in it, despite retries

    @abstractmethod
    def run_turn(self, prompt: str, cancel: CancelToken) -> TurnFinished:
        """Work on `prompt`, emitting events from `TurnStarted` to `TurnFinished`. Return the last one."""

    def close(self) -> None:  # noqa: B027
        """Release the driver's resources. The run closes the environment."""


@dataclass(frozen=True)
class CandidateConfig(ABC):
    """A resolved candidate spec."""

    spec: str  # as the user typed it

    @property
    @abstractmethod
    def canonical_spec(self) -> str:
        """The normalised spec, under which statistics are aggregated however the user typed it."""

    @property
    def model(self) -> Model | None:
        """The model to which omd-tui sends the candidate's requests, or None if it sends none."""
        return None

    @abstractmethod
    def open_driver(self, context: DriverContext) -> Driver:
        """Return the driver for one run."""

    def clone(self) -> Self:
        """Return an equal config that shares no connection with this one, for a run that will close it."""
        return self

    def close(self) -> None:  # noqa: B027
        """Release the config's connections."""
