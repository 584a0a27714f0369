"""Runs subagents in a session: their model, mode, tools and working directory."""
