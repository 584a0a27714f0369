"""Running the check in a temporary copy of the project."""

import json
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from workbench.agent.executor import ToolExecutor
from workbench.agent.history import MessageHistory
from workbench.agent.turn import AgentTurn
from workbench.compare.shared_context import ComparisonContext
from workbench.core.actions import Action, CommandAction
from workbench.core.approval import Approval, Approver, Decision, PolicyDecision
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError
from workbench.core.events import CallFinished, CallStarted, Event
from workbench.core.messages import ToolCall
from workbench.core.text import generate_id, sanitize_text
from workbench.session.copy_environment import CopyEnvironment
from workbench.session.session import Session
from workbench.system.jobs import CommandJob
from workbench.workspace.changes.file_change import FileContent
from workbench.workspace.copies.workspace_copy import WorkspaceCopy

DEFAULT_CHECK_TIMEOUT_S = 600.0
_COMMAND_TOOL_NAME = "run_command"
_COMMAND_NOT_FOUND_STATUS = 127


class CheckSpec(Struct, frozen=True):
    command: str
    timeout_s: float = DEFAULT_CHECK_TIMEOUT_S
    run_if_unchanged: bool = True  # if False, a candidate that changed nothing needs no copy and no check


class CheckResult(Struct, frozen=True):
    passed: bool
    status_text: str  # such as "passed" or "timed out"
    output: str = ""
    needs_review: bool = False  # the candidate changed the check in a way that the user must review
    exit_status: int | None = None  # None if the command did not start or did not exit by itself


def ensure_check_allowed(session: Session, check: CheckSpec) -> None:
    """Raise ConfigError if the policy would not let `check` run, so that the comparison fails before any request."""
    tool_environment = session.tool_environment
    policy_decision = tool_environment.policy.evaluate_action(
        _COMMAND_TOOL_NAME, tool_environment.shell.run_command(check.command, check.timeout_s)
    )
    if policy_decision.ruling == "refuse":
        raise ConfigError(f"The check may not run. {policy_decision.reason}")
    if policy_decision.ruling == "ask" and not session.options.is_interactive:
        status = tool_environment.shell.get_sandbox_status()
        hint = " ".join(f"--allow '{rule}'" for rule in policy_decision.rules) or "--dangerously-skip-permissions"
        if not status.available:
            raise ConfigError(
                f"The check runs unreviewed code, and there is no sandbox: {status.detail} Or let it run with {hint}."
            )


class CheckRunner:
    """Runs the check as an ordinary tool call, with the usual executor, sandbox and approvals.

    Each run has its own copy, with nothing that an earlier run wrote. So only changes that would be applied affect the
    result, and nothing that the check writes, such as the content of a secret file, reaches a candidate.
    """

    def __init__(
        self,
        context: ComparisonContext,
        check: CheckSpec,
        approver: Approver,
        cancel: CancelToken,
        approved: bool = False,
        max_output_chars: int | None = None,
    ) -> None:
        self._max_output_chars = max_output_chars  # None for the limit of a tool's result
        self.denied = False  # whether the policy or the user denied the latest run
        self._context, self._check, self._approver = context, check, approver
        self._turn = AgentTurn("", MessageHistory(), self._handle_event, self._request_approval, cancel)
        self._has_left_sandbox = False  # outside the Linux sandbox, a process can outlive the check
        self._approved = approved

    def run_check(self, files: Mapping[str, FileContent | None], used_copy: WorkspaceCopy | None = None) -> CheckResult:
        """Run the check on the original project with `files` written over it. None deletes a path.

        `used_copy` is a copy that is no longer needed, whose unmodified files save the time to extract them. Without
        it, the copy of an earlier check is used for that.
        """
        context = self._context
        environment = context.create_environment(self._turn.cancel, used_copy or context.take_spare_copy())
        environment.shell.exposes_project_secrets = True
        with ExitStack() as cleanup:
            cleanup.callback(environment.workspace.remove_directory)
            check_result = self.run_in_environment(environment, files)
            if not (used_copy or self._has_left_sandbox) and environment.shell.get_sandbox_status().supports_trials:
                cleanup.pop_all()
                context.spare_copies.append(environment.workspace)
            return check_result

    def run_in_environment(
        self, environment: CopyEnvironment, files: Mapping[str, FileContent | None] = {}, has_network: bool = False
    ) -> CheckResult:
        """Run the command in `environment` with `files` written over its copy. Close it, and keep the copy."""
        arguments = json.dumps({"command": self._check.command, "timeout_s": self._check.timeout_s})
        self._turn.policy = environment.policy if has_network else None
        with closing(environment):
            environment.workspace.create_directory(self._turn.cancel)
            environment.workspace.write_files(files)
            evaluate_action = partial(self._evaluate_action, environment)
            executor = ToolExecutor(environment.shell.create_tools(), evaluate_action, self._turn)
            call = ToolCall(generate_id(), _COMMAND_TOOL_NAME, arguments)
            [finished] = executor.execute_calls([call], is_truncated=False)
            self._turn.cancel.raise_if_cancelled()
            self.denied = finished.state == "denied"
            return self._build_result(finished, environment.shell.jobs.get_latest_job())

    def _build_result(self, finished: CallFinished, job: CommandJob | None) -> CheckResult:
        """Classify the `finished` call by the state of its process, `job`, which is None if none was started."""
        output = sanitize_text(finished.result)
        if job and self._max_output_chars:
            output = sanitize_text(job.output.read_excerpt(0, "", self._max_output_chars)[0])
        if not finished.is_error:
            return CheckResult(True, "passed", output, exit_status=0)
        if not job:
            return CheckResult(False, "not allowed" if self.denied else "failed", output)
        if job.info.state == "timed out":  # the tool's own message has advice that is meant for a model
            lines = job.output.read_excerpt()[0].rstrip("\n"), f"[Timed out after {self._check.timeout_s:g} s]"
            return CheckResult(False, "timed out", sanitize_text("\n".join(filter(None, lines))))
        status_text = "command not found" if job.info.exit_status == _COMMAND_NOT_FOUND_STATUS else "failed"
        return CheckResult(False, status_text, output, exit_status=job.info.exit_status)

    def _evaluate_action(self, environment: CopyEnvironment, tool_name: str, action: Action) -> PolicyDecision:
        """Allow the check in the sandbox, because the user wrote the command.

        Without a sandbox, one approval covers all runs for a candidate.
        """
        decision = environment.evaluate_action(tool_name, action)
        is_approved = self._approved and isinstance(action, CommandAction)
        if decision.ruling == "ask" and (decision.sandboxed or is_approved):
            return replace(decision, ruling="allow")
        return decision

    def _handle_event(self, event: Event) -> None:
        self._has_left_sandbox |= isinstance(event, CallStarted) and not event.sandboxed

    def _request_approval(self, approval: Approval, cancel: CancelToken) -> Decision:
        decision = self._approver(approval, cancel)
        self._approved = self._approved or decision.approved
        return decision
