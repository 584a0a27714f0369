"""Collects the `SetupItem` records of every feature, for `doctor`, the trust screen and the first launch."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from workbench.config.consent import Consent
from workbench.config.imported_environment import list_directory_items, list_variable_items
from workbench.config.imported_mode import list_mode_items
from workbench.config.imported_rules import read_imported_rules
from workbench.config.installed_plugins import list_switch_items
from workbench.config.project_boundary import LINK_KIND, list_link_items
from workbench.config.setup_items import SetupItem
from workbench.core.errors import WorkbenchError
from workbench.session.extensions.custom_commands import list_command_items
from workbench.session.hooks.sources import iter_subagent_hooks, list_hook_items
from workbench.session.instructions.loader import Instructions, find_instruction_directories
from workbench.session.mcp_sources import list_server_items
from workbench.session.memory import list_memory_items
from workbench.session.plugins.contents import list_plugin_items
from workbench.session.setup.other_files import list_skill_items, list_unread_files
from workbench.session.setup.settings_keys import list_settings_items
from workbench.session.standalone_policy import create_standalone_policy
from workbench.skills.subagents.registry import SubagentRegistry, list_subagent_items
lazy from workbench.session.imports.transcripts import list_conversation_items
lazy from workbench.session.subagents.memory import find_memory_file

# "consent" covers what may wait for trust, "launch" adds the rest, and "all" also searches subdirectories.
type SurveyExtent = Literal["consent", "launch", "all"]
type ItemSource = Callable[[Path], Iterable[SetupItem]]


def survey_setup(root: Path, extent: SurveyExtent = "all") -> list[SetupItem]:
    """Return the files and entries that were found for the workspace `root`. It starts no program."""
    sources: list[ItemSource] = [
        _list_rule_items,
        list_mode_items,
        list_directory_items,
        list_variable_items,
        list_link_items,
        list_memory_items,
        list_hook_items,
        list_server_items,
        list_switch_items,
    ]
    if extent != "consent":
        list_prompts = partial(_list_prompt_items, is_recursive=extent == "all")
        sources = [
            list_prompts,
            list_skill_items,
            list_subagent_items,  # one that waits for trust says so when it starts
            _list_subagent_extras,
            *sources,
            list_plugin_items,
            list_conversation_items,
            list_settings_items,
            list_unread_files,
        ]
    items = list(dict.fromkeys(item for source in sources for item in _collect_items(source, root)))
    return _drop_items_behind_links(items, Consent(root))


def _drop_items_behind_links(items: list[SetupItem], consent: Consent) -> list[SetupItem]:
    """Return `items` without those that were skipped because of a symlink, whose own item waits for trust."""
    links = [item.file for item in items if item.kind == LINK_KIND and not consent.allows(item)]
    return [item for item in items if item.kind == LINK_KIND or not any(map(item.file.is_relative_to, links))]


def _collect_items(source: ItemSource, root: Path) -> list[SetupItem]:
    """Return the items of `source`, or one that reports the error in omd-tui's own settings that stopped it."""
    try:
        return list(source(root))
    except WorkbenchError as error:
        return [SetupItem("settings file", root, "project", problem=f"some files were not checked: {error}")]


def _list_rule_items(root: Path) -> list[SetupItem]:
    return [rule.item for rule in read_imported_rules(root)]


def _list_subagent_extras(root: Path) -> Iterator[SetupItem]:
    """Yield the hooks and the memory files of subagents."""
    definitions = SubagentRegistry(root).list_definitions()
    yield from (entry.item for entry in iter_subagent_hooks(root, definitions))
    for definition in (definition for definition in definitions if definition.memory):
        if file := find_memory_file(definition, root):
            yield SetupItem("memory file", file, definition.scope, note=f"read-only, for {definition.name}")
        elif definition.memory == "user" and definition.source == "project":
            problem = "a project's subagent cannot read the notes in your home directory"
            yield SetupItem("subagent setting", definition.path, definition.scope, f"{definition.name} memory", problem)


def _list_prompt_items(root: Path, is_recursive: bool) -> Iterator[SetupItem]:
    policy = create_standalone_policy(root)
    yield from Instructions(root, policy).list_items(find_instruction_directories(root) if is_recursive else ())
    yield from list_command_items(root, policy.should_hide_path)
