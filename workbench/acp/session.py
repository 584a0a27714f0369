"""One ACP session: forwards events to the editor in order, and relays permission requests."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import acp
from acp import RequestError, schema

from workbench.acp.attachments import AttachmentsExtension
from workbench.acp.authentication import CredentialMonitor, RejectedCredentialsError, require_credentials
from workbench.acp.config_options import SessionConfiguration
from workbench.acp.permission_requests import PermissionRequest
from workbench.acp.updates import UpdateTranslator
from workbench.acp.usage import UsageTracker
from workbench.core.approval import Decision
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.core.events import (
    ApprovalDecided,
    ApprovalRequested,
    Event,
    Notice,
    RequestFinished,
    TurnEndReason,
    TurnFinished,
)
from workbench.session.session import Session
from workbench.session.session_options import SessionOptions
from workbench.session.setup.summary import build_launch_summary
from workbench.system.threads import run_in_daemon_thread

_MODEL_LIST_WAIT_S = 1  # a slower list follows as an update
_STOP_REASONS: dict[TurnEndReason, schema.StopReason] = {
    "max_turns": "max_turn_requests",
    "max_tokens": "max_tokens",
    "refusal": "refusal",
    "cancelled": "cancelled",
}


class AcpSession:
    """Adapts a threaded `Session` to the asyncio connection with the editor."""

    id: str
    session: Session

    def __init__(self, client: acp.Client) -> None:
        self._client = client
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        self._turn_task: asyncio.Task[TurnFinished] | None = None
        self._cancel_token = CancelToken()
        self._usage = UsageTracker()
        self._credential_monitor = CredentialMonitor()
        self._permission_tasks: dict[str, asyncio.Task[None]] = {}

    async def open(self, options: SessionOptions) -> None:
        self._loop = asyncio.get_running_loop()
        self.session = await asyncio.to_thread(Session, options, self._enqueue_event)
        try:
            await asyncio.to_thread(require_credentials, self.session)
        except WorkbenchError:
            await self.close()
            raise
        self.id = options.resume or self.session.conversation.id
        self._translator = UpdateTranslator(options.root)
        self._attachments = AttachmentsExtension(self.session.tool_environment)
        self.session.extensions += [self._attachments, self._credential_monitor]
        self._should_announce_setup = True
        self.configuration = SessionConfiguration(self.session)
        models_loaded = asyncio.wrap_future(run_in_daemon_thread(self.configuration.load_models))
        await asyncio.wait([models_loaded], timeout=_MODEL_LIST_WAIT_S)
        self._advertise_tasks = [asyncio.create_task(self._advertise_skills())]
        if not models_loaded.done():
            self._advertise_tasks.append(asyncio.create_task(self._advertise_models(models_loaded)))

    def describe_configuration(self) -> dict[str, Any]:
        return {"modes": self.configuration.build_mode_state(), "config_options": self.configuration.build_options()}

    async def replay_history(self) -> None:
        translator = UpdateTranslator(self.session.root, is_replay=True)
        while not self._events.empty():
            await self._send_updates(translator, self._events.get_nowait())
        await self._send_update(self._usage.build_update())

    async def run_prompt(self, blocks: Sequence[Any]) -> schema.StopReason:
        """Run a turn for the prompt `blocks` and return its stop reason. Raise `ConfigError` if a turn is running."""
        if self._turn_task and not self._turn_task.done():
            if not self._cancel_token.is_cancelled:
                raise ConfigError("A prompt is already running in this session. Wait for it, or cancel it.")
            await asyncio.wait([self._turn_task])
            return await self.run_prompt(blocks)
        self._cancel_token = CancelToken()
        self._turn_task = asyncio.create_task(self._run_turn(self._attachments.parse_prompt(blocks)))
        try:
            finished = await asyncio.shield(self._turn_task)  # a cancelled request still has events to send
        except asyncio.CancelledError:
            self.cancel()
            raise
        if finished.reason == "error":
            error_type = RejectedCredentialsError if self._credential_monitor.is_rejected else WorkbenchError
            raise error_type(finished.error)
        return _STOP_REASONS.get(finished.reason, "end_turn")

    def cancel(self) -> None:
        self._cancel_token.cancel()

    async def close(self) -> None:
        self.cancel()
        await asyncio.to_thread(self.session.close)

    def _enqueue_event(self, event: Event) -> None:
        with suppress(RuntimeError):  # a slow tool emitted an event after the event loop closed
            self._loop.call_soon_threadsafe(partial(self._events.put_nowait, event))

    async def _advertise_skills(self) -> None:
        skills = await asyncio.to_thread(self.session.skills.list_user_invocable)
        commands = [schema.AvailableCommand(name=skill.command_name, description=skill.description) for skill in skills]
        await self._send_update(schema.AvailableCommandsUpdate(available_commands=commands))

    async def _advertise_models(self, models_loaded: asyncio.Future[None]) -> None:
        await models_loaded
        await self._send_update(schema.ConfigOptionUpdate(config_options=self.configuration.build_options()))

    async def _run_turn(self, prompt: str) -> TurnFinished:
        if self._credential_monitor.is_rejected:  # the user may have saved another key since
            await asyncio.to_thread(self.configuration.reload_client)
        await asyncio.to_thread(self.session.start_turn, prompt, self._cancel_token)
        if self._should_announce_setup:  # editors show a message only during a turn
            self._should_announce_setup = False
            if summary := await asyncio.to_thread(build_launch_summary, self.session.root, "editor"):
                await self._send_updates(self._translator, Notice(summary))
        while True:
            await self._send_updates(self._translator, event := await self._events.get())
            match event:
                case RequestFinished():
                    await self._send_update(self._usage.build_update())
                case ApprovalRequested():
                    self._permission_tasks[event.approval.id] = asyncio.create_task(self._request_permission(event))
                case ApprovalDecided():
                    self._permission_tasks.pop(event.id).cancel()
                case TurnFinished():
                    return event

    async def _send_updates(self, translator: UpdateTranslator, event: Event) -> None:
        if isinstance(event, RequestFinished):
            self._usage.record_request(event)
        for update in translator.translate_event(event):
            await self._send_update(update)

    async def _send_update(self, update: Any) -> None:
        if update:
            with suppress(ConnectionError):  # the editor has disconnected, and the server is closing
                await self._client.session_update(session_id=self.id, update=update)

    async def _request_permission(self, request: ApprovalRequested) -> None:
        permission_request = PermissionRequest(request, self.session.root)
        decision = Decision(approved=False)
        try:
            with suppress(RequestError, ConnectionError):
                response = await self._client.request_permission(
                    session_id=self.id, tool_call=permission_request.tool_call, options=permission_request.options
                )
                if isinstance(response.outcome, schema.AllowedOutcome):
                    decision = permission_request.decisions.get(response.outcome.option_id, decision)
                else:
                    self.cancel()
        finally:  # always submit a decision, or the turn would block indefinitely
            self.session.approvals.submit_decision(request.approval.id, decision)
