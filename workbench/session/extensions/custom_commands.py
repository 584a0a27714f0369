"""User-defined slash commands: Markdown files that expand to a prompt and execute nothing."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from workbench.config.installed_plugins import list_enabled_plugins
from workbench.config.plugin import Plugin
from workbench.config.project_boundary import ProjectBoundary
from workbench.config.setup_items import Scope, SetupItem
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError
from workbench.core.text import replace_lone_surrogates, truncate_line
from workbench.policy.secrets import is_secret
from workbench.session.extensions.extension import CommandSpec
from workbench.skills.frontmatter import FrontMatterField, split_front_matter
from workbench.skills.messages import substitute_placeholders
from workbench.skills.skill import Skill, normalize_name
from workbench.system.paths import get_claude_directory, get_codex_directory, get_config_directory
from workbench.workspace.instruction_files import list_project_directories, read_markdown, walk_markdown_files

MAX_COMMAND_FILE_BYTES = 256 * 1024

_POSITIONAL_ARGUMENT_PATTERN = re.compile(r"\$(\d)(?![.,]?\d)")  # $1.50 is a price
_USED_KEYS = ("description", "argument-hint")
_NOT_RUN_NOTE = "No !`command` above has been run. Run each yourself to get its output."

PathPredicate = Callable[[Path], bool]


def load_custom_commands(root: Path, is_hidden: PathPredicate) -> list[CommandSpec]:
    """Return the commands of the workspace `root`, the user and plugins, except files that `is_hidden` matches."""
    plugins = list_enabled_plugins(root)
    plugins_by_prefix = {normalize_name(plugin.name): plugin for plugin in plugins}
    items = sorted(_find_commands(root, is_hidden, plugins), key=lambda item: item.name)
    return [
        _load_command(item.name, Path(os.path.realpath(item.file)), plugins_by_prefix.get(item.name.partition(":")[0]))
        for item in items
        if not item.problem
    ]


def list_command_items(root: Path, is_hidden: PathPredicate) -> Iterator[SetupItem]:
    for item in _find_commands(root, is_hidden, list_enabled_plugins(root)):
        try:
            text = "" if item.problem else read_markdown(item.file, MAX_COMMAND_FILE_BYTES)
            keys = [key for key in split_front_matter(text, _USED_KEYS)[0] if key not in _USED_KEYS]
            yield item._replace(note=f"ignores {', '.join(keys)}" if keys else "")
        except ConfigError as error:
            yield item._replace(problem=str(error))


def _find_commands(root: Path, is_hidden: PathPredicate, plugins: Sequence[Plugin]) -> Iterator[SetupItem]:
    """Yield each command file. If names collide, the nearest directory's wins, and omd-tui's beats another agent's."""
    user_directory = Path(os.path.realpath(get_config_directory() / "commands"))
    project_directories, boundary = list_project_directories(root), ProjectBoundary(root)

    def is_safe_path(scope: Scope, real_path: Path) -> bool:
        if scope == "project":
            return boundary.contains_path(real_path) and not is_hidden(real_path)
        # Users often symlink their own commands to a dotfiles repository.
        return not (is_secret(real_path) if real_path.is_relative_to(user_directory) else is_hidden(real_path))

    directories: dict[Path, Scope] = {
        path / name: "project"
        for path in reversed(project_directories)
        for name in (".omd/commands", ".claude/commands")
    }
    home_directories = (user_directory, get_claude_directory() / "commands", Path.home() / ".claude/commands")
    directories |= dict.fromkeys((*home_directories, get_codex_directory() / "prompts"), "user")
    items = [
        *(
            _build_item(file, scope, file.relative_to(directory).parts, partial(is_safe_path, scope))
            for directory, scope in directories.items()
            for file in walk_markdown_files(directory, partial(is_safe_path, scope))
        ),
        *(item for plugin in plugins for item in find_plugin_commands(plugin)),
    ]
    files_by_name: dict[str, Path] = {}
    for item in items:
        if not item.problem and (active_file := files_by_name.setdefault(item.name, item.file)) != item.file:
            item = item._replace(problem=f"{active_file} has the same name")
        yield item


def find_plugin_commands(plugin: Plugin) -> Iterator[SetupItem]:
    """Yield each command file of `plugin`. Its name has the form `plugin:name`."""

    def is_safe_path(real_path: Path) -> bool:
        return real_path.is_relative_to(plugin.root) and not is_secret(real_path)

    for path in plugin.list_paths("commands"):
        for file in walk_markdown_files(path, is_safe_path) if path.is_dir() else [path]:
            name_parts = file.relative_to(path).parts or (file.name,)
            yield _build_item(file, plugin.scope, (plugin.name, *name_parts), is_safe_path)


def _build_item(file: Path, scope: Scope, name_parts: Sequence[str], is_safe_path: PathPredicate) -> SetupItem:
    target = Path(os.path.realpath(file))
    if target.suffix.lower() != ".md" or not is_safe_path(target):
        problem = "it is too deeply nested, may hold secrets, or links outside the project"
        return SetupItem("command", file, scope, problem=problem)
    return SetupItem("command", file, scope, normalize_name(replace_lone_surrogates(":".join(name_parts))[:-3]))


def _load_command(name: str, path: Path, plugin: Plugin | None) -> CommandSpec:
    """Return the command `name` defined in `path`. An unreadable file is still listed, and reports its error when
    used.
    """
    try:
        fields, body = _read_command_file(path)
    except ConfigError as error:
        fields, body = defaultdict(FrontMatterField), str(error)
    description = fields["description"].text or body.partition("\n")[0].lstrip("# ")
    return CommandSpec(
        name, truncate_line(description, 200), partial(_expand_command, path, plugin), fields["argument-hint"].text
    )


def _read_command_file(path: Path) -> tuple[defaultdict[str, FrontMatterField], str]:
    try:
        return split_front_matter(read_markdown(path, MAX_COMMAND_FILE_BYTES), _USED_KEYS)
    except ConfigError as error:
        raise ConfigError(f"Cannot use {path}: {error}.") from None


def _expand_command(path: Path, plugin: Plugin | None, arguments: str, _: CancelToken) -> str:
    body = _read_command_file(path)[1]
    first_index = 0 if "0" in _POSITIONAL_ARGUMENT_PATTERN.findall(body) else 1
    body = _POSITIONAL_ARGUMENT_PATTERN.sub(lambda match: f"$ARGUMENTS[{int(match[1]) - first_index}]", body)
    arguments_note = f"Arguments: {arguments}" if arguments and "$ARGUMENTS" not in body else ""
    text = substitute_placeholders(Skill(path.stem, "", plugin.expand_root(body) if plugin else body, path), arguments)
    return "\n\n".join(filter(None, [text, arguments_note, _NOT_RUN_NOTE * ("!`" in body)]))
