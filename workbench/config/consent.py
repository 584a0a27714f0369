"""Decides whether a `SetupItem` that loosens safety or runs a program applies.

A project's item needs trust, which is bound to its digest. Items in other agents' home settings need one confirmation.
"""

import hashlib
import os
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from workbench.config.project_state import edit_state, load_state
from workbench.config.setup_items import SetupItem, SetupState
from workbench.system.paths import get_home_confirmation_path
from workbench.system.repository import to_main_directory
from workbench.workspace.instruction_files import find_project_root
lazy from workbench.system.file_io import replace_file


class Consent:
    """A snapshot of what the user has consented to for the workspace `root`. It reads nothing until it must."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._to_main_directory = cache(to_main_directory)

    def allows(self, item: SetupItem) -> bool:
        return self.get_state(item) == "used"

    def get_state(self, item: SetupItem) -> SetupState:
        if item.problem:
            return "unsupported"
        return "waiting" if item.is_held or (item.effect and not self._is_granted(item)) else "used"

    def compute_digest(self, item: SetupItem) -> str:
        """Return the digest of `item`, which is the same in every checkout of the repository."""
        file = self._to_main_directory(Path(os.path.realpath(item.file.parent))) / item.file.name
        return hashlib.sha256(ascii((item.kind, str(file), item.name, item.value)).encode()).hexdigest()

    def _is_granted(self, item: SetupItem) -> bool:
        return self.compute_digest(item) in self._digests if item.is_from_project else self._is_home_confirmed

    @cached_property
    def _digests(self) -> set[str]:
        return set(load_state(find_state_directory(self._root)).trusted_items)

    @cached_property
    def _is_home_confirmed(self) -> bool:
        return os.path.exists(get_home_confirmation_path())


def grant_consent(root: Path, reviewed_items: Iterable[SetupItem]) -> None:
    """Consent to the `reviewed_items` of workspace `root`. One home item among them confirms all home settings."""
    items = [item for item in reviewed_items if item.needs_consent]
    consent = Consent(root)
    if digests := {consent.compute_digest(item) for item in items if item.is_from_project}:
        with edit_state(find_state_directory(root)) as state:
            state.trusted_items = sorted({*state.trusted_items, *digests})
    if not all(item.is_from_project for item in items):
        replace_file(get_home_confirmation_path(), b"")


def revoke_project_consent(root: Path) -> None:
    if load_state(directory := find_state_directory(root)).trusted_items:
        with edit_state(directory) as state:
            state.trusted_items = []


def revoke_home_consent() -> None:
    get_home_confirmation_path().unlink(missing_ok=True)


def find_state_directory(root: Path) -> Path:
    """Return the root of the main checkout, whose state all directories and worktrees of the repository share."""
    return to_main_directory(find_project_root(Path(os.path.realpath(root))))
