"""A directory for PYTHONPATH. Its modules run in the interpreter of the project, not in the workbench."""
