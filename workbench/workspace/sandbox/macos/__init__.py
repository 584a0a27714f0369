"""The macOS sandbox, which uses sandbox-exec. It has no trials and no network."""
