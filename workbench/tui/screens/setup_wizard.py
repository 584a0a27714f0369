"""The provider setup wizard: a sequence of dialogs, each of which returns None if the user cancels."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from textual.app import App

from workbench.config.keys import KeyringError, is_keyring_available, save_key
from workbench.config.loader import Settings
from workbench.core.errors import ConfigError
from workbench.providers.errors import ProviderError
from workbench.providers.vendors import COMPATIBLE_VENDOR, read_first_variable
from workbench.session.model_resolution import build_provider_model, get_vendor, is_api_key_required
from workbench.session.provider_selection import ProviderSelection, derive_provider_name
from workbench.session.reports.providers import ProviderStatus, list_provider_statuses
from workbench.system.paths import get_config_path
from workbench.tui.render.styled_text import WrappedTextBlock
from workbench.tui.screens.dialog import TextDialog
from workbench.tui.screens.model_picker import ModelPicker
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.screens.validated_input import ValidatedInputDialog

CUSTOM_SERVER_CHOICE = "+"
_FEATURED_PROVIDER_COUNT = 3
_BASE_URL_HELP = "The server's address, such as http://localhost:8000/v1."
_ENDPOINT_HELP = "Your resource's endpoint, such as https://NAME.openai.azure.com."


class SetupWizard:
    def __init__(self, app: App[Any], root: Path, settings: Settings) -> None:
        self.key_storage_note = ""  # tells the user where the API key is stored
        self.is_persistent = True  # whether the key is available at the next launch
        self._app = app
        self._root = root
        self._settings = settings

    async def run(self, provider: str = "", key: str = "") -> ProviderSelection | None:
        """Ask for a provider (unless `provider` is given), its URL, API key and model. `key` prefills the key input."""
        statuses = {status.name: status for status in await asyncio.to_thread(list_provider_statuses, self._settings)}
        if provider:
            return await self._configure_provider(statuses[provider], key)
        choices = _build_provider_choices(list(statuses.values()))
        while name := await self._app.push_screen_wait(PickerDialog("Where does your model run?", choices)):
            if selection := await self._configure_provider(statuses.get(name), key):
                return selection
        return None

    async def _configure_provider(self, status: ProviderStatus | None, key: str) -> ProviderSelection | None:
        initial_selection = ProviderSelection(self._root, status.name if status else "", self._settings)
        if not (url_result := await self._prompt_for_base_url(initial_selection, status)):
            return None
        selection, responded_without_key = url_result
        skip_key = responded_without_key and status and not key  # a hosted server may list its models to anyone
        authenticated = selection if skip_key else await self._prompt_for_api_key(selection, status, key)
        if not authenticated or not (
            spec := await self._app.push_screen_wait(ModelPicker(authenticated.settings, [authenticated.provider]))
        ):
            return None
        final_selection = await asyncio.to_thread(authenticated.with_values, model=spec.partition("/")[2])
        return await self._store_api_key(final_selection) if final_selection.api_key else final_selection

    async def _prompt_for_base_url(
        self, initial_selection: ProviderSelection, status: ProviderStatus | None
    ) -> tuple[ProviderSelection, bool] | None:
        """Return (selection, whether the server responded without an API key), or None if the user cancels."""
        if status is None:
            return await self._app.push_screen_wait(
                ValidatedInputDialog("Another server", _BASE_URL_HELP, partial(_probe_server, initial_selection))
            )
        if status.local:
            dialog = ValidatedInputDialog(
                status.title, _BASE_URL_HELP, partial(_probe_server, initial_selection), status.base_url or ""
            )
            return await self._app.push_screen_wait(dialog)
        selection = await self._prompt_for_cloud_url(await asyncio.to_thread(initial_selection.with_values), status)
        return (selection, False) if selection else None

    async def _prompt_for_cloud_url(
        self, selection: ProviderSelection, status: ProviderStatus
    ) -> ProviderSelection | None:
        origin = self._settings.find_origin("providers", status.name, "base_url")
        vendor = get_vendor(self._settings, status.name)
        if origin != "default" and not origin.startswith(str(get_config_path())):
            return selection
        if not vendor.base_url:
            return await self._prompt_for_value(
                status.title, _ENDPOINT_HELP, partial(_apply_base_url, selection), status.base_url or ""
            )
        base_url = vendor.base_url  # placeholders that the environment fills are kept, so their values are not saved
        for part, placeholder in vendor.placeholders.items():
            if not read_first_variable(placeholder.variables):
                explanation = f"Your cloud {part}, since {placeholder.variables[0]} is not set."
                dialog = ValidatedInputDialog(status.title, explanation, _validate_url_part, placeholder.default)
                if not (value := await self._app.push_screen_wait(dialog)):
                    return None
                base_url = base_url.replace(f"{{{part}}}", value)
        return (
            selection if base_url == vendor.base_url else await asyncio.to_thread(_apply_base_url, selection, base_url)
        )

    async def _prompt_for_api_key(
        self, selection: ProviderSelection, status: ProviderStatus | None, initial_key: str
    ) -> ProviderSelection | None:
        lines = ["Paste your API key. It is checked now, and never written to a file."]
        if status and status.key_source:
            lines.append(f"Leave this empty to use the one from {status.key_source}.")
        elif get_vendor(selection.settings, selection.provider).credential_chain:
            lines.append("Leave this empty to use your cloud's own credentials.")
        elif status is None or status.kind == COMPATIBLE_VENDOR.name:
            lines.append("Leave this empty if the server needs none.")
        title = f"Key for {status.title if status else selection.provider}"
        has_existing_key = bool(status and status.key_source)
        dialog = ValidatedInputDialog(
            title, "\n".join(lines), partial(_verify_api_key, selection, has_existing_key), initial_key, is_secret=True
        )
        return await self._app.push_screen_wait(dialog)

    async def _store_api_key(self, selection: ProviderSelection) -> ProviderSelection | None:
        status = (await asyncio.to_thread(list_provider_statuses, selection.with_api_key("").settings))[0]
        try:
            if not await asyncio.to_thread(is_keyring_available):
                return await self._prompt_for_key_storage(selection, status, "There is no system keyring here.")
            await asyncio.to_thread(save_key, selection.provider, selection.api_key)
        except KeyringError as error:
            return await self._prompt_for_key_storage(selection, status, str(error))
        self.key_storage_note = "Its key is in the system keyring."
        if status.key_source in (None, "keyring"):
            return selection.with_api_key("")
        self.key_storage_note += f" At the next launch, the one from {status.key_source} comes first."
        return selection

    async def _prompt_for_key_storage(
        self, selection: ProviderSelection, status: ProviderStatus, reason: str
    ) -> ProviderSelection | None:
        storage_options = {
            "w": ("This window", "Use it until you quit, and save nothing."),
            "e": ("Environment", f"Use it now, and read {status.key_variable} from the next launch on."),
            "c": ("Command", "Name a command that prints it, such as your password manager's."),
        }
        blocks = [WrappedTextBlock([(f"The key works. {reason} A key is never written to a file, so choose:", "")], [])]
        blocks += [
            WrappedTextBlock([(text, "")], bullet=(f"{key}  ", "bold accent"))
            for key, (_, text) in storage_options.items()
        ]
        answers = [(key, label) for key, (label, _) in storage_options.items()]
        create_dialog = partial(TextDialog, "Where to keep the key", blocks, answers, "small")
        while (chosen_option := await self._app.push_screen_wait(create_dialog())) == "c":
            explanation = f"A command whose first line of output is the key, such as:\npass show {selection.provider}"
            if command_selection := await self._prompt_for_value(
                "Key command", explanation, partial(_verify_key_command, selection)
            ):
                return command_selection
        self.is_persistent = chosen_option == "e"
        self.key_storage_note = f"Set {status.key_variable} before the next launch." if self.is_persistent else ""
        return selection if chosen_option else None

    async def _prompt_for_value(
        self, title: str, text: str, validator: Callable[[str], ProviderSelection], value: str = ""
    ) -> ProviderSelection | None:
        return await self._app.push_screen_wait(ValidatedInputDialog(title, text, validator, value))


def _build_provider_choices(statuses: list[ProviderStatus]) -> list[PickerChoice]:
    """List configured, local and featured providers and "Another server" first, so a small screen shows them."""
    featured = [
        status
        for index, status in enumerate(statuses)
        if status.configured or status.local or index < _FEATURED_PROVIDER_COUNT
    ]
    custom_server = PickerChoice(CUSTOM_SERVER_CHOICE, "Another server", "any OpenAI-compatible address")
    return [
        *map(_build_provider_choice, featured),
        custom_server,
        *(_build_provider_choice(status) for status in statuses if status not in featured),
    ]


def _build_provider_choice(status: ProviderStatus) -> PickerChoice:
    key_note = f"key from {status.key_source}" if status.key_source else "API key"
    inactive_state = "set up " if status.configured else ""
    state = "in use " if status.current else inactive_state
    title = status.title if status.name == status.kind else status.name
    return PickerChoice(status.name, title, "local server" if status.local else key_note, state)


def _validate_url_part(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9:.-]*", text.lower()):
        raise ConfigError("Type its id, which contains only letters, digits and hyphens.")
    return text.lower()


def _apply_base_url(selection: ProviderSelection, base_url: str) -> ProviderSelection:
    if not re.match(r"https?://[^\s/]|localhost|127\.|\[::1]", base_url) or " " in base_url:
        raise ConfigError("An address starts with http:// or https://, and contains no space.")
    settings, provider = selection.settings, selection.provider or derive_provider_name(base_url)
    current_url = settings.get_provider_settings(provider).base_url or get_vendor(settings, provider).base_url
    values = {} if base_url == current_url else {"base_url": base_url}
    return ProviderSelection(selection.root, provider, settings).with_values(**values)


def _probe_server(initial_selection: ProviderSelection, base_url: str) -> tuple[ProviderSelection, bool]:
    selection = _apply_base_url(initial_selection, base_url)
    try:
        return selection.verify_connection(), True
    except ProviderError as error:
        if error.kind != "auth":
            raise
        return selection, False


def _verify_api_key(selection: ProviderSelection, has_existing_key: bool, key: str) -> ProviderSelection:
    if not (key or has_existing_key) and is_api_key_required(
        build_provider_model(selection.settings, selection.provider)
    ):
        raise ConfigError("Paste a key first.")
    try:
        return (selection.with_api_key(key) if key else selection).verify_connection()
    except ProviderError as error:
        if error.kind != "auth":
            raise
        raise ConfigError(f"{str(error).rpartition('; put')[0] or error}. Paste another key.") from None


def _verify_key_command(selection: ProviderSelection, command: str) -> ProviderSelection:
    if not command:
        raise ConfigError("Type a command first.")
    return selection.with_api_key("").with_values(api_key_command=command).verify_connection()
