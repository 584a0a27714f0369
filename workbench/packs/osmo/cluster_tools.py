"""Tools that each run one `osmo` command. Queries need no approval; changes show the command for approval."""

from typing import Literal

from workbench.core.actions import ActionResult, CallContext, InvokeAction, ReadAction
from workbench.core.errors import ToolError
from workbench.core.text import truncate_line
from workbench.packs.osmo.runner import (
    JSON_FLAG,
    OsmoRunner,
    format_command,
    format_flags,
    validate_name,
    validate_storage_url,
)

_FAILURE_CAUSES = (
    "CANCELED EVICTED PREEMPTED UPSTREAM IMAGE_PULL START_ERROR SERVER_ERROR BACKEND_ERROR "
    "START_TIMEOUT EXEC_TIMEOUT QUEUE_TIMEOUT"
)
_TASK_STATUSES = (
    *("WAITING", "PROCESSING", "SCHEDULING", "INITIALIZING", "RUNNING", "COMPLETED", "FAILED"),
    *(f"FAILED_{cause}" for cause in _FAILURE_CAUSES.split()),
)
_MAX_WAIT_S = 600


class ClusterTools:
    def __init__(self, osmo: OsmoRunner) -> None:
        self._osmo = osmo

    def check_setup(self) -> ReadAction:
        """Check the OSMO client, login and profile."""
        return ReadAction("", self._diagnose_setup)

    def list_pools(self, pool: str = "", mode: Literal["free", "used"] = "free") -> ReadAction:
        """List pools with their GPU quota."""
        return self._build_read_action(pool or mode, "pool", "list", *format_flags(pool=pool, mode=mode), JSON_FLAG)

    def list_resources(self, pool: str = "", platform: str = "") -> ReadAction:
        """List a pool's nodes."""
        return self._build_read_action(pool, "resource", "list", *format_flags(pool=pool, platform=platform), JSON_FLAG)

    def list_workflows(
        self, status: str = "", name_has: str = "", pool: str = "", count: int = 20, offset: int = 0
    ) -> ReadAction:
        """List your workflows."""
        filters = format_flags(status=status.upper(), name=name_has, pool=pool, count=count, offset=offset)
        return self._build_read_action(status or name_has or pool, "workflow", "list", *filters, JSON_FLAG)

    def get_status(self, workflow_id: str) -> ReadAction:
        """Get the state of a workflow and its tasks."""
        return self._build_read_action(workflow_id, "workflow", "query", validate_name(workflow_id), JSON_FLAG)

    def get_events(self, workflow_id: str, task: str = "", wait_s: int = 10) -> ReadAction:
        """Get scheduling events, which say why a task has not started."""
        return self._build_follow_action(
            workflow_id, wait_s, "workflow", "events", validate_name(workflow_id), *format_flags(task=task)
        )

    def get_logs(
        self, workflow_id: str, task: str = "", lines: int = 200, errors: bool = False, wait_s: int = 10
    ) -> ReadAction:
        """Get the last log lines, following a running workflow for wait_s. errors needs a task."""
        options = [*format_flags(task=task, error=errors), "-n", str(max(lines, 1))]
        return self._build_follow_action(workflow_id, wait_s, "workflow", "logs", validate_name(workflow_id), *options)

    def list_tasks(self, workflow_id: str = "", status: str = "", count: int = 20) -> ReadAction:
        """List tasks."""
        # OSMO lists only active tasks by default, and its FAILED does not include the FAILED_* statuses.
        if not (statuses := [name for name in _TASK_STATUSES if name.startswith(status.upper())]):
            raise ToolError(f"There is no task status {status!r}. Choose from: {', '.join(_TASK_STATUSES)}.")
        filters = ["--status", *statuses, *format_flags(workflow_id=workflow_id, count=count)]
        return self._build_read_action(workflow_id, "task", "list", *filters, JSON_FLAG)

    def list_apps(self, app: str = "") -> ReadAction:
        """List apps, or get one's template."""
        if app:
            return self._build_read_action(app, "app", "spec", validate_name(app))
        return self._build_read_action("", "app", "list", JSON_FLAG)

    def list_objects(self, url: str, recursive: bool = False) -> ReadAction:
        """List the objects under a storage URL."""
        return self._build_read_action(
            url, "data", "list", validate_storage_url(url), *format_flags(recursive=recursive, no_pager=True)
        )

    def restart_workflow(self, workflow_id: str, pool: str = "") -> InvokeAction:
        """Restart a failed workflow."""
        return self._build_invoke_action(
            workflow_id,
            "workflow",
            "restart",
            validate_name(workflow_id),
            *format_flags(pool=pool and validate_name(pool)),
            JSON_FLAG,
        )

    def cancel_workflow(self, workflow_id: str, message: str = "", force: bool = False) -> InvokeAction:
        """Cancel a workflow."""
        options = format_flags(message=message, force=force)
        return self._build_invoke_action(
            workflow_id, "workflow", "cancel", validate_name(workflow_id), *options, JSON_FLAG
        )

    def execute_command(self, workflow_id: str, command: str, task: str = "", group: str = "") -> InvokeAction:
        """Run a command that needs no input in one running task, or in all of a group."""
        if bool(task) == bool(group) or not command.strip():
            raise ToolError("Give a command, and either a task or a group.")
        target = [validate_name(task)] if task else format_flags(group=validate_name(group))
        # OSMO splits the entry without a shell, and for a group rejects one that ends in "sh", so always quote it.
        entry = "sh -c '{}'".format(command.replace("'", "'\\''"))
        arguments = ["workflow", "exec", validate_name(workflow_id), *target, *format_flags(entry=entry)]
        return self._build_invoke_action(truncate_line(command, 80), *arguments, use_tty=True)

    def delete_app(self, app: str) -> InvokeAction:
        """Delete NAME:VERSION, or with NAME alone every version."""
        return self._build_invoke_action(
            app, "app", "delete", validate_name(app), *format_flags(all=":" not in app, force=True)
        )

    def _build_read_action(self, summary: str, *arguments: str) -> ReadAction:
        return ReadAction(summary, lambda context: self._osmo.run([*arguments], context).action_result)

    def _build_follow_action(self, summary: str, wait_s: int, *arguments: str) -> ReadAction:
        """Return an action that collects the output of a streaming command for `wait_s` seconds.

        A timeout is not an error, because these commands do not exit while the workflow runs.
        """

        def follow_output(context: CallContext) -> ActionResult:
            result = self._osmo.run([*arguments], context, min(max(wait_s, 1), _MAX_WAIT_S))
            return ActionResult(result.text, is_error=result.status == "error")

        return ReadAction(summary, follow_output)

    def _build_invoke_action(self, summary: str, *arguments: str, use_tty: bool = False) -> InvokeAction:
        def run_osmo(context: CallContext) -> ActionResult:
            return self._osmo.run([*arguments], context, _MAX_WAIT_S, use_tty).action_result

        return InvokeAction(summary, run_osmo, f"{summary}\n\n{format_command([*arguments])}")

    def _diagnose_setup(self, context: CallContext) -> ActionResult:
        lines = [
            f"Client: {self._osmo.find_executable()}",
            f"Version: {self._osmo.run(['version', JSON_FLAG], context).text}",
        ]
        profile = self._osmo.run(["profile", "list", JSON_FLAG], context)
        if profile.status != "success":
            hint = "The user must check the network, and run `osmo login URL` in a terminal of their own."
            return ActionResult(
                "\n".join([*lines, f"Not logged in, or no service: {profile.text}", hint]), is_error=True
            )
        lines.append(f"Logged in: {profile.text}")
        if not get_default_pool(profile.data):
            lines.append(
                "There is no default pool. Pass one with each submission, or run `osmo profile set pool NAME`."
            )
        return ActionResult("\n".join(lines))


def get_default_pool(settings: object) -> str:
    """Return the default pool in the parsed output of `osmo profile list`, or "" if there is none."""
    match settings:
        case {"profile": {"pool": str(pool)}} | {"pool": str(pool)}:
            return pool
    return ""
