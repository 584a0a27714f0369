"""Finds a syntax error that an edit introduced. Text that may be a template or an unknown dialect is not reported."""

import ast
import json
import os
import re
import subprocess
import tomllib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

lazy import yaml

from workbench.core.text import blank_json_comments, blank_json_extensions
from workbench.system.process_environment import find_executable

MAX_SOURCE_CHARS = 300_000
_TEMPLATE_PATTERN = re.compile(r"(?<!\$)\{\{.*\}\}|\{\{-|\{%.*%\}|<%.*%>")
_PLACEHOLDER_PATTERN = re.compile(r"\$\{?[A-Za-z_]|@[A-Z_]+@")
_NOTEBOOK_MAGIC_PATTERN = re.compile(r"\s*[%!]+\w")
_NEWER_BASH_SYNTAX = re.compile(r";;?&|\|&|&>>|\[\[.* -v |\bcoproc\b")  # not supported by macOS's bash 3
_JSONC_PATH_PATTERN = re.compile(
    r"\.jsonc$|[tj]sconfig|devcontainer|/\.(vscode|zed)/|/(\.\w+rc|deno|biome|turbo|tslint)\.json$"
)


class SyntaxDiagnostic(NamedTuple):
    """An error message and its 1-based line number."""

    line: int
    message: str


def find_new_syntax_error(path: Path, before: str, after: str) -> SyntaxDiagnostic | None:
    """Return the first syntax error in `after`, unless `before` had the same error. `path` selects the parser."""
    parse = _PARSERS.get(path.suffix.lower()) or (_check_bash if re.match(r"#!.*\b(ba)?sh\b", after) else None)
    if not parse or max(len(before), len(after)) > MAX_SOURCE_CHARS:
        return None
    try:
        if not (diagnostic := parse(after, path)) or _TEMPLATE_PATTERN.search(_get_line(after, diagnostic.line)):
            return None
        old_diagnostic = parse(before, path)
    except RecursionError, MemoryError, ValueError, OSError, subprocess.TimeoutExpired:
        return None
    return (
        None
        if old_diagnostic and _get_error_signature(before, old_diagnostic) == _get_error_signature(after, diagnostic)
        else diagnostic
    )


def _get_error_signature(text: str, diagnostic: SyntaxDiagnostic) -> tuple[str, str]:
    """Return a key for `diagnostic` that stays equal when an edit elsewhere in `text` moves the error."""
    return re.sub(r"\d+", "", diagnostic.message), _get_line(text, diagnostic.line)


def _get_line(text: str, line_number: int) -> str:
    return "".join(text.split("\n")[line_number - 1 : line_number])[:500].rstrip()


def _check_python(text: str, path: Path) -> SyntaxDiagnostic | None:
    warnings.filterwarnings("ignore", module="<edited>")  # warnings would corrupt the terminal UI
    try:
        ast.parse(text, "<edited>")
    except SyntaxError as error:
        line = error.lineno or 1
        if not _NOTEBOOK_MAGIC_PATTERN.match(_get_line(text, line)):
            return SyntaxDiagnostic(line, error.msg)
    return None


def _check_json(text: str, path: Path) -> SyntaxDiagnostic | None:
    has_comments = path.name not in ("package.json", "composer.json") and blank_json_comments(text) != text
    json_text = blank_json_extensions(text) if has_comments or _JSONC_PATH_PATTERN.search(path.as_posix()) else text
    try:
        json.loads(json_text.rstrip() or "null")
    except json.JSONDecodeError as error:
        is_next_record = error.msg == "Extra data" and error.colno == 1 and json_text[error.pos] in "{["
        if not (is_next_record or _PLACEHOLDER_PATTERN.match(json_text, error.pos)):
            return SyntaxDiagnostic(error.lineno, error.msg)
    return None


def _check_yaml(text: str, path: Path) -> SyntaxDiagnostic | None:
    """Parse `text` without constructing objects, so that custom tags are accepted."""
    try:
        for _ in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            pass
    except yaml.YAMLError as error:
        error_position = getattr(error, "problem_mark", None)
        if error_position and not any(_TEMPLATE_PATTERN.search(line[:500]) for line in text.split("\n")):
            line = error_position.line + 1
            return (
                None
                if re.search(r"@[\w.]+@", _get_line(text, line))
                else SyntaxDiagnostic(line, getattr(error, "problem", ""))
            )
    return None


def _check_toml(text: str, path: Path) -> SyntaxDiagnostic | None:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        return SyntaxDiagnostic(min(error.lineno, text.rstrip().count("\n") + 1), error.msg)
    return None


def _check_bash(text: str, path: Path) -> SyntaxDiagnostic | None:
    """Check `text` with `bash -n`, which executes nothing. The policy's grammar rejects too many valid scripts."""
    bash = os.name == "posix" and find_executable("bash", Path.cwd())
    if not bash or re.match(r"#!(?!.*\b(ba|da)?sh\b)", text):
        return None
    command = [bash, "--norc", "-n", "-O", "extglob"]
    result = subprocess.run(command, input=text.encode(), env={}, capture_output=True, timeout=1, check=False)
    match = re.search(r"line (\d+): (?!warning)(.*)", result.stderr.decode(errors="replace"))
    return (
        SyntaxDiagnostic(int(match[1]), match[2])
        if match and not _NEWER_BASH_SYNTAX.search(_get_line(text, int(match[1])))
        else None
    )


_PARSERS: dict[str, Callable[[str, Path], SyntaxDiagnostic | None]] = {
    **dict.fromkeys([".py", ".pyi"], _check_python),
    **dict.fromkeys([".json", ".jsonc"], _check_json),
    **dict.fromkeys([".yaml", ".yml"], _check_yaml),
    **dict.fromkeys([".sh", ".bash"], _check_bash),
    ".toml": _check_toml,
}
