"""File I/O, processes, git, SQLite, locks, globs and bash parsing, shared by all higher layers."""
