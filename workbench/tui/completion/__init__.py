"""Completion of commands, arguments and mentions in the prompt."""
