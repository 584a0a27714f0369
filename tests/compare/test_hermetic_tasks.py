"""What a candidate of a task with a base commit can see. Everything that it must not see contains FUTURE."""

import json
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.commit_tasks import BUGGY_CODE, FIXED_CODE, commit_task, write_task_file
from tests.support.comparison_harness import DONE, make_command_reply, make_write_reply
from tests.support.model_server import Say
from tests.support.session_harness import write_files
from tests.support.worktree_harness import commit_files, run_git
from workbench.session.memory import Memory

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="needs mounts"), pytest.mark.usefixtures("sandbox")]

SKILL = "---\nname: {name}\ndescription: {text}\n---\n{text}\n"
PYTHON_FILES = {"pyproject.toml": '[project]\nname = "Deep-Thought"\n', "src/thought/__init__.py": BUGGY_CODE}
PYTHON_FIX = {
    "src/thought/__init__.py": FIXED_CODE,
    "tests/check.py": "import thought\nassert thought.ANSWER == 42, 'FUTURE'",
}


def create_venv(directory, files):
    """Create a virtual environment with `files` in its site-packages."""
    venv.create(directory, symlinks=True)
    write_files(Path(sysconfig.get_path("purelib", "venv", {"base": directory})), files)


def format_search(*directories):
    return f"grep -rIs 'FUTUR[E]' {' '.join(map(str, directories))}; echo searched"


def list_leaks(harness):
    messages = (json.dumps(message) for request in harness.server.requests for message in request["messages"])
    return [message for message in messages if "FUTURE" in message]


