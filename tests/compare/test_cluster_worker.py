"""A worker's side of a suite, in this process."""

import threading
from contextlib import closing

import pytest

from tests.support.waiting import TIMEOUT_S
from tests.support.worktree_harness import commit_files
from workbench.compare.cluster.client.exported_repository import ExportedRepository
from workbench.compare.cluster.messages import SuiteSetup
from workbench.compare.cluster.worker import suite as suite_module
from workbench.compare.cluster.worker.suite import WorkerSuite
from workbench.config.schema import BudgetSettings
from workbench.core.errors import ConfigError


@pytest.fixture
def open_suite(harness, project):
    """Provide a function that sends the project to a new `WorkerSuite` for `spec`, and returns the suite."""
    commit_files(project, {"a.txt": "a"})

    def open_suite(spec):
        with closing(ExportedRepository(project, lambda _: False)) as repository:
            commit = repository.working_tree_commit
            setup = SuiteSetup([spec], (), ["client-only"], {}, BudgetSettings(), repository.object_format, commit)
            suite = WorkerSuite(setup, lambda: None)
            for chunk in repository.iter_pack_chunks(repository.list_objects(commit)):
                suite.receive_pack_chunk(chunk)
        suite.import_pack()
        return suite

    return open_suite


def test_a_worker_without_a_sandbox_refuses(open_suite, no_sandbox):
    with closing(open_suite("noop")) as suite, pytest.raises(ConfigError, match="no Linux sandbox"):
        suite.open_project()


def test_a_provider_that_only_the_client_defines_is_not_sent_to_the_default_one(open_suite, sandbox):
    with closing(open_suite("client-only/a")) as suite, pytest.raises(ConfigError, match="needs a base_url"):
        suite.open_project()


def test_a_worker_ends_a_suite_whose_client_is_silent(monkeypatch):
    monkeypatch.setattr(suite_module, "CLIENT_TIMEOUT_S", 0)
    closed = threading.Event()

    WorkerSuite(SuiteSetup([], (), [], {}, BudgetSettings(), "sha1", ""), closed.set)

    assert closed.wait(TIMEOUT_S)
