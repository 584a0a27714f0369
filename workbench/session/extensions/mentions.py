"""Attaches what a message refers to: a command's expansion, files, directories, images and MCP resources."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from workbench.agent.turn import AgentTurn
from workbench.core.actions import ActionResult, CallContext, InvokeAction, ReadAction
from workbench.core.approval import Approval
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError, WorkbenchError
from workbench.core.events import ContextAdded, Notice
from workbench.core.text import generate_id, replace_lone_surrogates, sanitize_text, truncate_line, truncate_output
from workbench.session.extensions.extension import CommandSpec, MentionSpec, SessionExtension
from workbench.session.extensions.instructions import InstructionsExtension
from workbench.session.extensions.pasted_images import find_pasted_images
from workbench.session.extensions.references import FileReference, find_references
from workbench.session.tool_environment import ToolEnvironment
from workbench.tools.files import build_read_action
from workbench.workspace.images import is_image
lazy from workbench.session.extensions.custom_commands import load_custom_commands

MAX_ATTACHMENTS = 20
MAX_ATTACHMENT_CHARS = 200_000  # per message
_MAX_REFERENCES = 2000
_RESOURCE_RULE = "read_mcp_resource"


class MentionsExtension(SessionExtension):
    """Expands a slash command and attaches the `@` mentions of each user message, subject to the policy."""

    def __init__(
        self,
        environment: ToolEnvironment,
        list_mentions: Callable[[], Sequence[MentionSpec]],
        expand_command: Callable[[str, CancelToken], str | None],
        instructions: InstructionsExtension,
        is_interactive: bool,
    ) -> None:
        self._instructions = instructions
        self._environment = environment
        self._list_mentions = list_mentions
        self._expand_command = expand_command
        self._is_interactive = is_interactive

    def get_commands(self) -> Sequence[CommandSpec]:
        environment = self._environment
        return load_custom_commands(
            environment.to_project_path(environment.workspace.root), environment.should_hide_path
        )

    def on_message(self, turn: AgentTurn, text: str) -> None:
        if turn.is_subagent or self._environment.is_hermetic:
            return
        for name, image in find_pasted_images(text):
            if image:
                _emit_attachment(turn, f"Attached {name}", ActionResult(f"The user pasted [{name}].", images=(image,)))
            else:
                _report_skipped(turn, name, "A pasted image is kept only until omd-tui closes.")
        # Each value is whether the user typed the reference. A non-interactive prompt may contain piped text.
        requested = dict.fromkeys(islice(find_references(text), _MAX_REFERENCES), self._is_interactive)
        if (expansion := self._expand_command(text, turn.cancel)) is not None:
            name = text.split(maxsplit=1)[0]
            _emit_attachment(
                turn, f"Command {name}", ActionResult(f"The user's command {name} stands for this:\n\n{expansion}")
            )
            for reference in islice(find_references(expansion), _MAX_REFERENCES):
                requested.setdefault(reference, False)
        if requested:
            self._attach_references(turn, requested)

    def _attach_references(self, turn: AgentTurn, requested: dict[FileReference, bool]) -> None:
        remaining_chars = MAX_ATTACHMENT_CHARS
        for index, (label, read, is_user_typed) in enumerate(self._iter_read_actions(requested)):
            turn.cancel.raise_if_cancelled()
            if index == MAX_ATTACHMENTS or remaining_chars <= 0:
                limits = f"{MAX_ATTACHMENTS} attachments or {MAX_ATTACHMENT_CHARS:,} characters"
                _report_skipped(turn, f"{label} and any after it", f"A message takes {limits}.")
                return
            try:
                self._authorize_read(turn, read, is_user_typed)
                result = read.run(CallContext(turn.cancel, lambda _: None, call_id=turn.id))
            except WorkbenchError as error:
                _report_skipped(turn, label, str(error))
                continue
            action_result = ActionResult.from_result(result)
            remaining_chars -= len(action_result.text)
            text = f'<attached name="{label}">\n{action_result.text}\n</attached>'
            _emit_attachment(turn, f"Attached {label}", ActionResult(text, images=action_result.images))
            if read.location and (rules := self._instructions.collect_path_instructions(turn, [read.location.path])):
                turn.emit(ContextAdded(replace_lone_surrogates(f"Instructions for {label}"), rules))

    def _iter_read_actions(self, requested: dict[FileReference, bool]) -> Iterator[tuple[str, ReadAction, bool]]:
        """Yield the label, read action and user-typed flag of each distinct reference in `requested`.

        A reference that matches nothing is skipped, because it may be a user name, a decorator or a package.
        """
        mention_specs = {spec.name: spec for spec in self._list_mentions()}
        labels = set()
        for reference, is_user_typed in requested.items():
            actions = (self._build_read_action(name, reference, mention_specs) for name in reference.names)
            if (read := next(filter(None, actions), None)) and read.summary not in labels:
                labels.add(read.summary)
                yield read.summary, read, is_user_typed

    def _build_read_action(
        self, name: str, reference: FileReference, mention_specs: dict[str, MentionSpec]
    ) -> ReadAction | None:
        if name in mention_specs and not reference.is_bare:
            return ReadAction(
                name,
                lambda context: truncate_output(mention_specs[name].read(context.cancel), context.max_output_chars),
            )
        workspace, first, last = self._environment.workspace, max(reference.first_line, 1), reference.last_line
        if not name.strip("./") or not os.path.exists(workspace.root / os.path.expanduser(name)):
            return None
        read = build_read_action(workspace, name, first, last - first + 1 if last else None)
        assert read.location
        if reference.is_bare and not is_image(read.location):
            return None
        return ReadAction(read.summary if last else read.location.label, read.run, read.location)

    def _authorize_read(self, turn: AgentTurn, read: ReadAction, is_user_typed: bool) -> None:
        """Raise `ToolError` unless the policy, or the user when asked, allows `read`."""
        read = self._environment.to_project_action(read)
        policy, location = self._environment.policy, read.location
        if location or is_user_typed:
            policy_decision = policy.evaluate_action("read_fragment", read)
        else:  # an MCP resource, whose content is unknown to the policy
            policy_decision = policy.evaluate_action(
                _RESOURCE_RULE, InvokeAction(read.summary, read.run, read_only=True)
            )
        if policy_decision.ruling == "refuse":
            raise ToolError(policy_decision.reason)
        if (
            location
            and not is_user_typed
            and (policy.should_hide_path(location.path) or policy.should_hide_path(location.unresolved_path))
        ):
            raise ToolError("It may hold secrets, so only a mention typed in the workbench can attach it.")
        if policy_decision.ruling == "ask":
            decision = turn.request_approval(
                Approval(generate_id(), "read", (), f"Attach {read.summary}", policy_decision)
            )
            if not decision.approved:
                raise ToolError(f"It was denied. {decision.message}".strip())


def _emit_attachment(turn: AgentTurn, label: str, result: ActionResult) -> None:
    turn.emit(ContextAdded(replace_lone_surrogates(label), sanitize_text(result.text), images=result.images))


def _report_skipped(turn: AgentTurn, label: str, reason: str) -> None:
    """Notify the user and the model that `label` was not attached, so the model does not assume it has the content."""
    text = sanitize_text(f"Not attached: {truncate_line(label, 200)}. {reason}")
    turn.emit(Notice(text, "warning"))
    turn.emit(ContextAdded("Note to the model", f"[{text}]", is_hint=True))
