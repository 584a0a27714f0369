"""Selects another provider or model at run time. These functions may block on the disk, the keyring or a server."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from workbench.config.keys import validate_key
from workbench.config.loader import COMMAND_LINE_ORIGIN, Settings, reload_settings
from workbench.config.provider_setup import save_provider
from workbench.config.redaction import contains_secret
from workbench.core.errors import ConfigError
from workbench.providers.catalog import check_connection
from workbench.providers.errors import ProviderError
from workbench.providers.vendors import get_vendors_by_alias, load_builtin_vendors
from workbench.session.model_resolution import build_authenticated_model
from workbench.system.paths import get_config_path


class ProviderSelection(Struct, frozen=True):
    """A provider, and the settings that result from using it. Nothing is saved until `save_as_default`."""

    root: Path
    provider: str
    settings: Settings
    selected_values: dict[str, str] = {}  # the user's input; only these values are saved

    def with_values(self, **values: str) -> ProviderSelection:
        """Return a copy with the provider settings in `values`. Raise `ConfigError` if one contains a secret."""
        if any(contains_secret((name,), value) for name, value in values.items()):
            raise ConfigError("The value contains a password or a key, which is never saved in plain text. Remove it.")
        changes = {f"providers.{self.provider}.{name}": value for name, value in values.items()}
        settings = reload_settings(self.settings, self.root, {"provider": self.provider, **changes})
        return replace(self, settings=settings, selected_values=self.selected_values | values)

    def with_api_key(self, key: str) -> ProviderSelection:
        """Return a copy that keeps `key` in memory. If `key` is empty, the normal key lookup applies."""
        keys = self.settings.unsaved_keys | {self.provider: validate_key(key) if key else ""}
        return replace(self, settings=replace(self.settings, unsaved_keys=keys))

    @property
    def api_key(self) -> str:
        return self.settings.unsaved_keys.get(self.provider, "")

    def verify_connection(self) -> ProviderSelection:
        """Send a test request and return this selection. Raise `ProviderError` if the request fails."""
        model = build_authenticated_model(self.settings, self.provider)
        try:
            check_connection(model)
        except ProviderError as error:
            # A server that has no model list cannot be tested until a model is named.
            if model.name or error.kind not in ("unknown_model", "bad_request"):
                raise
        return self

    @property
    def is_persistent(self) -> bool:
        """Whether the next launch would use the same server. False if, for example, a flag set the URL."""
        url_origin, kind_origin = (
            self.settings.find_origin("providers", self.provider, name) for name in ("base_url", "kind")
        )
        is_saved = any(origin.startswith(str(get_config_path())) for origin in (url_origin, kind_origin))
        is_builtin = self.provider in load_builtin_vendors() and (url_origin == "default" or url_origin.startswith("$"))
        return "base_url" in self.selected_values or (url_origin != COMMAND_LINE_ORIGIN and (is_saved or is_builtin))

    def save_as_default(self) -> ProviderSelection:
        """Save the provider as the default, and return the updated selection.

        The in-memory `base_url` override is dropped, unless a project or environment setting would then take
        precedence.
        """
        save_provider(self.provider, self.selected_values, default=True)
        if "base_url" not in self.selected_values:
            return self
        settings = reload_settings(self.settings, self.root, {f"providers.{self.provider}.base_url": None})
        return replace(self, settings=settings) if settings.base_url == self.settings.base_url else self


def derive_provider_name(url: str) -> str:
    """Return a provider name for the custom server at `url`, built from its host and port."""
    try:
        host = urlsplit(url if "://" in url else f"//{url}").netloc.rpartition("@")[2]
    except ValueError:
        host = ""
    host = re.sub(r"^(localhost|127\.0\.0\.1|\[::1])(?=:|$)", "local", host.lower())
    name = re.sub(r"[^a-z0-9]+", "-", host).strip("-") or "server"
    return f"{name}-server" if name in get_vendors_by_alias() else name
