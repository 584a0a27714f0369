"""Commands that choose the model: /setup, /switch, /models and /effort."""

import asyncio
from typing import get_args

from workbench.config.editor import remove_value
from workbench.config.loader import Settings, reload_settings
from workbench.config.provider_setup import save_provider
from workbench.config.redaction import register_keys_in_text
from workbench.config.values import normalize_provider_name
from workbench.core.errors import ConfigError
from workbench.core.events import Notice
from workbench.core.redaction import register_credential
from workbench.providers.vendors import ReasoningEffort, find_vendor
from workbench.session.model_resolution import (
    MissingApiKeyError,
    get_default_model,
    list_provider_names,
    make_client,
    split_model_spec,
)
from workbench.session.provider_selection import ProviderSelection
from workbench.session.reports.providers import list_configured_providers
from workbench.system.paths import get_config_path
from workbench.tui.prompt_submission import reject_api_keys
from workbench.tui.screens.model_picker import ModelPicker
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.screens.setup_wizard import SetupWizard
from workbench.tui.session_view import SessionView

_DEFAULT_EFFORT = "default"


async def handle_setup(view: SessionView, argument: str) -> None:
    """Run the setup wizard. `argument` may hold a provider name, an API key, or both."""
    name, _, key = argument.partition(" ")
    if register_keys_in_text(name):
        name, key = "", name
    if key := key.strip():
        register_credential(key)
        view.work_tab.prompt.history.clear()
    settings = (await view.controller.wait_for_session()).settings
    provider = normalize_provider_name(name)
    if name and provider not in list_provider_names(settings):
        find_vendor(name)  # raises an error that suggests the closest name
    wizard = SetupWizard(view.app, view.options.root, settings)
    if selection := await wizard.run(provider, key):
        await _apply_selection(view, selection, wizard.key_storage_note, wizard.is_persistent)


async def handle_switch(view: SessionView, spec: str) -> None:
    """Switch to the provider or `provider/model` in `spec`, or open the model picker if it is incomplete."""
    reject_api_keys(view, spec)
    settings = (await view.controller.wait_for_session()).settings
    if not spec or not (
        settings.provider or normalize_provider_name(spec.partition("/")[0]) in list_provider_names(settings)
    ):
        return await handle_models(view, spec)
    provider, name = split_model_spec(settings, spec)
    if (name and "/" not in spec) or " " in name:  # treat a bare word as a filter, not as a complete model name
        return await handle_models(view, spec)
    if not (name or get_default_model(settings, provider)):
        return await _pick_model(view, [provider], "")
    return await _switch_model(view, provider, name)


async def handle_models(view: SessionView, query: str) -> None:
    """Open the model picker filtered by `query`, or the setup wizard if no provider is configured."""
    reject_api_keys(view, query)
    providers = await asyncio.to_thread(list_configured_providers, (await view.controller.wait_for_session()).settings)
    await (_pick_model(view, providers, query) if providers else handle_setup(view, ""))


async def handle_effort(view: SessionView, level: str) -> None:
    """Set and save the reasoning effort `level`, asking for one if it is empty."""
    reject_api_keys(view, level)
    session, levels = await view.controller.wait_for_session(), [_DEFAULT_EFFORT, *get_args(ReasoningEffort)]
    if not (session.client and session.settings.provider):
        raise ConfigError("Choose a model first, with /setup.")
    current_level = session.client.model.effort or _DEFAULT_EFFORT
    choices = [PickerChoice(name, name, "in use" if name == current_level else "") for name in levels]
    if not (level := level.lower() or await view.app.push_screen_wait(PickerDialog("Reasoning effort", choices))):
        return
    if level not in levels:
        raise ConfigError(f"Choose one of: {', '.join(levels)}.")
    settings = await asyncio.to_thread(_save_effort, view, session.settings, level)
    await apply_settings(view, settings)
    await _add_notice(view, f"Reasoning effort is now {settings.effort or 'left to the model'}.")


async def apply_settings(view: SessionView, settings: Settings) -> None:
    """Switch the session to `settings` and a client built from them. If the client cannot be built, change nothing."""
    session = await view.controller.wait_for_session()
    session.switch_client(await asyncio.to_thread(make_client, settings), settings)
    view.show_welcome()
    view.refresh_status()


async def _pick_model(view: SessionView, providers: list[str], query: str) -> None:
    session = await view.controller.wait_for_session()
    current_spec = session.client.model.spec if session.client and session.client.model.provider in providers else ""
    if spec := await view.app.push_screen_wait(ModelPicker(session.settings, providers, current_spec, query)):
        await _switch_model(view, *split_model_spec(session.settings, spec))


async def _switch_model(view: SessionView, provider: str, name: str) -> None:
    selection = ProviderSelection(view.options.root, provider, (await view.controller.wait_for_session()).settings)
    try:
        await _apply_selection(
            view, await asyncio.to_thread(selection.with_values, **({"model": name} if name else {}))
        )
    except MissingApiKeyError:
        await handle_setup(view, provider)


async def _apply_selection(
    view: SessionView, selection: ProviderSelection, note: str = "", is_persistent: bool = True
) -> None:
    await apply_settings(view, selection.settings)
    session, is_saved = await view.controller.wait_for_session(), is_persistent and selection.is_persistent
    try:
        if is_saved:
            session.settings = (await asyncio.to_thread(selection.save_as_default)).settings
    except ConfigError as error:
        is_saved, note = False, f"{note} {error}".strip()
    prefix = "From the next turn, using" if view.controller.is_busy else "Now using"
    await _add_notice(
        view, f"{prefix} {session.get_client().model.spec}{'' if is_saved else ', in this window'}. {note}"
    )


async def _add_notice(view: SessionView, text: str) -> None:
    await asyncio.to_thread((await view.controller.wait_for_session()).conversation.add_event, Notice(text.strip()))


def _save_effort(view: SessionView, settings: Settings, level: str) -> Settings:
    assert settings.provider
    selection = ProviderSelection(view.options.root, settings.provider, settings)
    if level == _DEFAULT_EFFORT:
        remove_value(get_config_path(), f"providers.{settings.provider}.effort")
    elif selection.is_persistent:
        save_provider(settings.provider, {"effort": level})
    return reload_settings(settings, view.options.root, {"effort": None if level == _DEFAULT_EFFORT else level})
