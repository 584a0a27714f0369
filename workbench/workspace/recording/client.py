"""Start the supervisor and control its recordings, from omd-tui's process."""

import json
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from threading import Lock, Thread

from workbench.system.child_interpreter import build_interpreter_arguments
from workbench.workspace.recording.options import RecordingOptions
from workbench.workspace.recording.protocol import create_channel, receive_message, send_message
from workbench.workspace.recording.segment import Segment, get_segment_directory, load_segment

type LossCallback = Callable[[str, str], bool]
type _Callbacks = Mapping[str, Callable[..., bool]]  # by the name of the supervisor's question


class RecorderError(Exception):
    """A recording cannot be started or cut."""


class Recorder:
    """Owns one supervisor process, which serves any number of concurrent recordings."""

    def __init__(
        self, launcher_argv: Sequence[str] = (), pass_fds: Sequence[int] = (), env: Mapping[str, str] | None = None
    ) -> None:
        """Start the supervisor, which runs `launcher_argv` as its child, with `pass_fds` and `env`."""
        self._channel, supervisor_end = create_channel()
        with supervisor_end:
            arguments = [str(supervisor_end.fileno()), json.dumps(list(pass_fds)), *launcher_argv]
            process = subprocess.Popen(
                build_interpreter_arguments(f"{__package__}.supervisor", "run_supervisor", *arguments),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=env,
                pass_fds=[supervisor_end.fileno(), *pass_fds],
                start_new_session=True,
            )
        self.supervisor_pid = process.pid
        Thread(target=process.wait, name="supervisor-reaper", daemon=True).start()

    def start_recording(
        self,
        options: RecordingOptions,
        confirm_loss: LossCallback,
        is_tracked: Callable[[str], bool] = lambda _: False,
        confirm_history_loss: Callable[..., bool] = lambda *_: False,
    ) -> Recording:
        """Prepare to record one command. Raises `RecorderError` if the supervisor is dead or `options` are unusable.

        If the previous content of a path cannot be kept, the command's writes wait while another thread calls
        `confirm_loss(path, reason)`. True lets the call execute; False fails it with EPERM.
        `is_tracked(directory)` says whether git tracks a file in a directory named like a cache or build output.
        `confirm_history_loss(path, *git_arguments)` decides likewise about a call that may destroy git history.
        """
        client_ends, supervisor_ends = zip(*(create_channel() for _ in range(3)), strict=True)
        send_message(self._channel, options, [end.fileno() for end in supervisor_ends])
        for end in supervisor_ends:
            end.close()
        control, decisions, attachment = client_ends
        reply = receive_message(control)[0]
        if reply != {}:
            for end in client_ends:
                end.close()
            raise RecorderError(f"Cannot start a recording: {reply['error'] if reply else 'the supervisor has exited'}")
        callbacks: _Callbacks = {
            "confirm_loss": confirm_loss,
            "is_tracked": is_tracked,
            "confirm_history_loss": confirm_history_loss,
        }
        return Recording(Path(options.output_directory), control, decisions, attachment, callbacks)

    def close(self) -> None:
        """Let the supervisor exit once every recorded process has exited."""
        self._channel.close()


class Recording:
    """The writes of one command and all its descendants."""

    def __init__(
        self,
        output_directory: Path,
        control: socket.socket,
        decisions: socket.socket,
        attachment: socket.socket,
        callbacks: _Callbacks,
    ) -> None:
        self._output_directory = output_directory
        self._control, self._decisions, self._attachment = control, decisions, attachment
        self._segment_index = 0
        self._lock = Lock()
        Thread(target=_serve_decisions, args=[decisions.dup(), callbacks], name="decisions", daemon=True).start()

    @property
    def attach_descriptor(self) -> int:
        """The argument for `attach_recorder`, valid for one process. `finish_recording` closes it."""
        return self._attachment.fileno()

    def cut_segment(self) -> Segment:
        """Return the changes since the previous cut, and continue recording. Waits for a pending `confirm_loss`.

        Raises `RecorderError` if the supervisor is dead or cannot create a segment; `finish_recording` still works.
        """
        with self._lock:
            if (reply := self._send_command("cut")) != {}:
                raise RecorderError(f"Cannot cut a segment: {reply['error'] if reply else 'the supervisor has exited'}")
            return self._load_next_segment()

    def finish_recording(self) -> Segment:
        """Return the last segment. A pending `confirm_loss` counts as False; surviving processes run unrecorded."""
        self._decisions.shutdown(socket.SHUT_RDWR)
        with self._lock, self._control, self._decisions, self._attachment:
            self._send_command("finish")
            return self._load_next_segment()

    def _send_command(self, command: str) -> dict[str, str] | None:
        send_message(self._control, command)
        reply: dict[str, str] | None = receive_message(self._control)[0]
        return reply

    def _load_next_segment(self) -> Segment:
        directory = get_segment_directory(self._output_directory, self._segment_index)
        self._segment_index += 1
        return load_segment(directory)


def _serve_decisions(channel: socket.socket, callbacks: _Callbacks) -> None:
    with channel:
        try:
            while question := receive_message(channel)[0]:
                send_message(channel, callbacks[question[0]](*question[1:]))
        finally:
            channel.shutdown(socket.SHUT_RDWR)  # if `confirm_loss` raised, this and all later questions are refused
