"""Surveys the files that a user brings from other agents, and applies them once they are trusted."""
