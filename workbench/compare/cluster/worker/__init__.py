"""The worker side: it receives files, and executes runs with its own keys and sandbox."""
