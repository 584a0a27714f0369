"""The built-in candidates that test a suite for free: `oracle` makes the real change, and `noop` makes none."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from workbench.compare.driver import CandidateConfig, Driver, DriverContext
from workbench.core.cancellation import CancelToken
from workbench.core.events import Notice, TurnFinished, TurnStarted
from workbench.core.text import format_count, generate_id
from workbench.workspace.changes.file_change import FileContent

ORACLE, NOOP = REFERENCE_SPECS = "oracle", "noop"


@dataclass(frozen=True)
class ReferenceConfig(CandidateConfig):
    """A candidate that writes `files` to its copy, and sends no request."""

    files: Mapping[str, FileContent | None] = field(default_factory=dict)

    @property
    def canonical_spec(self) -> str:
        return self.spec.strip().lower()

    def open_driver(self, context: DriverContext) -> Driver:
        return _ReferenceDriver(self, context)


class _ReferenceDriver(Driver):
    def __init__(self, config: ReferenceConfig, context: DriverContext) -> None:
        self._config, self._workspace, self._emit = config, context.environment.workspace, context.emit

    def run_turn(self, prompt: str, cancel: CancelToken) -> TurnFinished:
        files = self._config.files
        self._emit(TurnStarted(generate_id(), prompt))
        self._workspace.create_directory(cancel)
        self._workspace.write_files(files)
        self._workspace.edited_paths.update(files)
        self._emit(Notice(f"{self._config.canonical_spec} changed {format_count(len(files), 'file')}."))
        self._emit(finished := TurnFinished("end_turn"))
        return finished
