"""Runs commands in an operating-system sandbox: namespaces on Linux, Seatbelt on macOS."""
