"""The diffs of a git repository: uncommitted changes, branches and commits."""
