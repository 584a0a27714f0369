"""Translates Claude Code's permission rules into `PermissionRule` objects."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from workbench.core.errors import ConfigError
from workbench.policy.rules import (
    LIVE_COMMAND_RULE,
    MAX_RULE_CHARS,
    NETWORK_RULE,
    PermissionRule,
    RuleFamily,
    RuleKind,
    anchor_glob,
    escape_path_pattern,
    parse_rule,
)
from workbench.system.bash.lexer import split_commands
from workbench.system.globs import expand_braces, split_literal_prefix

_RULE = re.compile(r"([^\s()]+)\s*(?:\((.*)\))?", re.DOTALL)
_BARE_NAME_RULES = {
    "bash": ("run_command",),
    "read": ("read_fragment", "read_lines", "find_files", "search_text", "edit_file"),
    **dict.fromkeys(("edit", "multiedit", "write"), ("edit_file",)),
    "notebookedit": ("edit_file(/**/*.ipynb)",),
    "glob": ("find_files",),
    "grep": ("search_text",),
    "webfetch": ("http_request",),
    "websearch": ("web_search",),
    **dict.fromkeys(("agent", "task"), ("delegate",)),
    "skill": ("load_skill",),
    "askuserquestion": ("ask_user",),
    "todowrite": ("set_tasks",),
    "readmcpresourcetool": ("read_mcp_resource",),
}
_BARE_ALLOW_RULES = {
    "bash": LIVE_COMMAND_RULE,
    "read": "read_fragment(/**)",
    **dict.fromkeys(("edit", "multiedit", "write"), "edit_file"),
    "notebookedit": "edit_file(*.ipynb)",
    "webfetch": "http_request",
    "websearch": "web_search",
}
_UNRESTRICTED_TOOLS = ("agent", "task", "skill", "slashcommand", "todowrite", "askuserquestion", "glob", "grep", "ls")
_NO_EQUIVALENT_PROBLEM = "names a tool that has no equivalent here"
_NEVER_MATCHES_PROBLEM = "never matches in Claude Code either; use Read(path) or Edit(path)"
# Claude Code itself consults only `Read(p)` and `Edit(p)`, but a denied `Write(p)` has only one possible intent.
_PATH_FAMILIES: dict[str, RuleFamily] = {"read": "read", "edit": "edit", "multiedit": "edit", "write": "edit"}
_PARAMETER = re.compile(
    r"(command|description|run_in_background|dangerouslyDisableSandbox|file_path|offset|limit|pages|content"
    r"|old_string|new_string|replace_all)\s*:.*|timeout\s*:\s*\d.*",
    re.DOTALL,
)
# A name that a provider would reject is truncated to this length and gets a hash suffix in `tools.mcp`.
_HASHED_MCP_PREFIX_LENGTH = 55
_MCP_HASH_GLOB = "_" + "[0-9a-f]" * 8


class RuleBases(NamedTuple):
    """The directories that the path rules of one settings file are relative to."""

    source_directory: Path  # for `/x`
    working_directories: tuple[Path, ...]  # for `x` and `./x`


class Translation(NamedTuple):
    text: str
    rules: tuple[PermissionRule, ...] = ()
    problem: str = ""  # why `text` cannot be enforced, as a clause
    note: str = ""


def translate_rules(kind: RuleKind, texts: Sequence[str], bases: RuleBases) -> list[Translation]:
    """Return one translation for each of `texts`, the `kind` list of one file."""
    translations = []
    exemptions: dict[RuleFamily, tuple[str, ...]] = {"read": (), "edit": ()}
    for text in reversed(texts):  # `!p` applies to the rules before it
        try:
            tool, specifier = _split_rule(text)
            if kind == "allow":
                rules = _translate_allow_rule(tool, specifier, bases)
            else:
                rules = _translate_restriction(tool, specifier, bases, exemptions)
        except ValueError as error:
            translations.append(Translation(text, problem=f"it {error}"))
        else:
            note = "needs no approval here" if kind == "allow" and not rules else ""
            translations.append(Translation(text, _label_rules(rules, text), note=note))
    return translations[::-1]


def translate_domain_rule(domain: str) -> Translation:
    """Translate a `domain` in the sandbox's list of allowed or denied hosts."""
    text = f"{NETWORK_RULE}({domain})"
    try:
        return Translation(text, _label_rules([parse_rule(text)], text))
    except ConfigError:
        return Translation(text, problem="it does not name a host")