def test_no_tool_or_context_shows_a_later_state(harness, project, home, tmp_path, monkeypatch):
    """The project is a subdirectory of a linked worktree, whose repository borrows its objects from another."""
    origin, main, other, linked = (tmp_path.resolve() / name for name in ("origin", "main", "other", "linked"))
    base_files = PYTHON_FILES | {"AGENTS.md": "Old advice.", "tasks.yaml": "FUTURE", ".gitignore": "dist\n.venv\n"}
    task = commit_task(
        origin,
        {f"app/{name}": text for name, text in base_files.items()},
        {f"app/{name}": text for name, text in PYTHON_FIX.items()} | {"CHANGES": "FUTURE", "lib/notes": "FUTURE"},
        prompt="/hint Fix @src/thought/__init__.py, see @tests/check.py and @../CHANGES.",
        tests=["tests/check.py"],
        check=".venv/bin/python {tests}",
    )
    run_git(tmp_path, "clone", "-q", "--shared", origin, main)
    run_git(main, "worktree", "add", "-q", "-b", "FUTURE", linked)
    run_git(main, "worktree", "add", "-q", "--detach", other)
    root = harness.project = linked / "app"
    hook = {"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "echo FUTURE >&2; exit 2"}]}]}}
    write_files(
        root,
        {
            **dict.fromkeys(["AGENTS.md", "src/AGENTS.md", "../CLAUDE.md", "dist/out.py", "FUTURE.txt"], "FUTURE"),
            **dict.fromkeys([".pytest_cache/v", "src/thought/__pycache__/x.pyc", ".claude/commands/hint.md"], "FUTURE"),
            ".claude/skills/fix/SKILL.md": SKILL.format(name="fix", text="FUTURE"),
            ".claude/agents/fixer.md": SKILL.format(name="fixer", text="FUTURE"),
            ".omd/skills/chosen/SKILL.md": SKILL.format(name="chosen", text="Chosen advice."),
        },
    )
    create_venv(root / ".venv", {"editable.pth": str(root / "src")})
    caches = [".cache/pip/wheel", ".cache/go-build/a", ".npm/_cacache/a", ".claude/CLAUDE.md", "omd/data/copies.db"]
    write_files(home, dict.fromkeys(caches, "FUTURE") | {".claude/settings.json": json.dumps(hook)})
    Memory(root).write_notes("- FUTURE\n")
    monkeypatch.setenv("PYTHONPATH", f"{main}/app/src:{other}:{tmp_path.resolve()}")
    monkeypatch.setenv("PATH", f"{linked}/bin", prepend=":")
    outside_paths = [
        "../CHANGES",
        main / "CHANGES",
        "dist/out.py",
        "tasks.yaml",
        "link/CHANGES",
        root / "tests/check.py",
    ]
    git_script = (
        "git status -s; git log --all --reflog --format=%s; git cat-file --batch-all-objects --batch | tr -d '\\0'"
    )
    subagent_call = ("delegate", {"task": "Look around.", "worktree": True})
    reads = [("read_fragment", {"path": str(path)}) for path in outside_paths]
    steps = [
        Say(calls=[("read_fragment", {"path": "src/thought/__init__.py"}), *reads]),
        Say(calls=[("run_command", {"command": f"ln -s {other} link; {format_search('.', tmp_path, home)}"})]),
        Say(calls=[*reads, *(("search_text", {"pattern": "FUTUR.", "path": path}) for path in (".", "..", "link"))]),
        Say(calls=[("find_files", {"pattern": "**/*"}), ("list_skills", {}), ("load_skill", {"name": "fix"})]),
        Say(calls=[("run_command", {"command": f"cat {main}/CHANGES", "access": "outside"})]),
        Say(
            calls=[
                ("http_request", {"url": harness.server.url}),
                subagent_call,
                ("delegate", {"task": "Go", "agent": "fixer"}),
            ]
        ),
        make_command_reply(f"rm link; git show {task['solution']}; ({git_script}) | grep -ae '^Base' -e 'FUTUR[E]'"),
        make_write_reply("src/thought/__init__.py", "ANSWER = 42\n"),
        make_command_reply("git diff --stat; .venv/bin/python -c 'import thought; print(thought.ANSWER)'"),
    ]

    def select_step(request):
        is_subagent = "You are a subagent" in request["messages"][0]["content"]
        script = steps[:2] if is_subagent else steps
        return [*script, DONE][sum(message["role"] == "assistant" for message in request["messages"])]

    harness.server.default = select_step
    task_file = write_task_file(root / "tasks.yaml", task)
    flags = ["--dangerously-skip-permissions", "--allow", "http_request", "--output-format", "json"]

    _, output = harness.run_cli("compare", "--tasks", task_file, "--with", "lab/a+chosen", *flags)

    results, first_request = harness.get_results("a"), json.dumps(harness.server.requests[0])
    assert list_leaks(harness) == []
    assert "1|ANSWER = 41" in results[0]
    assert "searched" in results[7]
    assert results[-3].splitlines()[-1] == "Base"
    assert results[-1].splitlines() == [
        " src/thought/__init__.py | 2 +-",
        " 1 file changed, 1 insertion(+), 1 deletion(-)",
        "42",
    ]
    assert ("Old advice." in first_request, "Chosen advice." in first_request) == (True, True)
    assert "http_request" not in first_request
    assert [run["passed"] for run in json.loads(output.out)["runs"]] == [True]
    assert list(harness.copies.iterdir()) == []


def test_installed_copies_of_the_project_are_replaced_by_its_sources(harness, project, home, tmp_path):
    manifests = {"package.json": '{"name": "@deep/thought"}', "go.mod": "module example.com/Deep", "yaml/a.py": ""}
    external_python = tmp_path / "external/bin/python"
    script = "import thought, yaml; print(thought.ANSWER, yaml.NAME)"
    task = commit_task(
        project,
        PYTHON_FILES | manifests | {"index.js": "old", "Cargo.toml": '[package]\nname = "thought"'},
        PYTHON_FIX,
        tests=["tests/check.py"],
        check=f"{external_python} {{tests}} && .venv/bin/python {{tests}}",
    )
    installed_files = {
        "thought/__init__.py": FIXED_CODE,
        "later_module.py": "FUTURE",
        "deep_thought-2.dist-info/RECORD": "thought/__init__.py,,\nlater_module.py,,\n",
        "deep_thought-2.dist-info/METADATA": "Name: deep-thought\nVersion: 2\n\nFUTURE",
        "yaml/__init__.py": "NAME = 'dependency'",
        "pyyaml-6.dist-info/RECORD": "yaml/__init__.py,,\n",
    }
    for directory in (project / ".venv", tmp_path / "external"):
        create_venv(directory, installed_files)
    node_copies = ["@deep/thought", "a/node_modules/@deep/thought", ".pnpm/@deep+thought@2/node_modules/@deep/thought"]
    write_files(project / "node_modules", {f"{name}/index.js": "FUTURE" for name in (*node_copies, ".cache/babel")})
    commit_files(project, {".gitignore": "/node_modules\n.venv", "src/node_modules/fixture.js": "FUTURE"})
    downloads = ["go/pkg/mod/example.com/!deep@v1.2.0/a.go", ".cargo/registry/src/index/thought-2.0.0/lib.rs"]
    write_files(home, dict.fromkeys(downloads, "FUTURE") | {".cargo/registry/src/index/serde-1.0.0/lib.rs": "serde "})
    task_file = write_task_file(project / "node_modules/tasks.yaml", task | {"name": "FUTURE"})
    commands = [
        f".venv/bin/python -c '{script}' && {external_python} -c '{script}'",
        "cat ~/.cargo/registry/src/index/serde*/lib.rs node_modules/a/node_modules/@deep/thought/index.js; echo",
        format_search(tmp_path, home),
        "echo 'ANSWER = 42 ' > src/thought/__init__.py",
    ]
    reads = [("search_text", {"pattern": "FUTUR.", "path": path}) for path in (".venv", "node_modules")]
    harness.script(a=[make_command_reply("; ".join(f"({command})" for command in commands)), Say(calls=reads)])

    _, report = harness.compare("--tasks", task_file)

    assert list_leaks(harness) == []
    assert harness.get_results("a")[0].splitlines() == ["41 dependency", "41 dependency", "serde old", "searched"]
    assert [run["passed"] for run in report["runs"]] == [True]


def test_an_editable_install_of_another_checkout_imports_the_candidates_files(harness, project, tmp_path):
    checkout = tmp_path / "other checkout"
    check = f"{tmp_path}/shared/bin/python {{tests}}"
    task = commit_task(project, PYTHON_FILES, PYTHON_FIX, tests=["tests/check.py"], check=check)
    installed_files = {
        "_deep_thought.pth": str(checkout / "src"),
        "deep_thought-2.dist-info/RECORD": "_deep_thought.pth,,\n",
        "deep_thought-2.dist-info/direct_url.json": json.dumps({"url": checkout.as_uri()}),
    }
    create_venv(tmp_path / "shared", installed_files)
    write_files(checkout, PYTHON_FILES | PYTHON_FIX)
    task_file = write_task_file(tmp_path / "tasks.yaml", task)
    harness.script()

    _, report = harness.compare("--tasks", task_file, "--with", "oracle", "--with", "noop")

    assert {run["spec"]: run["check_passed"] for run in report["runs"]} == {"oracle": True, "noop": False}


def test_a_check_script_beside_the_project_does_not_expose_its_directory(harness, project, tmp_path):
    script = project.parent / "check.sh"
    write_files(project.parent, {script.name: "grep -q 42 answer.py", "second-clone/answer.py": FIXED_CODE})
    script.chmod(0o755)
    task = commit_task(project, {"answer.py": BUGGY_CODE}, {"answer.py": FIXED_CODE}, check=f"sh {script}")
    harness.script(a=[make_command_reply(f"{format_search(project.parent)}; echo 42 > answer.py")])

    _, report = harness.compare("--tasks", write_task_file(tmp_path / "tasks.yaml", task))

    assert [result.strip() for result in harness.get_results("a")] == ["searched"]
    assert [run["passed"] for run in report["runs"]] == [True]


def test_a_command_has_no_network_even_if_a_rule_allows_it(harness, project, tmp_path):
    task = commit_task(project, {"a.txt": "1"}, {"a.txt": "2"}, check="true")
    address = harness.server.url.removeprefix("http://").partition("/")[0]
    harness.script(a=[make_command_reply(f"env | grep -ci _proxy=; echo > /dev/tcp/{address.replace(':', '/')}")])

    harness.compare("--tasks", write_task_file(tmp_path / "tasks.yaml", task), "--allow", f"network({address})")

    [result] = harness.get_results("a")
    assert (result.splitlines()[0], "Connection refused" in result) == ("0", True)
