"""The `omd-tui doctor` report: checks of the installation, the settings and the providers."""

import platform
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from workbench.config.keys import is_keyring_available
from workbench.config.loader import load_settings
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.session.reports.config import build_validation_report
from workbench.session.reports.providers import build_provider_health_report
from workbench.session.reports.report import TableReport
from workbench.storage.database import ConversationDatabase
from workbench.system.paths import APP_NAME
from workbench.system.process_environment import find_executable
from workbench.workspace.sandbox.sandbox import probe_sandbox


def build_doctor_report(root: Path, offline: bool = False) -> TableReport:
    """Run the checks; `offline` skips the providers. A missing optional feature is only a warning."""
    settings_report = build_validation_report(root)
    rows = [
        [
            "version",
            "ok",
            f"{APP_NAME} {version(APP_NAME)}, Python {platform.python_version()}, {platform.platform(terse=True)}",
        ],
        *(["settings", *row] for row in settings_report.rows),
        _run_check("database", _check_database, "error"),
        _run_check("keyring", _check_keyring, "warning"),
        _run_check("shell", lambda: _check_shell(root), "warning"),
        _run_check("sandbox", lambda: _check_sandbox(root), "warning"),
    ]
    notes = settings_report.notes
    if settings_report.is_ok and not offline:
        health = build_provider_health_report(load_settings(root))
        rows += health.rows or [["provider", "error", "none is set up"]]
        notes = notes + health.notes
    return TableReport(
        "Doctor", ["Check", "State", "Detail"], rows, notes, is_ok=all(row[1] != "error" for row in rows)
    )


def _run_check(name: str, probe: Callable[[], str], severity: str) -> list[str]:
    try:
        return [name, "ok", probe()]
    except WorkbenchError as error:
        return [name, severity, str(error)]


def _check_database() -> str:
    with closing(ConversationDatabase()) as database:
        [[integrity]] = database.fetch_rows("PRAGMA quick_check(1)")
    if integrity != "ok":
        raise WorkbenchError(f"{database.path} is damaged: {integrity}. Move it away to start a new one.")
    return f"{database.path}, {database.path.stat().st_size / 1e6:.1f} MB"


def _check_keyring() -> str:
    if not is_keyring_available():
        raise ConfigError("There is no system keyring. Keys can come from the environment or from api_key_command.")
    return "keys can be saved"


def _check_sandbox(root: Path) -> str:
    if not (status := probe_sandbox(root)).available:
        raise WorkbenchError(status.detail)
    return status.detail


def _check_shell(root: Path) -> str:
    if not (bash := find_executable("bash", root)):
        raise WorkbenchError("bash was not found, so the agent cannot run commands.")
    return bash
