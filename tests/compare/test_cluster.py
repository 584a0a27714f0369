"""Suites on a real scheduler and two worker processes, which share only a TLS connection with the client."""

import json
import os
import signal
import subprocess
import threading
from contextlib import closing

import pytest
lazy import distributed

from tests.support.comparison_harness import ComparisonHarness, make_command_reply
from tests.support.dask_cluster import DaskCluster
from tests.support.model_server import ModelServer, Stall
from tests.support.session_harness import write_files
from tests.support.waiting import TIMEOUT_S, wait_until
from tests.support.worktree_harness import commit_files, run_git
from workbench.compare.cluster.client import remote_worker, worker_pool
from workbench.compare.cluster.client.connection import SchedulerConnection
from workbench.compare.suites import runner
from workbench.storage.suites import SuiteStore
from workbench.storage.usage import read_spending

WORKER_NAMES = ("one", "two")
FIX = make_command_reply("echo new > code.txt")
CERTIFICATE_OPTIONS = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key -out cert"


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    subprocess.run(["openssl", "req", *CERTIFICATE_OPTIONS.split()], cwd=directory, check=True, capture_output=True)
    files = {"CA_FILE": "cert"} | {
        f"{role}__{name.upper()}": name for role in ("SCHEDULER", "WORKER") for name in ("cert", "key")
    }
    variables = {f"DASK_DISTRIBUTED__COMM__TLS__{key}": str(directory / name) for key, name in files.items()}
    with ModelServer() as server, closing(DaskCluster(directory, **variables)) as cluster:
        cluster.server, cluster.workers = server, {}
        yield cluster


@pytest.fixture
def cluster(shared_cluster, sandbox):
    """Provide the shared cluster, after replacing any worker that a test has killed."""
    cluster, provider = shared_cluster, {"base_url": shared_cluster.server.url, "api_key_env": "LAB_KEY"}
    for name in set(WORKER_NAMES) - cluster.workers.keys():
        cluster.workers[name] = cluster.start_worker(name, {"providers": {"lab": provider}}, LAB_KEY=f"key-of-{name}")
    cluster.wait_for_workers(*WORKER_NAMES)
    cluster.server.requests.clear()
    files = {"ca-file": "cert", "client.cert": "cert", "client.key": "key"}
    with distributed.dask.config.set(
        {f"distributed.comm.tls.{key}": str(cluster.directory / name) for key, name in files.items()}
    ):
        yield cluster
    wait_until(lambda: not cluster.list_checkouts())


@pytest.fixture
def harness(shared_cluster, project, home, capsys, server):
    """Provide a client whose own definition of the provider has secrets, and the address of the unused `server`."""
    harness = ComparisonHarness(shared_cluster.server, project, home, capsys)
    settings = json.loads((home / "omd/config.yaml").read_text())
    provider = {"base_url": server.url, "api_key_command": "false CLIENT-ONLY", "headers": {"X-Team": "CLIENT-ONLY"}}
    write_files(home / "omd", {"config.yaml": json.dumps(settings | {"providers": {"lab": provider}})})
    commit_files(project, {"code.txt": "old\n"})
    write_files(project, {"tasks.yaml": "- {prompt: Fix it, check: grep -q new code.txt}"})
    harness.script(a=[FIX])
    return harness


def run_suite(harness, cluster, *arguments):
    return harness.compare("--tasks", "tasks.yaml", "--scheduler", cluster.address, *arguments)


def read_total_usd(database):
    return round(read_spending(database, None, 0.0)[0], 6)


