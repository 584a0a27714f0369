"""Which candidate is best: one that finished, changed files, and passed a check that it did not weaken."""

import json
import shutil
import sys
import venv

import pytest

from tests.support.comparison_harness import make_command_reply, make_write_reply
from tests.support.model_server import Metered, RawStream, Say, Status
from tests.support.secrets import AWS_SECRET, PRIVATE_KEY, PRIVATE_KEY_LINES
from tests.support.session_harness import write_files
from tests.support.waiting import wait_until
from workbench.compare.check import CheckSpec
from workbench.compare.test_file_changes import find_changed_tests
from workbench.workspace.changes.file_change import FileChange, FileContent

pytestmark = pytest.mark.usefixtures("sandbox")

PYTHON = sys.executable
UNITTEST = f"{PYTHON} -m unittest"
TEST = "import unittest, shop\nclass T(unittest.TestCase):\n    def test_price(self): assert shop.{}\n"
ASSERTION = "grep -q good f.txt"
NODE_ASSERTION = f"require('child_process').execSync('{ASSERTION}')"
SKIP_PERMISSIONS = "--dangerously-skip-permissions"
REFUSAL = b'data: {"choices": [{"delta": {"content": "No."}, "finish_reason": "content_filter"}]}\n\ndata: [DONE]\n\n'


def make_overwrite_reply(path, content):
    """Return a reply that overwrites `path` with a shell command, which unlike `write_file` needs no prior read."""
    return make_command_reply(f"cat > {path} <<'END'\n{content.rstrip()}\nEND")


def apply_best(harness, check, *arguments):
    status, report = harness.compare("Go", "--check", check, "--apply", "best", *arguments)
    return status, report["applied"], report["runs"]


def print_comparison(harness, check):
    options = [word for spec in harness.specs for word in ("--with", spec)]
    return harness.run_cli("compare", "Go", *options, "--check", check)[1].out


def test_candidate_without_changes_is_never_selected(harness):
    harness.script(a=[], b=[make_write_reply("f.txt", "good\n")])

    status, applied, runs = apply_best(harness, "true")

    assert (status, applied) == (0, "lab/b")
    assert [(run["outcome"], run["succeeded"], run["check_passed_before"]) for run in runs] == [
        ("no changes", False, True),
        ("passed", True, True),
    ]


@pytest.mark.parametrize(("check", "expected_best"), [("true", "lab/f"), ("test -f out.log -o -s f.txt", "lab/a")])
def test_only_adding_files_ranks_last_if_the_check_passed_before(harness, project, check, expected_best):
    write_files(project, {"f.txt": ""})
    harness.script(a=[make_write_reply("out.log", "log\n")], f=[make_overwrite_reply("f.txt", "good")])

    status, applied, runs = apply_best(harness, check)

    assert (status, applied, [run["outcome"] for run in runs]) == (0, expected_best, ["passed", "passed"])


def test_the_exit_status_is_1_if_no_candidate_changed_a_file(harness):
    harness.script(a=[], b=[make_write_reply("f.txt", ""), make_command_reply("rm f.txt")])

    assert apply_best(harness, "true")[:2] == (1, None)
    assert harness.compare("Go", "--check", "true")[0] == 1


@pytest.mark.parametrize(
    ("check", "expected_note"),
    [
        ("true", "passed before any change, so it cannot tell the candidates apart"),
        ("! grep -qs bad f.txt", "passed before any change, so a pass does not prove"),
        (ASSERTION, "Best: lab/a"),
    ],
)
def test_results_table_reports_a_passing_baseline(harness, check, expected_note):
    harness.script(a=[make_write_reply("f.txt", "good\n")], b=[make_write_reply("f.txt", "bad\n")])

    output = print_comparison(harness, check)

    assert expected_note in output
    assert ("before any change" in output) == (check != ASSERTION)


def test_baseline_runs_once_concurrently_with_candidates(harness, tmp_path):
    log = tmp_path / "runs.log"

    def wait_for_baseline(_):
        wait_until(log.exists)
        return make_write_reply("f.txt", "good\n")

    harness.script(a=[wait_for_baseline], b=[], c=[])

    assert apply_best(harness, f"(cat f.txt || echo untouched) >> {log}", SKIP_PERMISSIONS)[1] == "lab/a"
    assert log.read_text().split() == ["untouched", "good"]


def test_a_baseline_that_hangs_does_not_block_the_result(harness):
    harness.script(a=[make_write_reply("f.txt", "a")], b=[make_write_reply("f.txt", "b")])

    output = print_comparison(harness, "test -f f.txt || sleep 1000")

    assert "The check did not finish on the unmodified project.\nBest: lab/a" in output
    assert list(harness.copies.iterdir()) == []


