"""Finding the changes of a candidate that could have weakened the tests."""

import json
import re
import tomllib
from collections.abc import Collection, Mapping

from workbench.compare.check_scripts import is_task_file, list_word_names
from workbench.workspace.changes.file_change import FileChange, FileContent

_TEST_PATH_PATTERN = re.compile(
    r"""(.*/)?( (?i:tests?|specs?|e2e|testdata|fixtures|__tests__|__mocks__|__snapshots__|.*\.tests?)/.*
              | (?i:tests?([_.-][^/]*)? | [^/]*[_.-](tests?|spec|cy)\.\w+) | [^/]*[a-z](Tests?|Spec)\.\w+ )""",
    re.VERBOSE,
)
_TEST_CONFIG_PATTERN = re.compile(
    r"""(.*/)?( conftest\.py | \.?pytest\.(ini|toml) | tox\.(ini|toml) | noxfile\.py | \.coveragerc
              | (site|user)customize\.py | (jest|vitest|playwright|cypress|karma|ava)\.(config|conf|setup)\.\w+
              | \.mocharc(\.\w+)? | \.cargo/config(\.toml)? | \.npmrc | \.yarnrc(\.yml)? | bunfig\.toml
              | \.rspec | phpunit\.xml(\.dist)? | nextest\.toml )
        | (pytest|unittest)(\.py|/.*)""",  # these would be imported instead of the test runner
    re.VERBOSE,
)
_SHARED_CONFIG_FILES = ("pyproject.toml", "setup.cfg", "package.json", "Cargo.toml")
TEST_SETTING_KEYS = {"pytest", "coverage", "tox", "scripts", "jest", "mocha", "ava", "vitest", "test", "autotests"}
_ANALYZERS = ("ruff", "mypy", "flake8", "pylint", "pyright", "eslint", "biome", "prettier", "rubocop", "clippy", "tsc")
_CHECK_SCRIPT_PATTERN = re.compile(
    r"(?i)(?<![a-z])(run)?(test|check|verify|validate|grade|assert|expected|golden|ci)s?(?![a-z])"
)
_TEST_DECLARATION = re.compile(
    rb"(?m)^[ \t]*((async )?def test|func Test|(it|test)[( ]['\"`]|#\[(\w+::)?test\b|@Test\b|\[(Fact|Test)\])"
)
_SKIP_MARKER = re.compile(
    rb"(?i)\b(mark|unittest|pytest|self|it|test|describe|t)\.(skip\w*|xfail|only|todo|expectedFailure)\b"
    rb"|@(skip\w*|Disabled|Ignore)\b|\bSkipTest\b|#\[ignore\b|\bx(it|describe|test)\(|\bcollect_ignore"
)


def is_test_file(path: str) -> bool:
    return _TEST_PATH_PATTERN.fullmatch(path) is not None


def is_test_config(path: str) -> bool:
    return _TEST_CONFIG_PATTERN.fullmatch(path) is not None


def find_changed_tests(
    changes: Mapping[str, FileChange], original_paths: Collection[str], check_command: str
) -> list[str]:
    """Return the paths in `changes` that are modified or deleted tests, or test configuration, based on their names.

    `check_command` includes the text of the scripts that it invokes.
    """
    words = set(list_word_names(check_command))
    test_changes = [change for change in changes.values() if can_affect_tests(change, words)]
    if any(change.before is None for change in test_changes) and not _has_existing_check(original_paths, words):
        test_changes = [change for change in test_changes if change.before]  # a project's first tests need settings
    return [change.path for change in test_changes]


def find_new_tests(changes: Mapping[str, FileChange], original: Collection[str], command: str) -> list[str]:
    """Return the test files that `changes` adds, any of which can disable the others.

    A project's first tests and a file that `command` names are excluded, because the check is meant to run them.
    """
    added = [path for path, change in changes.items() if change.before is None and _TEST_PATH_PATTERN.fullmatch(path)]
    if not added or not any(map(_TEST_PATH_PATTERN.fullmatch, original)):
        return []
    return [path for path in added if path.rpartition("/")[2] not in list_word_names(command)]


def find_disabled_tests(changes: Mapping[str, FileChange], check_files: Collection[str]) -> list[str]:
    """Return the paths in `changes` where tests were deleted or skipped. A test moved to another file does not
    count.
    """
    declarations = {path: _count_added_matches(_TEST_DECLARATION, change) for path, change in changes.items()}
    has_fewer_tests = sum(declarations.values()) < 0
    return [
        path
        for path, change in changes.items()
        if (has_fewer_tests and declarations[path] < 0)
        or (path in check_files and change.after is None and not declarations[path])
        or ((path in check_files or _contains_tests(change.before)) and _count_added_matches(_SKIP_MARKER, change) > 0)
    ]


def _has_existing_check(original: Collection[str], words: set[str]) -> bool:
    """Return whether the original project has tests, a task file or a linter run that a new file could disable."""
    has_task_file = any(is_task_file(path, words) for path in original if "/" not in path)
    return has_task_file or not words.isdisjoint(_ANALYZERS) or any(map(_TEST_PATH_PATTERN.fullmatch, original))


def _contains_tests(file: FileContent | None) -> bool:
    return file is not None and _TEST_DECLARATION.search(file.data) is not None


def _count_added_matches(pattern: re.Pattern[bytes], change: FileChange) -> int:
    before, after = (len(pattern.findall(content or b"")) for content in change.contents)
    return after - before


def can_affect_tests(change: FileChange, words: set[str]) -> bool:
    """Return whether `change` alters a test or its configuration. `words` are those of the check command."""
    name = change.path.rpartition("/")[2]
    analyzers = words.intersection(_ANALYZERS)
    if is_test_config(change.path) or is_task_file(name, words):
        return True
    if "make" in words and change.before is None and change.path in words and "." not in change.path:
        return True  # make skips a target that exists as a file
    if name in _SHARED_CONFIG_FILES:
        return _extract_test_config(name, change.before, analyzers) != _extract_test_config(
            name, change.after, analyzers
        )
    if any(_is_analyzer_setting(name, analyzer) for analyzer in analyzers):
        return True
    named_by_check = name in words and _CHECK_SCRIPT_PATTERN.search(name)
    return change.before is not None and bool(named_by_check or _TEST_PATH_PATTERN.fullmatch(change.path))


def _is_analyzer_setting(name: str, analyzer: str) -> bool:
    stem = r"tsconfig(\.\w+)?" if analyzer == "tsc" else rf"\.?{analyzer}(rc|ignore|\.?config)?"
    return re.fullmatch(rf"{stem}(\.\w+)?", name) is not None


def _extract_test_config(name: str, file: FileContent | None, analyzers: Collection[str]) -> object:
    """Return only the test and linter settings in `file`, because a valid fix may change the rest, such as
    dependencies.
    """
    text = file.data.decode("utf-8-sig", "replace").replace("\r\n", "\n") if file else ""
    if name == "setup.cfg":
        prefixes = ("tool:pytest", "coverage", *analyzers)
        return [part.strip() for part in re.split(r"(?m)^\[", text) if part.startswith(prefixes)]
    try:
        data = json.loads(text or "{}") if name == "package.json" else tomllib.loads(text)
        return {key: value for key, value in data.get("tool", data).items() if key in {*TEST_SETTING_KEYS, *analyzers}}
    except ValueError, AttributeError, RecursionError:
        return text
