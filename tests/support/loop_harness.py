"""A harness that runs the real agent loop, tools and policy in a directory, with the test's approval callback."""

from workbench.agent.history import MessageHistory
from workbench.agent.loop import AgentLoop
from workbench.agent.turn import AgentTurn
from workbench.config.loader import load_settings
from workbench.core.approval import Decision
from workbench.core.cancellation import CancelToken
from workbench.core.events import CallFinished
from workbench.providers.client import Client
from workbench.session.project import Project
from workbench.session.session_options import SessionOptions
from workbench.session.tool_environment import open_tool_environment
from workbench.skills.registry import SkillRegistry


def make_edit_call(path, old_text, new_text):
    return "edit_file", {"path": path, "old_text": old_text, "new_text": new_text}


def make_write_call(path, content):
    return "write_file", {"path": path, "content": content}


def make_read_call(path):
    return "read_fragment", {"path": path}


def make_command_call(command, **arguments):
    return "run_command", {"command": command, **arguments}


class LoopHarness:
    def __init__(self, project, server, provider="openai", tools=(), flags=None, **loop):
        self.history, self.events, self.asked = MessageHistory(), [], []
        self.answer = lambda approval: Decision(approved=True)
        self.on_event = lambda event: None
        self.project = Project(project, load_settings(project, flags or {}))
        self.project.skills = SkillRegistry(include_builtin=False)
        self.tool_environment = open_tool_environment(self.project, SessionOptions(project, self.project.settings))
        self.client = Client(server.model(provider))
        self.loop = AgentLoop(
            self.client,
            [*self.tool_environment.build_tools(self.history), *tools],
            self.tool_environment.policy.evaluate_action,
            **loop,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.tool_environment.close()
        self.project.close()
        self.client.close()

    def send(self, prompt="go"):
        self.cancel = CancelToken()
        turn = AgentTurn(
            prompt, self.history, self._handle_event, self._approve, self.cancel, policy=self.tool_environment.policy
        )
        return self.loop.run(turn)

    def filter_events(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def results(self):
        """The `CallFinished` event of each tool call, in call order."""
        events_by_call_id = {event.call_id: event for event in self.filter_events(CallFinished)}
        return [
            events_by_call_id[call.id] for message in self.history.messages for call in getattr(message, "calls", ())
        ]

    @property
    def states(self):
        return [result.state for result in self.results]

    def _handle_event(self, event):
        self.events.append(event)
        self.on_event(event)

    def _approve(self, approval, cancel):
        self.asked.append(approval)
        return self.answer(approval)