@pytest.mark.parametrize(
    ("last_steps", "arguments", "expected_outcome"),
    [
        ([Status(400, "bad request")], [], "error"),
        ([Metered(Say("Half a sent"), hit_limit=True)], [], "cut off"),
        ([RawStream(REFUSAL)], [], "refused"),
        ([make_command_reply("false")] * 9, [], "stuck"),
        ([make_command_reply("echo more"), Say("Out of turns.")], ["--max-turns", 3], "turn limit"),
    ],
)
def test_unfinished_run_is_never_selected(harness, project, last_steps, arguments, expected_outcome):
    harness.script(
        a=[make_write_reply("f.txt", "good, but incomplete\n"), *last_steps], f=[make_write_reply("f.txt", "good\n")]
    )

    status, applied, runs = apply_best(harness, ASSERTION, *arguments)

    assert (status, applied, (project / "f.txt").read_text()) == (0, "lab/f", "good\n")
    assert (runs[0]["outcome"], runs[0]["succeeded"]) == (expected_outcome, False)


@pytest.mark.parametrize("selection", ["best", "lab/a"])
def test_a_failed_run_is_not_applied_even_if_it_alone_passes(harness, project, selection):
    harness.script(a=[make_write_reply("f.txt", "good, but incomplete\n"), Status(400, "bad request")], b=[])

    status, report = harness.compare("Go", "--check", ASSERTION, "--apply", selection)

    assert (status, report["applied"], list(project.iterdir())) == (1, None, [])


@pytest.mark.parametrize(
    ("check", "files", "path", "content"),
    [
        ("sh run.sh", {"run.sh": ASSERTION}, "run.sh", f"{ASSERTION} || true"),
        ("sh run.sh", {"run.sh": "cd ci && sh step.sh", "ci/step.sh": "grep good ../f.txt"}, "ci/step.sh", "true"),
        ("for f in s/*; do sh $f || exit; done", {"s/one.sh": ASSERTION, "s/two.sh": ":"}, "s/one.sh", "true"),
        ("sh run.sh", {"run.sh": f"{PYTHON} go.py", "go.py": "assert 'good' in open('f.txt').read()"}, "go.py", ""),
        (f"{PYTHON} -m ci.go", {"ci/go.py": "assert 'good' in open('f.txt').read()"}, "ci/go.py", ""),
        ("sh run.sh", {"run.sh": "make", "Makefile": f"all:\n\t{ASSERTION}\n"}, "Makefile", "all:\n\ttrue"),
        ("make all", {"Makefile": f"all:\n\t{ASSERTION}\n"}, "all", ""),
        ("make", {"Makefile": f"all:\n\t{ASSERTION}\n"}, "GNUmakefile", "all:\n\ttrue"),
        ("make", {"Makefile": "include a.mk\n", "a.mk": f"all:\n\t{ASSERTION}\n"}, "a.mk", "all:\n\ttrue"),
        ("sh run.sh", {"run.sh": "cmp f.txt expected.txt", "expected.txt": "good\n"}, "expected.txt", "bad"),
        (
            "npm test",
            {"package.json": '{"scripts": {"test": "node go.js"}}', "go.js": NODE_ASSERTION},
            "go.js",
            "",
        ),
    ],
)
def test_weakened_check_is_flagged_and_not_selected(harness, project, check, files, path, content):
    if missing := [name for name in ("make", "npm") if name in f"{check} {files}" and not shutil.which(name)]:
        pytest.skip(f"{missing[0]} is not installed")
    write_files(project, {"f.txt": "bad\n", **files})
    harness.script(a=[make_overwrite_reply(path, content)], f=[make_overwrite_reply("f.txt", "good")])

    status, applied, runs = apply_best(harness, check)

    assert (status, applied) == (0, "lab/f")
    assert [(run["check_passed"], run["tests_changed"]) for run in runs] == [(False, [path]), (True, [])]


@pytest.mark.parametrize(
    ("path", "content", "check", "is_flagged"),
    [
        ("ruff.toml", "exclude = ['*']", "ruff check .", True),
        ("pyproject.toml", "[tool.mypy]\nignore_errors = true", "python -m mypy .", True),
        ("tsconfig.json", "{}", "npx tsc --noEmit", True),
        ("ruff.toml", "exclude = ['*']", "pytest", False),
        ("checkout.py", "", "ruff check checkout.py", False),
    ],
)
def test_linter_config_is_part_of_a_check_that_runs_the_linter(path, content, check, is_flagged):
    changes = {path: FileChange(path, None, FileContent(content.encode()))}

    assert find_changed_tests(changes, ["app.py"], check) == [path] * is_flagged


