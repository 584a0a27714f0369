"""The SQLite database: conversations, usage and the search index."""
