"""The demo benchmark's scripted models. Each task's hidden tests decide whether a model's edit passes."""

import dataclasses
import sys
from functools import partial
from typing import NamedTuple, Self

from workbench.compare.driver import CandidateConfig
from workbench.compare.mining.miner import MiningOptions
from workbench.compare.model_driver import ModelConfig
from workbench.core.errors import WorkbenchError
from workbench.core.messages import AssistantMessage, UserMessage
from workbench.core.request import ModelRequest
from workbench.demo.checkout_bugs import CHECKOUT_BUGS
from workbench.demo.history import ensure_sample_history
from workbench.demo.sample_project import find_python_command
from workbench.providers.client import Client
from workbench.providers.model import Price
from workbench.providers.scripted import Say, scripted_client
from workbench.session.session import Session


class _Script(NamedTuple):
    tokens_per_s: float
    price: Price  # fictional
    solved_bugs: range  # indexes in `CHECKOUT_BUGS`; it gives the others their wrong fix


_SCRIPTS = {
    "careful": _Script(90, Price(input=3, output=15), range(len(CHECKOUT_BUGS))),
    "hasty": _Script(180, Price(input=1.5, output=6), range(1, 5, 3)),
    "thrifty": _Script(140, Price(input=0.2, output=1), range(3, 4)),
}
_NO_SANDBOX_MESSAGE = (
    "A benchmark hides its solutions with the Linux sandbox, which is not available here. "
    "Press F6 for a comparison on one task, which works without it."
)
BENCHMARK_SPECS = [f"scripted/{name}" for name in _SCRIPTS]


class _ScriptedConfig(ModelConfig):
    def clone(self) -> Self:
        return dataclasses.replace(self, client=_create_client(self.model.name))


def prepare_demo_mining(session: Session) -> MiningOptions:
    """Create the sample project's history, and return the options that mine it."""
    if sys.platform != "linux" or not session.tool_environment.shell.get_sandbox_status().available:
        raise WorkbenchError(_NO_SANDBOX_MESSAGE)
    ensure_sample_history(session.root)
    check = f"{find_python_command()} -B -m unittest {{tests}}"
    return MiningOptions(check, len(CHECKOUT_BUGS), repeats=1, finds_regressions=False)


def create_benchmark_candidates() -> list[CandidateConfig]:
    return [_ScriptedConfig(client.model.spec, client) for client in map(_create_client, _SCRIPTS)]


def _create_client(name: str) -> Client:
    script = _SCRIPTS[name]
    return scripted_client(partial(_choose_reply, script), script.tokens_per_s, name, script.price)


def _choose_reply(script: _Script, request: ModelRequest) -> Say:
    prompt = "\n".join(message.text for message in request.messages if isinstance(message, UserMessage))
    index = next((index for index, bug in enumerate(CHECKOUT_BUGS) if bug.subject in prompt), None)
    if index is None:
        return Say("My script has no answer to this task.")
    bug, reply_count = CHECKOUT_BUGS[index], sum(isinstance(message, AssistantMessage) for message in request.messages)
    new_code = bug.fixed_code if index in script.solved_bugs else bug.wrong_code
    if reply_count == 0:
        return Say("I'll read the checkout code.", [("read_fragment", {"path": "checkout.py"})])
    if reply_count == 1:
        edit = {"path": "checkout.py", "old_text": f"return {bug.buggy_code}\n", "new_text": f"return {new_code}\n"}
        return Say(f"The bug is in `{bug.function_name}`.", [("edit_file", edit)])
    return Say(f"`{bug.function_name}` now returns `{new_code}`.")
