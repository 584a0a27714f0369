"""What the client and a worker send to each other. Dask pickles it, so both need the same version of omd-tui."""

from typing import Any

from msgspec import Struct

from workbench.compare.suites.job import JobResult
from workbench.config.schema import BudgetSettings
from workbench.core.events import Event, RequestFinished
from workbench.core.request import CostEstimate
from workbench.providers.model import Model

CLIENT_TIMEOUT_S = 30  # a worker ends a suite whose client has not polled it for this long
VERBATIM_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"  # git must not convert a file's content


class SuiteSetup(Struct, frozen=True):
    """The client's settings that a worker receives. They include no key, header, command or URL."""

    specs: list[str]
    skills: tuple[str, ...]
    provider_names: list[str]
    flags: dict[str, Any]  # values by dotted setting name
    budget: BudgetSettings
    object_format: str
    working_tree_commit: str


class CandidateDescription(Struct, frozen=True):
    """A candidate as a worker resolved it. `model` has only the fields that determine its price."""

    canonical_spec: str
    model: Model | None


class CallFailure(Struct, frozen=True):
    """Replaces the result of a call that raised an exception."""

    message: str


class AdmissionRequested(Struct, frozen=True):
    """A model request waits for the budget. The answer is the reason for a denial, or "" to admit it."""

    query_id: str
    estimate: CostEstimate
    is_subagent: bool


class AdmissionReleased(Struct, frozen=True):
    query_id: str


class BudgetStatusRequested(Struct, frozen=True):
    """The answer is a list of `BudgetStatus`."""

    query_id: str


class UsageReported(Struct, frozen=True):
    event: RequestFinished
    query_id: str = ""  # of the request's admission, if it had one


class EventEmitted(Struct, frozen=True):
    run_id: str
    event: Event


class RunEnded(Struct, frozen=True):
    run_id: str
    result: JobResult | CallFailure | None  # None if the run was cancelled


type BudgetMessage = AdmissionRequested | AdmissionReleased | BudgetStatusRequested | UsageReported
type WorkerMessage = BudgetMessage | EventEmitted | RunEnded
