"""Finds, reads and merges the instruction files of omd-tui, Claude Code, Codex and Cursor."""
