"""Decides whether an action is allowed, requires approval or is refused."""
