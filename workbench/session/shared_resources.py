"""Resources, such as servers, that the sessions of a project share while any of them is open."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol


class Closeable(Protocol):
    def close(self) -> None: ...


class SharedResources:
    """A thread-safe pool of reference-counted resources."""

    def __init__(self) -> None:
        self._resources: dict[Hashable, Any] = {}
        self._reference_counts: Counter[Hashable] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def acquire_resource[ResourceT: Closeable](
        self, key: Hashable, create_resource: Callable[[], ResourceT]
    ) -> Iterator[ResourceT]:
        """Yield the resource for `key`. The first holder creates it with `create_resource`, and the last closes it."""
        with self._lock:
            if key not in self._resources:
                self._resources[key] = create_resource()
            resource: ResourceT = self._resources[key]
            self._reference_counts[key] += 1
        try:
            yield resource
        finally:
            with self._lock:
                self._reference_counts[key] -= 1
                if is_unused := not self._reference_counts[key]:
                    del self._resources[key], self._reference_counts[key]
            if is_unused:
                resource.close()
