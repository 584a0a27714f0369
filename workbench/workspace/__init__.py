"""Access to a project's files: reading, searching, editing, undo, sandboxing and worktrees."""
