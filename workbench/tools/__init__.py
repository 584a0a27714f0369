"""The tools that the model can call."""

lazy from workbench.tools.standalone import delete_lines, insert_lines, make_file_tools, read_fragment, read_lines

__all__ = ["delete_lines", "insert_lines", "make_file_tools", "read_fragment", "read_lines"]
