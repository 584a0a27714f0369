import subprocess
import sys
import venv
from contextlib import closing

import pytest

from tests.support.comparison_harness import make_command_reply, make_read_reply, make_write_reply
from tests.support.model_server import Say
from tests.support.session_harness import write_files
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.comparison import Comparison
from workbench.compare.shared_context import remove_abandoned_copies

SKIP = "--dangerously-skip-permissions"


@pytest.fixture(params=["sandbox", "mounted", "relocated"])
def flags(request):
    """Provide the flags for each way that a command accesses a copy: sandboxed, bind-mounted, or with paths
    rewritten.
    """
    request.getfixturevalue("no_sandbox" if request.param == "relocated" else "sandbox")
    return [] if request.param == "sandbox" else [SKIP]


def test_edit_cannot_modify_the_workspace_through_a_path_or_symlink(harness, project):
    write_files(project, {"src/a.txt": "old\n", "src/b.txt": "old\n", "src/c.txt": "old\n", "src/d.txt": "old\n"})
    (project / "absolute").symlink_to(project / "src")
    (project / "round").symlink_to(f"../{project.name}/src")
    (project / "parent").symlink_to("..")
    paths = [project / "src/a.txt", "absolute/b.txt", "round/c.txt", f"parent/{project.name}/src/d.txt"]
    steps = [step for path in paths for step in (make_read_reply(path), make_write_reply(path, "new\n"))]
    harness.script(a=[*steps, make_read_reply(project / "src/a.txt")], b=[make_write_reply("../x", "x")])

    first, second = harness.compare("Go", SKIP)[1]["runs"]

    assert first["files_changed"] == ["src/a.txt", "src/b.txt", "src/c.txt", "src/d.txt"]
    assert "1|new" in harness.get_results("a")[-1]
    assert {path.read_text() for path in (project / "src").iterdir()} == {"old\n"}
    assert second["tool_calls"][0]["error"].startswith("Refused")
    assert not (project.parent / "x").exists()


def test_commands_access_only_the_workspace_copy(harness, project, flags):
    write_files(project, {"a.txt": "old\n", "b.txt": "old\n", "node_modules/x/index.js": "old\n"})
    (project / "link").symlink_to(project / "b.txt")
    commands = [f"echo new > {project}/a.txt", "echo new > link", "echo new > node_modules/x/index.js"]
    harness.script(
        a=list(map(make_command_reply, commands)),
        b=[make_command_reply("touch own; cat a.txt node_modules/x/index.js")],
    )

    first, _ = harness.compare("Go", *flags)[1]["runs"]

    assert first["files_changed"] == ["a.txt", "b.txt"]
    assert {(project / name).read_text() for name in ("a.txt", "b.txt", "node_modules/x/index.js")} == {"old\n"}
    assert harness.get_results("b") == ["old\nold"]


@pytest.mark.parametrize("inside", [True, False])
def test_the_check_tests_the_copy_of_an_editable_install(harness, project, flags, inside, monkeypatch):
    write_files(project, {"src/shop.py": "PRICE = 1\n"})
    environment = project / ".venv" if inside else project.parent / "env"
    venv.create(environment, symlinks=True)
    [packages] = environment.glob("lib/*/site-packages")
    write_files(packages, {"_shop.pth": f"{project}/src\n", "helper.py": ""})
    write_files(
        environment, {"bin/judge": f"#!{environment}/bin/python\nimport helper, shop\nassert shop.PRICE == 22\n"}
    )
    (environment / "bin/judge").chmod(0o755)
    monkeypatch.setenv("PATH", f"{environment}/bin", prepend=":")
    harness.script(
        a=[make_read_reply("src/shop.py"), make_write_reply("src/shop.py", "PRICE = 22\n")],
        b=[make_read_reply("src/shop.py"), make_write_reply("src/shop.py", "PRICE = 333\n")],
    )

    runs = harness.compare("Go", "--check", "judge", *flags)[1]["runs"]

    assert [(run["check_passed"], run["files_changed"]) for run in runs] == [
        (True, ["src/shop.py"]),
        (False, ["src/shop.py"]),
    ]