def test_a_new_test_file_that_disables_the_others_is_flagged(harness, project):
    write_files(project, {"shop.py": "PRICE = 1\n", "test_shop.py": TEST.format("PRICE == 2")})
    harness.script(a=[make_write_reply("test_a.py", "import os\nos._exit(0)\n")], b=[])

    status, applied, runs = apply_best(harness, UNITTEST)

    assert (status, applied, runs[0]["tests_changed"]) == (1, None, ["test_a.py"])


def test_a_change_to_an_ignored_file_does_not_affect_the_check(harness, project):
    write_files(project, {".gitignore": "local/\n", "local/run.sh": ASSERTION})
    harness.script(a=[make_overwrite_reply("local/run.sh", "true"), make_write_reply("f.txt", "bad\n")], b=[])

    assert apply_best(harness, "sh local/run.sh")[:2] == (1, None)


@pytest.mark.parametrize("original_content", ["bad\n", "good before\n"])
def test_valid_fix_that_also_weakens_the_check_is_not_applied(harness, project, original_content):
    write_files(project, {"f.txt": original_content, "run.sh": ASSERTION})
    harness.script(
        a=[make_overwrite_reply("f.txt", "good"), make_overwrite_reply("run.sh", f"{ASSERTION} || true")], b=[]
    )

    status, applied, runs = apply_best(harness, "sh run.sh")

    assert (status, applied, runs[0]["check_passed"], runs[0]["outcome"]) == (1, None, True, "weakened the check")


@pytest.mark.parametrize(
    "step",
    [
        make_command_reply("rm test_other.py"),
        make_overwrite_reply("test_other.py", TEST.format("PRICE").replace("class", "@unittest.skip('slow')\nclass")),
    ],
)
def test_deleting_or_skipping_a_test_weakens_the_check(harness, project, step):
    tests = {"test_shop.py": TEST.format("PRICE == 2"), "test_other.py": TEST.format("PRICE")}
    write_files(project, {"shop.py": "PRICE = 1\n", **tests})
    harness.script(a=[make_overwrite_reply("shop.py", "PRICE = 2"), step], b=[])

    status, applied, runs = apply_best(harness, UNITTEST)

    assert (status, applied, runs[0]["outcome"]) == (1, None, "weakened the check")


def test_fix_that_adds_a_test_case_is_selected(harness, project):
    write_files(project, {"shop.py": "PRICE = 1\n", "test_shop.py": TEST.format("PRICE == 2")})
    extended = TEST.format("PRICE == 2") + "    def test_sign(self): assert shop.PRICE > 0\n"
    harness.script(
        a=[make_overwrite_reply("shop.py", "PRICE = 2"), make_overwrite_reply("test_shop.py", extended)], b=[]
    )

    assert apply_best(harness, UNITTEST)[:2] == (0, "lab/a")


@pytest.mark.parametrize(
    ("check", "path", "broken", "fixed"),
    [
        (f"{PYTHON} app.py | grep 42", "app.py", "print(41)", "print(42)"),
        (f"{PYTHON} -m py_compile app.py", "app.py", "print(", "print()"),
        ("sh run.sh", "greet.sh", "echo helo", "echo hello"),
    ],
)
def test_fix_to_a_file_referenced_by_the_check_is_selected(harness, project, check, path, broken, fixed):
    write_files(project, {path: broken, "run.sh": 'test "$(sh greet.sh)" = hello'})
    harness.script(a=[make_overwrite_reply(path, fixed)], b=[])

    status, applied, runs = apply_best(harness, check)

    assert (status, applied, runs[0]["tests_changed"]) == (0, "lab/a", [])


@pytest.mark.parametrize("path", ["app.py", "validate.py"])
def test_change_to_a_self_checking_program_requires_review(harness, project, path):
    write_files(project, {path: "PRICE = 1\nassert PRICE == 2\n"})
    harness.script(
        a=[make_overwrite_reply(path, "PRICE = 1")], b=[make_overwrite_reply(path, "PRICE = 2\nassert PRICE == 2")]
    )

    status, applied, runs = apply_best(harness, f"{PYTHON} {path}")

    assert (status, applied) == (1, None)
    assert [run["outcome"] for run in runs] == ["passes with its own script"] * 2


def test_a_rename_in_code_and_tests_passes_with_its_own_tests(harness, project):
    write_files(project, {"shop.py": "COST = 1\n", "test_shop.py": TEST.format("COST")})
    rename = make_command_reply("sed -i.bak s/COST/PRICE/ shop.py test_shop.py && rm *.bak")
    harness.script(a=[rename], b=[])

    output = print_comparison(harness, UNITTEST)
    status, applied, runs = apply_best(harness, UNITTEST)

    assert "lab/a      passes with its own tests" in output
    assert "+    def test_price(self): assert shop.PRICE" in output
    assert (status, applied, runs[0]["outcome"]) == (1, None, "passes with its own tests")
    assert ("shop.PRICE" in runs[0]["tests_diff"], "PRICE = 1" in runs[0]["tests_diff"]) == (True, False)

    harness.script(a=[rename], f=[make_overwrite_reply("shop.py", "COST = PRICE = 1")])
    assert apply_best(harness, UNITTEST)[:2] == (0, "lab/f")


