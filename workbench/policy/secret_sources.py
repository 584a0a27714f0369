"""Registers the secrets in environment variables and in secret files, so that they are redacted wherever they occur."""

import itertools
import os
import re
import stat
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from workbench.core.redaction import register_value
from workbench.system.file_io import open_regular_file
from workbench.system.text_file import decode_text_file
lazy from workbench.core.secret_formats import find_formatted_secrets
lazy from workbench.core.secret_heuristics import is_dummy_value, is_random_text
lazy from workbench.policy.secrets import has_secret_values
lazy from workbench.workspace.instruction_files import find_project_root
lazy from workbench.workspace.sandbox.linux.index.workspace_index import WorkspaceIndex
lazy from workbench.workspace.sandbox.path_scanner import PathScanner
lazy from workbench.workspace.sandbox.spec import PathFilters

MAX_SCANNED_BYTES = 1_000_000  # of each file
MAX_FILE_VALUES = 500
_MIN_COPIED_SECRET_CHARS = 16  # a shorter value, such as a user name, can be in another variable by coincidence
MAX_POLLED_DIRECTORIES = 500  # the shallowest ones, so that the cost does not grow with the repository
_MAX_FILES_PER_DIRECTORY = 100  # in a directory that is secret as a whole, such as `.secrets`
_SKIPPED_NAMES = {".git", ".hg", ".venv", "venv", "node_modules", "__pycache__", ".mypy_cache", ".tox", "target"}

_SECRET_VARIABLE = re.compile(
    r"(?:secret|passw(?:or)?d|passphrase|key|key_base|token|cookie|auth|headers|credentials?|salt|(?:\b|_)(?:pat|pass)"
    r"|_pwd)(?:_?\d*)$",
    re.IGNORECASE,
)
_POSSIBLE_SECRET_VARIABLE = re.compile("secret|passw|token", re.IGNORECASE)  # its value must also look random
_NAME_SEPARATORS = (
    "=",
    '="',
    "='",
    ": ",
    ": '",
    "': '",
    '": "',
    '":"',
)  # as `env`, `export`, JSON and Python print them
_PASSWORD_VARIABLE = re.compile("pass|pwd|secret", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[A-Za-z]+(?:[_.-][A-Za-z]+)+")
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,80}+)["']?(?:[ \t]*+[=:][ \t]*+|(?<=password)[ \t]++|(?<=password)>)"""
    r"""(?="(?P<double>(?:[^"\\\r\n]|\\.)*+)"|'(?P<single>[^'\r\n]*+)'"""
    r"""|(?P<bare>[^\s"'<{\[](?:[ \t]++[^\s<#]|[^\s<]){0,4000}+))""",
    re.IGNORECASE,
)
_PGPASS_PASSWORD = re.compile(r"^(?:[^:\n]*:){4}(\S+)", re.MULTILINE)
_PEM_BLOCK = re.compile(r"-----BEGIN [^-]+-----[^-]*+-----END [^-]+-----")
_LONG_TOKEN = re.compile(r"(?<![\w+/-])(?=[\w+/-]*?[A-Za-z0-9]{20})[\w+/-]{20,}+=*", re.ASCII)


def register_environment_secrets(variables: Mapping[str, str] = os.environ) -> None:
    """Register the values of secret-named variables, and the tokens and URL passwords in all others."""
    for name, value in variables.items():
        if _is_secret_variable(name, value):
            for line in value.splitlines():
                prefixes = [name + separator for separator in _NAME_SEPARATORS]
                _register_named_value(name, line.strip(), f"variable {name}", prefixes)
    _register_formatted_secrets("\n".join(variables.values()))


def remove_secret_variables(environment: Mapping[str, str], passed_names: Collection[str]) -> dict[str, str]:
    """Return `environment` without the variables that are named like secrets or contain one, except `passed_names`."""
    secret_values = {
        value
        for name, value in environment.items()
        if _is_secret_variable(name, value) and len(value) >= _MIN_COPIED_SECRET_CHARS and not is_dummy_value(value)
    }
    variables = {}
    for name, value in environment.items():
        has_formatted_secret = any(find_formatted_secrets(value))
        if name.startswith("GIT_CONFIG_"):  # git fails if one of a numbered pair is missing
            variables[name] = "" if has_formatted_secret and name not in passed_names else value
        elif name in passed_names or not (
            has_formatted_secret or value in secret_values or _is_secret_variable(name, value)
        ):
            variables[name] = value
    return variables


def register_file_secrets(path: Path) -> None:
    """Register the secret-named and random-looking values in the file at `path`, if it is a secret file."""
    if not has_secret_values(path):
        return
    with suppress(OSError, ValueError), open_regular_file(path) as file:
        if decoded := decode_text_file(file.read(MAX_SCANNED_BYTES)):
            text = "".join(decoded.lines)
            _register_secret_file(path.name, _PEM_BLOCK.sub("", text))
            _register_formatted_secrets(text)


