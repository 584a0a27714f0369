"""The /config command."""

import asyncio
import re
from pathlib import Path

from msgspec.structs import replace

from workbench.config.editor import remove_value, set_value
from workbench.config.loader import WINDOW_ORIGIN, Settings, reload_settings
from workbench.config.provider_setup import resolve_provider_name
from workbench.config.redaction import contains_secret
from workbench.config.schema import ModelSettings
from workbench.config.values import SettingKey, get_field_types, parse_key
from workbench.core.errors import ConfigError
from workbench.core.events import Notice
from workbench.core.redaction import register_credential
from workbench.session.provider_selection import ProviderSelection
from workbench.session.reports.config import build_config_report, format_setting_lines
from workbench.session.reports.report import TableReport
from workbench.system.paths import get_config_path, get_project_config_path
from workbench.tui.commands.models import apply_settings
from workbench.tui.commands.reports import show_report
from workbench.tui.prompt_submission import reject_api_keys
from workbench.tui.session_view import SessionView
from workbench.tui.themes import apply_theme, load_palette
from workbench.tui.view_stack import get_view_stack

_MODEL_SETTING_KEYS = {"provider", "providers", "prices", "fallbacks", *get_field_types(ModelSettings)}
_WINDOW_SETTING_KEYS = {"budget", "max_turns", "skills", "theme"}  # a change applies to every open conversation
_LIVE_SETTING_KEYS = {*_MODEL_SETTING_KEYS, *_WINDOW_SETTING_KEYS, "mode"}
_SECRET_NAME_PATTERN = re.compile(r"(key|token|secret|password)$", re.IGNORECASE)
_USAGE = "Use /config, /config get KEY, /config set KEY VALUE or /config unset KEY."


async def handle_config(view: SessionView, argument: str) -> None:
    """Show, get, set or unset a setting, according to `argument`."""
    reject_api_keys(view, argument)
    settings = (await view.controller.wait_for_session()).settings
    action, *operands = argument.split(maxsplit=2) or ["show"]
    match action.lower(), *operands:
        case ("show",):
            await show_report(view, "Settings", lambda: _build_overview_report(settings, view.options.root))
        case "get", key:
            view.event_queue.put(Notice("\n".join(format_setting_lines(settings, key)) or f"{key} is not set."))
        case "set", key, value:
            await _change_setting(view, key, _reject_secret_value(view, key, _strip_quotes(value)))
        case "unset", key:
            await _change_setting(view, key, None)
        case _:
            view.work_tab.prompt.history.clear()  # the argument may have been `set-provider NAME KEY`
            raise ConfigError(_USAGE)


def _build_overview_report(settings: Settings, root: Path) -> TableReport:
    """Return the settings report with short labels instead of the two file paths, which its notes already give."""
    report = build_config_report(settings, root)
    for row in report.rows:
        row[-1] = (
            row[-1]
            .replace(str(get_config_path()), "your file")
            .replace(str(get_project_config_path(root)), "project's")
        )
    return report


def _strip_quotes(value: str) -> str:
    """Return `value` without one pair of enclosing quotes, as a shell would."""
    return quoted[2] if (quoted := re.fullmatch(r"""(['"])((?:(?!\1).)*)\1""", value)) else value


def _reject_secret_value(view: SessionView, key: str, value: str) -> str:
    """Return `value`, or mask it and raise `ConfigError` if it is a secret or `key` names one."""
    if contains_secret(tuple(key.split(".")), value) or (_SECRET_NAME_PATTERN.search(key) and "${" not in value):
        register_credential(value)
        view.work_tab.prompt.history.clear()
        raise ConfigError("A secret is never saved in the settings. Enter API keys with /setup.")
    return value


async def _change_setting(view: SessionView, dotted_key: str, value: str | None) -> None:
    session, key = await view.controller.wait_for_session(), parse_key(dotted_key)[0]
    settings = await asyncio.to_thread(_save_setting, view, session.settings, key, value)
    view.event_queue.put(
        Notice(_format_change_notice(key, settings.find_origin(*key), "Removed" if value is None else "Saved"))
    )
    if key[0] in _MODEL_SETTING_KEYS and settings.provider and not view.options.is_demo:
        await apply_settings(view, settings)
    session.settings = settings
    if key[0] in _WINDOW_SETTING_KEYS:
        for other in get_view_stack(view).manager.sessions:
            other.settings = replace(other.settings, **{key[0]: getattr(settings, key[0])})
    if key == ("mode",):
        view.set_mode(settings.mode)
    elif key == ("theme",):
        apply_theme(view.app, settings.theme)
    view.refresh_status()


def _save_setting(view: SessionView, settings: Settings, key: SettingKey, value: str | None) -> Settings:
    """Save `value` for `key`, or remove `key` if `value` is None, and return the reloaded settings.

    The saved value replaces a command-line flag for the same setting. Other flags stay in effect.
    """
    name = ".".join(key)
    if key[0] in get_field_types(ModelSettings) and settings.provider:  # the file may name another provider
        if not ProviderSelection(view.options.root, settings.provider, settings).is_persistent:
            return reload_settings(settings, view.options.root, {name: value})
        name = f"providers.{settings.provider}.{name}"
    if value is None:
        remove_value(get_config_path(), name)
    else:
        if key == ("provider",):
            resolve_provider_name(value, settings.providers)
        elif key == ("theme",):
            load_palette(value)
        set_value(get_config_path(), name, value)
    return reload_settings(settings, view.options.root, {} if key[0] == "permissions" else {name: None})


def _format_change_notice(key: SettingKey, origin: str, verb: str) -> str:
    name = ".".join(key)
    if origin == WINDOW_ORIGIN:
        return f"Set {name} for this window, since its provider is not a saved one."
    if origin != "default" and str(get_config_path()) not in origin:
        return f"{verb} {name}. For now it is overridden by {origin}."
    return f"{verb} {name}." if key[0] in _LIVE_SETTING_KEYS else f"{verb} {name}. It applies from the next launch."