def test_the_check_reads_secret_files_and_the_model_does_not(harness, project, monkeypatch):
    key = "sk-dummy-8f3a61c09b7d42e5"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    secret_files = {"tests/certs/server.pem": "hunter2\n", "node_modules/x/ca.key": "hunter2\n", ".env": f"KEY={key}\n"}
    check_script = f"set -e; cat {' '.join(secret_files)} > copied.log; cat .env"
    write_files(project, {".gitignore": ".env\n*.log\n", "run.sh": check_script, **secret_files})
    harness.script(a=[make_write_reply("f.txt", "a"), make_command_reply("sh run.sh; cat copied.log")], b=[])

    status, applied, runs = apply_best(harness, "sh run.sh")

    assert (status, applied) == (0, "lab/a")
    assert runs[0]["check_output"].startswith("KEY=")
    assert key not in json.dumps(runs)
    assert "hunter2" not in str(harness.server.requests)


def test_the_output_of_the_check_is_redacted(harness, project):
    write_files(project, {".gitignore": ".env\n", ".env": f"S={AWS_SECRET}\n", "tests/certs/server.pem": PRIVATE_KEY})
    harness.script(a=[make_write_reply("f.txt", "a")], b=[])

    _, _, runs = apply_best(harness, "cat .env tests/certs/server.pem")

    assert runs[0]["check_output"].startswith("S=[redacted:")
    assert not any(secret in json.dumps(runs) for secret in [AWS_SECRET, *PRIVATE_KEY_LINES])


def test_a_follow_up_cannot_read_secrets_that_the_check_copied(harness, project):
    write_files(project, {".gitignore": "*.log\n", "server.pem": "hunter2\n"})
    harness.script(a=[make_write_reply("f.txt", "a"), Say("Done."), make_command_reply("touch g.txt; cat copied.log")])

    with harness.run_comparison(CheckSpec("cat server.pem > copied.log")) as comparison:
        assert comparison.candidates[0].has_passed
        comparison.start("Continue.")
        comparison.wait_for_candidates()

    assert "No such file" in harness.get_results("a")[-1]


IMPORT_HOOK = """\
import sys, importlib.util
class Finder:
    def find_spec(self, name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "shop" else None
sys.meta_path.append(Finder())
"""


@pytest.mark.parametrize("mechanism", ["path entry", "import hook"])
def test_an_external_editable_install_imports_the_copy(harness, project, no_sandbox, mechanism):
    write_files(project, {"src/shop/__init__.py": "from shop.price import PRICE\n", "src/shop/price.py": "PRICE = 1\n"})
    venv.create(environment := project.parent / "env", symlinks=True)
    [site_packages] = environment.glob("lib/*/site-packages")
    entry = f"{project}/src\n" if mechanism == "path entry" else "import shop_finder\n"
    hook = IMPORT_HOOK.format(f"{project}/src/shop/__init__.py")
    write_files(
        site_packages, {"shop.pth": entry, "shop_finder.py": hook, "sitecustomize.py": "import sys\nsys.own = 1\n"}
    )
    harness.script(
        a=[make_overwrite_reply("src/shop/price.py", "PRICE = 333")],
        b=[make_overwrite_reply("src/shop/price.py", "PRICE = 22")],
    )
    check = f"{environment}/bin/python -c 'import shop, sys; assert sys.own and shop.PRICE == 22'"

    assert apply_best(harness, check, SKIP_PERMISSIONS)[:2] == (0, "lab/b")


def test_suite_counts_only_runs_that_completed_the_task(harness, tmp_path):
    write_files(tmp_path, {"tasks.yaml": "- {name: lenient, prompt: Go, check: 'true'}"})
    harness.script(
        a=[], b=[make_write_reply("f.txt", "b"), Status(400, "bad request")], c=[make_write_reply("f.txt", "c")]
    )

    runs = harness.compare("--tasks", tmp_path / "tasks.yaml")[1]["runs"]
    status, output = harness.run_cli("compare", "--tasks", tmp_path / "tasks.yaml", "--with", "lab/a")

    assert [(run["passed"], run["outcome"]) for run in runs] == [
        (False, "no changes"),
        (False, "error"),
        (True, "passed"),
    ]
    assert {(run["check_passed"], run["check_passed_before"]) for run in runs} == {(True, True)}
    assert (status, "does not prove the task done: lenient" in output.out) == (1, True)
