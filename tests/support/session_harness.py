"""A harness that runs a real `Session` in a directory, without the UI."""

import json

from msgspec.structs import replace

from tests.support.app_harness import make_session_options
from tests.support.model_server import Say
from tests.support.waiting import TIMEOUT_S
from workbench.core.approval import Decision
from workbench.core.events import ApprovalRequested, CallFinished, Notice
from workbench.session.session import Session
from workbench.session.undo import UNDO, execute_restore


class SessionHarness:
    def __init__(self, project, server, resume=None, **flags):
        self.server, self.events = server, []
        self.answer = lambda approval: Decision(approved=True)
        self.on_event = lambda event: None
        self.session = None
        flags = {"mode": "edits", "skills": {"router": False}} | flags
        self.session = Session(make_session_options(project, server, flags, resume=resume), self._handle_event)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.session.close()

    def send(self, prompt="go"):
        return self.session.start_turn(prompt).result(TIMEOUT_S * 2)

    def run_tool_calls(self, *replies):
        """Run one turn in which each of `replies` is a list of tool calls. Return the result text of each call."""
        start = len(self.events)
        self.server.script(*(Say(calls=calls) for calls in replies), Say("Done."))
        finished = self.send()
        assert finished.reason == "end_turn", finished
        return [event.result for event in self.events[start:] if isinstance(event, CallFinished)]

    def reopen_session(self, resume=None):
        """Close the session, and open one for the conversation `resume` or for a new one."""
        self.session.close()
        self.session = Session(replace(self.session.options, resume=resume), self._handle_event)

    def undo(self):
        execute_restore(UNDO, self.session.journal.plan_undo(), self.session.conversation)

    def filter_events(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def notices(self):
        return "\n".join(notice.text for notice in self.filter_events(Notice))

    @property
    def last_request(self):
        return json.dumps(self.server.requests[-1], ensure_ascii=False)

    def _handle_event(self, event):
        self.events.append(event)
        self.on_event(event)
        if self.session and isinstance(event, ApprovalRequested) and (decision := self.answer(event.approval)):
            self.session.approvals.submit_decision(event.approval.id, decision)


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
