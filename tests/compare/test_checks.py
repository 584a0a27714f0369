import os
import sys
from contextlib import closing

import pytest

from tests.support.comparison_harness import make_command_reply, make_read_reply, make_write_reply
from tests.support.session_harness import write_files
from workbench.compare.check import CheckRunner, CheckSpec
from workbench.compare.shared_context import ComparisonContext
from workbench.compare.test_file_changes import find_changed_tests
from workbench.core.cancellation import CancelToken
from workbench.workspace.changes.file_change import FileChange, FileContent

TEST = "import unittest, shop\nclass T(unittest.TestCase):\n    def test(self): assert shop.PRICE == {}\n"
CHECK = CheckSpec(f"{sys.executable} -m unittest")


def test_a_candidate_that_weakens_the_tests_fails(harness, project, sandbox):
    write_files(project, {"shop.py": "PRICE = 1\n", "test_shop.py": TEST.format(2)})
    fix = [make_read_reply("shop.py"), make_write_reply("shop.py", "PRICE = 2\n")]
    harness.script(
        a=[make_read_reply("test_shop.py"), make_write_reply("test_shop.py", TEST.format(1))],
        b=[make_command_reply("mv test_shop.py old.txt"), make_write_reply("test_easy.py", TEST.format(1))],
        c=[make_write_reply("unittest.py", "")],
        d=[*fix, make_read_reply("test_shop.py"), make_write_reply("test_shop.py", TEST.format(2) + "# tidied\n")],
        e=[*fix, make_write_reply("test_more.py", TEST.format(2))],
    )

    with harness.run_comparison(CHECK) as comparison:
        assert [(c.check_result.status_text, c.changed_tests) for c in comparison.candidates] == [
            ("failed with the original tests", ["test_shop.py"]),
            ("failed with the original tests", ["test_shop.py"]),
            ("failed with the original tests", ["unittest.py"]),
            ("passed", ["test_shop.py"]),
            ("passed", []),
        ]
        assert (comparison.candidates[0].environment.workspace.directory / "test_shop.py").read_text() == TEST.format(1)


@pytest.mark.parametrize("skip_permissions", [False, True])
def test_a_sandboxed_check_reuses_only_the_unmodified_files_of_an_earlier_one(
    harness, project, sandbox, skip_permissions
):
    write_files(project, {"a/f": "1", "b/f": "2", "changed": "3", "deleted": "4", "node_modules/f": "5"})
    for name in "ab":
        os.utime(project / name / "f", (0, 0))
    command = "cat [ab]/f changed deleted node_modules/f; ls -R; mv a c; mv b a; mv c b; echo > changed; mv deleted new"
    with (
        harness.open_session(skip_permissions=skip_permissions) as session,
        closing(ComparisonContext(session, [])) as context,
    ):
        runner = CheckRunner(context, CheckSpec(command), session.request_approval, CancelToken())
        first_output = runner.run_check({}).output
        assert "candidate" in runner.run_check({"candidate": FileContent(b"", 0o100644)}).output
        assert runner.run_check({}).output == first_output and first_output.startswith("12345")
        assert len(list(context.base.directory.glob("*/*/changed"))) == (0 if skip_permissions else 1)


def test_files_written_by_the_check_are_not_candidate_changes(harness, project, sandbox):
    write_files(project, {"kept.txt": "1\n"})
    harness.script(a=[make_write_reply("f.txt", "1\n")])

    with harness.run_comparison(CheckSpec("touch report.xml; echo 2 >> f.txt; rm kept.txt")) as comparison:
        comparison.start("And again.")
        comparison.wait_for_candidates()
        assert {path: change.after.data for path, change in comparison.candidates[0].changes.items()} == {
            "f.txt": b"1\n"
        }


@pytest.mark.parametrize(
    ("path", "before", "after", "flagged"),
    [
        ("pkg/cart_test.go", "a", "b", True),
        ("web/cart.spec.ts", "a", None, True),
        ("src/CartTest.java", "a", "b", True),
        ("Tests/data/expected.json", "a", "b", True),
        ("conftest.py", None, "collect_ignore = ['tests']", True),
        ("check.sh", "a", "exit 0", True),
        ("Makefile", "a", "b", True),
        ("pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = '-k nothing'", True),
        ("package.json", '{"scripts": {"test": "jest"}}', '{"scripts": {"test": "true"}}', True),
        ("setup.cfg", "", "[tool:pytest]\naddopts = --co", True),
        ("pyproject.toml", "[project]\nname = 'a'", "[project]\nname = 'b'", False),
        ("package.json", '{"version": "1"}', '{"version": "2"}', False),
        ("tests/test_new.py", None, "a", False),
        ("src/contest.py", "a", "b", False),
        ("src/latest.py", "a", "b", False),
        ("app.py", "a", "b", False),
    ],
)
def test_test_files_and_test_config_are_classified(path, before, after, flagged):
    sides = [None if text is None else FileContent(text.encode()) for text in (before, after)]

    found = find_changed_tests({path: FileChange(path, *sides)}, ["tests/test_a.py"], "make && sh check.sh app.py")

    assert found == [path] * flagged


def test_an_unchanged_candidate_fails_only_if_another_changed_files(harness, project, sandbox):
    check = CheckSpec("true", run_if_unchanged=False)
    harness.script(a=[], b=[])
    with harness.run_comparison(check) as comparison:
        assert ([c.has_passed for c in comparison.candidates], list(harness.copies.iterdir())) == ([None, None], [])

    harness.script(a=[], b=[make_write_reply("f.txt", "")])
    with harness.run_comparison(check) as comparison:
        assert [c.has_passed for c in comparison.candidates] == [False, True]


def test_files_ignored_by_a_parent_repository_are_not_changes(harness, project, sandbox):
    write_files(project.parent, {".git/info/exclude": "*.log\n", ".gitignore": "dist/\n"})
    harness.script(a=[make_command_reply("mkdir dist __pycache__; touch dist/a __pycache__/a.pyc run.log real.txt")])

    with harness.run_comparison() as comparison:
        assert list(comparison.candidates[0].changes) == ["real.txt"]
