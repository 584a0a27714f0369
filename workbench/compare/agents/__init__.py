"""Other coding agents as candidates. Each runs as its own program, inside the sandbox."""
