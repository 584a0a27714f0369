"""The protocols in which agents take a prompt and report their work."""
