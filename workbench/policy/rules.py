"""Allow, ask and deny rules: `run_command(pytest *)`, `edit_file(src/**)`, `network(host)` or a tool's name."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from glob import escape
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from workbench.core.errors import ConfigError
from workbench.policy.findings import format_inline_code
from workbench.system.bash.lexer import split_commands
from workbench.system.globs import PathPattern, escape_glob, expand_braces, split_literal_prefix

RuleKind = Literal["allow", "ask", "deny"]
RuleFamily = Literal["command", "edit", "read", "host", "tool"]

MAX_RULE_CHARS = 2_000
COMMAND_TOOL, FETCH_TOOL = "run_command", "http_request"
LIVE_COMMAND_RULE = "live_command"  # allows a live run, which stays in the sandbox
NETWORK_RULE = "network"  # covers the connections of every sandboxed command
LIVE_NETWORK_RULE = "live_network"  # allows the connections of live commands, but not those of trials
_FAMILY_BY_TOOL: dict[str, RuleFamily] = {
    **dict.fromkeys((COMMAND_TOOL, LIVE_COMMAND_RULE), "command"),
    **dict.fromkeys((FETCH_TOOL, NETWORK_RULE, LIVE_NETWORK_RULE), "host"),
    **dict.fromkeys(("edit_file", "write_file", "insert_lines", "delete_lines"), "edit"),
    **dict.fromkeys(("apply_patch", "edit_notebook"), "edit"),
    **dict.fromkeys(("read_fragment", "read_lines", "find_files", "search_text"), "read"),
}
_RULE_PATTERN = re.compile(r"([\w.*-]+)\s*(?:\((.*)\))?", re.DOTALL)
_HOST_PATTERN = re.compile(r"(?:https?://)?([\w.*-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?/?")


class PermissionRule(Struct, frozen=True):
    text: str
    tool: str
    family: RuleFamily
    pattern: tuple[str, ...] = ()  # a command's words, a host and its port, or globs; none for a bare name
    exemptions: tuple[str, ...] = ()  # globs for paths that are excluded from `pattern`
    is_imported: bool = False  # such an allow rule covers only GET requests, and commands even if there is no sandbox

    @property
    def denial_reason(self) -> str:
        return f"The user's rule {format_inline_code(self.text)} denies this."

    @property
    def ask_reason(self) -> str:
        return f"The rule {format_inline_code(self.text)} requires approval."

    def matches_tool(self, tool_name: str) -> bool:
        """Return whether this rule has no pattern and names `tool_name`. All edit tools are equivalent."""
        is_edit_tool = self.family == "edit" == _FAMILY_BY_TOOL.get(tool_name)
        return not self.pattern and (is_edit_tool or fnmatchcase(tool_name.casefold(), self.tool))

    def matches_command(self, words: Sequence[str]) -> bool:
        if self.family != "command" or not self.pattern:
            return False
        forms = (self.pattern, self.pattern[:-1]) if self.pattern[-1] == "*" else (self.pattern,)
        return any(fnmatchcase("\0".join(words), "\0".join(form)) for form in forms)

    def matches_host(self, host: str, port: int) -> bool:
        if self.family != "host" or not self.pattern:
            return False
        return fnmatchcase(host, self.pattern[0]) and self.pattern[1] in ("", str(port))

    def matches_path(self, family: RuleFamily, path: Path | str, root: Path, ignore_case: bool = False) -> bool:
        """Return whether this rule covers `path` for `family`.

        As in .gitignore, a match on a directory covers all its contents, regardless of exemptions.
        """
        if self.family != family or not self.pattern:
            return False
        if (name := _make_relative(path, self.get_base(root), ignore_case)) is None:
            return False
        pattern = _compile_globs(self.pattern, ignore_case)
        matches = pattern.find_matches(name)
        if self.exemptions:
            return not all(map(_compile_globs(self.exemptions, ignore_case).matches, matches))
        return bool(matches) or (os.path.isdir(path) and pattern.matches(f"{name}/"))

    def list_literal_prefixes(self, root: Path) -> list[Path]:
        """Return the paths that contain every match of this path rule."""
        globs = _compile_globs(self.pattern, False).alternatives
        return [Path(self.get_base(root) or "/", split_literal_prefix(glob)[0].lstrip("/")) for glob in globs]

    def get_base(self, root: Path) -> str:
        """Return the directory that this path rule's globs are relative to, or "" if they are absolute."""
        if self.pattern[0].startswith("~/"):
            return _resolve_home(os.path.expanduser("~"))
        return "" if self.pattern[0].startswith("/") else str(root)


