"""The tools for shell commands and background jobs."""

import os
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from workbench.core.actions import ActionResult, CallContext, CommandAccess, CommandAction, ReadAction
from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.core.text import replace_lone_surrogates, split_quoted_words
from workbench.core.tool import Tool
from workbench.policy.secret_sources import SecretFileScanner, remove_secret_variables
from workbench.policy.secrets import GUARDED_NAME_PATTERN, PROTECTED_NAMES, SECRET_HOME_PATHS, is_protected, is_secret
from workbench.providers.vendors import load_builtin_vendors
from workbench.system.jobs import JobManager
from workbench.system.paths import list_relocated_logins
from workbench.system.process import ProcessSpec
from workbench.system.process_environment import build_command_environment, find_executable
from workbench.tools.command_runner import CommandRunner
from workbench.workspace.sandbox.sandbox import Sandbox
from workbench.workspace.sandbox.spec import PathFilters, SandboxError, SandboxStatus
from workbench.workspace.workspace import Workspace
lazy from workbench.tools.job_reports import (
    ShellJob,
    format_exit_note,
    format_job_line,
    join_lines,
    read_new_output,
    read_output_page,
    report_job,
)

MAX_TIMEOUT_S = 3_600
MAX_COMMAND_BYTES = 120_000  # Linux allows 128 KiB in one argument
_JOB_STARTUP_WAIT_S = 0.5  # long enough for a mistyped job to fail in the same call
_POLL_INTERVAL_S = 0.05
_MAX_SCANNED_WORDS = 100
_MOVED_TO_BACKGROUND_NOTE = mark_hint("[The user moved it to the background]", "Moved to the background.")


