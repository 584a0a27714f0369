"""Connects one suite to a Dask cluster."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from workbench.compare.cluster.client.connection import SchedulerConnection
from workbench.compare.cluster.client.executor import ClusterExecutor
from workbench.compare.cluster.client.exported_repository import ExportedRepository
from workbench.compare.cluster.client.worker_pool import WorkerPool
from workbench.compare.cluster.messages import CandidateDescription, SuiteSetup
from workbench.compare.cluster.settings import list_named_providers, select_shared_settings
from workbench.compare.driver import CandidateConfig, Driver, DriverContext
from workbench.compare.shared_context import ComparisonContext
from workbench.compare.suites.references import REFERENCE_SPECS, ReferenceConfig
from workbench.core.cancellation import CancelToken
from workbench.providers.model import Model
from workbench.session.session import Session

_SETTINGS_FILES = (".omd/config.yaml", ".mcp.json")  # they can contain headers and key commands


@dataclass(frozen=True)
class _RemoteConfig(CandidateConfig):
    description: CandidateDescription

    @property
    def canonical_spec(self) -> str:
        return self.description.canonical_spec

    @property
    def model(self) -> Model | None:
        return self.description.model

    def open_driver(self, context: DriverContext) -> Driver:
        raise TypeError(f"{self.spec} was resolved by a worker, and cannot run in this process.")


class Cluster:
    """The workers of the scheduler at `address`, prepared for the candidates `specs`. They never get `task_file`.

    The constructor blocks until one worker is ready, or raises a `WorkbenchError`. Workers resolve the candidates, so
    the client needs no key. `report` receives messages for the user.
    """

    def __init__(
        self, session: Session, address: str, specs: Sequence[str], task_file: Path, report: Callable[[str], object]
    ) -> None:
        root, settings, policy = session.root, session.settings, session.tool_environment.policy
        withheld_files = {task_file.resolve(), *(root / name for name in _SETTINGS_FILES)}

        def is_withheld(path: Path) -> bool:
            return path in withheld_files or policy.should_hide_path(path)

        with ExitStack() as stack:
            connection = stack.enter_context(closing(SchedulerConnection(address)))
            repository = stack.enter_context(closing(ExportedRepository(root, is_withheld)))
            setup = SuiteSetup(
                specs=list(specs),
                skills=session.options.skills,
                provider_names=list_named_providers(settings),
                flags=select_shared_settings(settings),
                budget=settings.budget,
                object_format=repository.object_format,
                working_tree_commit=repository.working_tree_commit,
            )
            self._pool = stack.enter_context(closing(WorkerPool(connection, repository, setup, report)))
            with self._pool.acquire_worker(CancelToken()):
                self.configs = list(map(_build_config, specs, self._pool.candidates, strict=True))
            self._exit_stack = stack.pop_all()

    @property
    def thread_count(self) -> int:
        """The number of runs that the current workers can execute at once."""
        return self._pool.thread_count

    def create_executor(self, context: ComparisonContext, *_: object) -> ClusterExecutor:
        return ClusterExecutor(self._pool, context)

    def close(self) -> None:
        self._exit_stack.close()


def _build_config(spec: str, description: CandidateDescription) -> CandidateConfig:
    return ReferenceConfig(spec) if description.canonical_spec in REFERENCE_SPECS else _RemoteConfig(spec, description)
