"""Runs the turns of another agent in a candidate's copy."""

import threading
from contextlib import ExitStack, closing

from workbench.agent.history import MessageHistory
from workbench.agent.summary_prompt import format_transcript
from workbench.agent.turn import AgentTurn, TurnAbortedError
from workbench.compare.agents.definitions import AGENT_PREFIX
from workbench.compare.agents.failures import build_exit_error, build_reported_error
from workbench.compare.agents.process import AgentProcess, AgentProgram
from workbench.compare.agents.protocols.acp import AcpProtocol
from workbench.compare.agents.protocols.base import AgentProtocol
from workbench.compare.agents.protocols.claude_code import ClaudeCodeProtocol
from workbench.compare.agents.protocols.codex import CodexProtocol
from workbench.compare.agents.protocols.opencode import OpencodeProtocol
from workbench.compare.agents.protocols.pi import PiProtocol
from workbench.compare.agents.spending import AgentSpending
from workbench.compare.agents.translator import EventTranslator
from workbench.compare.driver import Driver, DriverContext
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, WorkbenchError, report_error
from workbench.core.events import TurnFinished, TurnStarted
from workbench.core.formatting import format_duration
from workbench.core.text import sanitize_text
from workbench.core.usage import RequestMetrics
from workbench.providers.errors import ProviderError
from workbench.session.imports.entries import ResultEntry
from workbench.system.process import ProcessSpec
from workbench.system.threads import call_on_timeout

_PROTOCOLS: dict[str, type[AgentProtocol]] = {
    "acp": AcpProtocol,
    "claude-code": ClaudeCodeProtocol,
    "codex": CodexProtocol,
    "opencode": OpencodeProtocol,
    "pi": PiProtocol,
}
_MAX_HISTORY_CHARS = 100_000


class AgentDriver(Driver):
    """Starts `program` once for each turn. Its scratch home lasts for the whole run, so that it can resume."""

    def __init__(self, program: AgentProgram, context: DriverContext) -> None:
        self._program, self._context = program, context
        self._directory = str(context.environment.workspace.base.root)  # where the sandbox mounts the copy
        self._protocol = _PROTOCOLS[program.definition.protocol](self._directory)
        self._spending = AgentSpending(program, context.budget)
        self._history = MessageHistory(context.messages)
        self._can_resume = False

    def run_turn(self, prompt: str, cancel: CancelToken) -> TurnFinished:
        turn = AgentTurn(prompt, self._history, self._context.emit, self._context.request_approval, cancel)
        full_prompt = sanitize_text(self._prepend_history(prompt))
        self.provider_error = None
        turn.emit(TurnStarted(turn.id, prompt))
        try:
            finished = self._run_program(turn, full_prompt)
        except Cancelled:
            finished = TurnFinished("cancelled")
        except TurnAbortedError as error:
            finished = TurnFinished(error.reason, str(error))
        except Exception as error:
            self.provider_error = error if isinstance(error, ProviderError) else None
            finished = TurnFinished("error", sanitize_text(report_error(error)))
        turn.emit(finished)
        return finished

    def _prepend_history(self, prompt: str) -> str:
        """Return `prompt`, preceded by the earlier messages unless the agent resumes a session that has them."""
        if self._can_resume or not self._history.messages:
            return prompt
        transcript = format_transcript(self._history.messages, _MAX_HISTORY_CHARS)
        return f"<earlier_conversation>\n{transcript}\n</earlier_conversation>\n\n{prompt}"

    def _run_program(self, turn: AgentTurn, prompt: str) -> TurnFinished:
        program, environment = self._program, self._context.environment
        with ExitStack() as stack:
            with self._context.pause_timer():
                variables = program.build_environment(environment.shell.prepare_sandbox(turn.cancel))
                emit = stack.enter_context(self._spending.admit_turn(turn))
            turn.cancel.raise_if_cancelled()
            arguments = program.build_arguments(
                self._spending.compute_balance_usd(), environment.is_hermetic, self._can_resume
            )
            metrics = RequestMetrics(AGENT_PREFIX + program.name, program.model)
            translator = EventTranslator(emit, metrics, self._directory)
            process = AgentProcess(program, ProcessSpec(arguments, environment.workspace.root, variables), environment)
            stack.callback(translator.finish_turn, prompt)
            with closing(process), turn.cancel.register_callback(process.request_stop):
                exit_status = self._follow_process(process, prompt, translator)
        turn.cancel.raise_if_cancelled()
        if not (outcome := translator.outcome):
            raise build_exit_error(process, exit_status, program.definition.protocol)
        if outcome.reason == "error":
            raise build_reported_error(process, outcome, translator.is_retrying)
        self._spending.ensure_priced(translator.has_unpriced_usage)
        return TurnFinished(outcome.reason, outcome.error)

    def _follow_process(self, process: AgentProcess, prompt: str, translator: EventTranslator) -> int | None:
        """Translate the output of `process` until its turn ends. Return its exit status if it reported no outcome."""
        definition = self._program.definition
        has_timed_out = threading.Event()

        def stop_process() -> None:
            has_timed_out.set()
            process.request_stop()

        with call_on_timeout(definition.timeout_s, stop_process):
            for entry in self._protocol.run_prompt(process, prompt, self._can_resume):
                translator.apply_entry(entry)
                self._can_resume |= translator.has_replied and bool(definition.resume_args)
                if isinstance(entry, ResultEntry):  # another request follows
                    self._spending.ensure_priced(translator.has_unpriced_usage)
                    self._spending.ensure_balance()
            exit_status = None if translator.outcome else process.wait_for_exit()
        if has_timed_out.is_set() and not translator.outcome:
            message = f"The agent timed out after {format_duration(definition.timeout_s)}"
            if translator.is_retrying:
                raise ProviderError("unreachable", f"{message}, while it retried a request.")
            raise WorkbenchError(f"{message}. To allow more time, raise agents.{self._program.name}.timeout_s.")
        return exit_status
