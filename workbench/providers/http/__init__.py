"""HTTP clients, credentials and stream framing."""
