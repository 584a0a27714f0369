import json

import pytest

from tests.support.session_harness import write_files
from workbench.compare.mining import frameworks
from workbench.compare.mining.runners import create_runner


def build_package(script):
    return {"package.json": json.dumps({"scripts": {"test": script}})}


JAVASCRIPT_FILES = ["test/a.js", "test/support/env.js", "test/fixtures/a.js", "jest.config.js", "test/a.js.snap"]
PYTHON_FILES = ["tests/test_a.py", "tests/conftest.py", "tests/helper.py", "tests/test_a.json"]


@pytest.mark.parametrize(
    ("project_files", "hidden_files", "expected_check", "expected_tests"),
    [
        (
            {"pyproject.toml": "", "src/a/b.py": "", ".venv/bin/python": "", "tests/test_a.py": ""}
            | build_package("x"),
            PYTHON_FILES,
            "PYTHONPATH=src .venv/bin/python -m pytest -q {tests}",
            PYTHON_FILES[:1],
        ),
        ({"tests/test_a.py": "unittest.TestCase"}, PYTHON_FILES, "python -m unittest {tests}", PYTHON_FILES[:1]),
        ({"test_a.py": "TestCase", "conftest.py": ""}, PYTHON_FILES, "python -m pytest -q {tests}", PYTHON_FILES[:1]),
        (build_package("node --test"), JAVASCRIPT_FILES, "npm test -- {tests}", ["test/a.js"]),
        (build_package("node --test 'test/*.js'"), JAVASCRIPT_FILES, "node --test {tests}", ["test/a.js"]),
        (
            build_package("TZ=UTC mocha --bail --require test/env test/ test/acceptance/"),
            JAVASCRIPT_FILES,
            "TZ=UTC node_modules/.bin/mocha --require test/env --exit {tests}",
            ["test/a.js"],
        ),
        (build_package("tsc && jest"), ["src/__tests__/a.ts"], "npm test", ["src/__tests__/a.ts"]),
        (
            {"go.mod": ""},
            ["a_test.go", "a b/b_test.go", "testdata/x"],
            "go test -count=1 . './a b'",
            ["a_test.go", "a b/b_test.go"],
        ),
        ({"go.mod": ""}, ["a/testdata/b/x"], "go test -count=1 ./a", ["a/testdata/b/x"]),
        (
            {"Cargo.toml": ""},
            ["tests/api.rs", "tests/common/mod.rs", "core/src/tests/a.rs"],
            "cargo test --offline --workspace --no-fail-fast --test=api --lib",
            ["tests/api.rs", "core/src/tests/a.rs"],
        ),
    ],
)
def test_the_proposed_check_fits_the_project(project, project_files, hidden_files, expected_check, expected_tests):
    write_files(project, project_files)

    runner = create_runner(project)

    assert runner.select_tests(hidden_files) == expected_tests
    assert runner.format_check(expected_tests) == expected_check


@pytest.mark.parametrize("files", [{}, {"package.json": "[1]"}, build_package('echo "Error: no test specified"')])
def test_no_check_is_proposed_without_a_test_runner(project, files):
    write_files(project, files)

    assert create_runner(project) is None


@pytest.mark.parametrize(
    ("framework", "output", "expected_options"),
    [
        (
            frameworks.PYTEST,
            "FAILED t/a b.py::T::test_a[x y] - assert [1] == [2]\nFAILED t/a.py::test_b\n2 failed",
            ["--deselect=t/a b.py::T::test_a[x y]", "--deselect=t/a.py::test_b"],
        ),
        (
            frameworks.MOCHA,
            "  app\n    1) sends\n\n  1 failing\n\n  1) app\n       .send(x)\n         sends:\n     Error: no\n",
            ["--invert", r"--grep=^(app \.send\(x\) sends)$"],
        ),
        (frameworks.NODE, "✖ suite (2ms)\n\ntest at a.js:1:1\n✖ adds (1.5ms)\n", ["--test-skip-pattern=^(adds)$"]),
        (frameworks.GO, "--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/b (0.00s)\n", ["-skip=^(TestA)$"]),
        (frameworks.CARGO, "test a::b ... FAILED\ntest c ... ok\n", ["--", "--exact", "--skip=a::b"]),
    ],
)
def test_failed_tests_are_read_from_the_output_and_can_be_skipped(framework, output, expected_options):
    assert framework.list_skip_options(sorted(framework.find_failures(output))) == expected_options