class RuleSet(Struct, frozen=True):
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    imported_deny: tuple[PermissionRule, ...] = ()  # translated from another agent's settings
    ask: Sequence[str] = ()
    imported_ask: tuple[PermissionRule, ...] = ()
    imported_allow: tuple[PermissionRule, ...] = ()

    def __post_init__(self) -> None:
        force_setattr(self, "allow", tuple(self.allow))
        force_setattr(self, "deny", tuple(self.deny))
        force_setattr(self, "ask", tuple(self.ask))
        for text in (*self.allow, *self.deny, *self.ask):
            parse_rule(text)
        for rule in map(parse_rule, self.ask):
            if rule.family == "read" and rule.pattern:  # a search or a script would read the path without asking
                raise ConfigError(
                    f"The ask rule {format_inline_code(rule.text)} cannot have a path. Make it a deny rule."
                )
        for rule in (*self.ask_rules, *self.deny_rules):
            if rule.tool in (LIVE_COMMAND_RULE, LIVE_NETWORK_RULE):
                raise ConfigError(
                    f"The rule {format_inline_code(rule.text)} can only allow. Use {COMMAND_TOOL} or {NETWORK_RULE}."
                )

    @property
    def ask_rules(self) -> list[PermissionRule]:
        return [*map(parse_rule, self.ask), *self.imported_ask]

    @property
    def allow_rules(self) -> list[PermissionRule]:
        return [*map(parse_rule, self.allow), *self.imported_allow]

    @property
    def deny_rules(self) -> list[PermissionRule]:
        return [*map(parse_rule, self.deny), *self.imported_deny]


class PathDenials(Struct, frozen=True):
    """The deny rules for paths, as the sandbox queries them. A `path` is absolute or relative to `root`."""

    root: Path
    rules: tuple[PermissionRule, ...]

    @classmethod
    def from_rules(cls, root: Path, rules: Sequence[PermissionRule]) -> PathDenials:
        """Collect the path rules in `rules`, merging those that differ only in their globs so that each path is
        matched once.
        """
        merged: dict[tuple[RuleFamily, str, tuple[str, ...]], PermissionRule] = {}
        for rule in rules:
            if rule.family in ("read", "edit") and rule.pattern:
                key = (rule.family, rule.get_base(root), rule.exemptions)
                merged[key] = replace(rule, pattern=merged[key].pattern + rule.pattern) if key in merged else rule
        return cls(root, tuple(merged.values()))

    def denies_read(self, path: str) -> bool:
        return self._denies_path("read", path)

    def denies_edit(self, path: str) -> bool:
        return self._denies_path("edit", path)

    def list_read_prefixes(self) -> list[Path]:
        rules = (rule for rule in self.rules if rule.family == "read")
        return list(dict.fromkeys(prefix for rule in rules for prefix in rule.list_literal_prefixes(self.root)))

    def list_path_keywords(self) -> list[str]:
        """Return the last run of literal characters before any bracket or escape of each glob, or "" without one."""
        globs = (glob for rule in self.rules for glob in _compile_globs(rule.pattern, False).alternatives)
        return [["", *re.findall(r"[^*?/]+", re.split(r"[\[\\]", glob)[0])][-1] for glob in globs]

    def list_edit_globs(self) -> list[str]:
        """Return the edit rules as `glob.translate` patterns relative to `root`, except rules with exemptions."""
        globs = []
        for rule in self.rules:
            if rule.family == "edit" and not rule.exemptions:
                for glob in _compile_globs(rule.pattern, False).alternatives:
                    glob = re.sub(r"\\(.)", lambda match: escape(match[1]), glob if "/" in glob else f"**/{glob}")
                    absolute_glob = f"{escape(rule.get_base(self.root))}/{glob.lstrip('/')}"
                    if absolute_glob.startswith(prefix := f"{escape(str(self.root))}/"):
                        globs.append(absolute_glob.removeprefix(prefix))
        return globs

    def _denies_path(self, family: RuleFamily, path: str) -> bool:
        path = os.path.join(self.root, path)  # noqa: PTH118 (Path is slow)
        return any(rule.matches_path(family, path, self.root, ignore_case=True) for rule in self.rules)


@lru_cache(maxsize=4096)
def parse_rule(text: str) -> PermissionRule:
    """Parse the rule `text`, or raise a ConfigError that states what is invalid."""
    try:
        return _parse_rule_text(text.strip())
    except ValueError as error:
        raise ConfigError(f"The rule {format_inline_code(text)} {error}.") from None


def escape_path_pattern(path: Path) -> str:
    return escape_glob(path.as_posix().removeprefix(path.drive))


