"""What the user is asked to trust, and the effect of their consent on open sessions."""

from pathlib import Path
from typing import NamedTuple

from workbench.config.consent import Consent, grant_consent
from workbench.config.loader import reload_settings
from workbench.config.project_files import ProjectFiles, read_project_files
from workbench.config.setup_items import SetupItem
from workbench.config.trust import read_project_entries, trust_project
from workbench.config.values import SettingValue
from workbench.session.setup_survey import survey_setup
lazy from workbench.session.session import Session


class TrustReview(NamedTuple):
    """A snapshot of all that needs consent, so that a change made while the user reads it is not trusted."""

    root: Path
    entries: list[SettingValue]
    files: ProjectFiles
    project_items: list[SetupItem]
    home_items: list[SetupItem]

    def grant_all(self) -> None:
        trust_project(self.root, self.entries, self.files)
        grant_consent(self.root, [*self.project_items, *self.home_items])

    def grant_home(self) -> None:
        grant_consent(self.root, self.home_items)


def read_trust_review(root: Path) -> TrustReview:
    consent = Consent(root)
    items = [item for item in survey_setup(root) if item.needs_consent]
    project_items = [item for item in items if item.is_from_project]
    home_items = [item for item in items if not (item.is_from_project or consent.allows(item))]
    return TrustReview(root, read_project_entries(root), read_project_files(root), project_items, home_items)


def reload_trusted_settings(session: Session) -> None:
    """Apply to `session` what the user has just consented to, except the mode."""
    session.settings = reload_settings(session.settings, session.root)
    session.project.open_rules(session.root, session.settings).reload_rules(session.settings)
    session.tool_environment.load_imported_settings()
    session.skills.reload()
    session.project.subagents.invalidate_cache()
    for extension in session.extensions:
        extension.on_trust_change()
