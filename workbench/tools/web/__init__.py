"""The HTTP request tool."""
