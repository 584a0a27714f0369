"""Detects a project's test runner, and builds the commands that run selected tests."""

import json
import re
import shlex
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from workbench.compare.mining.frameworks import CARGO, FRAMEWORKS, GO, MOCHA, PYTEST, UNITTEST, UNKNOWN, Framework
from workbench.compare.tasks import TESTS_PLACEHOLDER, expand_tests, has_placeholder, insert_options
from workbench.compare.test_file_changes import is_test_file
from workbench.system.file_io import read_file_or_empty

_PYTHON_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements*.txt")
_PYTEST_FILES = ("pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py")
_PYTHON_TESTS = ("test*.py", "*_test.py", "*/test*.py", "*/*_test.py", "*/*/test*.py")
_MAX_SAMPLED_TESTS = 50
_SCRIPT_PATTERN = re.compile(r"(?P<variables>(\w+=\S* )*)(?P<command>(mocha|jest|vitest|node .*--test)\b[^;&|<>$`]*)")


class RunnerCommands(NamedTuple):
    """The commands that run a project's tests."""

    check: str
    suite_command: str  # runs every test; empty if `check` already does
    framework: Framework
    # For a runner that takes no file paths: returns the arguments that select the given test files.
    list_targets: Callable[[Sequence[str]], list[str]] | None = None

    @property
    def needs_tests(self) -> bool:
        return bool(self.list_targets) or has_placeholder(self.check)

    def select_tests(self, paths: Sequence[str]) -> list[str]:
        """Return those of the hidden files `paths` that hold tests, as opposed to fixtures and helpers."""
        for pattern in self.framework.test_patterns:
            if tests := [path for path in paths if pattern.fullmatch(path)]:
                return tests
        return []

    def format_check(self, tests: Sequence[str], excluded_tests: Collection[str] = ()) -> str:
        """Return the check for the files `tests`, which skips `excluded_tests` if the framework can.

        The result may contain `{tests}`. Raise ValueError if an argument cannot be quoted.
        """
        options = self.framework.list_skip_options(sorted(excluded_tests)) if excluded_tests else []
        if self.list_targets:
            return f"{self.check} {shlex.join([*self.list_targets(tests), *options])}"
        return insert_options(self.check, options) if options else self.check


def create_runner(root: Path, check: str = "") -> RunnerCommands | None:
    """Return the runner for the user's `check` or, if that is empty, the one that the project's files indicate."""
    if not check:
        if (runner := _detect_runner(root)) and (option := runner.framework.keep_going_option):
            return runner._replace(suite_command=f"{runner.suite_command} {option}")
        return runner
    command = f"{check} {_read_test_script(root)}" if re.search(r"\b(npm|pnpm|yarn) (run )?test\b", check) else check
    return RunnerCommands(
        check, expand_tests(check, []) if has_placeholder(check) else "", _identify_framework(command)
    )


def propose_check(root: Path) -> str:
    """Return the check that mining proposes for the project in `root`, or "" if it recognizes no test runner."""
    runner = _detect_runner(root)
    return runner.check if runner else ""


def propose_suite_command(root: Path) -> str:
    """Return the command that runs all tests of the project in `root`, or "" if it recognizes no test runner."""
    runner = _detect_runner(root)
    return (runner.suite_command or runner.check) if runner else ""


def _identify_framework(command: str) -> Framework:
    return next((framework for framework in FRAMEWORKS if re.search(framework.command_pattern, command)), UNKNOWN)


def _detect_runner(root: Path) -> RunnerCommands | None:
    has_python_manifest = any(next(root.glob(pattern), None) for pattern in _PYTHON_MANIFESTS + _PYTEST_FILES)
    python_tests = list(islice(_iter_matches(root, _PYTHON_TESTS), _MAX_SAMPLED_TESTS))
    if has_python_manifest and python_tests:
        return _create_python_runner(root, python_tests)
    if (root / "Cargo.toml").exists():
        return RunnerCommands("cargo test --offline", "cargo test --offline", CARGO, _list_cargo_targets)
    if (root / "go.mod").exists():
        return RunnerCommands("go test -count=1", "go test ./...", GO, _list_go_packages)
    if script := _read_test_script(root):
        return _create_npm_runner(script)
    return _create_python_runner(root, python_tests) if has_python_manifest or python_tests else None


