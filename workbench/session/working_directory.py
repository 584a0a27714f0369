"""Selects the directory in which a conversation works: the current one, a named worktree, or its own worktree."""

from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from workbench.config.loader import reload_settings
from workbench.core.cancellation import CancelToken
from workbench.session.session_options import RESUME_LATEST, RESUME_PICKER, SessionOptions
from workbench.system.file_io import translate_os_errors
from workbench.system.paths import to_project_root
from workbench.system.repository import find_checkout
lazy from workbench.session.conversation_catalog import resolve_conversation
lazy from workbench.storage.conversations import ConversationRecord, ConversationStore
lazy from workbench.storage.database import ConversationDatabase
lazy from workbench.workspace.worktrees.registry import WorktreeRegistry


def move_to_worktree(options: SessionOptions, name: str | None) -> SessionOptions:
    """Return `options` for the worktree `name`, which is created if needed. None selects an unused name."""
    registry = WorktreeRegistry(options.root)
    worktree = registry.open_worktree(registry.suggest_name() if name is None else name, CancelToken())
    root = worktree.root / registry.subdirectory
    with translate_os_errors("create", str(root)):
        root.mkdir(parents=True, exist_ok=True)  # it is missing if it has no committed file
    return move_to_directory(options, root)


def move_to_conversation(options: SessionOptions, record: ConversationRecord) -> SessionOptions:
    """Return `options` that resume `record`: in its worktree if that still exists, and otherwise in the project."""
    root = Path(record.project)
    checkout, current_checkout = find_checkout(root), find_checkout(options.root)
    is_same_repository = checkout and current_checkout and checkout.main_root == current_checkout.main_root
    if not (is_same_repository and checkout and checkout.is_linked and root.is_dir()):
        root = to_project_root(options.root)
    return replace(move_to_directory(options, root), resume=record.id)


def move_to_resumed_conversation(options: SessionOptions) -> SessionOptions:
    """Apply `move_to_conversation` to the conversation that `options.resume` selects, if it selects one."""
    if not options.resume or (options.resume == RESUME_PICKER and options.is_interactive):
        return options
    with closing(ConversationDatabase()) as database:
        store = ConversationStore(database)
        is_latest = options.resume in (RESUME_LATEST, RESUME_PICKER)
        reference = store.find_latest_id(options.root) if is_latest else options.resume
        if not reference:
            return options
        return move_to_conversation(options, resolve_conversation(store, reference, options.root))


def move_to_directory(options: SessionOptions, root: Path) -> SessionOptions:
    """Return `options` for the directory `root`, with its settings and the same overrides."""
    if root == options.root:
        return options
    return replace(options, root=root, settings=reload_settings(options.settings, root))
