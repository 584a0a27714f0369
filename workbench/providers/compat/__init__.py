"""Adapts requests and replies for servers and models that deviate from a protocol."""
