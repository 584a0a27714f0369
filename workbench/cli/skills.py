"""`omd-tui skills`: lists, creates, installs, validates, enables and disables skills."""

import argparse
import sys
from pathlib import Path

from workbench.cli.console import ask_confirmation, print_json, print_report
from workbench.core.text import format_count, replace_lone_surrogates, truncate_line
from workbench.session.reports.report import TableReport, escape_for_terminal
from workbench.session.skills import (
    create_skill,
    create_skill_registry,
    describe_skill,
    get_skills_directory,
    set_skill_state,
)
from workbench.skills.install import InstallPlan, SkillPackage, fetch_source, install_packages, resolve_install_paths
from workbench.skills.registry import SkillRegistry
from workbench.skills.skill import Skill, SkillDiagnostic, SkillError, SkillState, normalize_name
from workbench.skills.validation import validate_skills

_DESCRIPTION_WIDTH = 70


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(skills_action=_list_skills, json=False)
    actions = parser.add_subparsers(metavar="ACTION")
    for name, action, operand, summary in [
        ("list", _list_skills, "", "the installed skills, and those that failed to load"),
        ("show", _show_skill, "name", "one skill's metadata, files and instructions"),
        ("new", _create_skill, "name", "start a skill from a template"),
        ("add", _install_skills, "source", "copy skills from a directory or a git URL; nothing in them is run"),
        ("validate", _validate_skills, "path", "check a skill, by name or path, or a directory of skills"),
        ("enable", _enable_skill, "name", "let a skill load automatically when it matches a prompt"),
        ("disable", _disable_skill, "name", "turn a skill off in this project"),
    ]:
        command = actions.add_parser(name, help=summary, description=summary)
        command.set_defaults(skills_action=action)
        if operand:
            command.add_argument(operand, metavar=operand.upper())
    commands = actions.choices
    commands["list"].add_argument("--json", action="store_true", help="print JSON")
    commands["enable"].add_argument("--pin", action="store_true", help="load it in every conversation")
    commands["add"].add_argument("--skill", dest="only", action="append", metavar="NAME", help="only this; repeatable")
    commands["add"].add_argument("-y", "--yes", action="store_true", help="do not ask; it asks only in a terminal")
    for name in ("new", "add"):
        commands[name].add_argument("--user", action="store_true", help="for all your projects, not just this one")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    try:
        return int(arguments.skills_action(arguments, root))
    except SkillError as error:  # the message may contain git output or untrusted file names
        raise SkillError(escape_for_terminal(str(error))) from None


def _list_skills(arguments: argparse.Namespace, root: Path) -> int:
    registry = create_skill_registry(root)
    if arguments.json:
        problems = [
            {"path": _format_path(item), "line": item.line, "reason": item.reason} for item in registry.problems
        ]
        return print_json({"skills": [_to_skill_record(registry, skill) for skill in registry], "problems": problems})
    rows = [
        [
            item.name,
            registry.get_state(item.name),
            item.source,
            f"{item.token_count:,}",
            truncate_line(item.description, _DESCRIPTION_WIDTH),
        ]
        for item in registry
    ]
    notes = [f"{pair.active.name}: {pair.active.path} wins over {pair.shadowed.path}" for pair in registry.duplicates]
    notes += [
        f"{skill.name} is missing: {', '.join(missing)}"
        for skill in registry
        if (missing := registry.find_missing_dependencies(skill))
    ]
    notes += map(str, registry.problems)
    return print_report(
        TableReport(format_count(len(rows), "skill"), ["Name", "State", "Source", "Tokens", "For"], rows, notes)
    )


def _to_skill_record(registry: SkillRegistry, skill: Skill) -> dict[str, object]:
    state = registry.get_state(skill.name)
    return {
        "name": skill.name,
        "description": skill.description,
        "path": _format_path(skill),
        "source": skill.source,
        "enabled": state is not SkillState.OFF,
        "state": state,
        "tokens": skill.token_count,
        "missing": registry.find_missing_dependencies(skill),
    }


def _format_path(item: Skill | SkillDiagnostic) -> str:
    return replace_lone_surrogates(str(item.path))