def anchor_rule(text: str, directory: Path) -> list[str]:
    """Convert the rule `text`, which is relative to `directory`, to rules with absolute paths."""
    rule = parse_rule(text)
    if rule.family not in ("read", "edit") or not rule.pattern or rule.pattern[0].startswith(("/", "~/")):
        return [text]
    glob = rule.pattern[0]
    # In `{a/b,c}` only `c` matches at any depth, so with a slash each alternative is anchored separately.
    globs = dict.fromkeys(
        anchor_glob(alternative, directory) for alternative in [glob, *(expand_braces(glob) if "/" in glob else ())]
    )
    return [f"{rule.tool}({glob})" for glob in globs]


def anchor_glob(glob: str, directory: Path) -> str:
    """Return the absolute form of `glob`, which is relative to `directory`."""
    relative_glob = glob if "/" in glob.rstrip("/") else f"**/{glob}"
    if glob in (".", "./"):
        relative_glob = "**"
    return f"{escape_path_pattern(directory).removesuffix('/')}/{relative_glob.removeprefix('./').removeprefix('/')}"


def _parse_rule_text(text: str) -> PermissionRule:
    if len(text) > MAX_RULE_CHARS:
        raise ValueError(f"is longer than {MAX_RULE_CHARS:,} characters")
    if not (match := _RULE_PATTERN.fullmatch(text)):
        if "(" in text and not text.endswith(")"):
            raise ValueError("does not end with a closing bracket")
        raise ValueError("must be a tool's name, alone or with a pattern, as in run_command(pytest *)")
    tool, pattern = match[1].casefold(), match[2]
    family = _FAMILY_BY_TOOL.get(tool, "tool")
    if pattern is None:
        return PermissionRule(text, tool, family)
    if family == "tool":
        raise ValueError(f"has a pattern, which only these tools take: {', '.join(_FAMILY_BY_TOOL)}")
    if not pattern.strip():
        raise ValueError("has empty brackets; leave them out to mean every call of the tool")
    parse_pattern = {"command": _parse_command_pattern, "host": _parse_host_pattern}.get(family, _parse_path_pattern)
    return PermissionRule(text, tool, family, parse_pattern(pattern.strip()))


def _parse_command_pattern(pattern: str) -> tuple[str, ...]:
    if pattern == "*":
        return ()
    commands, unknown_spans = split_commands(pattern, 0, len(pattern))
    if (
        unknown_spans
        or len(commands) != 1
        or commands[0].redirects
        or not all(word.is_literal for word in commands[0].words)
    ):
        raise ValueError("must name one command, with closed quotes and no pipe, list, redirection or variable")
    return tuple(word.pattern for word in commands[0].words)


def _parse_host_pattern(pattern: str) -> tuple[str, ...]:
    if not (match := _HOST_PATTERN.fullmatch(pattern.lower())):
        raise ValueError("must name a host and perhaps a port, with no path, as in http_request(localhost:8000)")
    host = match[1].strip("[]").rstrip(".")
    return host if host.isascii() else host.encode("idna").decode(), match[2] or ""


def _parse_path_pattern(pattern: str) -> tuple[str, ...]:
    if ".." in pattern.split("/") or pattern.startswith(("!", "#")):
        raise ValueError("must give a path within the workspace or an absolute one, with no `..` and no leading ! or #")
    if (len(pattern) - len(pattern.rstrip("\\"))) % 2:
        raise ValueError("has a path pattern that ends in a backslash")
    if pattern.startswith("{") and any(glob.startswith(("/", "~/")) for glob in expand_braces(pattern)):
        raise ValueError("has an absolute path inside braces; write one rule for each path")
    _compile_globs((pattern,), False)
    return (pattern,)


@lru_cache(maxsize=4096)
def _compile_globs(globs: tuple[str, ...], ignore_case: bool) -> PathPattern:
    folded = (glob.casefold().replace("[:upper:]", "[:lower:]") if ignore_case else glob for glob in globs)
    return PathPattern(*(re.sub(r"^~/", "/", glob) for glob in folded))


@lru_cache(maxsize=8)
def _resolve_home(home: str) -> str:
    return os.path.realpath(home)


def _make_relative(path: Path | str, base: str, ignore_case: bool) -> str | None:
    """Return `path` relative to `base` (or to its drive if `base` is empty), or None if it is outside.

    This uses strings because `Path` is slower.
    """
    text = f"{path if base else os.path.splitdrive(path)[1]}".replace(os.sep, "/").removesuffix("/") + "/"
    prefix = base.replace(os.sep, "/").removesuffix("/") + "/"
    if ignore_case:
        text, prefix = text.casefold(), prefix.casefold()
    return text[len(prefix) : -1] if text.startswith(prefix) else None
