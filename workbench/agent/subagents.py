"""The `ask_user` and `delegate` tools, which need access to the current turn."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import structs

from workbench.agent.background_subagents import BackgroundSubagents
from workbench.agent.history import MessageHistory
from workbench.agent.observer import TurnObserver
from workbench.agent.turn import AgentTurn
from workbench.core import events
from workbench.core.actions import ActionResult, CallContext, ReadAction
from workbench.core.approval import Approval
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.core.messages import AssistantMessage
from workbench.core.text import generate_id, truncate_line
from workbench.core.tool import Tool
from workbench.skills.subagents.definition import GENERAL_SUBAGENT, SubagentDefinition
from workbench.skills.subagents.registry import SubagentRegistry

_MAX_LABEL_CHARS = 80
_MAX_OPTIONS = 9  # each has a digit key
_SUBAGENT_LOCAL_EVENTS = (
    events.TurnStarted | events.TurnFinished | events.ContextAdded | events.Compacted | events.OutputMasked
)


class SubagentRequest(NamedTuple):
    """A task for a subagent. `tool_names` narrows the tools of `definition`, and `model` replaces its model."""

    task: str
    definition: SubagentDefinition = GENERAL_SUBAGENT
    tool_names: list[str] | None = None
    model: str = ""
    uses_worktree: bool = False
    extra_tools: Sequence[Tool] = ()


class SubagentOutcome(NamedTuple):
    finished: events.TurnFinished
    notes: Sequence[str]  # appended to the report


class SubagentTools(TurnObserver):
    """Provides `ask_user` and `delegate`. The tools are created once and act on the most recently started turn."""

    _turn: AgentTurn

    def __init__(
        self, registry: SubagentRegistry, launch: Callable[[SubagentRequest, AgentTurn], SubagentOutcome]
    ) -> None:
        self.background = BackgroundSubagents()
        self._registry, self._launch = registry, launch

    def before_turn(self, turn: AgentTurn) -> None:
        self._turn = turn

    def create_tools(self) -> list[Tool]:
        return [Tool.from_callable(self.ask_user), Tool.from_callable(self.delegate)]

    def ask_user(self, question: str, options: list[str] = []) -> ReadAction:  # noqa: B006
        """Ask the user when a choice is theirs and you cannot find the answer. Give up to 9 options."""
        if len(options) > _MAX_OPTIONS:
            raise ToolError(f"options must have at most {_MAX_OPTIONS} items, not {len(options)}.")

        def request_answer(context: CallContext) -> str | ActionResult:
            decision = self._turn.request_approval(
                Approval(generate_id(), "question", (context.call_id,), question, options=tuple(options))
            )
            if decision.approved:
                return mark_hint("The user answers: ") + decision.message
            hint = mark_hint(" Use your own judgement, and say what you assumed.")
            return ActionResult("There was no answer." + hint, is_error=True)

        return ReadAction(truncate_line(question, 200), request_answer)

    def delegate(
        self,
        task: str,
        agent: str = "",
        tools: list[str] | None = None,
        model: str = "",
        background: bool = False,
        worktree: bool = False,
    ) -> ReadAction:
        """Give a self-contained task to a subagent, which sees only `task` and reports back. They run in parallel."""
        definition = self._registry.get_definition(agent) if agent.strip() else GENERAL_SUBAGENT
        request = SubagentRequest(task, definition, tools or None, model, worktree or definition.uses_worktree)
        summary = truncate_line(task if definition is GENERAL_SUBAGENT else f"{definition.name}: {task}", 200)

        def run_request(context: CallContext) -> str | ActionResult:
            run = partial(self.run_subagent, self._turn, context.call_id, request)
            if not (background or definition.is_background):
                return run(context.cancel)
            self.background.start_run(self._turn, truncate_line(summary, _MAX_LABEL_CHARS), run)
            hint = " Its report will arrive as a message. Go on with other work, or answer to wait for it."
            return "Started in the background." + mark_hint(hint)

        return ReadAction(summary, run_request)

    def run_subagent(
        self, parent_turn: AgentTurn, call_id: str, request: SubagentRequest, cancel: CancelToken
    ) -> ActionResult:
        """Run `request` for the call `call_id` of `parent_turn`, and return the subagent's last message."""

        def forward_event(event: events.Event) -> None:
            if isinstance(event, events.CallOutput) or (
                event.is_persistent and not isinstance(event, _SUBAGENT_LOCAL_EVENTS)
            ):
                parent_turn.emit(structs.replace(event, parent=call_id))

        history = MessageHistory()
        turn = AgentTurn(
            request.task,
            history,
            forward_event,
            parent_turn.approver,
            cancel,
            recorder=parent_turn.recorder,
            is_subagent=True,
            subagent_name=request.definition.name,
        )
        finished, notes = self._launch(request, turn)
        cancel.raise_if_cancelled()
        replies = (message.text for message in reversed(history.messages) if isinstance(message, AssistantMessage))
        report = "\n".join(filter(None, [next(replies, ""), finished.error, *notes]))
        return ActionResult(report.strip(), is_error=bool(finished.error))
