"""Puts a working conversation together from settings."""
