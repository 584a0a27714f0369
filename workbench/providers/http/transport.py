"""A thread-safe connection pool for one endpoint, with one connection per concurrent request."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from workbench.core.cancellation import CancelToken
from workbench.core.messages import Json
from workbench.providers.endpoint import ModelEndpoint
from workbench.providers.errors import AttemptError
from workbench.providers.http.connection import CancellableConnection
from workbench.providers.http.credentials import RequestAuthorizer
from workbench.providers.http.stall_timer import StallTimer


class HttpTransport:
    def __init__(self, endpoint: ModelEndpoint) -> None:
        self._endpoint = endpoint
        self._authorizer = RequestAuthorizer(endpoint)
        self._idle_connections: list[CancellableConnection] = []

    def preload_dependencies(self) -> None:
        with self._acquire_connection() as connection:
            _ = connection.http_client

    @contextmanager
    def stream_events(
        self,
        path: str,
        body: Json | None,
        cancel: CancelToken,
        flush_content: Callable[[], bool] = lambda: False,
        headers: dict[str, str] | None = None,
    ) -> Iterator[Iterator[Json]]:
        """Send `body` to `path` and yield an iterator of response events. A plain JSON response is a single event."""
        self._authorizer.require_credentials()
        content = None if body is None else msgspec.json.encode(body)
        url = self._endpoint.build_url(path)
        timer = StallTimer(
            self._endpoint.idle_timeout_s, ignores_empty_deltas=bool(self._endpoint.model.idle_timeout_s)
        )
        with (
            self._acquire_connection() as connection,
            connection.stream_events(url, content, headers or {}, timer, flush_content, cancel) as events,
        ):
            yield events

    def fetch_json(
        self, path: str, body: Json | None, cancel: CancelToken, headers: dict[str, str] | None = None
    ) -> Json:
        with self.stream_events(path, body, cancel, headers=headers) as events:
            for event in events:
                return event
        raise AttemptError("bad_reply", "it is not JSON")

    def close(self) -> None:
        connections, self._idle_connections = self._idle_connections, []
        for connection in connections:
            connection.close()

    @contextmanager
    def _acquire_connection(self) -> Iterator[CancellableConnection]:
        try:
            connection = self._idle_connections.pop()
        except IndexError:
            connection = CancellableConnection(self._endpoint.base_url, self._authorizer.authorize_request)
        try:
            yield connection
        finally:
            if connection.is_aborted:
                connection.close()
            else:
                self._idle_connections.append(connection)
