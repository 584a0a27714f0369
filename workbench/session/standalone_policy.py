"""The permission policy of a subcommand that opens no session."""

from pathlib import Path

from workbench.config.imported_rules import collect_rules, read_imported_rules
from workbench.config.loader import load_settings
from workbench.policy.policy import PermissionPolicy
from workbench.policy.rules import RuleSet
from workbench.system.paths import list_private_directories
from workbench.workspace.workspace import Workspace


def create_standalone_policy(root: Path) -> PermissionPolicy:
    """Return a policy that knows which paths of the workspace `root` are secret or denied."""
    imported = read_imported_rules(root)
    rules = RuleSet(
        deny=load_settings(root).permissions.deny,
        imported_deny=collect_rules(imported, "deny"),
        imported_ask=collect_rules(imported, "ask"),
    )
    return PermissionPolicy(Workspace(root), rules=rules, private_directories=list_private_directories())
