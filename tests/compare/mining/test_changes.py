import subprocess
from pathlib import Path
from typing import get_args

import pytest

from tests.support.history_harness import add_commit, add_merge, build_fix
from tests.support.worktree_harness import run_git
from workbench.compare.mining import history as history_module
from workbench.compare.mining.changes import ChangeFinder, CommitChange
from workbench.compare.mining.flags import find_required_names, flag_task
from workbench.compare.mining.history import Commit, CommitHistory
from workbench.compare.mining.messages import build_prompt, format_task_name
from workbench.compare.mining.rejections import REASONS, RejectionReason
from workbench.compare.mining.runners import create_runner
from workbench.compare.tasks import TaskEntry


def examine_history(root, check="sh {tests}"):
    """Return each commit's `CommitChange` or rejection reason, by commit id."""
    history = CommitHistory(root)
    outcomes = list(ChangeFinder(history, create_runner(root, check)).iter_changes(history.head))
    by_commit = dict(
        (item.commit.id, item) if isinstance(item, CommitChange) else (item.commit, item.reason) for item in outcomes
    )
    assert len(by_commit) == len(outcomes)
    return by_commit


def test_commits_that_cannot_be_tasks_are_rejected_without_running_anything(project, monkeypatch):
    monkeypatch.setattr(history_module, "_PAGE_SIZE", 4)
    steps = [
        ("no-parent", "Start", {"a.py": "", "b.py": "old", "dist/b.py": "new", "tests/test_old.sh": ""}),
        ("no-code-change", "Document", {"README.md": "a", "tests/test_a.sh": ""}),
        ("no-test-change", "Refactor", {"a.py": "1", "candidate_spec.py": "", ".github/tests.yaml": ""}),
        ("inline-tests", "Fix", {"src/lib.rs": "#[test]\nfn works() {}\n"}),
        ("no-runnable-tests", "Fix", {"a.py": "2", "tests/test_old.sh": None, "tests/fixtures/test.sh": "x"}),
        ("too-large", "Generate", {"big.py": "line\n" * 1_001, "tests/test_big.sh": ""}),
        ("no-description", "Signed-off-by: A <a@example.com>", build_fix("unsigned")),
        ("revert", 'Revert "Fix"', build_fix("reverted")),
        ("unsupported-path", "Fix", {"a.py": "3", "tests/test_\udcff.sh": ""}),
        ("solution-in-base", "Fix", {"b.py": "new", "tests/test_b.sh": ""}),
        ("duplicate", "Fix", build_fix("twice")),
        ("no-runnable-tests", "Undo", dict.fromkeys(build_fix("twice"))),
    ]
    expected = {add_commit(project, message, files): reason for reason, message, files in steps}
    newest = add_commit(project, "Fix again", build_fix("twice"))

    outcomes = examine_history(project)

    assert outcomes.pop(newest).tests == ["tests/test_twice.sh"]
    assert outcomes == expected


def test_a_merge_is_one_change_unless_its_branch_holds_other_merges(project):
    root = add_commit(project, "Start", {"a": ""})
    run_git(project, "checkout", "-qb", "feature")
    first = add_commit(project, "Add the export\n\nIt writes CSV.", build_fix("export"))
    run_git(project, "checkout", "-q", "main")
    base = add_commit(project, "Tidy", {"a": "1"})
    run_git(project, "checkout", "-q", "feature")
    update = add_merge(project, "main", "Merge branch 'main' into feature")
    second = add_commit(project, "Quote the commas", {"export.conf": "fixed, quoted\n"})
    run_git(project, "checkout", "-qb", "stable", "main")
    merge = add_merge(project, "feature", "Merge pull request #7 from a/feature\n\nAdd the export")
    run_git(project, "checkout", "-q", "main")
    release = add_merge(project, "stable", "Merge stable into main")

    outcomes = examine_history(project)

    change = outcomes.pop(merge)
    assert (change.base, *change.prompt) == (
        base,
        "Add the export\n\nIt writes CSV.\n\nQuote the commas",
        "pull-request",
    )
    assert outcomes == {release: "branch-merge", base: "no-test-change", root: "no-parent"} | dict.fromkeys(
        [first, update, second], "part-of-merge"
    )


