"""A comparison, from the first prompt to the selection of a winner."""

import math
import random
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import closing

from workbench.agent.thread_pools import RUN_POOL
from workbench.compare.baseline import Baseline
from workbench.compare.candidate import CandidateRun
from workbench.compare.check import CheckResult, CheckSpec, ensure_check_allowed
from workbench.compare.driver import CandidateConfig
from workbench.compare.shared_context import ComparisonContext
from workbench.compare.suites.references import ReferenceConfig
from workbench.core.diffs import FileDiff
from workbench.core.errors import ConfigError
from workbench.core.events import Notice
from workbench.core.messages import Message
from workbench.session.session import SHUTDOWN_TIMEOUT_S, Session
from workbench.storage.comparisons import ComparisonRecord, record_runs
from workbench.storage.database import StorageError
from workbench.workspace.changes.file_change import FileChange


class Comparison:
    """A set of candidates that get the same prompts. Nothing runs until `start`. Blind mode shuffles them and hides
    their names.
    """

    def __init__(
        self,
        session: Session,
        configs: Sequence[CandidateConfig],
        check: CheckSpec | None = None,
        messages: Sequence[Message] = (),
        blind: bool = False,
    ) -> None:
        if any(isinstance(config, ReferenceConfig) for config in configs):
            raise ConfigError("oracle and noop are candidates only in a suite. Use them with --tasks.")
        if check:
            ensure_check_allowed(session, check)
        self.session, self.check, self.is_blind = session, check, blind
        self.prompts: list[str] = []
        self.winner: CandidateRun | None = None
        self.context = ComparisonContext(session, configs)
        self.baseline = Baseline(self.context, check) if check else None
        ordered = random.sample(configs, len(configs)) if blind else configs
        self.candidates = [
            CandidateRun(self.context, config, name, messages)
            for config, name in zip(ordered, _iter_unique_names(ordered), strict=True)
        ]
        self._futures: list[Future[None]] = []
        self._record_lock = threading.Lock()

    @property
    def is_active(self) -> bool:
        return any(candidate.is_active for candidate in self.candidates)

    @property
    def best_candidate(self) -> CandidateRun | None:
        """The highest-ranked candidate that succeeded, or None."""
        successful = (candidate for candidate in self.candidates if candidate.succeeded)
        return min(successful, key=self._compute_rank, default=None)

    def get_display_name(self, candidate: CandidateRun) -> str:
        return f"Model {'ABCDEF'[self.candidates.index(candidate)]}" if self.is_blind else candidate.name

    def start(self, prompt: str) -> None:
        """Send `prompt`, the first or a follow-up, to all candidates. Raise ConfigError if one is running or has
        won.
        """
        if self.winner:
            raise ConfigError(f"{self.winner.name} was kept. Continue its conversation in the Work tab.")
        if self.prompts and self.is_active:
            raise ConfigError("Wait until every candidate has finished, or cancel them.")
        self.prompts.append(prompt)
        self.context.budget.clear_denials()
        for candidate in self.candidates:
            candidate.reset_for_run()
        self._futures = [RUN_POOL.submit(self._run_candidate, candidate, prompt) for candidate in self.candidates]
        if self.baseline and self.baseline.check.run_if_unchanged:  # otherwise it starts with the first copy
            self.baseline.start()

    def wait_for_candidates(self) -> None:
        for run in self._futures:
            run.result()

    def cancel(self) -> None:
        for candidate in self.candidates:
            candidate.cancel()
        if self.baseline:
            self.baseline.cancel()

    def diff_candidates(self, first: CandidateRun, second: CandidateRun) -> list[FileDiff]:
        """Return the diffs that transform the files of `first` into those of `second`."""
        paths = sorted({*first.changes, *second.changes})
        differences = (FileChange(path, first.get_file(path), second.get_file(path)) for path in paths)
        is_secret, root = self.session.tool_environment.policy.should_hide_path, self.session.root
        return [
            change.to_diff(is_secret(root / change.path)) for change in differences if change.before != change.after
        ]

    def select_winner(self, winner: CandidateRun) -> None:
        self.winner, self.is_blind = winner, False
        self._save_results(winner)
        self.cancel()  # stop the other candidates, so that they incur no further cost

    def close(self) -> None:
        self.cancel()
        with closing(self.context):
            wait(self._futures, SHUTDOWN_TIMEOUT_S)
            if self.baseline:
                self.baseline.close()
            for candidate in self.candidates:
                candidate.close()

    def _compute_rank(self, candidate: CandidateRun) -> tuple[bool, bool, float, float]:
        """Return the sort key of `candidate`; lower is better.

        If the check passed before any change, a stray new file passes it too, so only adding files ranks last.
        """
        passed_before = bool(self.baseline and self.baseline.passed)
        only_added_files = all(change.before is None for change in candidate.changes.values())
        cost_usd = math.inf if candidate.cost_usd is None else candidate.cost_usd
        return passed_before and only_added_files, bool(candidate.changed_tests), cost_usd, candidate.elapsed_s

    def _run_candidate(self, candidate: CandidateRun, prompt: str) -> None:
        candidate.run(prompt, self.baseline)
        if self.check and not self.is_active and any(other.changes for other in self.candidates):
            for unchanged in (other for other in self.candidates if other.phase == "done" and not other.check_result):
                unchanged.check_result = CheckResult(False, "not run: no changes")
                unchanged.on_change()
        self._save_results(candidate)

    def _save_results(self, latest: CandidateRun) -> None:
        try:
            with self._record_lock:
                record_results(self.session, self.context.id, self.candidates, self.winner)
        except StorageError as error:
            latest.listener(Notice(str(error), "warning"))


def record_results(
    session: Session, comparison_id: str, candidates: Iterable[CandidateRun], winner: CandidateRun | None = None
) -> None:
    """Save the results of `candidates` for the model statistics. Omit runs that the user or the budget stopped,
    except `winner`.
    """
    runs = [
        ComparisonRecord(
            candidate.config.canonical_spec,
            candidate.succeeded,
            candidate is winner,
            candidate.cost_usd,
            candidate.elapsed_s,
        )
        for candidate in candidates
        if candidate is winner
        or (not candidate.is_active and candidate.finish_event.reason not in ("cancelled", "budget"))
    ]
    record_runs(session.database, session.root, comparison_id, runs)


def _iter_unique_names(configs: Sequence[CandidateConfig]) -> Iterable[str]:
    seen: Counter[str] = Counter()
    for config in configs:
        seen[config.canonical_spec] += 1
        yield config.canonical_spec + (f" ({seen[config.canonical_spec]})" if seen[config.canonical_spec] > 1 else "")
