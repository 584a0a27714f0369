"""Finds an agent's definition and its program."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import asdict, replace

from workbench.compare.agents.builtin import BUILTIN_AGENTS
from workbench.config.loader import Settings
from workbench.config.schema import AgentSettings
from workbench.core.errors import ConfigError
from workbench.system.process_environment import find_executable

AGENT_PREFIX = "agent:"


def list_agent_names(settings: Settings) -> list[str]:
    return sorted({*BUILTIN_AGENTS, *settings.agents})


def load_definition(settings: Settings, name: str) -> AgentSettings:
    """Return the built-in definition `name` with the fields that `settings` sets. Raise ConfigError if it has none."""
    builtin = BUILTIN_AGENTS.get(name, AgentSettings())
    custom = settings.agents.get(name, AgentSettings())
    fields = {
        key: value for key, value in asdict(custom).items() if settings.find_origin("agents", name, key) != "default"
    }
    merged = {"env": builtin.env | custom.env, "settings_files": builtin.settings_files | custom.settings_files}
    added = {key: (*getattr(builtin, key), *getattr(custom, key)) for key in ("hosts", "pass_env")}
    definition = replace(builtin, **fields | merged | added)
    if definition.command:
        return definition
    if any(entry.key[:2] == ("agents", name) for entry in settings.untrusted_entries):
        raise ConfigError(f"This project defines the agent {name}, but is not trusted. Run `omd-tui trust`.")
    if name in settings.agents:
        raise ConfigError(f"Set agents.{name}.command to the agent's program.")
    raise ConfigError(
        f"There is no agent named {name!r}. Choose from {', '.join(list_agent_names(settings))}, "
        "or define one under `agents` in your settings."
    )


def find_program(name: str, definition: AgentSettings, root: Path) -> Path:
    """Return the absolute path of the program of the agent `name`. Raise ConfigError if it is not installed."""
    command = os.path.expanduser(definition.command)
    if not (program := find_executable(str(root / command) if os.sep in command else command, root)):
        problem = "is not an executable file" if os.sep in command else "is not on PATH"
        raise ConfigError(f"The program {command} {problem}. Install it, or set agents.{name}.command to its path.")
    return Path(program).absolute()


def iter_installed_agents(settings: Settings, root: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name and program of each agent that is installed."""
    for name in list_agent_names(settings):
        try:
            yield name, find_program(name, load_definition(settings, name), root)
        except ConfigError:
            continue
