"""Git worktrees in which conversations work: creating, listing, merging and removing them."""
