"""File changes: their representation, diffs and patches, three-way merging, and safe application to disk."""
