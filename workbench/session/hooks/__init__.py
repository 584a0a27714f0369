"""Hooks: where they are defined, what they receive, and how they run."""
