"""The state that all conversations in one project share."""

from pathlib import Path

from workbench.config.loader import Settings
from workbench.policy.secret_sources import register_environment_secrets
from workbench.session.ledger import Ledger
from workbench.session.permissions import ProjectRules
from workbench.session.shared_resources import SharedResources
from workbench.session.skills import create_skill_registry
from workbench.skills.subagents.registry import SubagentRegistry
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase
from workbench.storage.placeholder_key import load_placeholder_key
from workbench.system.paths import to_project_root


class Project:
    """A project's settings, permission rules, skills, subagents, database and spending.

    Any number of sessions can share one, in any checkout of its repository.
    """

    def __init__(self, root: Path, settings: Settings) -> None:
        self.root = to_project_root(root)
        self.settings = settings
        self.skills = create_skill_registry(self.root)
        self.subagents = SubagentRegistry(self.root)
        self.rules = ProjectRules(root, settings)
        self._rules_by_directory = {root: self.rules}
        self.shared_resources = SharedResources()
        load_placeholder_key()
        register_environment_secrets()
        self.database = ConversationDatabase()
        self.ledger = Ledger(self.database)
        self.conversations = ConversationStore(self.database)

    def open_rules(self, root: Path, settings: Settings) -> ProjectRules:
        """Return the permission rules for the checkout directory `root`. The first call reads them from `settings`."""
        with self.rules.lock:
            if root not in self._rules_by_directory:
                self._rules_by_directory[root] = ProjectRules(root, settings, self.rules)
            return self._rules_by_directory[root]

    def close(self) -> None:
        """Close the database. Close the project's sessions first."""
        self.database.close()