def _is_secret_variable(name: str, value: str) -> bool:
    return bool(_SECRET_VARIABLE.search(name) or (_POSSIBLE_SECRET_VARIABLE.search(name) and is_random_text(value)))


def _register_formatted_secrets(text: str) -> None:
    for start, end, label in find_formatted_secrets(text):
        register_value(text[start:end], label)


def _register_secret_file(file_name: str, text: str) -> None:
    for match in _ASSIGNMENT.finditer(text):
        if (group := match.lastgroup) and _is_secret_variable(name := match["name"], match[group]):
            prefix = text[match.start() : match.start(group)]
            _register_named_value(name, match[group], f"{name} in {file_name}", [prefix, f"{name}="])
    if file_name == ".pgpass":
        for match in _PGPASS_PASSWORD.finditer(text):
            register_value(match[1], f"password in {file_name}", prefix=match[0].removesuffix(match[1]))
    for token in [*filter(is_random_text, _LONG_TOKEN.findall(text))][:MAX_FILE_VALUES]:
        register_value(token, f"value in {file_name}")


def _register_named_value(name: str, value: str, label: str, prefixes: Iterable[str]) -> None:
    is_password = bool(_PASSWORD_VARIABLE.search(name))
    is_identifier = bool(_IDENTIFIER.fullmatch(value)) and not re.search("(?i)api|token", name)  # as in SORT_KEY
    if value.startswith("-----") or (is_identifier and not is_password):
        return
    if is_random_text(value) or not is_dummy_value(value):
        is_weak_secret = len(value) > 3 and (is_password or bool(re.search(r"[a-z]\d|\d[a-z]", value, re.IGNORECASE)))
        for prefix in prefixes if is_weak_secret else [""]:
            register_value(value, label, prefix)


class SecretFileScanner:
    """Reads a secret file under `root` again only when it has changed. Without an index, it polls directories."""

    def __init__(self, root: Path, open_index: Callable[[], WorkspaceIndex | None] = lambda: None) -> None:
        self._root, self._open_index = root, open_index
        self._poller = PathScanner(root, PathFilters(has_secret_values, lambda _: False, (), ()))
        self._lock = threading.RLock()
        self._file_versions: dict[Path, tuple[int, int]] = {}
        self._index_entries: Mapping[str, bool] = {}
        self._indexed_paths: list[Path] = []  # the secret ones in `_index_entries`

    def start_indexing(self) -> None:
        self._open_index()

    def scan_top_level(self) -> None:
        """Register the secret files in the workspace's root and in its parents, up to the repository's root."""
        top = find_project_root(self._root)
        for directory in (self._root, *self._root.parents):
            if directory.is_relative_to(top):
                self.scan_files(self._poller.list_directory_secrets(directory))

    def scan_workspace(self) -> None:
        """Register the workspace's secret files, except those of installed packages."""
        with self._lock:
            if index := self._open_index():
                paths = self._select_indexed_paths(index.get_entries())
            else:
                paths = self._poller.find_shallow_secrets(MAX_POLLED_DIRECTORIES, _SKIPPED_NAMES)
            self.scan_files(paths)

    def scan_files(self, paths: Iterable[Path]) -> None:
        """Register those of `paths` that are secret files, and the files in those that are secret directories."""
        with self._lock:  # a parallel tool call must not run until the values are registered
            for path in paths:
                with suppress(OSError, ValueError):
                    status = path.stat()
                    if stat.S_ISDIR(status.st_mode):
                        self.scan_files(self._list_secret_directory(path))
                    elif self._file_versions.get(path) != (version := (status.st_ctime_ns, status.st_size)):
                        register_file_secrets(path)
                        self._file_versions[path] = version

    def _select_indexed_paths(self, entries: Mapping[str, bool]) -> list[Path]:
        if entries is not self._index_entries:
            self._index_entries = entries
            self._indexed_paths = [
                Path(path)
                for path, is_directory in entries.items()
                if _SKIPPED_NAMES.isdisjoint(path.removeprefix(str(self._root)).split("/"))
                and has_secret_values(f"{path}/-" if is_directory else path)
            ]
        return self._indexed_paths

    def _list_secret_directory(self, directory: Path) -> Iterator[Path]:
        if directory.is_relative_to(self._root) and not directory.is_symlink() and has_secret_values(directory / "-"):
            files = (Path(parent, name) for parent, _, names in os.walk(directory) for name in names)
            yield from itertools.islice(files, _MAX_FILES_PER_DIRECTORY)
