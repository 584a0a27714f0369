"""Comparisons: several models work on one task, each in its own copy of the workspace."""
