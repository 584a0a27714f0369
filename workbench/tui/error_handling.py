"""Shows the errors of screens and tabs as toasts."""

from collections.abc import Iterator
from contextlib import contextmanager

from textual.dom import DOMNode

from workbench.core.errors import WorkbenchError


@contextmanager
def notify_on_error(node: DOMNode, prefix: str = "") -> Iterator[None]:
    """Catch a `WorkbenchError` raised in the block and show it, after `prefix`, as a toast in `node`'s app."""
    try:
        yield
    except WorkbenchError as error:
        node.app.notify(f"{prefix} {error}".lstrip(), severity="warning", timeout=10)