def _label_rules(rules: Sequence[PermissionRule], text: str) -> tuple[PermissionRule, ...]:
    return tuple(replace(rule, text=text, is_imported=True) for rule in rules)


def _split_rule(text: str) -> tuple[str, str]:
    """Return the case-folded tool of the rule `text` and its specifier, which is empty if it covers every call."""
    if len(text) > MAX_RULE_CHARS:
        raise ValueError(f"is longer than {MAX_RULE_CHARS:,} characters")
    if not (match := _RULE.fullmatch(text)):
        raise ValueError("is not of the form Tool or Tool(specifier)")
    tool, specifier = match[1].casefold(), (match[2] or "").strip()
    if _PARAMETER.fullmatch(specifier) and specifier != "command:*":
        raise ValueError("matches a tool's parameter, which rules here cannot do")
    return tool, "" if specifier == "*" and tool not in _PATH_FAMILIES else specifier


def _translate_allow_rule(tool: str, specifier: str, bases: RuleBases) -> list[PermissionRule]:
    """Translate a rule so that it allows no more than in Claude Code, and no command outside the sandbox."""
    if tool in _UNRESTRICTED_TOOLS:
        return []
    if not specifier and tool in _BARE_ALLOW_RULES:
        return [parse_rule(_BARE_ALLOW_RULES[tool])]
    if not specifier and re.fullmatch(r"mcp__[^*]+?(__.*)?", tool):
        return [PermissionRule(tool, _to_mcp_pattern(tool), "tool")]
    if not specifier:
        raise ValueError("has a wildcard for the tool or server" if "*" in tool else _NO_EQUIVALENT_PROBLEM)
    if tool in ("read", "edit") and not specifier.startswith("!"):
        return [_translate_path(_PATH_FAMILIES[tool], specifier, bases, (), is_allow=True)]
    if tool in _PATH_FAMILIES:
        raise ValueError(_NEVER_MATCHES_PROBLEM)
    rule = _translate_specifier(tool, specifier)
    return [replace(rule, tool=LIVE_COMMAND_RULE) if rule.family == "command" else rule]


def _translate_restriction(
    tool: str, specifier: str, bases: RuleBases, exemptions: dict[RuleFamily, tuple[str, ...]]
) -> list[PermissionRule]:
    """Translate a deny or ask rule, or for `!p` add to `exemptions` and return []."""
    if not specifier:
        return _translate_tool_name(tool)
    if not (family := _PATH_FAMILIES.get(tool)):
        return [_translate_specifier(tool, specifier)]
    if specifier.startswith("!"):
        exemptions[family] += _anchor_relative(specifier[1:].strip(), bases)
        return []
    return [_translate_path(family, specifier, bases, exemptions[family])]


def _translate_specifier(tool: str, specifier: str) -> PermissionRule:
    if tool == "bash":
        return _translate_command(specifier)
    if tool == "webfetch":
        return _translate_domain(specifier)
    if tool in ("glob", "grep", "notebookedit"):
        raise ValueError(_NEVER_MATCHES_PROBLEM)
    raise ValueError("has a specifier that rules here cannot match")


def _to_mcp_pattern(tool: str) -> str:
    name = re.sub(r"[^a-z0-9_*-]", "_", tool)
    return name if "__" in name.removeprefix("mcp__") or name.endswith("*") else f"{name}__*"