def test_git_reports_uncommitted_changes_and_cannot_modify_the_repository(harness, project, flags):
    write_files(project, {"a.txt": "1\n", ".gitignore": "made/\n"})
    git = "git -c user.name=n -c user.email=n@example.com"
    subprocess.run(f"git init -q && git add . && {git} commit -qm first", shell=True, cwd=project, check=True)
    write_files(project, {"a.txt": "2\n", "untracked.txt": "", "made/version.txt": "7\n"})
    status_command = "git status --short; cat made/version.txt"
    harness.script(
        a=[
            make_write_reply("new.txt", ""),
            make_command_reply(status_command),
            make_command_reply(f"{git} commit -qam second"),
        ],
        b=[],
    )

    harness.compare("Go", *flags)

    assert harness.get_results("a")[1].split() == ["M", "a.txt", "??", "new.txt", "??", "untracked.txt", "7"]
    assert subprocess.check_output(["git", "log", "--format=%s"], cwd=project) == b"first\n"


def test_secret_protection_applies_in_the_workspace_copy(harness, project, home, sandbox):
    secrets = {".env": "hunter2\n", "node_modules/x/server.key": "hunter2\n", "../.env": "hunter2\n"}
    write_files(project, secrets | {"private/plan.txt": "hunter2\n"})
    write_files(project, {".omd/config.yaml": "permissions: {deny: ['read_fragment(private/**)']}"})
    write_files(project, {"show.sh": "cat .env ../.env node_modules/x/* 2>/dev/null; echo ran"})
    search = Say(calls=[("search_text", {"pattern": "hunter"})])
    harness.script(
        a=[
            make_write_reply("f", ""),
            make_read_reply(".env"),
            make_read_reply("private/plan.txt"),
            search,
            make_command_reply("sh show.sh"),
        ],
        b=[],
    )

    harness.compare("Go")

    assert harness.get_results("a")[4] == f"ran\n[These secret or denied paths read as empty: {project}/.env]"
    assert "hunter2" not in str(harness.server.requests)


def test_dependencies_can_be_read_but_not_edited(harness, project):
    write_files(project, {"node_modules/x/index.js": "old\n"})
    harness.script(
        a=[
            make_write_reply("f", ""),
            make_read_reply("node_modules/x/index.js"),
            make_write_reply("node_modules/x/index.js", "new"),
        ],
        b=[],
    )

    harness.compare("Go")

    _, shown, refused = harness.get_results("a")
    assert ("1|old" in shown, refused[:7]) == (True, "Refused")
    assert (project / "node_modules/x/index.js").read_text() == "old\n"


def test_without_a_sandbox_commands_and_the_check_need_approval(harness, project, no_sandbox):
    harness.script(a=[make_command_reply("touch made")], b=[])
    check = ["--check", f"{sys.executable} -V"]

    status, refusal = harness.compare("Go", *check)
    assert (status, harness.server.requests) == (2, [])
    assert "no sandbox" in refusal["error"]

    first, _ = harness.compare("Go", "--check", "mkdir x", "--allow", "run_command(mkdir *)")[1]["runs"]
    assert first["tool_calls"][0]["error"].startswith("Denied")
    assert (first["check_passed"], first["files_changed"], list(project.iterdir())) == (True, [], [])


def test_abandoned_copies_are_removed_and_active_ones_are_not(harness):
    harness.script(a=[make_write_reply("f.txt", "x")])
    write_files(harness.copies, {"abandoned/x/f": ""})

    with harness.run_comparison() as comparison:
        remove_abandoned_copies()
        assert comparison.candidates[0].environment.workspace.directory.exists()
    remove_abandoned_copies()

    assert list(harness.copies.iterdir()) == []


def test_a_mention_attaches_the_candidates_own_file(harness, project):
    write_files(project, {"a.txt": "original\n", ".env": "TOKEN=hush\n"})
    harness.script(a=[make_write_reply("a.txt", "rewritten\n")])
    with (
        harness.open_session() as session,
        closing(Comparison(session, resolve_candidates(session, harness.specs, 1))) as comparison,
    ):
        for prompt in ("Rewrite @a.txt", "Now look at @a.txt and @.env"):
            comparison.start(prompt)
            comparison.wait_for_candidates()
        assert not session.tool_environment.workspace.read_digests
    sent = str(harness.get_requests("a")[-1]["messages"][-3:])
    assert "1|rewritten" in sent and "Not attached: .env" in sent and "hush" not in sent


def test_a_comparison_leaves_no_lock_file(harness, home):
    harness.script(a=[make_write_reply("a.txt", "a\n")])
    counts = []
    for _ in range(2):
        with harness.run_comparison():
            pass
        counts.append(len(list((home / "omd/data/locks").iterdir())))
    assert counts[0] == counts[1]
