"""The index of a directory tree: one walk, then inotify. The sandbox and the redaction of secrets share it."""
