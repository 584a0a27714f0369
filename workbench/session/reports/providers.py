"""Configuration and health reports for providers."""

import time
from collections.abc import Callable, Sequence

from msgspec import Struct

from workbench.config.keys import find_key_sources, get_conventional_variable
from workbench.config.loader import WINDOW_ORIGIN, Settings
from workbench.config.redaction import redact_setting
from workbench.core.errors import WorkbenchError
from workbench.core.formatting import format_duration
from workbench.providers.catalog import check_connection
from workbench.session.model_resolution import (
    SETUP_INSTRUCTIONS,
    build_authenticated_model,
    get_default_model,
    get_vendor,
    list_provider_names,
)
from workbench.session.reports.report import TableReport
from workbench.system.threads import run_in_daemon_thread


class ProviderStatus(Struct, frozen=True):
    name: str
    title: str
    kind: str  # the built-in provider that it is, or behaves like
    current: bool
    configured: bool  # selected, named in the settings, or has an API key
    local: bool
    key_source: str | None  # a variable, "api_key_command" or "keyring"
    key_variable: str
    model: str | None
    base_url: str | None


def list_provider_statuses(settings: Settings) -> list[ProviderStatus]:
    """Return each provider's status, configured ones first. Read the keyring, but run no command or request."""
    sources = find_key_sources({name: settings.get_provider_settings(name) for name in list_provider_names(settings)})
    sources |= {name: WINDOW_ORIGIN for name, key in settings.unsaved_keys.items() if key and name in sources}
    statuses = [_get_provider_status(settings, name, source) for name, source in sources.items()]
    return sorted(statuses, key=lambda status: (not status.current, not status.configured))


def list_configured_providers(settings: Settings) -> list[str]:
    return [status.name for status in list_provider_statuses(settings) if status.configured]


def build_providers_report(settings: Settings) -> TableReport:
    rows = [
        [status.name, _format_state(status), _format_key_source(status), status.model or "-", status.base_url or "-"]
        for status in list_provider_statuses(settings)
    ]
    note = "Set one up with `omd-tui config set-provider NAME`. `omd-tui doctor` checks those that are."
    return TableReport("Providers", ["Name", "State", "Key", "Model", "Address"], rows, [note])


def build_provider_health_report(settings: Settings) -> TableReport:
    def probe_provider(name: str) -> str:
        model = build_authenticated_model(settings, name)
        started = time.monotonic()
        check_connection(model)
        return f"answered in {format_duration(time.monotonic() - started)}"

    rows = [
        [name, "error" if isinstance(result, WorkbenchError) else "ok", str(result)]
        for name, result in query_providers(list_configured_providers(settings), probe_provider).items()
    ]
    healthy = bool(rows) and all(state == "ok" for _, state, _ in rows)
    return TableReport(
        "Health", ["Provider", "State", "Detail"], rows, [] if rows else SETUP_INSTRUCTIONS.splitlines(), is_ok=healthy
    )


def query_providers[ResultT](
    providers: Sequence[str], query: Callable[[str], ResultT]
) -> dict[str, ResultT | WorkbenchError]:
    """Call `query` concurrently for each of `providers`, and return its result or error by provider name."""

    def query_provider(name: str) -> ResultT | WorkbenchError:
        try:
            return query(name)
        except WorkbenchError as error:
            return error

    futures = {name: run_in_daemon_thread(query_provider, name) for name in providers}
    return {name: future.result() for name, future in futures.items()}


def _get_provider_status(settings: Settings, name: str, key_source: str | None) -> ProviderStatus:
    provider_settings = settings.get_provider_settings(name)
    vendor = get_vendor(settings, name)
    return ProviderStatus(
        name=name,
        title=vendor.title,
        kind=vendor.name,
        current=name == settings.provider,
        configured=bool(key_source) or name == settings.provider or name in settings.providers,
        local=vendor.local,
        key_source=key_source,
        key_variable=get_conventional_variable(name, provider_settings),
        model=get_default_model(settings, name) or None,
        base_url=redact_setting(("base_url",), provider_settings.base_url or vendor.base_url) or None,
    )


def _format_state(status: ProviderStatus) -> str:
    if status.current:
        return "in use"
    return "set up" if status.configured else "-"


def _format_key_source(status: ProviderStatus) -> str:
    return status.key_source or ("not needed" if status.local else f"none ({status.key_variable})")
