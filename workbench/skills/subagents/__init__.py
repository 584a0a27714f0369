"""Subagent definitions: their type, file formats and directories."""
