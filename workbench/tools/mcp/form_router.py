"""Routes a server's elicitation requests to the user of the tool call that caused them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import NamedTuple

import mcp_types as types

from workbench.core.actions import CallContext
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled
from workbench.system.threads import run_in_daemon_thread
from workbench.tools.mcp.elicitation import request_form


class _ActiveCall(NamedTuple):
    context: CallContext
    timeout: asyncio.Timeout
    timeout_s: float
    finished: CancelToken  # withdraws the call's forms


_current_call: ContextVar[_ActiveCall | None] = ContextVar("current_call", default=None)


class FormRouter:
    """The running calls of one server. Use it only on that server's event loop."""

    def __init__(self, server_name: str, notify_user: Callable[[str], None]) -> None:
        self._server_name, self._notify_user = server_name, notify_user
        self._calls: list[_ActiveCall] = []

    @asynccontextmanager
    async def track_call(self, context: CallContext | None, timeout_s: float) -> AsyncIterator[None]:
        """Limit the block to `timeout_s`, counted anew after each form. Without `context`, it can show no form."""
        async with asyncio.timeout(timeout_s) as timeout:
            if not context:
                yield
                return
            self._calls.append(call := _ActiveCall(context, timeout, timeout_s, CancelToken()))
            try:
                with _current_call.set(call):
                    yield
            finally:
                self._calls.remove(call)
                call.finished.cancel()

    async def answer_request(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        """Return the user's answer to `params`.

        Before the 2026 protocol, a request does not identify its call, so it goes to the one that started last.
        """
        call = _current_call.get() or next(reversed(self._calls), None)
        if not (call and isinstance(params, types.ElicitRequestFormParams)):
            self._notify_user("Its request for input was declined: only a form during a tool call is supported.")
            return types.ElicitResult(action="decline")
        call.timeout.reschedule(None)
        form_arguments = self._server_name, params.message, params.requested_schema
        try:
            decision = await asyncio.wrap_future(
                run_in_daemon_thread(request_form, call.context, *form_arguments, call.finished)
            )
        except Cancelled:
            return types.ElicitResult(action="cancel")
        except (ValueError, TypeError, AttributeError) as error:
            self._notify_user(f"Its form cannot be shown: {error}.")
            return types.ErrorData(code=types.INVALID_PARAMS, message=f"Unsupported form: {error}.")
        finally:
            if call in self._calls:
                call.timeout.reschedule(asyncio.get_running_loop().time() + call.timeout_s)
        if decision.approved:
            return types.ElicitResult(action="accept", content=dict(decision.answers))
        if decision.message:
            self._notify_user(f"Its form was declined. {decision.message}")
        return types.ElicitResult(action="decline")