class ShellTools:
    """Runs the commands of `workspace`. No command gets `hidden_variables`.

    Of the other secret variables, a sandboxed command gets only `passed_variables`.
    """

    def __init__(
        self,
        workspace: Workspace,
        hidden_variables: Collection[str] = (),
        private_directories: Sequence[Path] = (),
        passed_variables: Collection[str] = (),
    ) -> None:
        self.jobs = JobManager[CommandRunner]()
        self.hidden_variables, self.passed_variables = hidden_variables, passed_variables
        self.extra_variables: dict[str, str] = {}  # added to the environment of each command
        self.hook_variables: dict[str, str] = {}  # likewise, but hooks set them and do not receive them
        self.has_used_sandbox = False
        self._workspace = workspace
        self._is_pager_offered = False  # whether the model that ran the latest command has `read_output`
        private_paths = [
            *private_directories,
            *list_relocated_logins(),
            *(Path.home() / name for name in SECRET_HOME_PATHS),
        ]
        path_filters = PathFilters(is_secret, is_protected, PROTECTED_NAMES, private_paths, GUARDED_NAME_PATTERN)
        self.sandbox = Sandbox(workspace, path_filters)
        self.secret_files = SecretFileScanner(workspace.root, self.sandbox.open_index)

    def create_tools(self) -> list[Tool]:
        return [
            Tool.from_callable(tool) for tool in (self.run_command, self.read_output, self.list_jobs, self.stop_job)
        ]

    def get_sandbox_status(self) -> SandboxStatus:
        return self.sandbox.get_status()

    def move_to_background(self) -> bool:
        """Ask each running foreground command to become a job, without waiting. Return whether there is one."""
        commands = [job for job in self.jobs.list_running_commands() if not job.is_background]
        for command in commands:
            command.runner.is_background_requested = True
        return bool(commands)

    def take_job_notices(self) -> list[str]:
        """Return a notice for each background job that has ended without the model having been told."""
        notices = []
        for job in self.jobs.list_finished_jobs():
            info, runner = job.info, job.runner
            if not runner.is_exit_reported:
                runner.is_exit_reported = True
                lines = [format_job_line(info), *runner.take_notes()]
                if runner.has_pending_changes:
                    lines.append("Its changes are not applied yet.")
                if self._is_pager_offered:
                    review = " and submits its changes" if runner.has_pending_changes else ""
                    lines.append(f"read_output(job={info.id}) shows its output{review}.")
                notices.append(join_lines(*lines))
        return notices

    def close(self) -> None:
        self.jobs.close()
        self.sandbox.close()

    def run_command(
        self, command: str, timeout_s: float = 120, background: bool = False, access: CommandAccess = "default"
    ) -> CommandAction:
        """Run a command in a fresh bash at the workspace root, with no stdin. Leftover processes end.

        :param background: Start a job with no time limit.
        :param access: live: to write to git or reach a job's server. outside: no sandbox. Both may ask the user.
        """
        command = replace_lone_surrogates(command)
        if os.name != "posix":
            raise ToolError("Shell commands need Linux or macOS. On Windows, run omd-tui in WSL.")
        if not command.strip() or "\0" in command:
            raise ToolError("The command cannot be empty or contain a NUL character.")
        if len(command.encode()) > MAX_COMMAND_BYTES:
            advice = mark_hint(" Write it to a file and run that.")
            raise ToolError(f"The command is over {MAX_COMMAND_BYTES:,} bytes." + advice)
        if not background and not timeout_s > 0:
            raise ToolError(f"timeout_s must be above 0. It is in seconds, up to {MAX_TIMEOUT_S}.")

        def execute_command(context: CallContext) -> ActionResult:
            return self._execute_command(action, min(timeout_s, MAX_TIMEOUT_S), context)

        action = CommandAction(
            command, execute_command, "live" if background and access == "default" else access, background
        )
        return action

    def read_output(self, job: int, offset: int | None = None, wait_s: float = 0) -> ReadAction:
        """Read a job's new output, or any command's cut output from byte `offset`. `wait_s` waits for its end."""
        found_job = self.jobs.get_job(job)
        if offset is not None and not 0 <= offset <= found_job.output.size:
            raise ToolError(f"offset must be between 0 and {found_job.output.size}.")

        def read_job_output(context: CallContext) -> str | ActionResult:
            deadline = time.monotonic() + min(wait_s, MAX_TIMEOUT_S)
            while time.monotonic() < deadline and not found_job.finished.wait(_POLL_INTERVAL_S):
                context.cancel.raise_if_cancelled()
            return report_job(found_job, context) if offset is None else read_output_page(found_job, offset, context)

        return ReadAction(f"job {job}", read_job_output, polls_running_job=found_job.info.state == "running")

    def list_jobs(self) -> ReadAction:
        """List the background jobs."""
        return ReadAction(
            "jobs",
            lambda _: join_lines(*map(format_job_line, self.jobs.list_jobs())) or "No jobs.",
            polls_running_job=any(job.state == "running" for job in self.jobs.list_jobs()),
        )

    def stop_job(self, job: int) -> ReadAction:
        """Stop a background job."""
        found_job = self.jobs.get_job(job)

        def stop_and_report(context: CallContext) -> ActionResult:
            found_job.stop()
            found_job.finished.wait()
            return report_job(found_job, context)

        return ReadAction(f"job {job}", stop_and_report)

    def _execute_command(self, action: CommandAction, timeout_s: float, context: CallContext) -> ActionResult:
        spec = self._build_process_spec(action.command, action.background, context)
        named_paths = self._list_named_paths(action.command)
        self._is_pager_offered = "read_output" in context.offered_tool_names
        try:
            if context.sandboxed:
                self.sandbox.prepare_command(context.cancel, waits_for_scan=not context.reads_no_secret)
                self.has_used_sandbox = True
            context.cancel.raise_if_cancelled()
            self._register_secrets(named_paths)
            runner = CommandRunner(action, spec, context, self.sandbox, named_paths)
            job = self.jobs.start_job(action.command, runner, action.background, context.call_id)
        except SandboxError as error:
            accesses = 'access="live" or access="outside"' if context.trial else 'access="outside"'
            hint = mark_hint(f" You can ask the user for {accesses}.") if context.sandboxed else ""
            return ActionResult(f"The command was not run. {error}" + hint, is_error=True)
        if not self._stream_output(job, timeout_s, context):
            return report_job(job, context, "" if action.background else _MOVED_TO_BACKGROUND_NOTE)
        self._register_secrets(named_paths)  # the command may have created a secret file and printed it
        runner.is_exit_reported = True
        exit_note = format_exit_note(job, timeout_s, context.cancel.is_cancelled)
        text = join_lines(read_new_output(job, context), *runner.take_notes(), exit_note) or "(no output)"
        diffs, pending_changes = runner.take_changes()
        return ActionResult(text, job.info.exit_status != 0, diffs=diffs, pending_changes=pending_changes)

    def _stream_output(self, job: ShellJob, timeout_s: float, context: CallContext) -> bool:
        """Emit the output of `job` until it ends or continues in the background. Return whether it ended."""
        remaining_s = _JOB_STARTUP_WAIT_S if job.is_background else timeout_s
        while True:
            poll_started_at = time.monotonic()
            has_ended = job.finished.wait(_POLL_INTERVAL_S)
            if text := job.live_output.drain_text(final=has_ended):
                context.emit_output(text)
            if has_ended:
                return True
            if job.is_background or not job.runner.is_waiting_for_user:
                remaining_s -= time.monotonic() - poll_started_at
            if context.cancel.is_cancelled:
                job.stop()
            elif remaining_s <= 0 and job.is_background:
                return False
            elif remaining_s <= 0:
                job.stop("timed out")
            elif job.runner.is_background_requested and self.jobs.move_to_background(job):
                return False

    def _list_named_paths(self, command: str) -> list[Path]:
        words = split_quoted_words(command)[:_MAX_SCANNED_WORDS]
        return [self._workspace.root / os.path.expanduser(word.rstrip(";|&)")) for word in words]

    def _register_secrets(self, named_paths: Sequence[Path]) -> None:
        """Register the secrets that a command could print: those in secret files and in `named_paths`."""
        self.secret_files.scan_workspace()
        self.secret_files.scan_files([*named_paths, *self.sandbox.list_hidden_paths()])

    def _build_process_spec(self, command: str, background: bool, context: CallContext) -> ProcessSpec:
        root = self._workspace.root
        if not root.is_dir():
            raise ToolError(f"The workspace directory {replace_lone_surrogates(str(root))} no longer exists.")
        if not (bash := find_executable("bash", root)):
            raise ToolError("Commands run under bash, which is not installed.")
        vendor_keys = [name for vendor in load_builtin_vendors().values() for name in vendor.key_variables]
        variables = self.extra_variables | self.hook_variables
        environment = build_command_environment({*vendor_keys, *self.hidden_variables}, variables)
        if context.sandboxed:
            environment = remove_secret_variables(environment, self.passed_variables)
        script = f"trap wait EXIT; {command}" if background else command  # so that `server &` is a job too
        return ProcessSpec([bash, "-c", script], root, environment)
