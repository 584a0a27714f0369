"""Formats the output and the state of a command or a job for the model."""

from workbench.core.actions import ActionResult, CallContext
from workbench.core.hints import join_text, mark_hint, strip_trailing_newlines
from workbench.core.text import truncate_line
from workbench.system.jobs import CommandJob, JobInfo
from workbench.tools.command_runner import CommandRunner

type ShellJob = CommandJob[CommandRunner]


def report_job(job: ShellJob, context: CallContext, note: str = "") -> ActionResult:
    info = job.info  # read before the output, so that "exited" is never reported without the last lines
    state = _format_job_state(info)
    if info.state == "running":
        state = mark_hint(state, f"Continues in the background as job {info.id}. /jobs shows it.")
    text = join_lines(read_new_output(job, context), *job.runner.take_notes(), note, state)
    if info.state == "running":
        return ActionResult(text)
    job.runner.is_exit_reported = True
    diffs, pending_changes = job.runner.take_changes()
    return ActionResult(text, diffs=diffs, pending_changes=pending_changes)


def read_new_output(job: ShellJob, context: CallContext) -> str:
    pager = f"; read_output(job={job.info.id}, offset={{offset}}) shows them"
    hint = pager if "read_output" in context.offered_tool_names else ""
    text, job.read_offset = job.output.read_excerpt(job.read_offset, hint, context.max_output_chars)
    return strip_trailing_newlines(text)


def read_output_page(job: ShellJob, offset: int, context: CallContext) -> str:
    text, end = job.output.read_page(offset, context.max_output_chars)
    footer = f"[Next: offset={end} of {job.output.size}]" if end < job.output.size else "[End of the output]"
    return join_lines(text.removesuffix("\n"), mark_hint(footer))


def format_exit_note(job: ShellJob, timeout_s: float, is_cancelled: bool) -> str:
    if job.info.state == "timed out":
        return _format_advice(
            f"Timed out after {timeout_s:g} s and was ended.", "Raise timeout_s or use background=true"
        )
    if job.info.state == "stopped":
        return "[Cancelled by the user]" if is_cancelled else "[Stopped before it finished]"
    orphan_note = _format_advice("The processes that it left running were ended.", "Use background=true")
    return join_lines(
        f"[Exit status {job.info.exit_status}]" if job.info.exit_status or job.is_background else "",
        orphan_note if job.process.has_orphans else "",
    )


def _format_advice(statement: str, advice: str) -> str:
    return mark_hint(f"[{statement} {advice}]", replacement=statement)


def _format_job_state(job: JobInfo) -> str:
    return f"[Job {job.id}: {job.state}{'' if job.exit_status is None else f' with status {job.exit_status}'}]"


def format_job_line(job: JobInfo) -> str:
    return f"{_format_job_state(job)} {truncate_line(job.command, 200)}"


def join_lines(*parts: str) -> str:
    return join_text(parts, "\n")
