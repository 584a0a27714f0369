"""Maps keys to slash commands."""

import re

from textual.binding import Binding

from workbench.config.loader import Settings
from workbench.core.errors import ConfigError
from workbench.tui.commands.registry import COMMANDS, find_command

_KEY_PATTERN = re.compile(r"(shift\+)?(f\d{1,2})|shift\+tab|((ctrl|alt|super)\+)+(shift\+)?\w+")
_RESERVED_KEYS = ("ctrl+c", "ctrl+j", "ctrl+m", "ctrl+i", "ctrl+h")  # interrupt, newline, Enter, Tab and Backspace
_UNBOUND_KEY = "unbound"


def build_command_bindings() -> list[Binding]:
    """Return a binding for each command, with its default key and its name as the id."""
    return [
        Binding(command.key or _UNBOUND_KEY, f"shortcut({command.name!r})", priority=True, id=command.name)
        for command in COMMANDS
    ]


def resolve_command_keys(settings: Settings) -> dict[str, str]:
    """Return the key of each command, with the overrides in `settings` applied.

    An overriding key is removed from the command that had it by default. Raise `ConfigError` for an unknown command or
    an unusable key.
    """
    overrides: dict[str, str] = {}
    for name, raw_key in settings.keys.items():
        key, origin = raw_key.lower().replace(" ", "").replace("-", "+"), settings.find_origin("keys", name)
        if not (command := find_command(name)):
            raise ConfigError(f"{origin}: there is no command {name}. /help lists them.")
        if key != "none" and (key in _RESERVED_KEYS or not _KEY_PATTERN.fullmatch(key)):
            raise ConfigError(f"{origin}: {name} needs a key that typing does not use, such as ctrl+k or f8, or none.")
        overrides[command.name] = key
    keys = {command.name: command.key for command in COMMANDS if command.key not in overrides.values()} | overrides
    return {name: key for name, key in keys.items() if key not in ("", "none")}


def build_keymap(keys: dict[str, str]) -> dict[str, str]:
    """Return the entries of `keys` that differ from the defaults. Textual applies every entry at each key press."""
    return {
        command.name: keys.get(command.name, _UNBOUND_KEY)
        for command in COMMANDS
        if keys.get(command.name, "") != command.key
    }
