"""Regex search in a list of files, with ripgrep if it is installed and supports the pattern, or else with Python."""

import json
import os
import re
import subprocess
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import filterfalse, islice
from pathlib import Path
from typing import NamedTuple

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.system.file_io import open_regular_file
from workbench.system.process import capture_output
from workbench.system.process_environment import find_executable
from workbench.system.text_file import BINARY_CHECK_BYTES, detect_encoding

MAX_MATCHES = 100
MAX_COUNTED_FILES = 1_000
MAX_COUNTED_LINES = 10_000
MAX_PATTERN_CHARS = 4000
SEARCH_TIMEOUT_S = 20
_MAX_ARGUMENT_CHARS = 24_000 if sys.platform == "win32" else 120_000
_FIRST_GROUP_FILES, _GROUP_GROWTH_FACTOR = 5_000, 4
_MAX_CONCURRENT_BATCHES = 3  # each ripgrep uses every core, except during startup and exit
_OUTPUT_LINE_PATTERN = re.compile(rb"([^\0]+)\0(\d+):(?:(\d+):)?.*\n")
_ESCAPE_OR_CLASS_PATTERN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\\\]])*+\]")
# These are word boundaries in grep and recent ripgrep, and literal brackets in other engines.
_WORD_BOUNDARY_REPLACEMENTS = {r"\<": r"(?:<|\b)", r"\>": r"(?:>|\b)"}
_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}


class LineMatch(NamedTuple):
    """The position of the first match in a line."""

    name: str
    line: int
    byte_offset: int


class RegexSearch:
    """One search for `pattern` in files under `directory`, limited to `SEARCH_TIMEOUT_S`."""

    def __init__(
        self, pattern: str, directory: Path, root: Path, cancel: CancelToken, is_multiline: bool = False
    ) -> None:
        self._pattern = _normalize_pattern(pattern, is_multiline)
        self._is_multiline = is_multiline
        self._directory = directory
        self._cancel = cancel
        ripgrep = find_executable("rg", root)
        # Only PCRE2, which ripgrep may lack, has look-around and back-references. It reports a file on which it gives
        # up, so its messages are not suppressed.
        self._ripgrep_commands = [[ripgrep, "--no-messages"], [ripgrep, "--pcre2"]] if ripgrep else []
        self._deadline = time.monotonic() + SEARCH_TIMEOUT_S

    def find_files(self, names: list[str], is_excluded: Callable[[str], bool]) -> list[str]:
        """Return the first `MAX_COUNTED_FILES` + 1 text files in `names` that match and are not `is_excluded`."""
        found_names = filter(self._is_text_file, filterfalse(is_excluded, self._iter_matching_names(names)))
        return list(islice(found_names, MAX_COUNTED_FILES + 1))

    def search_files(self, names: list[str], is_excluded: Callable[[str], bool]) -> tuple[list[LineMatch], int]:
        """Return the first `MAX_MATCHES` + 1 matches in `names`, and the number of files that match.

        Counting stops above `MAX_COUNTED_FILES`. Files for which `is_excluded` is true are neither returned nor
        counted. It is slow, so a long list is searched first.
        """
        if len(names) > MAX_MATCHES:
            names = self.find_files(names, is_excluded)
        else:
            names = list(filter(self._is_text_file, filterfalse(is_excluded, names)))
        matches = sorted(self._find_matches(names[: MAX_MATCHES + 1], max_count=MAX_MATCHES + 1))
        return matches[: MAX_MATCHES + 1], len({match.name for match in matches}) + len(names[MAX_MATCHES + 1 :])

    def count_matches(self, names: list[str]) -> Counter[str]:
        """Return the number of matching lines in each of `names`, up to `MAX_COUNTED_LINES`."""
        return Counter(match.name for match in self._find_matches(names, max_count=MAX_COUNTED_LINES))

    def _iter_matching_names(self, names: list[str]) -> Iterator[str]:
        """Yield the `names` that match, sorted. They are searched in groups, so a common pattern reads few files."""
        pending, group_size = sorted(names), _FIRST_GROUP_FILES
        while pending:
            matches = self._find_matches(pending[:group_size], max_count=1)
            yield from sorted({match.name for match in matches})  # a match may span lines
            pending, group_size = pending[group_size:], group_size * _GROUP_GROWTH_FACTOR

    def _find_matches(self, names: list[str], max_count: int) -> list[LineMatch]:
        names = ["./-" if name == "-" else name for name in names]  # "-" would mean standard input
        output = None if names else b""
        while output is None and self._ripgrep_commands:
            if (output := self._search_with_ripgrep(names, max_count)) is None:
                del self._ripgrep_commands[0]
        if output is None:
            output = self._search_with_python(names, max_count)
        return [
            LineMatch(os.fsdecode(name.removeprefix(b"./")), int(line), int(column or 1) - 1)
            for name, line, column in _OUTPUT_LINE_PATTERN.findall(output)
        ]

    def _search_with_ripgrep(self, names: list[str], max_count: int) -> bytes | None:
        """Return the output of the first of the ripgrep commands, or None if it reports an error."""
        command = [*self._ripgrep_commands[0], "--no-config", "--no-ignore", "--text", "--crlf", "--null", "-Hn"]
        command += [f"--max-count={max_count}", "--column", "--max-columns=1", "--max-columns-preview"]
        command += ["--multiline"] * self._is_multiline
        command += [f"--regexp={self._pattern}", "--"]
        with ThreadPoolExecutor(_MAX_CONCURRENT_BATCHES) as pool:
            results = list(pool.map(lambda batch: self._run_process(command + batch), _split_into_batches(names)))
        return None if any(stderr for _, stderr in results) else b"".join(stdout for stdout, _ in results)

    def _search_with_python(self, names: list[str], max_count: int) -> bytes:
        request = json.dumps([self._pattern, names, max_count, SEARCH_TIMEOUT_S + 5, self._is_multiline]).encode()
        # Without -P a module in the searched directory could shadow one of ours.
        stdout, stderr = self._run_process(
            [sys.executable, "-PWignore", "-m", "workbench.workspace.search.grep_worker"], request
        )
        if stderr:
            raise ToolError(f"The search failed: {stderr.decode(errors='replace').splitlines()[-1]}")
        return stdout

    def _run_process(self, command: list[str], request: bytes = b"") -> tuple[bytes, bytes]:
        try:
            result = capture_output(
                command,
                self._cancel,
                request,
                timeout_s=self._deadline - time.monotonic(),
                working_directory=self._directory,
                environment=_build_environment(),
            )
        except subprocess.TimeoutExpired:
            raise ToolError(
                f"The search took over {SEARCH_TIMEOUT_S} s." + mark_hint(" Simplify the pattern or narrow the path.")
            ) from None
        return result.stdout, result.stderr

    def _is_text_file(self, name: str) -> bool:
        with suppress(OSError), open_regular_file(self._directory / name) as file:
            return detect_encoding(file.read(BINARY_CHECK_BYTES)) is not None
        return False