def _translate_tool_name(tool: str) -> list[PermissionRule]:
    if tool.startswith("mcp__"):
        name = _to_mcp_pattern(tool)
        return [
            PermissionRule(tool, pattern, "tool")
            for pattern in (name, name[:_HASHED_MCP_PREFIX_LENGTH] + _MCP_HASH_GLOB)
        ]
    texts = [text for name, texts in _BARE_NAME_RULES.items() if fnmatchcase(name, tool) for text in texts]
    if "*" in tool:
        return [*map(parse_rule, texts), PermissionRule(tool, tool, "tool")]
    if not texts:
        raise ValueError(_NO_EQUIVALENT_PROBLEM)
    return [*map(parse_rule, texts)]


def _translate_command(specifier: str) -> PermissionRule:
    """Translate a Bash `specifier`, in which only `*` is a wildcard, even inside quotes."""
    command = re.sub(r"(?<=\s)~(?=\*)", lambda _: f"'{Path.home()}'", re.sub(r":\*\Z", " *", specifier))
    commands, unknown_spans = split_commands(command, 0, len(command))
    if unknown_spans or len(commands) != 1 or commands[0].redirects:
        raise ValueError("must name one command, with closed quotes and no pipe, list or redirection")
    words = tuple(glob.escape(word).replace("[*]", "*") for word in commands[0].argv)
    return PermissionRule(specifier, "run_command", "command", words)


def _translate_domain(specifier: str) -> PermissionRule:
    key, _, host = specifier.partition(":")
    try:
        if key.strip().casefold() == "domain":
            return parse_rule(f"http_request({host})")
    except ConfigError:
        pass
    raise ValueError("must name a host, as in WebFetch(domain:example.com)")


def _translate_path(
    family: RuleFamily, specifier: str, bases: RuleBases, exemptions: tuple[str, ...], is_allow: bool = False
) -> PermissionRule:
    tool = "read_fragment" if family == "read" else "edit_file"
    if specifier.startswith("//"):
        base, relative_pattern = Path("/"), specifier[2:]
    elif specifier == "~" or specifier.startswith("~/"):
        base, relative_pattern = Path.home(), specifier[2:]
    elif specifier.startswith("/"):
        base, relative_pattern = bases.source_directory, specifier[1:]
    else:
        return PermissionRule(specifier, tool, family, _anchor_relative(specifier, bases, is_allow), exemptions)
    return PermissionRule(
        specifier,
        tool,
        family,
        tuple(dict.fromkeys(_anchor_at(base, relative_pattern, is_allow and base == bases.source_directory))),
    )


def _anchor_relative(specifier: str, bases: RuleBases, is_allow: bool = False) -> tuple[str, ...]:
    """Return absolute globs for the relative `specifier`.

    A bare name matches at any depth, and so does `directory/**` unless `is_allow`. Other patterns are anchored.
    """
    globs: list[str] = []
    for pattern in (alternative.removeprefix("./") for alternative in (specifier, *expand_braces(specifier))):
        name = (specifier if is_allow else pattern.removesuffix("/**")).removesuffix("/")
        for directory in bases.working_directories:
            globs += _anchor_at(directory, pattern.lstrip("/"), is_allow)
            if "/" not in name and name not in ("", ".", ".."):
                globs.append(anchor_glob(f"**/{pattern}", directory))
    return tuple(dict.fromkeys(globs))


def _anchor_at(directory: Path, pattern: str, is_literal: bool) -> Iterator[str]:
    """Yield `pattern` as absolute globs in `directory`: unresolved, and with its literal prefix's symlinks resolved.

    `is_literal` omits the latter, so that a symlink in a project cannot widen an allow rule.
    """
    prefix, rest = split_literal_prefix(pattern)
    expand_braces(pattern)  # raises now, not at the first match, if there are too many alternatives
    if ".." in rest.split("/") or "\0" in pattern or pattern.endswith("\\"):
        raise ValueError("has a path with `..` after a wildcard, a NUL character or a trailing backslash")
    path = directory / prefix.lstrip("/")
    for form in (os.path.normpath(path), *(() if is_literal else (os.path.realpath(path),))):
        base = escape_path_pattern(Path(form)).removesuffix("/")
        yield f"{base}/{rest.removeprefix('/')}" if rest or not base else base
