"""Optional sets of tools that the user enables."""