def test_a_shallow_clone_of_a_subdirectory_with_a_renamed_test_and_a_latin1_message(project, tmp_path):
    add_commit(project, "Start", {"other/a": ""})
    oldest = add_commit(project, "Add", {"app/tests/test_old.sh": "true\n", "app/a.py": ""})
    files = {"app/tests/test_old.sh": None, "app/tests/test_new.sh": "true\n", "app/a.py": "1", "other/a": "1"}
    add_commit(project, "Rename", files)
    command = ["git", "-c", "i18n.commitEncoding=latin1", "-c", "user.name=n", "-c", "user.email=n@example.com"]
    subprocess.run(
        [*command, "commit", "-q", "--amend", "-m", "Fix the café".encode("latin1")], cwd=project, check=True
    )
    run_git(tmp_path, "clone", "-q", "--depth=2", project.as_uri(), "clone")

    (_, change), rejected = examine_history(tmp_path / "clone/app").items()

    assert (change.prompt.text, change.tests, rejected) == (
        "Fix the café",
        ["tests/test_new.sh"],
        (oldest, "no-parent"),
    )
    assert [file.path for file in change.code_files + change.hidden_files] == [
        "a.py",
        "tests/test_new.sh",
        "tests/test_old.sh",
    ]


@pytest.mark.parametrize(
    ("message", "branch_messages", "expected"),
    [
        (
            "Fix it (#12)\r\n\r\nNote: be\tcareful. \x1b\r\nFixes #3\r\n\r\n---------\r\nCo-authored-by: A <a@b.c>",
            [],
            ("Fix it\n\nNote: be    careful.", "commit"),
        ),
        ("Merge branch 'x' into 'main'\n\nFix it\n\nSee merge request a/b!1", ["Fix it"], ("Fix it", "pull-request")),
        ("Merge branch 'x'", ["Second", "First"], ("First\n\nSecond", "branch")),
        ("Merge duplicate headers (#4)", ["Work"], ("Merge duplicate headers\n\nWork", "pull-request")),
    ],
)
def test_a_prompt_has_the_description_without_the_metadata(message, branch_messages, expected):
    assert build_prompt(Commit("", [], message), [Commit("", ["parent"], text) for text in branch_messages]) == expected


def test_a_name_is_short_and_unique():
    assert format_task_name("fix(café): " + "word " * 20, "abcdef012") == "fix-cafe" + "-word" * 6 + "-abcdef0"
    assert format_task_name("修正", "abcdef012") == "abcdef0"


def test_flags_come_from_the_diff(project):
    add_commit(project, "Start", {"shop.py": "def total(price, tax):\n    return price - tax\n"})
    code = '''\
from functools import reduce
def total(price, tax):
    """Return the sum of the price and the tax (in cents)."""
    return price + tax
def round_cents(amount, digits=2):
    cents = amount.quantize(digits)  # see helper
    return cents or None
'''
    test = "from functools import reduce\nfrom shop import round_cents\n"
    test += "def helper():\n    cents = round_cents(1, digits=3) or None\n"
    commit = add_commit(project, "Fix", {"shop.py": code, "test_shop.py": test})
    change = examine_history(project, "pytest {tests}")[commit]
    required_names = find_required_names(change, CommitHistory(project))

    def list_flags(prompt):
        return flag_task(TaskEntry(prompt=prompt), change, required_names).flags

    signature = "Add `def round_cents(amount, digits=2):`. "
    assert required_names == ["digits", "round_cents"]
    assert list_flags("Round the total.") == ["omits-names"]
    assert list_flags(signature + "Return the sum of the price and the tax (in cents), not `price - tax`.") == []
    assert list_flags(signature + "Use price+tax.") == ["reveals-solution"]
    assert list_flags("cents = amount.quantize(digits)") == ["reveals-solution", "omits-names"]


def test_the_manual_lists_every_reason():
    manual = (Path(__file__).parents[3] / "docs/tasks.md").read_text()

    assert [
        reason for reason in get_args(RejectionReason) if reason not in REASONS or f"| `{reason}` |" not in manual
    ] == []
