"""Two ways to keep a widget up to date: a timer, and a reload when a cache key changes."""

from collections.abc import Awaitable, Callable, Hashable

from textual.dom import DOMNode
from textual.timer import Timer

from workbench.tui.error_handling import notify_on_error

_REFRESH_INTERVAL_S = 0.25


class RefreshTimer:
    """Calls `callback` periodically while it is running. A stopped one has no timer, so an idle app never wakes."""

    def __init__(self, owner: DOMNode, callback: Callable[[], None]) -> None:
        self._owner, self._callback = owner, callback
        self._timer: Timer | None = None

    def set_running(self, is_running: bool) -> None:
        if is_running:
            self._timer = self._timer or self._owner.set_interval(_REFRESH_INTERVAL_S, self._callback)
        elif self._timer:
            self._timer.stop()
            self._timer = None


class BackgroundLoader:
    """Runs `load` in a worker of `owner` when the value of `get_cache_key` has changed.

    One load runs at a time, and all changes made during a load share the next one.
    """

    def __init__(
        self, owner: DOMNode, get_cache_key: Callable[[], Hashable], load: Callable[[], Awaitable[None]]
    ) -> None:
        self._owner, self._get_cache_key, self._load = owner, get_cache_key, load
        self._loaded_key: Hashable = None
        self._is_loading = False

    def reload_if_stale(self) -> None:
        if not self._is_loading and self._loaded_key != self._get_cache_key():
            self._is_loading = True
            self._owner.run_worker(self._load_until_current)  # type: ignore[arg-type]

    def invalidate(self) -> None:
        """Make the next `reload_if_stale` load even if the cache key is unchanged."""
        self._loaded_key = None

    async def _load_until_current(self) -> None:
        while self._loaded_key != (cache_key := self._get_cache_key()):
            self._loaded_key = cache_key
            with notify_on_error(self._owner):
                await self._load()
        self._is_loading = False
