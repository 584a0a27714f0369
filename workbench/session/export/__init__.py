"""Exports a conversation as Markdown, HTML, JSON or an ATIF trajectory."""