def _normalize_pattern(pattern: str, is_multiline: bool) -> str:
    """Validate `pattern` and translate it to syntax that ripgrep and Python interpret identically."""
    if not 0 < len(pattern) <= MAX_PATTERN_CHARS:
        raise ToolError(f"The pattern must have from 1 to {MAX_PATTERN_CHARS} characters.")
    pattern = re.sub(r"\[:(\w+):\]", lambda match: _POSIX_CLASSES.get(match[1], match[0]), pattern)
    if is_multiline:
        pattern = "(?ms)" + _ESCAPE_OR_CLASS_PATTERN.sub(
            lambda match: r"(?:\r?\n)" if match[0] == r"\n" else match[0], pattern.replace("\n", r"\n")
        )
    elif "\n" in pattern or r"\n" in _ESCAPE_OR_CLASS_PATTERN.findall(pattern):
        raise ToolError("A pattern is matched against one line at a time, so it cannot hold a line break.")
    pattern = _ESCAPE_OR_CLASS_PATTERN.sub(lambda match: _WORD_BOUNDARY_REPLACEMENTS.get(match[0], match[0]), pattern)
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ToolError(
            f"Bad regular expression: {error}." + mark_hint(" Escape ( [ * and the like with a backslash.")
        ) from None
    return pattern.replace("\0", r"\x00")


def _build_environment() -> dict[str, str]:
    """Return a minimal environment for a search process, without provider keys."""
    variables = {
        name: value for name, value in os.environ.items() if name in ("SYSTEMROOT", "LANG", "LC_ALL", "LC_CTYPE")
    }
    return variables | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if Path(path).is_absolute())}


def _split_into_batches(names: list[str]) -> Iterator[list[str]]:
    start = char_count = 0
    for index, name in enumerate(names):
        char_count += len(name) + 9
        if char_count > _MAX_ARGUMENT_CHARS:
            yield names[start:index]
            start, char_count = index, len(name)
    yield names[start:]
