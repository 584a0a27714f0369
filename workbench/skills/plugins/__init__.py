"""Fetches and installs plugins, and finds their skills."""
