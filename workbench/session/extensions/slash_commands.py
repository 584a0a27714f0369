"""Finds and expands the slash commands that extensions define."""

import re
from collections.abc import Sequence
from typing import Protocol

from workbench.core.cancellation import CancelToken
from workbench.session.extensions.extension import CommandSpec, SessionExtension
from workbench.skills.registry import SkillRegistry
from workbench.skills.skill import normalize_name

_COMMAND_PATTERN = re.compile(r"/([^\s/]+)(?:\s+(.*))?", re.DOTALL)


class CommandSources(Protocol):
    """The extensions that define slash commands, and the skills whose names take precedence over them."""

    @property
    def extensions(self) -> Sequence[SessionExtension]: ...

    @property
    def skills(self) -> SkillRegistry: ...


def list_extension_commands(sources: CommandSources) -> list[CommandSpec]:
    """Return the extensions' commands, except those with the name of a skill. This reads from the disk."""
    commands = [command for extension in sources.extensions for command in extension.get_commands()]
    skill_names = {skill.command_name for skill in sources.skills.list_user_invocable()} if commands else set()
    return [command for command in commands if normalize_name(command.name) not in skill_names]


def find_extension_command(sources: CommandSources, name: str) -> CommandSpec | None:
    return next(
        (
            command
            for command in list_extension_commands(sources)
            if normalize_name(command.name) == normalize_name(name)
        ),
        None,
    )


def expand_command(sources: CommandSources, text: str, cancel: CancelToken) -> str | None:
    """Return the prompt that `text`, of the form "/name arguments", expands to, or None if there is no such command."""
    match = _COMMAND_PATTERN.fullmatch(text)
    command = match and find_extension_command(sources, match[1])
    return command.expand((match[2] or "").strip(), cancel) if match and command else None
