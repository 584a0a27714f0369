import json
import sys
from pathlib import Path

from tests.support.app_harness import make_session_options
from tests.support.model_server import Say
from tests.support.settings import write_settings
from workbench.core.events import CallFinished, Notice
from workbench.session.extensions.mcp_servers import McpExtension
from workbench.session.session import Session

NONCONFORMING_SERVER_PATH = str(Path(__file__).with_name("nonconforming_server.py"))


def make_nonconforming_server(kind="usual", **overrides):
    return {"command": sys.executable, "args": ["-IS", NONCONFORMING_SERVER_PATH, kind], **overrides}


def make_sdk_server(instruction_chars=0, extra_tool_count=0, *arguments, **overrides):
    script = str(Path(__file__).with_name("sdk_server.py"))
    arguments = [script, str(instruction_chars), str(extra_tool_count), *arguments]
    return {"command": sys.executable, "args": arguments, **overrides}


def set_servers(**servers):
    write_settings(json.dumps({"mcp_servers": servers}))


class McpHarness:
    """A real session, non-interactive by default, that allows every tool unless `flags` override that."""

    def __init__(self, project, model, flags=None, is_interactive=False):
        self.events, self.model = [], model
        flags = {"permissions.allow": ["*"], "skills.router": False} | (flags or {})
        self.session = Session(
            make_session_options(project, model, flags, is_interactive=is_interactive), self.events.append
        )
        self.mcp = self.session.get_extension(McpExtension)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.session.close()

    @property
    def notices(self):
        return "\n".join(event.text for event in self.events if isinstance(event, Notice))

    @property
    def tool_names(self):
        return [tool.name for tool in self.mcp.get_tools()]

    def send_prompt(self, prompt, *steps):
        self.model.script(*steps, Say("Done."))
        return self.session.start_turn(prompt).result(30)

    def call_tool(self, tool, /, **arguments):
        assert self.send_prompt("go", Say(calls=[(tool, arguments)])).reason == "end_turn"
        return [event for event in self.events if isinstance(event, CallFinished)][-1]
