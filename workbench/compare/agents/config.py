"""Resolves `agent:NAME[/MODEL][@effort]`, before anything starts."""

from dataclasses import dataclass

from workbench.compare.agents.access import compute_access
from workbench.compare.agents.definitions import AGENT_PREFIX, find_program, load_definition
from workbench.compare.agents.driver import AgentDriver
from workbench.compare.agents.home import find_login_files, read_settings_files
from workbench.compare.agents.process import AgentProgram
from workbench.compare.agents.spending import format_unpriced_error
from workbench.compare.driver import CandidateConfig, Driver, DriverContext
from workbench.compare.model_driver import CandidateSpec
from workbench.config.schema import AgentSettings, BudgetSettings
from workbench.core.approval import PermissionMode
from workbench.core.errors import ConfigError
from workbench.session.session import Session


@dataclass(frozen=True)
class AgentConfig(CandidateConfig):
    program: AgentProgram

    @property
    def canonical_spec(self) -> str:
        program = self.program
        name = f"{program.name}/{program.model}".removesuffix("/")
        return str(CandidateSpec(AGENT_PREFIX + name, effort=program.effort))

    def open_driver(self, context: DriverContext) -> Driver:
        return AgentDriver(self.program, context)


def resolve_agent(session: Session, spec: str, parsed_spec: CandidateSpec) -> AgentConfig:
    """Return the config of the agent that `spec` names. Raise ConfigError if it cannot run in `session`."""
    name, _, model = parsed_spec.model[len(AGENT_PREFIX) :].strip().partition("/")
    name = name.lower()
    definition = load_definition(session.settings, name)
    if parsed_spec.skill:
        raise ConfigError("Another agent cannot be given an omd-tui skill.")
    for option, value, arguments in (
        ("model", model, definition.model_args),
        ("effort", parsed_spec.effort, definition.effort_args),
    ):
        if value and not arguments:
            raise ConfigError(f"To choose its {option}, set agents.{name}.{option}_args.")
    path = find_program(name, definition, session.root)
    _ensure_agent_allowed(session, name, definition)
    documents = read_settings_files(definition)
    access = compute_access(definition, documents, model)
    login_files = find_login_files(definition)
    return AgentConfig(
        spec, AgentProgram(name, definition, path, model, parsed_spec.effort, login_files, documents, access)
    )


def _ensure_agent_allowed(session: Session, name: str, definition: AgentSettings) -> None:
    status = session.tool_environment.shell.get_sandbox_status()
    if not status.available:
        raise ConfigError(f"Another agent runs only in the sandbox, and there is none: {status.detail}")
    if not status.supports_trials:
        raise ConfigError("Another agent runs only in the Linux sandbox, which can restrict it to its vendor's hosts.")
    if session.tool_environment.policy.mode == PermissionMode.PLAN:
        raise ConfigError("Plan mode cannot be enforced for another agent. Choose another mode.")
    if session.settings.budget != BudgetSettings() and not (definition.reports_cost or definition.allow_unpriced):
        raise ConfigError(format_unpriced_error(name))
