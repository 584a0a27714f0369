"""The report of a suite: statistics, a verdict, and their JSON, Markdown and HTML forms."""
