"""`omd-tui plugins`: lists, installs, removes, enables and disables plugins."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from workbench.cli.console import ask_confirmation, print_json, print_lines, print_report
from workbench.config.consent import Consent
from workbench.config.installed_plugins import list_plugins
from workbench.config.plugin import Plugin
from workbench.config.project_state import save_toggle
from workbench.core.text import format_count, format_name_list, truncate_line
from workbench.session.plugins.contents import (
    PluginContents,
    describe_plugin,
    describe_program,
    format_plugin_state,
    list_plugin_contents,
    read_plugin_contents,
)
from workbench.session.reports.report import TableReport, escape_for_terminal
from workbench.skills.plugins.install import PluginPackage, build_package, install_package, remove_plugin
from workbench.skills.plugins.marketplace import PluginSource, split_plugin_name
from workbench.skills.skill import SkillError

_MAX_LISTED_NAMES = 20
_TRUST_NOTE = "wait until you run `omd-tui trust` in a project."


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(plugins_action=_list_plugins, json=False)
    actions = parser.add_subparsers(metavar="ACTION")
    for name, action, operand, summary in [
        ("list", _list_plugins, "", "the plugins of omd-tui, Claude Code and Codex"),
        ("show", _show_plugin, "name", "what a plugin contains, costs and runs"),
        ("add", _install_plugins, "source", "install or update from a marketplace, git URL or directory; runs nothing"),
        ("remove", _remove_plugin, "name", "delete a plugin that `add` installed"),
        ("enable", _toggle_plugin, "name", "turn a plugin on in this project"),
        ("disable", _toggle_plugin, "name", "turn a plugin off in this project"),
    ]:
        command = actions.add_parser(name, help=summary, description=summary)
        command.set_defaults(plugins_action=action, is_enabled=name == "enable")
        if operand:
            command.add_argument(operand, metavar=operand.upper())
    commands = actions.choices
    commands["list"].add_argument("--json", action="store_true", help="print JSON")
    commands["add"].add_argument("--plugin", action="append", default=[], metavar="NAME", help="only this; repeatable")
    commands["add"].add_argument("-y", "--yes", action="store_true", help="do not ask; it asks only in a terminal")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    try:
        return int(arguments.plugins_action(arguments, root))
    except SkillError as error:  # the message may contain git output or untrusted names
        raise SkillError(escape_for_terminal(str(error))) from None


def _list_plugins(arguments: argparse.Namespace, root: Path) -> int:
    all_contents, consent = list_plugin_contents(root), Consent(root)
    if arguments.json:
        return print_json({"plugins": [_to_plugin_record(contents, consent) for contents in all_contents]})
    rows, notes = list[list[str]](), list[str]()
    for contents in all_contents:
        plugin = contents.plugin
        state = format_plugin_state(plugin)
        rows.append([plugin.name, state, plugin.origin, f"{contents.token_count:,}", contents.summary])
        notes += (f"{plugin.name}: {problem.removeprefix(f'{plugin.name}: ')}" for problem in contents.problems)
        if plugin.waiting_item and not plugin.problem:
            notes.append(f"{plugin.name}: this project turns it on after you run `omd-tui trust`.")
        if plugin.is_enabled and not all(map(consent.allows, contents.programs)):
            notes.append(f"{plugin.name}: its hooks and servers {_TRUST_NOTE}")
    columns = ["Name", "State", "From", "Tokens", "Contents"]
    notes = notes if rows else ["`omd-tui plugins add SOURCE` installs from a marketplace, a git URL or a directory."]
    return print_report(TableReport(format_count(len(rows), "plugin"), columns, rows, notes))


def _to_plugin_record(contents: PluginContents, consent: Consent) -> dict[str, object]:
    plugin = contents.plugin
    return {
        "name": plugin.name,
        "description": plugin.get_text("description"),
        "path": str(plugin.root),
        "source": plugin.origin,
        "enabled": plugin.is_enabled and not plugin.problem,
        "tokens": contents.token_count,
        "parts": [
            {"kind": item.kind, "name": item.name, "state": consent.get_state(item), "reason": item.problem}
            for item in contents.items
        ],
    }


def _show_plugin(arguments: argparse.Namespace, root: Path) -> int:
    plugin = _find_plugins(root, arguments.name)[0]
    details = describe_plugin(read_plugin_contents(plugin, root), Consent(root))
    for title, value in ({"Name": plugin.name, "State": format_plugin_state(plugin)} | details).items():
        print_lines(*(f"{'' if index else title + ':':<13}{line}" for index, line in enumerate(value.split("\n"))))
    return 0


def _install_plugins(arguments: argparse.Namespace, root: Path) -> int:
    name, source_text = split_plugin_name(arguments.source, root)
    requested_names = [*filter(None, [name]), *arguments.plugin]
    with ExitStack() as stack:
        source = PluginSource(source_text, root, stack)
        packages = _fetch_packages(source, list(dict.fromkeys(requested_names or source.entries)))
        all_contents = [read_plugin_contents(package.plugin, root) for package in packages]
        for package, contents in zip(packages, all_contents, strict=True):
            print_lines(*_describe_package(package, contents))
        summary = format_count(len(packages), "plugin")
        if len(packages) > 1 and not requested_names:
            print("\nTo install only some of them, add --plugin NAME.")
        if not (arguments.yes or ask_confirmation(f"Install {summary} for all your projects?")):
            print("Nothing was installed.")
            return 1
        for package in packages:
            install_package(package)
    skipped_count = len(set(requested_names or source.entries)) - len(packages)
    print(f"Installed {summary}{f' and skipped {skipped_count:,}' if skipped_count else ''}.")
    if any(contents.programs for contents in all_contents):
        print(f"Hooks and servers {_TRUST_NOTE}")
    return int(bool(skipped_count and requested_names))


def _fetch_packages(source: PluginSource, names: Sequence[str]) -> list[PluginPackage]:
    """Return the package of each of `names`, and report those that cannot be installed."""
    if unknown_names := [name for name in names if name not in source.entries]:
        available = format_name_list(list(source.entries), _MAX_LISTED_NAMES)
        raise SkillError(f"The source has no plugin {', '.join(unknown_names)}. It has {available}.")
    packages = []
    for name in names:
        try:
            packages.append(build_package(source.fetch_plugin(name)))
        except SkillError as error:
            print(escape_for_terminal(f"Skipped {truncate_line(name, 80)}: {error}"), file=sys.stderr)
    if not packages:
        raise SkillError("No plugin was installed.")
    return packages


def _describe_package(package: PluginPackage, contents: PluginContents) -> list[str]:
    plugin = package.plugin
    title = " ".join(filter(None, [plugin.name, plugin.get_text("version"), "(update)" * package.is_update]))
    return [
        f"{title}: {contents.summary}",
        *(f"  would run {describe_program(item)}" for item in contents.programs),
        *(f"  not used: {problem}" for problem in contents.problems),
        *(f"  left out, as secret or not a file of the plugin: {name}" for name in package.excluded_names),
    ]


def _remove_plugin(arguments: argparse.Namespace, root: Path) -> int:
    plugins = _find_plugins(root, arguments.name)
    plugin = next((plugin for plugin in plugins if plugin.origin == "omd-tui"), plugins[0])
    remove_plugin(plugin)
    print_lines(f"Removed {plugin.name}.")
    return 0


def _toggle_plugin(arguments: argparse.Namespace, root: Path) -> int:
    name = _find_plugins(root, arguments.name)[0].name
    save_toggle(root, "plugins", name, arguments.is_enabled)
    print_lines(f"{name} is now {'on' if arguments.is_enabled else 'off'} in this project.")
    return 0


def _find_plugins(root: Path, name: str) -> list[Plugin]:
    """Return the plugins named `name` or NAME@MARKETPLACE, the one in use first, or raise `SkillError`."""
    plugins = list_plugins(root)
    if matches := [plugin for plugin in plugins if plugin.name == name.partition("@")[0]]:
        return matches
    installed = format_name_list([plugin.name for plugin in plugins], _MAX_LISTED_NAMES) or "none"
    raise SkillError(f"No plugin is named {truncate_line(name, 80)!r}. Installed: {installed}.")
