"""Optional sets of tools. A disabled pack is not imported."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

from workbench import packs
from workbench.agent.turn import AgentTurn
from workbench.config.loader import Settings
from workbench.config.schema import STABILITY_KEY_VARIABLE, STORAGE_SECRET_VARIABLE
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError
from workbench.core.events import RequestFinished, RequestStarted
from workbench.core.redaction import register_credential
from workbench.core.request import CostEstimate
from workbench.core.text import generate_id
from workbench.core.tool import Tool
from workbench.core.usage import RequestMetrics
from workbench.providers.vendors import read_first_variable
from workbench.session.extensions.extension import SessionExtension
from workbench.session.tool_environment import ToolEnvironment
lazy from workbench.packs.file_access import GuardedFileAccess

_REQUEST_PURPOSE = "media"


class PacksExtension(SessionExtension):
    """Adds the tools and skills of the enabled packs, and bills their paid requests to the turn."""

    _turn: AgentTurn
    DESCRIPTIONS = {
        "osmo": "Check, submit and follow NVIDIA OSMO workflows",
        "media": "Generate images and video with Stability, Gemini and Veo",
    }

    def __init__(self, environment: ToolEnvironment, get_settings: Callable[[], Settings]) -> None:
        self._environment = environment
        self._get_settings = get_settings
        self.enabled_packs: set[str] = set()
        self._tools: dict[str, list[Tool]] = {}
        # Registering the key also removes it from every command's environment.
        register_credential(read_first_variable([STABILITY_KEY_VARIABLE]))
        for name in get_settings().packs:
            self.set_pack_enabled(name.lower(), True)

    def set_pack_enabled(self, name: str, is_enabled: bool) -> None:
        """Enable or disable the pack `name` from the next turn on. The choice is not saved."""
        if name not in self.DESCRIPTIONS:
            raise ConfigError(f"There is no pack {name!r}. Choose from: {', '.join(self.DESCRIPTIONS)}.")
        self.enabled_packs = self.enabled_packs | {name} if is_enabled else self.enabled_packs - {name}
        self._environment.project.skills.set_builtin_directory(
            Path(packs.__file__).parent / name / "skills", is_enabled
        )
        if is_enabled and name == "media":  # while the pack is off, the user's commands may need this variable
            register_credential(read_first_variable([STORAGE_SECRET_VARIABLE]))

    def get_tools(self) -> Sequence[Tool]:
        return [tool for name in sorted(self.enabled_packs) for tool in self.get_pack_tools(name)]

    def get_pack_tools(self, name: str) -> list[Tool]:
        if name not in self._tools:
            files = GuardedFileAccess(self._environment.workspace, self._environment.policy)
            pack = import_module(f"workbench.packs.{name}.pack")
            self._tools[name] = pack.create_pack_tools(files, self._get_settings(), self._record_usage)
        return self._tools[name]

    def before_turn(self, turn: AgentTurn) -> None:
        if not turn.is_subagent:
            self._turn = turn

    @contextmanager
    def _record_usage(self, meter: RequestMetrics, cancel: CancelToken) -> Iterator[Callable[[], None]]:
        """Reserve the cost in `meter` for the duration of the block, and yield a function that records the charge."""
        turn, guard = self._turn, self._turn.spending_guard
        estimate = CostEstimate(f"{meter.provider}/{meter.model}", _REQUEST_PURPOSE, meter.cost_usd, per_token=False)
        with guard(estimate, turn.emit, cancel) if guard else nullcontext(turn.emit) as emit:

            def record_charge() -> None:
                emit(started := RequestStarted(generate_id(), meter.provider, meter.model, _REQUEST_PURPOSE))
                emit(RequestFinished(started.id, "end_turn", meter, purpose=_REQUEST_PURPOSE))

            yield record_charge
