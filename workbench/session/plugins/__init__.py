"""Describes plugins and their parts, for the command line, the Skills tab and `doctor`."""
