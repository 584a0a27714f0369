"""The settings of a session that the editor shows as pickers: the permission mode and the model."""

from typing import Any

from acp import schema
from msgspec.structs import replace

from workbench.core.approval import PermissionMode
from workbench.core.errors import ConfigError
from workbench.session.model_resolution import make_client, split_model_spec
from workbench.session.provider_selection import ProviderSelection
from workbench.session.reports.models import collect_models
from workbench.session.reports.providers import list_configured_providers
from workbench.session.session import Session

_MODE_DESCRIPTIONS = {
    PermissionMode.PLAN: "Reads and plans, and changes nothing",
    PermissionMode.ASK: "Asks before edits and commands",
    PermissionMode.EDITS: "Edits freely, and asks before commands",
    PermissionMode.AUTO: "Edits freely, and runs commands in the sandbox",
}


class SessionConfiguration:
    """Changes apply to one session, and are not saved."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._model_specs: list[str] = []

    def load_models(self) -> None:
        """Query the configured providers for their models. This blocks on the keyring and the network."""
        providers = list_configured_providers(self._session.settings)
        self._model_specs = list(
            collect_models(self._session.settings, providers, providers, may_load_sdk=False).models
        )

    def build_mode_state(self) -> schema.SessionModeState:
        modes = [
            schema.SessionMode(id=mode, name=mode.title(), description=text)
            for mode, text in _MODE_DESCRIPTIONS.items()
        ]
        return schema.SessionModeState(
            current_mode_id=self._session.tool_environment.policy.mode, available_modes=modes
        )

    def build_options(self) -> list[Any]:
        mode_state, client = self.build_mode_state(), self._session.client
        modes = [
            schema.SessionConfigSelectOption(value=mode.id, name=mode.name, description=mode.description)
            for mode in mode_state.available_modes
        ]
        options = [_build_select("mode", mode_state.current_mode_id, modes)]
        if client:
            specs = dict.fromkeys([client.model.spec, *self._model_specs])
            models = [schema.SessionConfigSelectOption(value=spec, name=spec) for spec in specs]
            options.append(_build_select("model", client.model.spec, models))
        return options

    def set_option(self, option_id: str, value: str) -> None:
        """Set the option `option_id` to `value`, or raise `ConfigError`. This may block on the keyring."""
        if option_id == "mode":
            self.set_mode(value)
        elif option_id == "model":
            self._set_model(value)
        else:
            raise ConfigError(f"There is no option {option_id!r}. Choose from: mode, model.")

    def set_mode(self, mode: str) -> None:
        if mode not in _MODE_DESCRIPTIONS:
            raise ConfigError(f"There is no mode {mode!r}. Choose from: {', '.join(_MODE_DESCRIPTIONS)}.")
        self._session.tool_environment.policy.mode = PermissionMode(mode)

    def reload_client(self) -> None:
        """Replace the client with one for the same model, which reads its API key again."""
        self._set_model(self._session.get_client().model.spec)

    def _set_model(self, spec: str) -> None:
        session = self._session
        provider, name = split_model_spec(session.settings, spec)
        selection = ProviderSelection(session.root, provider, session.settings)
        settings = selection.with_values(**{"model": name} if name else {}).settings
        settings = replace(settings, mcp_servers=session.settings.mcp_servers)  # which include the editor's
        session.switch_client(make_client(settings), settings)


def _build_select(
    category: str, current_value: str, options: list[schema.SessionConfigSelectOption]
) -> schema.SessionConfigOptionSelect:
    return schema.SessionConfigOptionSelect(
        type="select",
        id=category,
        name=category.title(),
        category=category,
        current_value=current_value,
        options=options,
    )
