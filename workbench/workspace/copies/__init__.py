"""Private copies of a workspace, for a comparison's candidates. Unlike git worktrees, they are temporary."""
