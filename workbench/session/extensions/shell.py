"""Tells the model what the sandbox allows, and reports the end of a job and its ports."""

import threading
from contextlib import suppress

from workbench.agent.turn import AgentTurn
from workbench.core.actions import Action
from workbench.core.approval import PermissionMode
from workbench.core.events import CallFinished, ContextAdded, EventEmitter, JobFinished, PortForwarded
from workbench.core.messages import ToolCall, UserMessage
from workbench.core.text import sanitize_text
from workbench.core.tool_aliases import find_builtin_name
from workbench.policy.policy import PermissionPolicy
from workbench.session.extensions.extension import SessionExtension
from workbench.system.threads import run_in_daemon_thread
from workbench.tools.shell import ShellTools
from workbench.workspace.sandbox.spec import SandboxError

_PORT_POLL_INTERVAL_S = 0.5
DESCRIPTION_PREFIX = "Commands run in a sandbox. "
_OUTSIDE_TEXT = 'If the sandbox is in the way, access="outside" asks the user to run a command without it.'
_LINUX_TEXT = (
    "Only the workspace and a private /tmp keep writes; the file tools share that /tmp. The home directory shows only "
    "toolchains. Secret files and secret variables are withheld. "
)
_NETWORK_TEXT = "The network is reached through a proxy, and the user approves each new host. "
_TRIAL_TEXT = (
    "A command's changes to files are reviewed after it ends, and the result says which were applied. Caches and build "
    'output are kept only for later commands. Use access="live" to write to git, to reach a job\'s server on '
    "localhost, or to read a directory outside the workspace and the home directory. "
)
_LIVE_TEXT = "Commands and jobs share one localhost. Git can commit, but cannot change its settings or hooks. "
_PLAN_TEXT = "There is no network, and every change to the project is discarded."
_HERMETIC_TEXT = (
    "Only the workspace and a private /tmp keep writes. There is no network, dependencies are already installed, and "
    "the git repository has one commit."
)
_MACOS_TEXT = (
    "Only the workspace and $TMPDIR are writable, .git is read-only, and there is no network, not even localhost. "
    "Secret files and secret variables are withheld. "
)


class ShellExtension(SessionExtension):
    """Adds its texts as messages, because a change to the system prompt would empty the provider's cache.

    `is_isolated` means that `shell` acts on a copy of the project, whose ports are not forwarded.
    """

    def __init__(
        self, shell: ShellTools, policy: PermissionPolicy, listener: EventEmitter, is_isolated: bool = False
    ) -> None:
        self._shell, self._policy, self._listener, self._is_isolated = shell, policy, listener, is_isolated
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._is_watching_ports = False
        self._has_warmed_up = False
        shell.jobs.on_job_finished = lambda job: listener(
            JobFinished(job.id, job.call_id, job.command, job.exit_status)
        )

    def before_turn(self, turn: AgentTurn) -> None:
        if not (self._is_isolated or self._policy.skip_permissions):
            turn.on_call_streamed = self._warm_up_sandbox

    def before_request(self, turn: AgentTurn) -> None:
        if self._shell.has_used_sandbox and (text := self._describe_sandbox()) != _find_latest_description(turn):
            turn.emit(ContextAdded("Sandbox", text, lasting=True, is_hint=True))
        if not turn.is_subagent and (notices := self._shell.take_job_notices()):
            turn.emit(ContextAdded("Job ended", sanitize_text("\n".join(notices)), is_hint=True))

    def after_call(self, turn: AgentTurn, call: ToolCall, action: Action, finished: CallFinished) -> str:
        """Forward the ports of live jobs from now on."""
        with self._lock:
            if self._is_isolated or not self._has_live_job():
                return ""
            if not self._is_watching_ports:
                self._is_watching_ports = True
                threading.Thread(target=self._watch_ports, name="port-watcher", daemon=True).start()
        self._forward_ports()
        return ""

    def close(self) -> None:
        self._closed.set()

    def _warm_up_sandbox(self, tool_name: str) -> None:
        """Start the sandbox while the model streams its first command. Earlier, its processes would waste memory."""
        if not self._has_warmed_up and find_builtin_name(tool_name) == "run_command":
            self._has_warmed_up = True
            run_in_daemon_thread(self._shell.sandbox.warm_up)

    def _describe_sandbox(self) -> str:
        mode = self._policy.mode
        if not self._shell.get_sandbox_status().supports_trials:
            return DESCRIPTION_PREFIX + _MACOS_TEXT + _OUTSIDE_TEXT
        if self._shell.sandbox.hermetic_view:
            return DESCRIPTION_PREFIX + _HERMETIC_TEXT
        if mode == PermissionMode.PLAN:
            return DESCRIPTION_PREFIX + _LINUX_TEXT + _PLAN_TEXT
        mode_text = _LIVE_TEXT if mode == PermissionMode.AUTO else _TRIAL_TEXT
        if self._is_isolated:
            mode_text = "Git is read-only. "
        return DESCRIPTION_PREFIX + _LINUX_TEXT + _NETWORK_TEXT + mode_text + _OUTSIDE_TEXT

    def _has_live_job(self) -> bool:
        return any(job.is_background and job.runner.is_live for job in self._shell.jobs.list_running_commands())

    def _watch_ports(self) -> None:
        """Poll while a live job runs, and once more afterwards to release its ports."""
        is_watching = True
        while is_watching and not self._closed.wait(_PORT_POLL_INTERVAL_S):
            with self._lock:
                is_watching = self._is_watching_ports = self._has_live_job()
            self._forward_ports()

    def _forward_ports(self) -> None:
        with suppress(SandboxError, OSError):  # the sandbox is closing
            for port, host_port in self._shell.sandbox.forward_listening_ports().items():
                self._listener(PortForwarded(port, host_port))


def _find_latest_description(turn: AgentTurn) -> str | None:
    texts = (message.text for message in reversed(turn.history.messages) if isinstance(message, UserMessage))
    return next((text for text in texts if text.startswith(DESCRIPTION_PREFIX)), None)
