"""`omd-tui config`: shows and edits settings and providers."""

import argparse
import getpass
import sys
from pathlib import Path

from workbench.cli.console import print_report
from workbench.config import keys
from workbench.config.editor import remove_value, set_value
from workbench.config.loader import load_settings
from workbench.config.provider_setup import remove_provider, resolve_provider_name, save_provider
from workbench.config.settings_file import read_entries
from workbench.config.values import parse_key
from workbench.core.errors import ConfigError
from workbench.providers.vendors import find_vendor, load_builtin_vendors
from workbench.session.reports.config import (
    build_config_report,
    build_validation_report,
    format_setting_lines,
    format_untrusted_notes,
)
from workbench.session.reports.report import escape_for_terminal
from workbench.system.paths import get_config_path, get_project_config_path
lazy from workbench.tui.themes import load_palette

MAX_KEY_CHARACTERS = 16_000
_PROVIDER_OPTIONS = {
    "kind": "the built-in provider that it behaves like",
    "base_url": "its base URL",
    "model": "the model to use",
    "wire": "its protocol: chat, responses, messages, ollama or converse",
    "api_key_env": "the variable that contains its key",
    "api_key_command": "a command that prints its key",
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(config_action=_show_settings)
    actions = parser.add_subparsers(metavar="ACTION")
    for name, action, operands, summary in [
        ("show", _show_settings, [], "print the effective settings and the source of each"),
        ("validate", _validate_settings, [], "check the settings files"),
        ("get", _print_setting, ["key"], "print one setting or section"),
        ("set", _save_setting, ["key", "value"], "save one setting"),
        ("unset", _remove_setting, ["key"], "remove one setting or section"),
        ("set-provider", _set_provider, ["name"], "save a provider; its key is read from a hidden prompt or stdin"),
        ("remove-provider", _remove_provider, ["name"], "remove a provider and its key"),
    ]:
        command = actions.add_parser(
            name, help=summary, description=summary, aliases=["list"] if name == "show" else []
        )
        command.set_defaults(config_action=action)
        for operand in operands:
            command.add_argument(operand, metavar=operand.upper())
    for name in ("set", "unset"):
        actions.choices[name].add_argument("--project", action="store_true", help="edit the project's settings file")
    _add_provider_options(actions.choices["set-provider"])


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    return int(arguments.config_action(arguments, root))


def _add_provider_options(parser: argparse.ArgumentParser) -> None:
    for name, summary in _PROVIDER_OPTIONS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", help=summary)
    parser.add_argument("--default", action="store_true", help="make it the default provider")
    parser.add_argument("--no-key", action="store_true", help="do not ask for a key")


def _show_settings(_: argparse.Namespace, root: Path) -> int:
    return print_report(build_config_report(load_settings(root), root))


def _validate_settings(_: argparse.Namespace, root: Path) -> int:
    return print_report(build_validation_report(root))


def _print_setting(arguments: argparse.Namespace, root: Path) -> int:
    lines = format_setting_lines(load_settings(root), arguments.key)
    _print_lines(*lines)
    return 0 if lines else 1


def _save_setting(arguments: argparse.Namespace, root: Path) -> int:
    file, key = _select_config_file(arguments, root), parse_key(arguments.key)[0]
    if key == ("provider",):
        resolve_provider_name(arguments.value, load_settings(root).providers)
    elif key == ("theme",) and not arguments.project:
        load_palette(arguments.value)
    previous_value = next((entry.value for entry in read_entries(file) if entry.key == key), None)
    set_value(file, arguments.key, arguments.value)
    _print_lines(f"Saved {'.'.join(key)} in {file}.")
    if key[0] == "permissions" and previous_value:
        _print_lines(f"It replaces the whole list, which was [{', '.join(previous_value)}].")
    settings = load_settings(root)
    origin = settings.find_origin(*key)
    if arguments.project:
        _print_lines(*format_untrusted_notes(settings))
    elif origin != "default" and str(file) not in origin:
        _print_lines(f"For now it is overridden by {origin}.")
    return 0


def _remove_setting(arguments: argparse.Namespace, root: Path) -> int:
    file = _select_config_file(arguments, root)
    removed = remove_value(file, arguments.key)
    _print_lines(f"Removed {arguments.key} from {file}." if removed else f"{arguments.key} is not set in {file}.")
    return 0


def prompt_for_provider(root: Path) -> int:
    """Ask for the name of a built-in provider and its API key, and save it as the default provider."""
    _print_lines(f"Providers: {', '.join(load_builtin_vendors())}")
    try:
        name = find_vendor(input("Provider: ")).name
    except EOFError:
        raise ConfigError("No provider was entered.") from None
    parser = argparse.ArgumentParser()
    _add_provider_options(parser)
    return _set_provider(parser.parse_args(["--default"], argparse.Namespace(name=name)), root)


def _set_provider(arguments: argparse.Namespace, root: Path) -> int:
    values = {name: value for name in _PROVIDER_OPTIONS if (value := getattr(arguments, name))}
    previous_settings = load_settings(root)
    name = resolve_provider_name(arguments.name, previous_settings.providers, values)
    key = "" if arguments.no_key or arguments.api_key_env or arguments.api_key_command else _read_api_key(name)
    save_provider(name, values, key, default=arguments.default or previous_settings.provider is None)
    _print_lines(f"Saved {name} in {get_config_path()}{', and its key in the system keyring' if key else ''}.")
    if load_settings(root).provider != name:
        _print_lines(
            f"Use it with `omd-tui --provider {name}`, or from now on with `omd-tui config set provider {name}`."
        )
    return 0


def _remove_provider(arguments: argparse.Namespace, _: Path) -> int:
    remove_provider(arguments.name)
    _print_lines(f"Removed {arguments.name}.")
    return 0


def _read_api_key(provider: str) -> str:
    if not sys.stdin.isatty():
        return sys.stdin.read(MAX_KEY_CHARACTERS).strip()
    if not keys.is_keyring_available():
        _print_lines(
            f"There is no system keyring here to keep a key in. {keys.describe_keyring_alternatives(provider)}"
        )
        return ""
    try:
        return getpass.getpass(f"API key for {provider} (hidden; Enter to skip): ").strip()
    except EOFError:
        return ""


def _select_config_file(arguments: argparse.Namespace, root: Path) -> Path:
    return get_project_config_path(root) if arguments.project else get_config_path()


def _print_lines(*lines: str) -> None:
    for line in lines:
        print(escape_for_terminal(line))
