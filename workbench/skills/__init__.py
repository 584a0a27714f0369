"""Finding, parsing and choosing skills."""
