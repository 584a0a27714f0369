"""Every use of Textual's private API. `tests/tui/test_internals.py` fails when that API changes."""