def _show_skill(arguments: argparse.Namespace, root: Path) -> int:
    registry = create_skill_registry(root)
    skill = registry[arguments.name]
    for title, value in describe_skill(registry, skill).items():
        print(escape_for_terminal(f"{title + ':':<19}{value}"))
    print("", *(escape_for_terminal(line.expandtabs(4)) for line in skill.body.split("\n")), sep="\n")
    return 0


def _create_skill(arguments: argparse.Namespace, root: Path) -> int:
    print(escape_for_terminal(f"Created {create_skill(root, arguments.name, for_user=arguments.user)}"))
    return 0


def _install_skills(arguments: argparse.Namespace, root: Path) -> int:
    destination = get_skills_directory(root, for_user=arguments.user)
    with fetch_source(arguments.source, root) as install_plan:
        for problem in install_plan.problems:
            print(escape_for_terminal(f"Skipped {problem}"), file=sys.stderr)
        if names := ", ".join(install_plan.plugin_paths):
            advice = f"`omd-tui plugins add {arguments.source}` also installs commands, agents, hooks and servers."
            print(
                escape_for_terminal(f"Skipped the parts of a plugin that are not skills: {names}. {advice}"),
                file=sys.stderr,
            )
        packages = _select_packages(install_plan, arguments.only)
        resolve_install_paths(packages, destination)  # raises before anything is listed or confirmed
        registry = create_skill_registry(root)
        for package in packages:
            print(*map(escape_for_terminal, _describe_package(package, registry)), "", sep="\n")
        summary = escape_for_terminal(f"{format_count(len(packages), 'skill')} in {destination}")
        if not (arguments.yes or ask_confirmation(f"Install {summary}?")):
            print("Nothing was installed.")
            return 1
        install_packages(packages, destination)
    print(f"Installed {summary}")
    return 0


def _select_packages(install_plan: InstallPlan, names: list[str] | None) -> list[SkillPackage]:
    available = {package.skill.command_name: package for package in install_plan.packages}
    if not available:
        raise SkillError("The source contains no skill to install.")
    requested = dict.fromkeys(map(normalize_name, names or available))
    if unknown := requested.keys() - available.keys():
        listing = truncate_line(", ".join(available), 1000)
        raise SkillError(f"The source has no skill {', '.join(sorted(unknown))}. Available: {listing}.")
    return [available[name] for name in requested]


def _describe_package(package: SkillPackage, registry: SkillRegistry) -> list[str]:
    skill, existing_skill = package.skill, registry.get(package.skill.name)
    return [
        f"{skill.name} ({format_count(package.size_bytes, 'byte')}): {truncate_line(skill.description, 300)}",
        *(f"  {name}" for name in package.files),
        *(f"  left out, as secret or not a file of the source: {name}" for name in package.excluded_files),
        *([f"  has the same name as {existing_skill.path}"] if existing_skill else []),
    ]


def _validate_skills(arguments: argparse.Namespace, root: Path) -> int:
    registry, path = create_skill_registry(root), root / arguments.path
    if (installed_skill := registry.get(arguments.path)) and not path.exists():
        path = installed_skill.path
    skills, problems = validate_skills(path, installed={skill.command_name for skill in registry})
    error_count = sum(problem.severity == "error" for problem in problems)
    for problem in problems:
        print(escape_for_terminal(str(problem)))
    print(
        f"{format_count(len(skills), 'skill')}, {format_count(error_count, 'error')}, "
        f"{format_count(len(problems) - error_count, 'warning')}"
    )
    return 1 if error_count else 0


def _enable_skill(arguments: argparse.Namespace, root: Path) -> int:
    return _update_skill_state(root, arguments.name, SkillState.PINNED if arguments.pin else SkillState.AUTO)


def _disable_skill(arguments: argparse.Namespace, root: Path) -> int:
    return _update_skill_state(root, arguments.name, SkillState.OFF)


def _update_skill_state(root: Path, name: str, state: SkillState) -> int:
    print(f"{set_skill_state(create_skill_registry(root), root, name, state).name} is now {state} in this project.")
    return 0
