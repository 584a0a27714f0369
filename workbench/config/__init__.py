"""Settings files, environment variables, API keys and project trust."""
