"""Runs the hooks in a subagent's definition, for that subagent only."""

from collections.abc import Callable, Sequence

from workbench.config.loader import Settings
from workbench.session.conversation import Conversation
from workbench.session.extensions.hooks import HooksExtension
from workbench.session.hooks.dispatcher import HookDispatcher
from workbench.session.hooks.hook import Hook, HookEvent
from workbench.session.tool_environment import ToolEnvironment


class _FixedHookDispatcher(HookDispatcher):
    hooks: Sequence[Hook] = ()

    def list_hooks(self, event: HookEvent) -> list[Hook]:
        may_run = event == "tool_proposed" or not self._environment.is_isolated
        return [hook for hook in self.hooks if may_run and event in hook.events]


def create_subagent_hooks(
    hooks: Sequence[Hook],
    environment: ToolEnvironment,
    get_settings: Callable[[], Settings],
    get_conversation: Callable[[], Conversation],
) -> HooksExtension:
    dispatcher = _FixedHookDispatcher(environment, get_settings, get_conversation)
    dispatcher.hooks = hooks
    return HooksExtension(environment, get_settings, get_conversation, list, False, dispatcher)
