"""A harness that sends requests through a client, as the agent loop does, and records the events."""

from workbench.core.cancellation import CancelToken
from workbench.core.events import RequestFinished, RequestStarted
from workbench.core.messages import ToolResult, UserMessage
from workbench.core.request import ModelRequest, ToolSpec

READ = ToolSpec(
    "read_file", "Read a file", {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
)


class ClientHarness:
    def __init__(self, client, history=None):
        self.client = client
        self.history = history or [UserMessage("Read a.py")]
        self.events = []
        self.cancel = CancelToken()
        self.on_event = lambda event: None

    def ask(self, system="Be brief.", tools=(READ,), **options):
        """Send one request and return the reply. Append the reply to the history, with a result for each tool call."""
        try:
            reply = self.client.send_request(
                ModelRequest(system, list(self.history), tools, **options), self._emit, self.cancel
            )
        finally:
            assert [event.id for event in self.filter_events(RequestStarted)] == [
                event.id for event in self.filter_events(RequestFinished)
            ]
        self.history += [reply.message, *(ToolResult(call.id, "print(1)") for call in reply.message.calls)]
        return reply

    def filter_events(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def _emit(self, event):
        self.events.append(event)
        self.on_event(event)
