"""One conversation, with the model client, tools and extensions that its turns use."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from functools import partial

from workbench.agent.loop import AgentLoop, run_turn
from workbench.agent.observer import TurnObserver
from workbench.agent.skill_injection import SkillInjector
from workbench.agent.skill_router import ROUTER_TIMEOUT_S, LocalSkillRouter, SkillRouter
from workbench.agent.subagent_context import SubagentAnnouncer
from workbench.agent.subagents import SubagentTools
from workbench.agent.system_prompt import CHAT_PROMPT, build_system_prompt
from workbench.agent.thread_pools import RUN_POOL
from workbench.agent.turn import AgentTurn
from workbench.config.loader import Settings
from workbench.core.approval import Approval, Approver, Decision, PermissionMode
from workbench.core.cancellation import CancelToken
from workbench.core.events import EventEmitter, Notice, TurnEndReason, TurnFinished
from workbench.core.request import ModelRequest
from workbench.core.tool import Tool
from workbench.core.tool_sets import select_offered_tools
from workbench.providers.client import Client
from workbench.providers.retry_policy import INTERACTIVE_MAX_ATTEMPTS, UNATTENDED_MAX_ATTEMPTS
from workbench.session.approvals import ApprovalBroker, deny_noninteractive
from workbench.session.budget import BudgetEnforcer
from workbench.session.conversation import Conversation, UnsavedConversation
from workbench.session.extensions.builtin import create_builtin_extensions
from workbench.session.extensions.extension import SessionExtension
from workbench.session.extensions.mcp_servers import acquire_mcp_extension
from workbench.session.extensions.memory import MemoryExtension
from workbench.session.model_resolution import iter_router_models, make_client
from workbench.session.project import Project
from workbench.session.router_client import RouterClient
from workbench.session.session_options import RESUME_LATEST, RESUME_PICKER, SessionOptions
from workbench.session.skills import require_skills
from workbench.session.tool_environment import ToolEnvironment, open_tool_environment, select_tools
from workbench.system.gc_tuning import freeze_and_enable_gc
from workbench.system.threads import run_in_daemon_thread
from workbench.tools.tasks import create_task_tools
lazy from workbench.session.subagents.launcher import launch_subagent

SHUTDOWN_TIMEOUT_S = 5


class Session:
    """One conversation on one `ToolEnvironment`. It runs one turn at a time.

    To put several sessions on one `Project`, give each that `project`, or an `environment` of it. Without either, the
    session opens a project of its own. Without `conversation`, it opens the one that `options.resume` selects. `close`
    closes `client`, `environment` and `conversation`, but only a project that the session opened.
    """

    def __init__(
        self,
        options: SessionOptions,
        listener: EventEmitter,
        client: Client | None = None,
        *,
        project: Project | None = None,
        environment: ToolEnvironment | None = None,
        conversation: Conversation | None = None,
    ) -> None:
        self.options = options
        self.root, self.settings = options.root, options.settings
        self.listener = listener
        self.client = client
        self.is_agent = True  # False for a plain chat without tools
        self.approvals = ApprovalBroker()
        self.approver: Approver = self.request_approval
        self.budget: BudgetEnforcer | None = None  # of the latest run
        self.extensions: list[SessionExtension] = []
        self._router_client: RouterClient | None = None
        self._turn: AgentTurn | None = None
        self._turn_future: Future[TurnFinished] | None = None
        with ExitStack() as stack:  # a failure partway leaves no lock, server or process behind
            stack.callback(lambda: _close_clients(self.client, self._router_client))
            if not environment:
                project = project or stack.enter_context(closing(Project(self.root, self.settings)))
                environment = open_tool_environment(project, options)
            self.tool_environment = stack.enter_context(closing(environment))
            self.system_prompt = build_system_prompt(self.root, environment.policy.workspace.extra_directories)
            self.project, self.journal = environment.project, environment.journal
            self.permissions, self.skills = environment.permissions, self.project.skills
            self.database, self.ledger = self.project.database, self.project.ledger
            self.conversations = self.project.conversations
            self.subagents = SubagentTools(
                self.project.subagents, lambda request, turn: launch_subagent(self, request, turn)
            )
            self._main_agent_tools = [*create_task_tools(), *self.subagents.create_tools()]  # not given to subagents
            require_skills(self.skills, options.skills)
            environment.shell.secret_files.scan_top_level()  # before a resumed conversation is replayed
            self.conversation = conversation or Conversation(
                self.conversations, self.root, listener, _resolve_resume_target(options), self.journal
            )
            stack.callback(lambda: self.conversation.close())
            for extension in create_builtin_extensions(self):
                self.extensions.append(stack.enter_context(closing(extension)))
            if not environment.is_isolated:
                mcp_lease = acquire_mcp_extension(
                    self.project.shared_resources, self.root, lambda: self.settings, listener, options.is_interactive
                )
                self.extensions.append(stack.enter_context(mcp_lease))
                self._validate_settings()
            self._exit_stack = stack.pop_all()

    def get_client(self) -> Client:
        """Return the model client, creating it if needed, which may block on the keyring or a key command.

        Raises a `WorkbenchError` that names the missing setting.
        """
        self.client = self.client or make_client(self.settings)
        default_attempts = INTERACTIVE_MAX_ATTEMPTS if self.options.is_interactive else UNATTENDED_MAX_ATTEMPTS
        self.client.max_attempts = self.settings.max_attempts or default_attempts
        return self.client

    def create_skill_router(self, timeout_s: float) -> SkillRouter | LocalSkillRouter:
        """Return a router that waits up to `timeout_s` for `skills.router_model`, or a local one if that is unset."""
        settings = self.settings.skills
        if not settings.router_model:
            can_load_skills = self.is_agent and any(tool.name == "load_skill" for tool in self.list_enabled_tools())
            return LocalSkillRouter(settings.max_skills, can_suggest=can_load_skills)
        if not self._router_client or self._router_client.spec != settings.router_model:
            _close_clients(self._router_client)
            self._router_client = RouterClient(self.settings)
        return SkillRouter(self._router_client, settings.max_skills, timeout_s)

    def preload_dependencies(self) -> None:
        """Create the client and import its HTTP stack. Then index the skills on a background thread."""

        def build_indexes() -> None:
            self.skills.build_index()
            self.project.subagents.build_index()

        self.get_client().preload_dependencies()
        freeze_and_enable_gc()
        run_in_daemon_thread(build_indexes)

    def switch_client(self, client: Client, settings: Settings) -> None:
        """Use `client` and `settings` from the next turn on."""
        previous_clients = self.client, self._router_client
        self.client, self._router_client, self.settings = client, None, settings
        if self._turn_future:
            self._turn_future.add_done_callback(lambda _: _close_clients(*previous_clients))
        else:
            _close_clients(*previous_clients)
        # No `freeze_and_enable_gc` here: each switch would exempt more objects from garbage collection.
        run_in_daemon_thread(client.preload_dependencies)

    def get_extension[ExtensionT: SessionExtension](self, extension_type: type[ExtensionT]) -> ExtensionT:
        return next(extension for extension in self.extensions if isinstance(extension, extension_type))

    def list_extension_tools(self) -> list[Tool]:
        return [tool for extension in self.extensions for tool in extension.get_tools()]

    def list_all_tools(self) -> list[Tool]:
        builtin_tools = self.tool_environment.build_tools(self.conversation.history)
        memory_tools = self.get_extension(MemoryExtension).list_builtin_tools()
        return [*builtin_tools, *self._main_agent_tools, *memory_tools, *self.list_extension_tools()]

    def list_enabled_tools(self) -> list[Tool]:
        """Return the tools that are offered to the current model."""
        return self.select_tools(self.list_all_tools(), self.client)

    def select_tools(self, tools: list[Tool], client: Client | None, names: list[str] | None = None) -> list[Tool]:
        """Return those of `tools` to offer to the model of `client`. If `names` is given, return only those."""
        environment = self.tool_environment
        enabled_tools = environment.filter_enabled_tools(tools)
        if names is not None:
            enabled_tools = select_tools(enabled_tools, names)
        chosen_names = {*(names or self.settings.tools or ()), *environment.enabled_overrides}
        return select_offered_tools(enabled_tools, tools, client.model.name if client else "", chosen_names)

    def open_child_session(self, options: SessionOptions) -> Session:
        """Return a session with the tools and extensions of another checkout, for a subagent. It saves nothing."""
        conversation = UnsavedConversation(self.conversations, options.root, self.listener, self.conversation.id, ())
        return Session(options, partial(self.listener), project=self.project, conversation=conversation)

    def build_base_request(self, tool_choice: str = "auto") -> ModelRequest:
        """Return a request with the agent's system prompt and tools, and no messages."""
        tools = [tool.spec for tool in self.list_enabled_tools()]
        return ModelRequest(self.system_prompt, (), tools, tool_choice, cache_key=self.conversation.id)

    def create_budget(self, client: Client, since: float | None = None) -> BudgetEnforcer:
        """Return a budget for `client` in the run that started at `since`, which defaults to the current run."""
        since = since or (self.budget.since if self.budget else time.time())
        other_models = [*client.fallbacks, *iter_router_models(self.settings)]
        return BudgetEnforcer(
            self.settings.budget, self.ledger, self.conversation.id, [client.model, *other_models], since, self.budget
        )

    def start_turn(self, prompt: str, cancel: CancelToken | None = None) -> Future[TurnFinished]:
        """Start a turn for `prompt` on a worker thread. The previous turn must have finished.

        Pass `cancel` if a cancellation can arrive before this method returns.
        """
        budget = self.budget = self.create_budget(self.get_client(), time.time())
        if not self.options.is_interactive:
            budget.require_prices()
        return self._submit_turn(self._create_turn(prompt, cancel), partial(self._run_agent, budget))

    def run_turn(self, prompt: str, cancel: CancelToken, budget: BudgetEnforcer) -> TurnFinished:
        """Run a turn for `prompt` on the calling thread, under a `budget` that other sessions may share."""
        self.budget = budget
        return self._execute_turn(self._create_turn(prompt, cancel), partial(self._run_agent, budget))

    def start_internal_turn(
        self,
        title: str,
        handler: Callable[[Session, AgentTurn, str], None],
        argument: str,
        cancel: CancelToken | None = None,
    ) -> Future[TurnFinished]:
        """Start a turn named `title` that calls `handler` with `argument` instead of running the agent."""

        def run_handler(turn: AgentTurn) -> TurnEndReason:
            handler(self, turn, argument)
            turn.cancel.raise_if_cancelled()
            return "end_turn"

        return self._submit_turn(
            self._create_turn(title, cancel), partial(run_turn, body=run_handler, is_internal=True)
        )

    def queue_message(self, message: str) -> None:
        """Add `message` before the turn's next request, if there is one. `SteeringMessageSent` confirms it."""
        if self._turn:
            self._turn.steering_queue.append(message)

    def cancel_turn(self) -> None:
        if self._turn:
            self._turn.cancel.cancel()

    def request_approval(self, approval: Approval, cancel: CancelToken) -> Decision:
        """Wait for the user's decision on `approval` and apply its rules. Deny it if the session is not interactive."""
        if not self.options.is_interactive:
            return deny_noninteractive(approval, cancel)
        if approval.kind in ("edit", "command"):
            self.tool_environment.start_checkpoint()  # it runs while the user reads the approval
        decision = self.approvals.wait_for_decision(approval, cancel)
        self.permissions.add_rules(decision)
        return decision

    def close(self) -> None:
        self.cancel_turn()
        with self._exit_stack:
            wait(filter(None, [self._turn_future]), SHUTDOWN_TIMEOUT_S)

    def _validate_settings(self) -> None:
        """Report an unknown tool name or untrusted settings at start-up, not at the first prompt."""
        select_tools(self.list_all_tools(), self.settings.tools or ())
        if keys := ", ".join(sorted({entry.key[0] for entry in self.settings.untrusted_entries})):
            message = f"This project's settings for {keys} are ignored until you run `omd-tui trust`."
            self.listener(Notice(message, "warning"))

    def _create_turn(self, prompt: str, cancel: CancelToken | None) -> AgentTurn:
        conversation, environment = self.conversation, self.tool_environment
        turn = AgentTurn(
            prompt, conversation.history, conversation.record_event, self.approver, cancel or CancelToken()
        )
        environment.attach_recorder(turn, conversation.id)
        if self.options.is_interactive and environment.policy.mode == PermissionMode.AUTO:
            environment.start_checkpoint()
        self._turn = turn
        return turn

    def _submit_turn(self, turn: AgentTurn, run: Callable[[AgentTurn], TurnFinished]) -> Future[TurnFinished]:
        self._turn_future = RUN_POOL.submit(self._execute_turn, turn, run)
        return self._turn_future

    def _execute_turn(self, turn: AgentTurn, run: Callable[[AgentTurn], TurnFinished]) -> TurnFinished:
        self.tool_environment.shell.secret_files.scan_top_level()  # the prompt may quote a newly saved secret
        return run(turn)

    def _run_agent(self, budget: BudgetEnforcer, turn: AgentTurn) -> TurnFinished:
        client = self.get_client()
        tools = self.list_enabled_tools() if self.is_agent else ()
        return AgentLoop(
            client,
            tools,
            self.tool_environment.evaluate_action,
            self.system_prompt if self.is_agent else CHAT_PROMPT,
            self.settings.max_turns,
            cache_key=self.conversation.id,
            observers=self._list_observers(budget, tools),
        ).run(turn)

    def _list_observers(self, budget: BudgetEnforcer, tools: Sequence[Tool]) -> list[TurnObserver]:
        router = self.create_skill_router(ROUTER_TIMEOUT_S) if self.settings.skills.router else None
        can_delegate = any(tool.name == "delegate" for tool in tools)
        return [
            *(self.tool_environment, budget, self.permissions),
            SkillInjector(self.skills, router, self.options.skills),
            *(self.subagents, self.subagents.background),
            *([SubagentAnnouncer(self.project.subagents)] if can_delegate else []),
            *self.extensions,
        ]


def _resolve_resume_target(options: SessionOptions) -> str | None:
    """Return the conversation to open at start-up. Without a user to pick one, RESUME_PICKER means the latest."""
    if options.resume != RESUME_PICKER:
        return options.resume
    return None if options.is_interactive else RESUME_LATEST


def _close_clients(*clients: Client | RouterClient | None) -> None:
    for client in filter(None, clients):
        client.close()
