"""A harness for comparisons: several mock models on one loopback server, each with its own script."""

import json
import signal
from contextlib import closing, contextmanager

from tests.support.model_server import Say
from tests.support.session_harness import write_files
from workbench.cli.main import run_cli
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.comparison import Comparison
from workbench.config.loader import load_settings
from workbench.session.session import Session
from workbench.session.session_options import SessionOptions

DONE = Say("Done.")


def make_write_reply(path, content):
    return Say(calls=[("write_file", {"path": str(path), "content": content})])


def make_read_reply(path):
    return Say(calls=[("read_fragment", {"path": str(path)})])


def make_command_reply(command):
    return Say(calls=[("run_command", {"command": command})])


class ComparisonHarness:
    def __init__(self, server, project, home, capsys=None):
        self.server, self.project, self._capsys = server, project, capsys
        self.copies = home / "omd" / "data" / "copies"
        self.scripts = {}
        server.default = self._get_next_step
        # A request with 100 input tokens costs $0.01 for model `a`, $0.02 for `b`, and so on.
        prices = {f"lab/{name}": {"input": 100 * n, "output": 0} for n, name in enumerate("abcdef", 1)}
        settings = {"provider": "lab", "model": "a", "providers": {"lab": {"base_url": server.url}}, "prices": prices}
        write_files(home / "omd", {"config.yaml": json.dumps(settings | {"skills": {"router": False}})})

    def script(self, **scripts):
        """Set the replies of each model, keyed by model name."""
        self.scripts = scripts

    @property
    def specs(self):
        return [f"lab/{name}" for name in self.scripts]

    def get_requests(self, name):
        return [request for request in self.server.requests if request["model"] == name]

    def get_results(self, name):
        return [message["content"] for message in self.get_requests(name)[-1]["messages"] if message["role"] == "tool"]

    def run_cli(self, *arguments):
        """Run the command line with `arguments` in this process. Return the exit status and the captured output."""
        handlers = {name: signal.getsignal(name) for name in (signal.SIGINT, signal.SIGTERM)}
        try:
            return run_cli(["-C", str(self.project), *map(str, arguments)]), self._capsys.readouterr()
        finally:
            for name, handler in handlers.items():
                signal.signal(name, handler)

    def compare(self, *arguments):
        """Run `omd-tui compare` on the scripted models. Return the exit status and the parsed JSON report."""
        candidate_flags = [word for spec in self.specs for word in ("--with", spec)]
        status, output = self.run_cli("compare", *arguments, *candidate_flags, "--output-format", "json")
        return status, json.loads(output.out)

    @contextmanager
    def open_session(self, **options):
        session_options = SessionOptions(self.project, load_settings(self.project), is_interactive=False, **options)
        with closing(Session(session_options, lambda _: None)) as session:
            yield session

    @contextmanager
    def run_comparison(self, check=None):
        """Run a comparison of the scripted models with `check`, and yield it once every candidate has finished."""
        with (
            self.open_session() as session,
            closing(Comparison(session, resolve_candidates(session, self.specs, 1), check)) as comparison,
        ):
            comparison.start("Do it.")
            comparison.wait_for_candidates()
            yield comparison

    def _get_next_step(self, request):
        steps = self.scripts.get(request["model"], [])
        step_index = sum(message["role"] == "assistant" for message in request["messages"])
        step = steps[step_index] if step_index < len(steps) else DONE
        return step(request) if callable(step) else step