def test_workers_use_their_own_keys_and_get_tracked_files(harness, cluster, project, server, database, monkeypatch):
    commit_files(project, {"large.bin": os.urandom(50_000).hex(), ".env": "A=CLIENT-ONLY", "id_rsa": "CLIENT-ONLY"})
    commit_files(project, {"code.txt": "new\n", "tests/hidden.sh": "grep -q new code.txt # HIDDEN-TEST"})
    base, solution = run_git(project, "rev-parse", "HEAD~", "HEAD").split()
    task = {"prompt": "Fix it", "base": base, "solution": solution, "tests": ["tests/hidden.sh"], "check": "sh {tests}"}
    write_files(project, {"tasks.yaml": json.dumps([task]), "untracked.txt": "CLIENT-ONLY"})
    barrier, received_files, sent_arguments = threading.Barrier(2), set(), []

    def search_for_the_solution(_):
        barrier.wait(TIMEOUT_S)
        for checkout in cluster.list_checkouts():
            received_files.update(run_git(checkout / "project", "ls-files").split())
        paths = f"{project} {cluster.directory} ."
        return make_command_reply(f"grep -rs 'HIDDEN-TES[T]' {paths}; git log --all --format=%s; git ls-files")

    def record_call(connection, address, function, *arguments, start_call=SchedulerConnection.start_call):
        sent_arguments.extend(arguments)
        return start_call(connection, address, function, *arguments)

    monkeypatch.setattr(SchedulerConnection, "start_call", record_call)
    harness.script(a=[search_for_the_solution, FIX])

    status, report = run_suite(harness, cluster, "--repeats", 2, "--with", "oracle", "--with", "noop")

    results = {candidate["spec"]: (candidate["passed"], candidate["runs"]) for candidate in report["contestants"]}
    assert (status, results) == (0, {"lab/a": (2, 2), "oracle": (2, 2), "noop": (0, 2)})
    keys = {request.headers["Authorization"] for request in cluster.server.requests}
    assert (keys, server.requests) == ({"Bearer key-of-one", "Bearer key-of-two"}, [])
    assert received_files == {"code.txt", "large.bin", "tests/hidden.sh"}
    assert harness.get_results("a")[0].split() == ["Base", "code.txt", "large.bin"]
    assert "CLIENT-ONLY" not in repr(sent_arguments)
    assert sum(len(chunk) > 50_000 for chunk in sent_arguments if isinstance(chunk, bytes)) == len(WORKER_NAMES)
    store = SuiteStore(database, project)
    (result,) = store.list_results()
    key = next(key for key, run in store.load_runs(result.id).items() if run.spec == "lab/a")
    details = store.load_run_details(result.id, key)
    assert (details.events[0].prompt, details.diffs[0].path, read_total_usd(database)) == ("Fix it", "code.txt", 0.06)


def test_the_budget_holds_across_workers(harness, cluster, database):
    status, report = run_suite(harness, cluster, "--repeats", 20, "--max-cost", "0.03")

    assert (status, report["complete"], len(cluster.server.requests), read_total_usd(database)) == (1, False, 3, 0.03)


def test_an_interrupt_stops_the_remote_runs(harness, cluster):
    def interrupt_client(_):
        os.kill(os.getpid(), signal.SIGINT)
        return Stall()

    harness.script(a=[interrupt_client])

    status, report = run_suite(harness, cluster)

    assert (status, report["runs"], cluster.server.hung_up.wait(TIMEOUT_S)) == (130, [], True)


def test_workers_that_cannot_run_the_suite_say_why(harness, cluster, monkeypatch):
    status, report = run_suite(harness, cluster, "--with", "claude")
    assert (status, "There is no API key for claude" in report["error"]) == (2, True)

    monkeypatch.setattr(remote_worker, "CLIENT_VERSION", "0.0.1")
    assert "this client has 0.0.1" in run_suite(harness, cluster)[1]["error"]

    monkeypatch.setattr(SchedulerConnection, "list_workers", lambda _: {"tcp://worker.invalid:1": 1})
    assert "needs TLS" in run_suite(harness, cluster)[1]["error"]

    monkeypatch.setattr(SchedulerConnection, "list_workers", lambda _: {})
    monkeypatch.setattr(worker_pool, "NO_WORKER_TIMEOUT_S", 0)
    assert "no usable worker" in run_suite(harness, cluster)[1]["error"]
    assert cluster.server.requests == []


def test_a_killed_workers_run_is_redone_and_its_spending_counts(harness, cluster, database, monkeypatch):
    def kill_the_first_worker(request):
        if len(cluster.workers) < len(WORKER_NAMES):
            return make_command_reply("true")
        cluster.workers.pop(request.headers["Authorization"].removeprefix("Bearer key-of-")).kill()
        return Stall()

    monkeypatch.setattr(runner, "OUTAGE_DELAYS_S", (0.0, 0.0))
    harness.script(a=[FIX, kill_the_first_worker])

    status, report = run_suite(harness, cluster)

    assert (status, [run["passed"] for run in report["runs"]]) == (0, [True])
    assert (len(cluster.server.requests), read_total_usd(database)) == (5, 0.05)
