"""Imports the conversations of Claude Code and Codex. Their files are only read."""
