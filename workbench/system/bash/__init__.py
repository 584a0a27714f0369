"""Parses bash command lines."""
