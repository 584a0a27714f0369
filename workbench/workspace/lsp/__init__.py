"""A Language Server Protocol client that collects error diagnostics."""
