"""Argument parsers and the options that several commands share."""

import argparse
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn, Self
lazy from difflib import get_close_matches

from workbench.core.errors import ConfigError
from workbench.system.paths import find_extra_directory_problem
lazy from workbench.config.loader import load_settings
lazy from workbench.session.model_resolution import parse_model_overrides
lazy from workbench.session.session_options import SessionOptions
lazy from workbench.session.working_directory import move_to_resumed_conversation, move_to_worktree

# Each is a module of this package, with `configure_parser(parser)` and `run_subcommand(arguments, root)`.
SUBCOMMANDS = {
    "compare": "Run several models on one task and compare the results.",
    "tasks": "Mine benchmark tasks from the git history, and export them.",
    "undo": "Revert the file changes of the latest turn.",
    "worktrees": "List, merge and remove git worktrees.",
    "conversations": "List, search, export and delete conversations.",
    "config": "Show and change settings.",
    "providers": "List the providers, and which of them have a key.",
    "models": "List models, with price and context size.",
    "doctor": "Check the installation and the settings.",
    "usage": "Show tokens and cost.",
    "skills": "List, install and check skills.",
    "plugins": "List, install and remove plugins.",
    "mcp": "List, add and remove MCP servers.",
    "osmo": "Render and validate OSMO workflows.",
    "acp": "Serve the Agent Client Protocol on stdio, for editors.",
    "completion": "Print a completion script for bash, zsh or fish.",
    "trust": "Allow this project's settings to take effect.",
}
_RESUME_LATEST, _RESUME_PICKER = "latest", "pick"  # as in `session_options`, too slow to import for --help
# Maps each flag that overrides a setting to that setting's key.
_FLAG_SETTING_KEYS = {
    "provider": "provider",
    "model": "model",
    "base_url": "base_url",
    "wire": "wire",
    "effort": "effort",
    "mode": "mode",
    "allow": "permissions.allow",
    "ask": "permissions.ask",
    "max_turns": "max_turns",
    "tools": "tools",
    "theme": "theme",
    "max_cost": "budget.run_usd",
    "skill_router": "skills.router",
}


