"""The agent loop and the executor of its tool calls."""
