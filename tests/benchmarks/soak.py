"""A leak test: `python -m tests.benchmarks.soak [MINUTES]` runs every kind of turn repeatedly in one session.

It needs Linux. The mock model runs in the same process, so a connection that is left open shows as a thread too.
"""

import gc
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.loop_harness import make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Disconnect, ModelServer, Say, Stall, Status
from tests.support.session_harness import SessionHarness, write_files
from tests.tools.mcp.support import make_nonconforming_server
from workbench.agent.system_prompt import SUBAGENT_PROMPT
from workbench.core.approval import Decision, PermissionMode
from workbench.core.events import CallFinished, CallStarted
from workbench.session import internal_turns
from workbench.session.extensions.mcp_servers import McpExtension
from workbench.session.model_resolution import make_client

CPU_FRACTION = 0.3
REPORT_COUNT = 10
FILES = {"AGENTS.md": "Be brief.\n", "a.py": "x = 0\n", "long.txt": "A line of some length, to fill a window.\n" * 900}


class ResourceUsage(NamedTuple):
    """A sample of this process's resource usage."""

    threads: int  # excluding thread pool workers, whose number is bounded
    workers: int
    descriptors: int
    children: int
    objects: int
    resident_mb: int


class SoakWorkloads:
    """The session workloads. Each public method is one workload."""

    def __init__(self, harness):
        self._harness, self._session, self._server = harness, harness.session, harness.server
        self._server.default = self._select_reply
        self._steps = []

    def read_files(self):
        search = ("search_text", {"pattern": "length"})
        self._run_turn(
            "review @a.py",
            Say(calls=[make_read_call("a.py"), make_read_call("long.txt"), search, ("find_files", {"pattern": "*"})]),
        )

    def edit_and_undo(self):
        self._run_turn(
            "edit", Say(calls=[make_edit_call("a.py", "x = 0", "x = (1"), make_write_call("new/b.py", "y = 1\n")])
        )
        self._harness.undo()

    def run_commands(self):
        # AUTO runs the command in the sandbox, if there is one. EDITS runs it as a trial.
        for mode in (PermissionMode.AUTO, PermissionMode.EDITS):
            self._session.tool_environment.policy.mode = mode
            self._run_turn("run", Say(calls=[make_command_call("seq 20000; date > stamp; sleep 600 &")]))
        self._session.start_internal_turn("!ls", internal_turns.run_user_command, "ls").result()

    def start_and_stop_job(self):
        self._run_turn("start", Say(calls=[("run_command", {"command": "sleep 600", "background": True})]))
        self._run_turn(
            "stop", Say(calls=[("stop_job", {"job": self._session.tool_environment.shell.jobs.list_jobs()[-1].id})])
        )

    def run_subagents(self):
        self._run_turn(
            "share", Say(calls=[("delegate", {"task": "look", "model": model}) for model in (None, "small")])
        )

    def call_mcp_tool(self):
        self._run_turn("see @s:memo://today", Say(calls=[("mcp__s__look", {})]))

    def cancel_turns(self):
        self._harness.on_event = lambda event: isinstance(event, CallStarted) and self._cancel_soon()
        self._run_turn("wait", Say(calls=[make_command_call("sleep 600")]), expected_reason="cancelled")
        self._harness.on_event = lambda event: None
        self._run_turn("wait", lambda: self._cancel_soon() or Stall(Say("Hm")), expected_reason="cancelled")
        self._harness.answer = lambda approval: self._cancel_soon()
        self._session.tool_environment.policy.mode = PermissionMode.ASK
        self._run_turn("wait", Say(calls=[make_command_call("touch never")]), expected_reason="cancelled")
        self._session.tool_environment.policy.mode = PermissionMode.EDITS
        self._harness.answer = lambda approval: Decision(approved=True)

    def trigger_provider_errors(self):
        self._run_turn("retry", Status(529, headers={"Retry-After": "0"}), Disconnect(Say("Half")))
        self._run_turn("fail", Status(401), expected_reason="error")

    def compact_conversation(self):
        self._session.start_internal_turn("/compact", internal_turns.compact_conversation, "").result()

    def switch_model(self):
        self._session.switch_client(make_client(self._session.settings), self._session.settings)

    def start_conversation(self):
        answer, self._harness.answer = self._harness.answer, lambda approval: None  # ignore replayed approvals
        for resume in (self._session.conversation.fork(), None):
            self._harness.reopen_session(resume)
        self._session = self._harness.session
        self._harness.answer = answer

    def _run_turn(self, prompt, *steps, expected_reason="end_turn"):
        self._steps = list(steps)
        finished = self._harness.send(prompt)
        failed = [call for call in self._harness.filter_events(CallFinished) if call.state in ("failed", "denied")]
        assert finished.reason == expected_reason and not failed, (prompt, finished, failed)
        self._harness.events.clear()
        self._server.requests.clear()

    def _select_reply(self, request):
        if "tools" not in request:  # the router or the summariser
            return Say('["code-reviewer"]')
        if SUBAGENT_PROMPT in request["messages"][0]["content"]:
            return Say("Seen.") if request["messages"][-1]["role"] == "tool" else Say(calls=[make_read_call("a.py")])
        step = self._steps.pop(0) if self._steps else Say("Done.")
        return step() if callable(step) else step

    def _cancel_soon(self):
        threading.Timer(0.05, self._session.cancel_turn).start()


