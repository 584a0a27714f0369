"""Static analysis of shell commands for the policy."""
