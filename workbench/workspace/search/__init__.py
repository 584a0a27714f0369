"""Lists and searches the files of a workspace."""
