"""The tabs and their parts."""
