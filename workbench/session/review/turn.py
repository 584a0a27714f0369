"""The `/review` turn, in which a subagent with read-only tools reviews a diff."""

import time
from functools import partial

from workbench.agent.executor import ToolExecutor
from workbench.agent.subagents import SubagentRequest
from workbench.agent.turn import AgentTurn
from workbench.core.actions import ReadAction
from workbench.core.approval import PolicyDecision
from workbench.core.errors import WorkbenchError
from workbench.core.events import ContextAdded, Notice, ReviewFinished
from workbench.core.messages import ToolCall
from workbench.core.text import format_count, format_name_list, generate_id, sanitize_text
from workbench.core.tool import Tool
from workbench.policy.secret_sources import register_file_secrets
from workbench.providers.pricing.prices import get_price_record
from workbench.session.review.findings import FindingCollector
from workbench.session.review.prompt import ReviewPrompt, build_review_prompt
from workbench.session.review.sources import LoadedDiff, load_diff
from workbench.session.session import Session
from workbench.session.tool_environment import ToolEnvironment
from workbench.system.threads import run_cancellable

MAX_PROMPT_CHARS = 300_000
_CHARS_PER_WINDOW_TOKEN = 1.5  # so that the diff fills at most about half of the context window
_READ_ONLY_TOOLS = ("read_fragment", "read_lines", "find_files", "search_text")
_MAX_LISTED_PATHS = 5


def run_review(session: Session, turn: AgentTurn, spec: str) -> None:
    """Review the diff that `spec` names, emit `ReviewFinished`, and add the findings to the agent's context."""
    session.budget = session.create_budget(session.get_client(), time.time())
    diff = run_cancellable(partial(load_diff, session, spec), turn.cancel)
    if not diff.files:
        raise WorkbenchError(f"{diff.title}: there is nothing to review. /review also takes a branch or a commit.")
    prompt = _prepare_prompt(session, turn, diff)
    collector = FindingCollector(prompt.files)
    tool_names = [tool.name for tool in session.list_enabled_tools() if tool.name in _READ_ONLY_TOOLS]
    request = SubagentRequest(
        prompt.text, tool_names=tool_names, extra_tools=[Tool.from_callable(collector.report_findings)]
    )

    def review() -> ReadAction:
        return ReadAction(
            f"{diff.title}, {format_count(len(prompt.files), 'file')}",
            lambda context: session.subagents.run_subagent(turn, context.call_id, request, context.cancel),
        )

    executor = ToolExecutor([Tool.from_callable(review)], lambda *_: PolicyDecision("allow", read_only=True), turn)
    [finished] = executor.execute_calls([ToolCall(generate_id(), "review", "{}")], is_truncated=False)
    if finished.is_error and collector.findings is None:
        return
    summary = "" if finished.is_error else finished.display_text
    result = ReviewFinished(diff.spec, summary, tuple(collector.findings or ()))
    turn.emit(result)
    lines = [f"The user had another model review this diff: {diff.title}. Fix nothing until they ask.", summary]
    lines += (
        f"{number}. {item.label} ({item.severity}): {item.message}" for number, item in enumerate(result.findings, 1)
    )
    turn.emit(ContextAdded("Review", sanitize_text("\n".join(lines)), is_hint=True))


def _prepare_prompt(session: Session, turn: AgentTurn, diff: LoadedDiff) -> ReviewPrompt:
    """Return the prompt for `diff`, and tell the user which files it leaves out."""
    environment = session.tool_environment
    environment.shell.secret_files.scan_workspace()
    window = get_price_record(session.get_client().model).context_window
    max_chars = min(int(window * _CHARS_PER_WINDOW_TOKEN), MAX_PROMPT_CHARS) if window else MAX_PROMPT_CHARS
    prompt = build_review_prompt(diff, partial(_authorize_path, environment), max_chars)
    if not prompt.files:
        raise WorkbenchError("Every changed file is secret or denied, so there is nothing to review.")
    for reason, paths in (("secret or denied", prompt.withheld_paths), ("too large", prompt.oversized_paths)):
        if paths:
            turn.emit(
                Notice(f"Not sent for review ({reason}): {format_name_list(paths, _MAX_LISTED_PATHS)}.", "warning")
            )
    return prompt


def _authorize_path(environment: ToolEnvironment, path: str) -> bool:
    """Return whether the model may read `path` without approval, and if so register the secrets in it."""
    location = environment.workspace.locate_entry(environment.workspace.root / path)
    decision = environment.evaluate_action("read_fragment", ReadAction(path, lambda _: "", location))
    if decision.ruling != "allow" or environment.should_hide_path(location.path):
        return False
    register_file_secrets(location.path)
    return True
