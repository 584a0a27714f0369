"""Finds the project files that a script loads, directly or not.

It errs towards more files: a name counts in every directory where it could be resolved, and a script that computes
what it loads depends on its whole directory.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from workbench.policy.commands.scripts import expand_variables
from workbench.system.file_io import read_file_or_empty

MAX_SCRIPT_COUNT = 500
MAX_SCRIPT_BYTES = 1_000_000

_PROGRAM_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".awk", ".jq")
_CODE_SUFFIXES = (".sh", ".bash", ".zsh", *_PROGRAM_SUFFIXES)
_COMMENT_LINE_PATTERN = re.compile(r"^[ \t]*(?:#(?!!)|//).*", re.MULTILINE)
_EXPANSION_PATTERN = re.compile(r"\$\w+|\$\{[^{}]*\}")
_PATH_PATTERN = re.compile(r"[\w./@+-]++")
_SOURCE_PATTERN = re.compile(
    r"""(?:(?:^|[;&|{(]|\b(?:then|do|else)\b)[ \t]*(?:source|\.)|['"]source)[ \t]+([^\n;&|#>]+)""", re.MULTILINE
)
_QUOTED_MODULE_PATTERN = re.compile(
    r"""(?:\b(?:require|import|from)[\s(]*['"`](?=\.)|require_relative[\s(]*['"])([\w./@-]+)"""
)
_PYTHON_IMPORT_PATTERN = re.compile(
    r"""(?:^|[;:'"])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^()]*\)|[\w., \t]+)""", re.MULTILINE
)
_COMPUTED_LOAD_PATTERN = re.compile(
    r"""\b(?:(?:require|import)\((?!\s*['"][^'"]*['"]\s*\))|import_module\(|__import__\(|runpy\b)"""
)


def find_script_dependencies(scripts: Iterable[Path], directory: Path, root: Path) -> set[Path]:
    """Return `scripts`, which run in `directory`, and the paths under `root` that they load, existing or not."""
    paths = set(scripts)
    for script in list(paths):
        entry_point = Path(os.path.realpath(script))
        queue, search_directories = [entry_point], [entry_point.parent, directory, root]
        for file in queue:
            new_paths = {path for path in _find_loaded_paths(file, search_directories, root) if root in path.parents}
            queue += filter(os.path.isfile, sorted(new_paths - paths))
            paths |= new_paths
            if len(queue) > MAX_SCRIPT_COUNT:
                paths.update(path.parent for path in queue)
                break
    return paths


def find_inline_imports(command: str, directory: Path) -> Iterator[Path]:
    """Yield the paths in `directory` that would satisfy an import in `command`, as in `python -c 'import json'`."""
    if "python" in command:
        yield from _find_python_modules(command, directory, [directory])


def _find_loaded_paths(script: Path, search_directories: list[Path], root: Path) -> Iterator[Path]:
    """Yield the paths that `script` loads, and extend `search_directories` by those that it adds to `sys.path`."""
    data = read_file_or_empty(script)[:MAX_SCRIPT_BYTES]
    if b"\0" in data or "node_modules" in script.parts:
        return
    text, parent = _COMMENT_LINE_PATTERN.sub("", data.decode(errors="replace")), Path(os.path.realpath(script)).parent
    bases = list(dict.fromkeys([parent, *search_directories]))
    names = set(_PATH_PATTERN.findall(_EXPANSION_PATTERN.sub(" ", text)))
    yield from filter(_is_code_file, _resolve_names((name for name in names if "." in name or "/" in name), bases))
    for operand in _SOURCE_PATTERN.findall(text) if script.suffix not in _PROGRAM_SUFFIXES else ():
        yield from _find_sourced_files(operand, bases)
    for path in _resolve_names(_QUOTED_MODULE_PATTERN.findall(text), [parent]):
        stem = str(path).removesuffix(".js")  # TypeScript imports `a.ts` as `a.js`
        yield from filter(os.path.exists, (path, *(Path(stem + suffix) for suffix in (*_CODE_SUFFIXES, ".json"))))
    if script.suffix == ".py" or "python" in text:
        if "sys.path" in text or "PYTHONPATH" in text:
            ancestors = [path for path in parent.parents if path.is_relative_to(root)]
            search_directories += (*ancestors, *filter(os.path.isdir, _resolve_names(names, [*bases, *ancestors])))
        is_python_file = script.suffix == ".py" or "python" in text.partition("\n")[0]
        import_directory = search_directories[0 if is_python_file else 1]
        yield from _find_python_modules(text, import_directory, list(dict.fromkeys([parent, *search_directories])))
    if _COMPUTED_LOAD_PATTERN.search(text):
        yield parent


def _find_sourced_files(operand: str, bases: Sequence[Path]) -> list[Path]:
    """Return the files that `operand` of `source` may name, or the script's directory if its name is computed."""
    operand = re.sub("[\"']", "", operand)
    if operand.startswith(("/", "~", "$HOME/", "${HOME}/")):
        return [Path(os.path.expanduser(expand_variables(operand.split()[0], {})))]
    *expansions, literal_tail = re.split(r"\$\w+|[)}`]", operand)
    name = literal_tail.partition(" ")[0]
    paths = list(_resolve_names([name], bases)) if name.startswith("/") or not expansions else []
    return [path for path in paths if os.path.isfile(path)] or [bases[0], *paths]


def _find_python_modules(text: str, import_directory: Path, bases: Sequence[Path]) -> Iterator[Path]:
    """Yield the modules that `text` imports from `bases`, and the files in `import_directory` that would shadow one."""
    for package, name_list in _PYTHON_IMPORT_PATTERN.findall(text):
        for name in re.findall(r"(?:^|[,(])\s*([\w.]+)", name_list):
            parts = [part for part in f"{package}.{name}".split(".") if part]
            level = len(package) - len(package.lstrip("."))
            prefixes = ["../" * max(level - 1, 0) + "/".join(parts[: index + 1]) for index in range(len(parts))]
            files = [prefix + ending for prefix in prefixes for ending in (".py", "/__init__.py")]
            yield from filter(os.path.isfile, _resolve_names(files, bases))
            if not level:
                yield from _resolve_names(files[:2], [import_directory])


def _resolve_names(names: Iterable[str], bases: Sequence[Path]) -> Iterator[Path]:
    """Yield each of `names` in each of `bases`. A leading slash follows a variable, so it is ignored."""
    return (Path(os.path.normpath(base / name.lstrip("/"))) for name in names for base in bases)


def _is_code_file(path: Path) -> bool:
    return os.path.isfile(path) and (path.suffix in _CODE_SUFFIXES or os.access(path, os.X_OK))