def measure_resources():
    time.sleep(0.5)  # lets the mock server's threads detect closed connections and exit
    gc.collect()
    objects = len(gc.get_objects()) + gc.get_freeze_count()
    names = Counter(thread.name.startswith(("run_", "tool_")) for thread in threading.enumerate())
    children = sum(len(file.read_text().split()) for file in Path("/proc/self/task").glob("*/children"))
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return ResourceUsage(
        names[False], names[True], len(list(Path("/proc/self/fd").iterdir())), children, objects, resident >> 20
    )


def compute_sleep_s(start):
    """Return the seconds to sleep so that CPU usage since `start` stays at `CPU_FRACTION` of one core."""
    return max(0, sum(os.times()[:4]) / CPU_FRACTION - (time.monotonic() - start))


def run_soak_test(harness, seconds):
    workloads = SoakWorkloads(harness)
    steps = [getattr(workloads, name) for name in vars(SoakWorkloads) if not name.startswith("_")]
    start, round_count, report_count = time.monotonic(), 0, 0
    while report_count <= REPORT_COUNT:
        for step in steps:
            step()
            time.sleep(compute_sleep_s(start))
        round_count += 1
        if (elapsed := time.monotonic() - start) >= report_count * seconds / REPORT_COUNT:
            report_count += 1
            print(f"{elapsed:5.0f} s, {round_count:4} rounds: {measure_resources()}", flush=True)


@contextmanager
def open_environment():
    """Yield a temporary project and a mock server, in a minimal environment. Print resource usage before and after."""
    with tempfile.TemporaryDirectory(prefix="omd-soak-") as scratch, ModelServer() as server:
        project, home = Path(scratch, "project").resolve(), Path(scratch, "home")
        write_files(project, FILES)
        home.mkdir()
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(PATH=path, HOME=str(home), OMD_HOME=str(home / "omd"), OPENAI_API_KEY="dummy-key")
        os.environ.update(PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring")
        print(f"before the session: {measure_resources()}")
        yield project, server
        print(f"after the session: {measure_resources()}")


def main(minutes=10):
    hooks = {"note": {"on": "after_tool", "tools": "edit_file", "command": "true"}}
    with (
        open_environment() as (project, server),
        SessionHarness(
            project, server, skills={"router": True}, hooks=hooks, mcp_servers={"s": make_nonconforming_server()}
        ) as harness,
    ):
        harness.session.get_extension(McpExtension).servers["s"].startup_finished.wait()
        run_soak_test(harness, float(minutes) * 60)


if __name__ == "__main__":
    main(*sys.argv[1:])
