"""Features that observe a session's turns, and may add tools, mentions and slash commands."""
