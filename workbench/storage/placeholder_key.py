"""The user's random key from which placeholders are derived, so that they stay the same when a conversation resumes."""

import os
from contextlib import suppress

from workbench.core.errors import WorkbenchError
from workbench.core.redaction import set_placeholder_key
from workbench.system.file_io import replace_file
from workbench.system.locks import acquire_lock
from workbench.system.paths import ensure_data_directory

_KEY_BYTES = 32


def load_placeholder_key() -> None:
    """Use the saved key, which is created on first use. If it cannot be saved, the process keeps its own key."""
    with suppress(OSError, WorkbenchError):
        path = ensure_data_directory() / "placeholder.key"
        if not path.exists():
            with acquire_lock(str(path)):
                if not path.exists():
                    replace_file(path, os.urandom(_KEY_BYTES))
        set_placeholder_key(path.read_bytes()[:_KEY_BYTES])
