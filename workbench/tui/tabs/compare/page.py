"""The base class of the Compare tab's two pages: one task, and a benchmark."""

from collections.abc import Awaitable, Callable

from workbench.tui.session_view import SessionView
from workbench.tui.tabs.base import BaseTab
from workbench.tui.tabs.registry import TABS
from workbench.tui.widgets.chip_bar import BarChip, ChipBar, build_key_chip

_PAGE_TITLES = {"compare": "One task", "benchmark": "Benchmark"}


class ComparePage(BaseTab):
    """A page whose keys go to `action_key`. `page_bar` switches between the pages."""

    def __init__(self, name: str, session_view: SessionView) -> None:
        super().__init__(id=name)
        self._session_view = session_view
        page_chips = [_build_page_chip(page, page == name) for page in _PAGE_TITLES]
        switch_chip = build_key_chip(TABS["compare"].key, "Switch", "app.command('tab', 'compare')")
        self.page_bar = ChipBar([*page_chips, switch_chip])
        self.key_bar = ChipBar()
        self._is_busy = False

    def start_exclusive_operation(self, operation: Callable[[], Awaitable[object]]) -> bool:
        """Start `operation` and return True, unless another is running: a repeated key must not apply twice."""
        if self._is_busy:
            return False
        self._is_busy = True
        self.start_operation(operation)
        return True

    def finish_operation(self) -> None:
        self._is_busy = False
        self.sync_view()


def build_page_key_chip(key: str, label: str, drop_priority: int = 0) -> BarChip:
    """Return a chip whose click passes `key` to the page's `action_key`."""
    return build_key_chip(key.replace("escape", "esc"), label, f"key({key!r})", drop_priority)


def _build_page_chip(name: str, is_active: bool) -> BarChip:
    title = (f" {_PAGE_TITLES[name]} ", "bold reverse accent" if is_active else "on_surface")
    return BarChip([title], f"app.show_tab({name!r})")
