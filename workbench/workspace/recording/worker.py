"""The supervisor's event loop for one recording."""

import select
import socket
import time
from collections.abc import Sequence
from contextlib import closing

from workbench.workspace.recording.interceptor import WriteInterceptor
from workbench.workspace.recording.listener import Listener
from workbench.workspace.recording.options import RecordingOptions
from workbench.workspace.recording.protocol import receive_message, send_message
from workbench.workspace.recording.tracker import SETTLE_INTERVAL_S


class RecordingWorker:
    """Records until the client sends "finish". If the client dies instead, it records until the processes exit."""

    def __init__(self, descriptors: list[int], standby_channel: socket.socket) -> None:
        self._control, self._decisions, self._attachment = (socket.socket(fileno=fd) for fd in descriptors)
        self._standby_channel = standby_channel
        self._listener: Listener | None = None
        self._poller = select.poll()
        self._open_descriptors: set[int] = set()

    def run_recording(self, options: RecordingOptions) -> None:
        try:
            with self._control, self._decisions, self._attachment:
                self._record_calls(options)
        finally:
            if self._listener:
                with closing(self._listener):
                    self._listener.allow_remaining_calls()

    def _record_calls(self, options: RecordingOptions) -> None:
        try:
            interceptor = WriteInterceptor(options, self._confirm_loss, self._is_tracked, self._confirm_history_loss)
        except OSError as error:
            send_message(self._control, {"error": str(error)})
            return
        send_message(self._control, {})
        self._register_descriptor(self._control.fileno())
        self._register_descriptor(self._attachment.fileno())
        with closing(interceptor):
            try:
                self._run_event_loop(interceptor)
            except Exception as error:
                interceptor.tracker.log.write_gap(f"the recording stopped early: {error!r}")
            finally:
                interceptor.tracker.close_segment(successor=None)
            send_message(self._control, {})

    def _run_event_loop(self, interceptor: WriteInterceptor) -> None:
        next_settle_time = 0.0
        while self._open_descriptors:
            timeout_ms = SETTLE_INTERVAL_S * 1000 if interceptor.tracker.has_pending_changes else None
            for descriptor, events in self._poller.poll(timeout_ms):
                if self._listener and descriptor == self._listener.descriptor:
                    if events & select.POLLHUP:
                        self._unregister_descriptor(descriptor)
                        interceptor.tracker.settle_changes(min_idle_s=0)
                    elif notification := self._listener.receive_call():
                        self._listener.send_response(interceptor.handle_call(notification))
                elif descriptor == self._attachment.fileno():
                    self._accept_listener()
                elif not self._handle_command(interceptor):
                    return
            if interceptor.tracker.has_pending_changes and time.monotonic() >= next_settle_time:
                interceptor.tracker.settle_changes()
                next_settle_time = time.monotonic() + SETTLE_INTERVAL_S

    def _accept_listener(self) -> None:
        self._unregister_descriptor(self._attachment.fileno())
        for descriptor in receive_message(self._attachment)[1]:
            self._listener = Listener(descriptor)
            send_message(self._standby_channel, True, [descriptor, self._listener.buffer_descriptor])
            self._register_descriptor(descriptor)

    def _handle_command(self, interceptor: WriteInterceptor) -> bool:
        """Execute the client's next command, and return whether the recording continues."""
        match receive_message(self._control)[0]:
            case "cut":
                try:
                    interceptor.cut_segment()
                except OSError as error:
                    send_message(self._control, {"error": str(error)})
                else:
                    send_message(self._control, {})
            case "finish":
                if self._attachment.fileno() in self._open_descriptors:
                    self._attachment.shutdown(socket.SHUT_RD)  # a later attach_recorder fails
                    self._accept_listener()
                return False
            case _:
                self._unregister_descriptor(self._control.fileno())
        return True

    def _confirm_loss(self, path: str, reason: str) -> bool:
        return self._ask_client("confirm_loss", path, reason) is True

    def _confirm_history_loss(self, path: str, git_arguments: Sequence[str]) -> bool:
        return self._ask_client("confirm_history_loss", path, *git_arguments) is True

    def _is_tracked(self, directory: str) -> bool:
        return self._ask_client("is_tracked", directory) is not False

    def _ask_client(self, *question: str) -> object:
        """Return the client's answer to `question`, or None if the client has exited."""
        return receive_message(self._decisions)[0] if send_message(self._decisions, question) else None

    def _register_descriptor(self, descriptor: int) -> None:
        self._poller.register(descriptor, select.POLLIN)
        self._open_descriptors.add(descriptor)

    def _unregister_descriptor(self, descriptor: int) -> None:
        self._poller.unregister(descriptor)
        self._open_descriptors.remove(descriptor)
