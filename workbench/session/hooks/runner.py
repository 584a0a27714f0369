"""Runs hook commands, and converts their exit status and output into a `HookOutcome`."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec.structs import replace

from workbench.agent.turn import AgentTurn, TurnAbortedError
from workbench.config.loader import Settings
from workbench.core.approval import PermissionMode
from workbench.core.cancellation import CancelToken
from workbench.core.commands import CommandRecording, RecordingRequest
from workbench.core.errors import Cancelled, WorkbenchError
from workbench.core.messages import Json
from workbench.core.redaction import mask_credentials, redact_secrets
from workbench.core.text import sanitize_text, truncate_middle
from workbench.policy.secret_sources import register_environment_secrets
from workbench.session.conversation import Conversation
from workbench.session.hooks import own_format
from workbench.session.hooks.hook import Hook, HookOutcome, HttpHandler, PromptHandler
from workbench.session.tool_environment import ToolEnvironment
from workbench.system.jobs import JobProcess
from workbench.system.process import ChildProcess, ProcessSpec
from workbench.system.process_environment import build_command_environment
from workbench.system.threads import run_in_daemon_thread
from workbench.system.user_script import MAX_OUTPUT_BYTES, ScriptResult, UserScript
from workbench.workspace.sandbox.spec import CommandRequest
lazy from workbench.session.hooks import claude_output
lazy from workbench.session.hooks.environment_file import evaluate_environment_file
lazy from workbench.session.hooks.http_handler import post_event
lazy from workbench.session.hooks.prompt_handler import ask_model
lazy from workbench.session.hooks.transcript import TranscriptFile

MAX_TEXT_CHARS = 10_000  # of each text in the outcome of an imported hook
_MAX_JSON_BYTES = 2_000_000
_BLOCKING_EXIT_STATUS = 2
_TEXT_FIELDS = ("context", "message", "warning", "objection", "ruling_reason", "halt_reason")
_CLAUDE_MODES = {
    PermissionMode.PLAN: "plan",
    PermissionMode.ASK: "default",
    PermissionMode.EDITS: "acceptEdits",
    PermissionMode.AUTO: "auto",
}


class HookRun(NamedTuple):
    hook: Hook
    fields: Json  # the part of its stdin that is specific to the event


class HookRunner:
    """Runs the hooks of one session, outside the sandbox. Its methods may be called concurrently."""

    def __init__(
        self,
        environment: ToolEnvironment,
        get_settings: Callable[[], Settings],
        get_conversation: Callable[[], Conversation],
    ) -> None:
        self._environment = environment
        self._get_settings = get_settings
        self._get_conversation = get_conversation
        self._shutdown = CancelToken()
        self._async_runs: list[Future[HookOutcome]] = []
        self._directory: TemporaryDirectory[str] | None = None  # holds the transcript
        self._transcript: TranscriptFile
        self._lock = threading.Lock()
        self._environment_lock = threading.Lock()  # so that the last hook to finish determines the variables

    def run_hooks(self, turn: AgentTurn | None, runs: Sequence[HookRun], may_write: bool) -> list[HookOutcome]:
        """Execute `runs` and return an outcome for each. If `may_write`, file changes are undone with `turn`.

        omd-tui's own hooks run in order. Imported hooks run in parallel, but each one's runs are in order.
        """
        outcomes: dict[int, HookOutcome] = {}

        def execute_runs(indexes: Sequence[int]) -> None:
            for index in indexes:
                outcomes[index] = self._start_hook(turn, runs[index], may_write)

        sequences: dict[str | None, list[int]] = {}
        for index, (hook, _) in enumerate(runs):
            sequences.setdefault(None if hook.protocol == "omd" else hook.command, []).append(index)
        futures = [run_in_daemon_thread(execute_runs, indexes) for indexes in sequences.values()]
        wait(futures)
        for future in futures:
            future.result()
        return [outcomes[index] for index in range(len(runs))]

    def take_async_outcomes(self) -> Iterator[HookOutcome]:
        """Yield the outcome of each async hook that has finished since the last call."""
        with self._lock:
            finished = [future for future in self._async_runs if future.done()]
            self._async_runs = [future for future in self._async_runs if future not in finished]
        yield from (future.result() for future in finished)

    def close(self) -> None:
        self._shutdown.cancel()
        wait(self._async_runs)
        if self._directory:
            self._directory.cleanup()

    def _start_hook(self, turn: AgentTurn | None, run: HookRun, may_write: bool) -> HookOutcome:
        if run.hook.is_async:
            with self._lock:
                self._async_runs.append(run_in_daemon_thread(self._run_async_hook, turn, run))
            return HookOutcome()
        request = RecordingRequest(run.hook.command, sandboxed=False, background=False)
        may_write = may_write and not run.hook.handler
        recording = turn.start_recording(request) if turn and turn.recorder and may_write else None
        try:
            return self._run_hook(turn, run, turn.cancel if turn else self._shutdown, recording)
        finally:
            if recording:
                recording.finish_recording()

    def _run_async_hook(self, turn: AgentTurn | None, run: HookRun) -> HookOutcome:
        with suppress(Cancelled):
            outcome = self._run_hook(turn, run, self._shutdown)
            return HookOutcome(outcome.context, outcome.message, outcome.warning or outcome.objection)
        return HookOutcome()

    def _run_hook(
        self, turn: AgentTurn | None, run: HookRun, cancel: CancelToken, recording: CommandRecording | None = None
    ) -> HookOutcome:
        def start_process(spec: ProcessSpec, on_output: Callable[[bytes], None]) -> JobProcess:
            if not recording:
                return ChildProcess(spec, on_output)
            request = CommandRequest(spec, on_output, recording=recording)
            return self._environment.shell.sandbox.start_unsandboxed(request).process

        hook = run.hook
        max_bytes = MAX_OUTPUT_BYTES if hook.protocol == "omd" else _MAX_JSON_BYTES
        try:
            event_json = mask_credentials(json.dumps(self._build_common_fields(turn, hook) | run.fields))
            script = UserScript(
                hook.command, hook.directory or self._environment.checkout_root, self._build_environment(run)
            )
            match hook.handler:
                case HttpHandler() as handler:
                    body = post_event(handler, event_json, script.environment, hook.timeout_s, cancel)
                    result = ScriptResult(0, body, "")
                case PromptHandler() as handler:
                    assert turn
                    result = ask_model(hook, handler, event_json, turn, self._get_settings())
                case None:
                    result = script.run(event_json.encode(), hook.timeout_s, cancel, start_process, max_bytes)
            if hook.event_name == "SessionStart":
                self._apply_environment_file(script, cancel)
            outcome = _interpret_result(hook, result)
        except Cancelled, TurnAbortedError:
            raise
        except (WorkbenchError, OSError) as error:
            outcome = _add_failure(hook, HookOutcome(), f"could not run. {error}")
        if hook.protocol == "omd":
            return outcome
        return replace(outcome, **{name: _clean_text(getattr(outcome, name)) for name in _TEXT_FIELDS})

    def _build_common_fields(self, turn: AgentTurn | None, hook: Hook) -> Json:
        conversation, policy = self._get_conversation(), self._environment.policy
        root = str(self._environment.checkout_root)
        if hook.protocol == "omd":
            return {"event": hook.event_name, "conversation_id": conversation.id, "cwd": root}
        fields = {
            "session_id": conversation.id,
            "transcript_path": str(self._update_transcript(conversation)),
            "cwd": root,
            "permission_mode": "bypassPermissions" if policy.skip_permissions else _CLAUDE_MODES[policy.mode],
            "hook_event_name": hook.event_name,
        }
        if turn and turn.is_subagent:
            fields |= {"agent_id": turn.id, "agent_type": turn.agent_type}
        if turn and turn.model:
            fields |= {"turn_id": turn.id, "model": turn.model.name}
        return fields

    def _build_environment(self, run: HookRun) -> dict[str, str]:
        hook, key_variables = run.hook, self._get_settings().key_variables
        if hook.protocol == "omd":
            return build_command_environment(key_variables) | {"OMD_FILE": run.fields.get("path") or ""}
        variables = build_command_environment(key_variables, self._environment.shell.extra_variables)
        if data_directory := hook.variables.get("PLUGIN_DATA"):
            Path(data_directory).mkdir(parents=True, exist_ok=True)
        if hook.event_name == "SessionStart":
            variables["CLAUDE_ENV_FILE"] = str(self._transcript.path.with_name("env"))
        return variables | dict(hook.variables)

    def _apply_environment_file(self, script: UserScript, cancel: CancelToken) -> None:
        """Give commands the variables that `script` and earlier hooks have written to `CLAUDE_ENV_FILE`."""
        with self._environment_lock:
            if (file := Path(script.environment["CLAUDE_ENV_FILE"])).is_file():
                variables = evaluate_environment_file(file, script, cancel)
                register_environment_secrets(variables)
                self._environment.shell.hook_variables = variables

    def _update_transcript(self, conversation: Conversation) -> Path:
        with self._lock:
            if not self._directory:
                self._directory = TemporaryDirectory(prefix="omd-hooks-", ignore_cleanup_errors=True)
                self._transcript = TranscriptFile(Path(self._directory.name, "transcript.jsonl"))
        self._transcript.write_events(conversation.history.events)
        return self._transcript.path


def _interpret_result(hook: Hook, result: ScriptResult) -> HookOutcome:
    status, stdout, stderr = result
    outcome = own_format.parse_output(hook, stdout) if hook.protocol == "omd" else HookOutcome()
    if status == _BLOCKING_EXIT_STATUS:
        return replace(outcome, objection=f"The hook {hook.name} objects: {stderr or 'it gave no reason.'}")
    if status is None:
        return _add_failure(hook, outcome, f"took more than {hook.timeout_s:g} s.")
    if status:
        return _add_failure(hook, outcome, f"failed with status {status}. {stderr}")
    try:
        return outcome if hook.protocol == "omd" else claude_output.parse_output(hook, stdout)
    except ValueError as error:
        return _add_failure(hook, outcome, f"returned invalid output: {error}.")


def _add_failure(hook: Hook, outcome: HookOutcome, cause: str) -> HookOutcome:
    text = sanitize_text(f"The hook {hook.name} {cause}".strip())
    if not hook.blocks_on_failure:
        return replace(outcome, warning=text)
    return replace(outcome, objection=text, warning=text if {"before_tool", "tool_proposed"} & {*hook.events} else "")


def _clean_text(text: str) -> str:
    return truncate_middle(redact_secrets(mask_credentials(sanitize_text(text))), MAX_TEXT_CHARS)
