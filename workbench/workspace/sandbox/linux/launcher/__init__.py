"""A single-threaded process that forks every command.

Its start-up delays the first command, so these modules import no third-party package.
"""