def _create_python_runner(root: Path, test_files: Sequence[Path]) -> RunnerCommands:
    mentions_pytest = next(_iter_matches(root, _PYTEST_FILES), None) or any(
        b"pytest" in read_file_or_empty(path) for path in (*_iter_matches(root, _PYTHON_MANIFESTS), *test_files)
    )
    uses_unittest = not mentions_pytest and any(b"TestCase" in read_file_or_empty(path) for path in test_files)
    venv_python = next((path for path in (".venv/bin/python", "venv/bin/python") if (root / path).exists()), None)
    python = venv_python or ("python" if shutil.which("python") else "python3")
    # Without `src` on the path, the tests could import an installed release instead of the commit's code.
    source_path = "src" if next(_iter_matches(root, ("src/*.py", "src/*/*.py")), None) else ""
    variables = f"PYTHONPATH={source_path} " if source_path else ""
    if uses_unittest:
        command = f"{variables}{python} -m unittest"
        return RunnerCommands(f"{command} {TESTS_PLACEHOLDER}", command, UNITTEST)
    if venv_python or _find_program_directory("pytest") in (None, _find_program_directory(python)):
        command = f"{variables}{python} -m pytest -q"
    else:  # pytest belongs to another installation, such as that of pipx
        command = f"PYTHONPATH={source_path or '.'} pytest -q"
    return RunnerCommands(f"{command} {TESTS_PLACEHOLDER}", command, PYTEST)


def _find_program_directory(name: str) -> Path | None:
    return Path(path).parent if (path := shutil.which(name)) else None


def _create_npm_runner(script: str) -> RunnerCommands:
    """Return a runner for the `test` script. If the script names its test directories, a task's files replace them."""
    framework = _identify_framework(script)
    if not (match := _SCRIPT_PATTERN.fullmatch(script)):
        return RunnerCommands("npm test", "", framework)
    words = match["command"].split()
    while "*" in words[-1] or (is_test_file(f"{words[-1].rstrip('/')}/") and not words[-1].startswith("-")):
        if "/" in words[-1] and words[-2] in ("-r", "--require", "--import", "--config", "--ignore", "--exclude"):
            break
        words.pop()
    # Mocha waits forever for a server that a failed test left open.
    options = ["--exit"] if framework is MOCHA and "--exit" not in words else []
    suite_command = " ".join(["npm test --", *options]).removesuffix(" --")
    if words == match["command"].split():
        return RunnerCommands(" ".join(["npm test --", *options, TESTS_PLACEHOLDER]), suite_command, framework)
    words = [word for word in words if word != "--bail"]  # it would hide all but the first failure
    directory = "" if words[0] == "node" else "node_modules/.bin/"
    return RunnerCommands(
        match["variables"] + directory + " ".join([*words, *options, TESTS_PLACEHOLDER]), suite_command, framework
    )


def _read_test_script(root: Path) -> str:
    with suppress(ValueError, LookupError, TypeError):
        script = str(json.loads(read_file_or_empty(root / "package.json"))["scripts"]["test"]).strip()
        return "" if "no test specified" in script else script  # the default of `npm init`
    return ""


def _iter_matches(root: Path, patterns: Iterable[str]) -> Iterator[Path]:
    paths = (path for pattern in patterns for path in root.glob(pattern))
    return (path for path in paths if not path.relative_to(root).parts[0].startswith((".", "node_modules")))


def _list_go_packages(tests: Sequence[str]) -> list[str]:
    directories = (PurePosixPath(re.sub(r"(^|/)testdata/.*", r"\1file", path)).parent for path in tests)
    return list(dict.fromkeys(f"./{directory}" if directory.parts else "." for directory in directories))


def _list_cargo_targets(tests: Sequence[str]) -> list[str]:
    """Return the options that select the integration tests among `tests`, and the unit tests if there are others."""
    matches = (re.fullmatch(r"(?:(?!(?:.*/)?src/).*/)?tests/([^/]+?)(?:\.rs|/.*)", path) for path in tests)
    options = [f"--test={match[1]}" if match else "--lib" for match in matches]
    is_in_member = any(not path.startswith(("tests/", "src/")) for path in tests)
    return [*(["--workspace"] if is_in_member else []), "--no-fail-fast", *dict.fromkeys(options)]
