"""The completion choices for commands and their arguments. These functions run on a worker thread."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from workbench.providers.catalog import list_known_models
from workbench.providers.vendors import ReasoningEffort
from workbench.session.extensions.slash_commands import list_extension_commands
from workbench.session.model_resolution import get_default_model, get_vendor, list_provider_names
from workbench.session.session import Session
from workbench.tui.commands.registry import COMMANDS, find_command, is_reserved_name
from workbench.tui.screens.picker import PickerChoice
from workbench.tui.themes import list_theme_names
lazy from workbench.session.review.sources import list_target_suggestions

type CompletionSource = Callable[[Session], Iterable[str]]


def list_command_choices(session: Session) -> list[PickerChoice]:
    """Return the built-in commands, then the custom commands and skills of `session`, then the aliases."""
    built_in = [
        _build_command_choice(command.name, command.argument_hint, command.help, command.key) for command in COMMANDS
    ]
    user_choices = [
        *(
            _build_command_choice(command.name, command.argument_hint, command.help, "custom")
            for command in list_extension_commands(session)
        ),
        *(
            _build_command_choice(command.command_name, command.argument_hint, command.description, "skill")
            for command in session.skills.list_user_invocable()
        ),
    ]
    aliases = [
        _build_command_choice(alias, command.argument_hint, command.help, "")
        for command in COMMANDS
        for alias in command.aliases
    ]
    user_choices = [choice for choice in user_choices if not is_reserved_name(choice.label[1:])]
    user_labels = {choice.label for choice in user_choices}
    return [*(choice for choice in built_in if choice.label not in user_labels), *user_choices, *aliases]


def list_argument_choices(session: Session, name: str, tab_names: list[str]) -> list[PickerChoice]:
    """Return the values that the command `name` accepts, from its source or else from its argument hint."""
    if not (command := find_command(name)):
        return []
    values: Iterable[str]
    if command.name in ("diff", "review"):
        return [
            PickerChoice(spec, spec, description, age) for spec, description, age in list_target_suggestions(session)
        ]
    if command.name == "tab":
        values = tab_names
    elif source := _SOURCES.get(command.name):
        values = source(session)
    else:
        values = re.findall(r"(?:^|[\[|]) ?([a-z]+)", command.argument_hint.strip("[]"))
    return [PickerChoice(value, value) for value in dict.fromkeys(values)]


def has_path_argument(name: str) -> bool:
    return bool((command := find_command(name)) and command.argument_hint.lstrip("[").startswith(("FILE", "PATH")))


def _build_command_choice(name: str, argument: str, description: str, right_text: str) -> PickerChoice:
    detail = "  ".join(filter(None, [" ".join(description.split()), argument]))
    return PickerChoice(f"/{name} ", f"/{name}", detail, right_text)


def _iter_model_specs(session: Session) -> Iterator[str]:
    """Yield provider names and `provider/model` specs from the bundled catalog, without a network request."""
    settings = session.settings
    yield from (providers := list_provider_names(settings))
    for provider in sorted(providers, key=lambda name: (name != settings.provider, name not in settings.providers)):
        names = [
            get_default_model(settings, provider),
            *(model.id for model in list_known_models(get_vendor(settings, provider))),
        ]
        yield from (f"{provider}/{name}" for name in names if name)


def _iter_conversation_titles(session: Session) -> Iterator[str]:
    return (record.title for record in session.conversations.list_records(session.root))


_SOURCES: dict[str, CompletionSource] = {
    "help": lambda session: (command.name for command in COMMANDS),
    "theme": lambda session: list_theme_names(),
    "effort": lambda session: get_args(ReasoningEffort),
    "setup": lambda session: list_provider_names(session.settings),
    "switch": _iter_model_specs,
    "load": _iter_conversation_titles,
    "delete": _iter_conversation_titles,
}
