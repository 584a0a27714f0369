"""Stages, validates and writes file edits."""