class CliArgumentParser(argparse.ArgumentParser):
    """An argument parser that raises `ConfigError` instead of exiting, and accepts no abbreviations."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter)

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. See `{self.prog} --help`.")

    def parse_strict(self, argv: Sequence[str], intermixed: bool = False) -> argparse.Namespace:
        """Parse `argv`, and raise `ConfigError` for an unknown argument.

        The error never quotes a positional argument or a flag's value, because it may be an API key.
        """
        parsed, unknown_arguments = (self.parse_known_intermixed_args if intermixed else self.parse_known_args)(argv)
        if flag := next((word.partition("=")[0] for word in unknown_arguments if word.startswith("-")), None):
            suggestions = _suggest_close_matches(
                flag, [name for name in self._option_string_actions if name.startswith("--")]
            )
            self.error(f"There is no flag {flag}" + (f". The nearest is {suggestions}" if suggestions else ""))
        if unknown_arguments:
            self.error("Too many arguments. Put quotes around text that contains spaces")
        return parsed

    def add_directory_option(self) -> Self:
        self.add_argument("-C", dest="directory", metavar="DIR", default=".", help="use DIR as the project directory")
        return self


def build_main_parser() -> CliArgumentParser:
    parser = CliArgumentParser(
        prog="omd-tui",
        usage="omd-tui [options] [PROMPT]\n       omd-tui -p PROMPT [options]\n       omd-tui COMMAND ...",
        description="A terminal workbench for LLM coding agents.",
        epilog="commands:\n" + "\n".join(f"  {name:<15}{summary}" for name, summary in SUBCOMMANDS.items()),
    ).add_directory_option()
    add = parser.add_argument
    add("prompt", nargs="*", metavar="PROMPT", help="the task; without -p, it prefills the prompt input")
    add("--demo", action="store_true", help="run a scripted demo on a sample project; needs no API key")
    add("--theme", metavar="NAME", help="the colour theme, such as dark or light")
    add("--version", action="store_true", help="print the version")
    add("--worktree", metavar="NAME", help="work in the git worktree NAME, which is created if needed and kept")
    add_resume_options(parser)
    add_agent_options(parser)

    add = parser.add_argument_group("headless").add_argument
    add(
        "-p",
        "--print",
        dest="headless",
        action="store_true",
        help="print the answer and exit; stdin is appended to PROMPT",
    )
    add("--output-format", choices=["text", "json", "stream-json"], default="text")
    add("--json-schema", metavar="FILE", help="require a JSON answer that matches this schema")
    add("--no-stdin", action="store_true", help="do not wait for piped input")
    return parser


def add_resume_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("conversation").add_argument
    add(
        "-c",
        "--continue",
        dest="resume",
        action="store_const",
        const=_RESUME_LATEST,
        help="resume the latest conversation",
    )
    add("--resume", nargs="?", const=_RESUME_PICKER, metavar="ID", help="resume conversation ID, or pick from a list")


def add_agent_options(parser: argparse.ArgumentParser) -> None:
    """Add to `parser` the model, limit and skill options that `build_session_options` reads."""
    parser.set_defaults(resume=None, demo=False, theme=None)
    add = parser.add_argument_group("model").add_argument
    add("--provider", metavar="NAME", help="the provider; `omd-tui providers` lists them")
    add("-m", "--model", metavar="ID", help="the model id; `omd-tui models` lists them")
    add("--base-url", metavar="URL", help="with the openai provider, any Chat Completions server")
    add(
        "--wire",
        choices=["chat", "responses", "messages", "ollama", "converse"],
        help="override the provider's protocol",
    )
    add("--effort", metavar="LEVEL", help="the reasoning effort, such as low or high")

    add = parser.add_argument_group("limits").add_argument
    add("--mode", choices=["plan", "ask", "edits", "auto"], help="what runs without asking (default: ask)")
    add("--allow", action="append", metavar="RULE", help="such as 'run_command(pytest *)'; repeatable")
    add("--ask", action="append", metavar="RULE", help="always ask, such as for run_command; repeatable")
    add("--add-dir", action="append", default=[], metavar="DIR", help="count DIR as part of the workspace; repeatable")
    add("--dangerously-skip-permissions", dest="skip_permissions", action="store_true", help="never ask; no sandbox")
    add("--tools", metavar="NAME,NAME", help="offer only these tools")
    add("--max-turns", metavar="N", help="the model must answer by its Nth request")
    add("--max-cost", metavar="USD", help="stop when a run has cost this much (interactive: ask first)")

    add = parser.add_argument_group("skills").add_argument
    add("--skill", action="append", default=[], metavar="NAME", help="load this skill; repeatable")
    add("--no-skill-router", dest="skill_router", action="store_false", default=None, help="do not auto-select skills")


def split_subcommand(argv: Sequence[str]) -> tuple[str | None, list[str]]:
    """Return the subcommand in `argv`, or None, and the remaining arguments.

    The subcommand is the first argument that is neither a flag nor a flag's value. With -p, it is always the prompt.
    """
    flags = set(takewhile(lambda word: word != "--", argv))
    if flags & {"-p", "--print"}:
        return None, list(argv)
    for index, word in enumerate(argv):
        if word in SUBCOMMANDS and _has_only_flags(argv[:index]):
            return word, [*argv[:index], *argv[index + 1 :]]
    return None, list(argv)


def _has_only_flags(words: Sequence[str]) -> bool:
    try:
        parsed = build_main_parser().parse_args(words)
    except ConfigError:  # for example, the last flag lacks its value
        return False
    return not (parsed.prompt or parsed.headless or parsed.resume == _RESUME_PICKER or "--" in words)


def reject_misspelled_command(words: Sequence[str]) -> None:
    """Raise `ConfigError` if the prompt `words` resemble a subcommand, as in `omd-tui skill list`."""
    if 0 < len(words) <= 2 and " " not in words[0] and (suggestions := _suggest_close_matches(words[0], SUBCOMMANDS)):
        raise ConfigError(f"There is no command {words[0]}. The nearest is {suggestions}. Put -- before a prompt.")


def _suggest_close_matches(word: str, valid_names: Iterable[str]) -> str:
    return " or ".join(get_close_matches(word.lower(), valid_names, 2, 0.8))


def build_session_options(arguments: argparse.Namespace, root: Path, *, is_interactive: bool) -> SessionOptions:
    """Load the settings of `root`, override them with the flags in `arguments`, and return the options."""
    flags = {key: getattr(arguments, flag) for flag, key in _FLAG_SETTING_KEYS.items()}
    settings = load_settings(root, flags)
    if "/" in (arguments.model or ""):
        settings = load_settings(root, flags | parse_model_overrides(settings, arguments.model))
    return SessionOptions(
        root,
        settings,
        is_interactive=is_interactive,
        resume=arguments.resume,
        skip_permissions=arguments.skip_permissions,
        is_demo=arguments.demo,
        skills=tuple(arguments.skill),
        extra_directories=_resolve_extra_directories(arguments.add_dir, root),
    )


def select_working_directory(options: SessionOptions, worktree_name: str | None) -> SessionOptions:
    """Return `options` for the worktree `worktree_name`, or else for that of the conversation that they resume."""
    if worktree_name is not None:
        return move_to_worktree(options, worktree_name)
    return move_to_resumed_conversation(options) if options.resume else options


def validate_check_options(arguments: argparse.Namespace, maximums: Mapping[str, float]) -> None:
    """Raise ConfigError if --check is blank, or if an option in `maximums` is not positive or exceeds its maximum."""
    if arguments.check is not None and not arguments.check.strip():
        raise ConfigError("--check is empty.")
    for name, maximum in maximums.items():
        if (value := getattr(arguments, name)) is not None and not 0 < value <= maximum:
            raise ConfigError(f"--{name.replace('_', '-')} must be above 0 and at most {maximum}.")


def _resolve_extra_directories(names: Iterable[str], root: Path) -> tuple[Path, ...]:
    """Return the real paths of the directories `names`, without those that `root` or another of them contains.

    Raise `ConfigError` if one does not exist, or contains `root` or the home directory.
    """
    directories, root = [], root.resolve()
    for name in names:
        directory = Path(os.path.realpath(os.path.expanduser(name)))
        if not name or not os.path.isdir(directory):
            raise ConfigError(f"--add-dir: there is no directory {name!r}.")
        if problem := find_extra_directory_problem(directory, root):
            advice = "Open it with -C instead" if directory in root.parents else "Name a directory inside that"
            raise ConfigError(f"--add-dir: {directory} {problem}. {advice}.")
        if not directory.is_relative_to(root):
            directories.append(directory)
    return tuple(dict.fromkeys(path for path in directories if set(path.parents).isdisjoint(directories)))
