"""The conventions of each test framework: its test files, its report of their results, and its options to skip some."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

_OUTSIDE_SUPPORT = r"(?!(.*/)?(fixtures?|support|helpers?|utils?|common|testdata|__\w+(?<!tests)__)[/.])"
_JAVASCRIPT_SUFFIX = r"\.[cm]?[jt]sx?"
_CODE_SUFFIX = r"\.(py|[cm]?[jt]sx?|go|rs|rb|php|sh|bash|bats|lua|pl|t|exs|java|kt|scala|swift|cs|c|cc|cpp|dart)"
_PYTHON_TESTS = r"(.*/)?(test[^/]*|[^/]*_test)\.py"


class Framework(NamedTuple):
    command_pattern: str  # matches a command that runs this framework
    test_patterns: Sequence[re.Pattern[str]]  # the first that matches any of a change's hidden files selects its tests
    failure_pattern: re.Pattern[str] | None = None  # its group matches the name of a failed test
    list_skip_options: Callable[[Sequence[str]], list[str]] = lambda _: []
    startup_statuses: Sequence[int] = ()  # the exit statuses that mean that it ran no test
    keep_going_option: str = ""  # makes it run the remaining test files after one has failed
    runs_packages: bool = False  # whether selecting a test file also runs the others in its directory
    summary_pattern: str = ""  # matches the line that it prints after tests have passed
    skipped_pattern: str = ""  # a match is one test that did not run, or as many as its group says

    def find_failures(self, output: str) -> frozenset[str]:
        """Return the names of the tests that `output` reports as failed."""
        names = self.failure_pattern.findall(output) if self.failure_pattern else []
        return frozenset(re.sub(r"\s*\n\s*", " ", name) for name in names)

    def count_skipped_tests(self, output: str) -> float:
        """Return how many tests did not run according to `output`, or infinity if it has no summary."""
        if not re.search(self.summary_pattern, output, re.MULTILINE):
            return math.inf
        counts = re.findall(self.skipped_pattern, output, re.MULTILINE) if self.skipped_pattern else []
        return sum(int(count or 1) for count in counts)


def _compile_patterns(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.DOTALL) for pattern in patterns]


def _join_alternatives(names: Sequence[str]) -> str:
    """Return a regular expression for exactly `names`. JavaScript and Go reject some of the escapes of `re.escape`."""
    return f"^({'|'.join(re.sub(r'[][\\^$.|?*+(){}]', r'\\\g<0>', name) for name in names)})$"


_JAVASCRIPT_TESTS = _compile_patterns(rf"{_OUTSIDE_SUPPORT}(?!.*\.(config|conf|setup|d)\.\w+$).*{_JAVASCRIPT_SUFFIX}")
PYTEST = Framework(
    r"\bpy\.?test\b",
    _compile_patterns(_PYTHON_TESTS),
    re.compile(r"^(?:FAILED|ERROR) (.+?\.py(?:::[^\s\[]+(?:\[.*?\](?= - |$))?)?)(?: - .*)?$", re.MULTILINE),
    lambda names: [f"--deselect={name}" for name in names],
    startup_statuses=(3, 5),
    keep_going_option="--continue-on-collection-errors",
    summary_pattern=r"\b\d+ passed\b.* in [\d.]+s",
    skipped_pattern=r"\b(\d{1,9}) skipped\b.* in [\d.]+s",
)
UNITTEST = Framework(
    r"\bunittest\b",
    _compile_patterns(_PYTHON_TESTS),
    re.compile(r"^(?:FAIL|ERROR): (\w+ \(.+?\))", re.MULTILINE),
    startup_statuses=(5,),
    summary_pattern=r"^Ran \d+ tests? in ",
    skipped_pattern=r"^OK \(skipped=(\d{1,9})",
)
MOCHA = Framework(
    r"\bmocha\b",
    _JAVASCRIPT_TESTS,
    re.compile(r"^  \d+\) (.+(?:\n {7,}.+)*?):\n(?!  \d+\) )", re.MULTILINE),
    lambda names: ["--invert", f"--grep={_join_alternatives(names)}"],
    summary_pattern=r"^  \d+ passing\b",
    skipped_pattern=r"^  (\d{1,9}) pending$",
)
NODE = Framework(
    r"\bnode\b.*\s--test\b",
    _JAVASCRIPT_TESTS,
    re.compile(r"^test at .*\n✖ (.+) \([\d.]+ms\)$", re.MULTILINE),
    lambda names: [f"--test-skip-pattern={_join_alternatives(names)}"],
    summary_pattern=r"^[\u2139#] pass \d+$",
    # A file whose process exits before it reports a test is listed as one passed test.
    skipped_pattern=rf"^[\u2139#] skipped (\d{{1,9}})$|^(?:✔|ok \d+ -) .*{_JAVASCRIPT_SUFFIX}(?: \([\d.]+ms\))?$",
)
JEST = Framework(r"\b(jest|vitest)\b", _JAVASCRIPT_TESTS, re.compile(r"^(?:  ●| FAIL ) (.+)$", re.MULTILINE))
GO = Framework(
    r"\bgo test\b",
    _compile_patterns(r".*_test\.go", r"(.*/)?testdata/.*"),
    re.compile(r"^--- FAIL: (\w+)", re.MULTILINE),
    lambda names: [f"-skip={_join_alternatives(names)}"],
    runs_packages=True,
)
CARGO = Framework(
    r"\bcargo\b",
    _compile_patterns(rf"{_OUTSIDE_SUPPORT}.*\.rs"),
    re.compile(r"^test (.+) \.\.\. FAILED$", re.MULTILINE),
    lambda names: ["--", "--exact", *(f"--skip={name}" for name in names)],
    keep_going_option="--no-fail-fast",
    summary_pattern=r"^test result: ok\. [1-9]",
)
UNKNOWN = Framework(
    "",
    _compile_patterns(
        rf"{_OUTSIDE_SUPPORT}(.*/)?(?!conftest\.py)[^/]*(?i:test|spec)[^/]*{_CODE_SUFFIX}",
        rf"{_OUTSIDE_SUPPORT}(?!(.*/)?conftest\.py).*{_CODE_SUFFIX}",
    ),
)
FRAMEWORKS = (PYTEST, UNITTEST, MOCHA, NODE, JEST, GO, CARGO)
