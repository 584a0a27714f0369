"""The connection to a Dask scheduler. Every call has a timeout, and reaches a worker only through the scheduler."""

import logging
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

lazy import distributed

from workbench.compare.cluster.client.addresses import parse_scheduler_address
from workbench.core.errors import ConfigError
from workbench.core.extras import require_extra
from workbench.core.text import truncate_line
from workbench.system.threads import run_in_daemon_thread

CONNECT_TIMEOUT_S = 10
SCHEDULER_TIMEOUT_S = 30
_CLOSE_TIMEOUT_S = 3
_TLS_VARIABLES = "DASK_DISTRIBUTED__COMM__TLS__CA_FILE, ...__TLS__CLIENT__CERT and ...__TLS__CLIENT__KEY"


class ClusterError(ConfigError):
    """The cluster cannot run or continue the suite."""


class SchedulerConnection:
    """A thread-safe Dask client. The constructor raises ConfigError if it cannot connect."""

    def __init__(self, address: str) -> None:
        self.address = parse_scheduler_address(address)
        require_extra("cluster", "distributed")
        connect = partial(distributed.Client, self.address, security=_load_security(self.address))
        _silence_dask()
        self._client: Any = self._call_scheduler(
            partial(connect, timeout=CONNECT_TIMEOUT_S, set_as_default=False, direct_to_workers=False)
        )

    def list_workers(self) -> dict[str, int]:
        """Return the thread count of each worker, by address."""
        return dict(self._call_scheduler(self._client.nthreads))

    def start_call(self, worker_address: str, function: Callable[..., Any], *arguments: object) -> Future[Any]:
        """Call `function` on the event loop of a worker, without using one of its task threads."""
        return run_in_daemon_thread(
            lambda: self._client.run(function, *arguments, workers=[worker_address])[worker_address]
        )

    def submit_task(self, worker_address: str, function: Callable[..., Any], *arguments: object) -> Any:
        """Queue `function` for a task thread of a worker, and return its Dask future. Dask never moves the task."""
        submit = partial(self._client.submit, function, *arguments, workers=[worker_address], pure=False)
        return self._call_scheduler(submit)

    def close(self) -> None:
        wait([run_in_daemon_thread(self._client.close, timeout=_CLOSE_TIMEOUT_S)], _CLOSE_TIMEOUT_S)

    def _call_scheduler(self, function: Callable[[], Any]) -> Any:
        try:
            return run_in_daemon_thread(function).result(SCHEDULER_TIMEOUT_S)
        except Exception as error:  # Dask raises many types, depending on when the connection is lost
            reason = describe_error(error.__cause__ or error)
            raise ClusterError(f"Cannot reach the Dask scheduler at {self.address} ({reason}).") from None


def describe_error(error: BaseException) -> str:
    """Return the end of the message of a Dask `error`, without the connection's representation that precedes it."""
    return truncate_line(str(error).rpartition(">: ")[2], 200) or type(error).__name__


def _silence_dask() -> None:
    """Keep Dask from printing its tracebacks and tables, since each failure is reported in one line."""
    warnings.filterwarnings("ignore", category=distributed.versions.VersionMismatchWarning)
    for name in ("distributed", "tornado"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.NullHandler()], False


def _load_security(address: str) -> Any:
    """Return Dask's TLS settings for `address`. Raise ConfigError if it needs certificates that cannot be loaded."""
    uses_tls = address.startswith("tls://")
    security = distributed.Security(require_encryption=uses_tls)
    if not uses_tls:
        return security
    if not (security.tls_ca_file and security.tls_client_cert):
        raise ConfigError(f"{address} needs TLS certificates. Set {_TLS_VARIABLES}.")
    try:
        security.get_connection_args("client")
    except OSError as error:
        raise ConfigError(f"Cannot load the TLS certificates ({error}). Check {_TLS_VARIABLES}.") from None
    return security
