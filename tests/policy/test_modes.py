import subprocess
import sys

import pytest

from workbench.core.actions import CommandAction, EditAction, FetchAction, InvokeAction, ReadAction, RewriteFile
from workbench.core.approval import PermissionMode
from workbench.policy.rules import RuleSet
from workbench.workspace.workspace import Workspace


@pytest.fixture
def read(project):
    return lambda path: ("read_lines", ReadAction(str(path), None, Workspace(project).resolve_location(str(path))))


@pytest.fixture
def edit(project):
    return lambda path: ("write_file", EditAction(Workspace(project).resolve_location(str(path)), RewriteFile(""), {}))


def make_command_call(command):
    return "run_command", CommandAction(command, None)


def make_fetch_call(url, method="GET"):
    return "http_request", FetchAction(method, url, None)


INVOKE = "mcp__db__query", InvokeAction("query", None)


def test_each_mode_gives_the_expected_decisions(files, policy, read, edit):
    table = [
        (read("f"), "allow allow allow allow"),
        (("list_skills", ReadAction("skills", None)), "allow allow allow allow"),
        (make_command_call("ls"), "allow allow allow allow"),
        (edit("f"), "refuse ask allow allow"),
        (make_command_call("touch m"), "refuse ask ask allow"),
        (make_command_call("echo $(ls)"), "refuse ask ask allow"),
        (read("../outside/f"), "ask ask ask ask"),
        (make_command_call("cat ../outside/f"), "ask ask ask ask"),
        (make_command_call("cat .env"), "ask ask ask ask"),
        (edit("../outside/f"), "refuse ask ask ask"),
        (make_fetch_call("http://localhost/"), "ask ask ask ask"),
        (make_fetch_call("http://localhost/", "POST"), "refuse ask ask ask"),
        (INVOKE, "refuse ask ask ask"),
    ]
    for call, outcomes in table:
        assert [
            policy(mode, sandbox=True).evaluate_action(*call).ruling for mode in PermissionMode
        ] == outcomes.split(), call


def test_auto_mode_sandboxes_what_no_rule_allows(files, evaluate_command):
    auto = {"mode": PermissionMode.AUTO, "sandbox": True}
    assert evaluate_command("touch m", **auto).sandboxed
    assert evaluate_command("grep -r K= .", **auto).sandboxed
    assert evaluate_command("python .agents/skills/a/run.py", **auto).sandboxed
    assert evaluate_command("ls", **auto).sandboxed
    assert not evaluate_command("touch m", allow=["run_command(touch *)"], **auto).sandboxed
    assert evaluate_command("touch m; make", allow=["run_command(touch *)"], **auto).sandboxed
    assert evaluate_command("touch m", mode=PermissionMode.AUTO).ruling == "ask"
    assert evaluate_command("""python -c 'print(open(".env").read())'""", **auto).ruling == "ask"


def test_no_rule_overrides_plan_mode(policy, edit):
    plan_policy = policy(PermissionMode.PLAN, allow=["*"], skip_permissions=True)
    assert {
        plan_policy.evaluate_action(*call).ruling for call in (edit("f"), make_command_call("touch m"), INVOKE)
    } == {"refuse"}


def test_skipping_permissions_neither_asks_nor_sandboxes(files, policy, read, edit):
    skip_policy = policy(PermissionMode.AUTO, sandbox=True, skip_permissions=True)
    decisions = [
        skip_policy.evaluate_action(*call)
        for call in (read(".env"), edit(".git/config"), make_command_call("touch m"), INVOKE)
    ]
    assert {(decision.ruling, decision.sandboxed) for decision in decisions} == {("allow", False)}


def test_mode_and_rules_can_change_between_calls(policy, edit):
    mutable_policy = policy()
    assert mutable_policy.evaluate_action(*edit("f")).ruling == "ask"
    mutable_policy.mode = PermissionMode.EDITS
    assert mutable_policy.evaluate_action(*edit("f")).ruling == "allow"
    mutable_policy.rules = RuleSet(deny=["edit_file"])
    assert mutable_policy.evaluate_action(*edit("f")).ruling == "refuse"


@pytest.mark.parametrize("path", [".omd/config.yaml", ".mcp.json", ".git/hooks/pre-commit", "a/.GIT/config", ".env"])
def test_the_agent_cannot_escalate_its_own_permissions(policy, edit, path):
    decision = policy(PermissionMode.AUTO, allow=["edit_file", "edit_file(**)"]).evaluate_action(*edit(path))
    assert (decision.ruling, decision.rules) == ("ask", ())


def test_links_to_and_from_protected_names_are_protected(shell, policy, edit):
    shell("mkdir .git conf; ln -s .git alias; ln -s conf .omd")
    for path in ("alias/config", ".omd/config.yaml", "conf/config.yaml"):
        assert policy(PermissionMode.EDITS).evaluate_action(*edit(path)).ruling == "ask", path


@pytest.mark.parametrize("path", ["../project2/f", "out/f", "dangling"])
def test_paths_are_resolved_before_they_count_as_inside(files, project, policy, read, edit, path):
    (project / "dangling").symlink_to("../nowhere")
    for call in (read(path), edit(path)):
        decision = policy(PermissionMode.EDITS, allow=["edit_file", "edit_file(**)"]).evaluate_action(*call)
        assert (decision.ruling, decision.private) == ("ask", True)
        assert policy(allow=decision.rules).evaluate_action(*call).ruling == "allow"


def test_no_rule_allows_reading_a_secret(files, policy, read):
    permissive_policy = policy(allow=["read_lines", "read_fragment(**)", "read_fragment(.env)"])
    for path in (".env", "link"):
        decision = permissive_policy.evaluate_action(*read(path))
        assert (decision.ruling, decision.rules, decision.private) == ("ask", (), True)
    assert permissive_policy.evaluate_action(*read(".env.example")).ruling == "allow"


def test_a_path_rule_covers_every_tool_of_its_kind(files, project, policy, read, edit):
    rule_policy = policy(
        allow=["edit_file(src/**)", "edit_file(~/notes)"], deny=["search_text(plain)", "edit_file(*.lock)"]
    )
    paths = ("src/a/b.py", "~/notes/a", "sub/src/b.py", "src/UV.LOCK", "plain/b.py")
    assert [rule_policy.evaluate_action(*edit(path)).ruling for path in paths] == [
        "allow",
        "allow",
        "ask",
        "refuse",
        "refuse",
    ]
    assert rule_policy.evaluate_action(*read("plain/b.py")).ruling == "refuse"
    assert [rule_policy.should_hide_path(project / name) for name in ("plain/b.py", ".env", "f")] == [True, True, False]


def test_private_directories_require_approval_except_for_reading_skills(project, shell, policy, read, edit):
    shell("mkdir -p data/skills ../skills; touch data/config.yaml")
    skills = [project / "data/skills", project.parent / "skills"]
    edits_policy = policy(
        PermissionMode.EDITS, private_directories=[project / "data"], get_readable_directories=lambda: skills
    )
    restricted_calls = [read("data/config.yaml"), edit("data/skills/a"), read("../skills/.env"), edit("../skills/a")]
    restricted_calls += [make_command_call("cat data/config.yaml"), make_command_call("grep -r a .")]
    assert {edits_policy.evaluate_action(*call).ruling for call in restricted_calls} == {"ask"}
    allowed_calls = [read("data/skills/a"), read("../skills/a"), make_command_call("cat ../skills/a")]
    assert {edits_policy.evaluate_action(*call).ruling for call in allowed_calls} == {"allow"}


def test_a_workspace_inside_the_data_directory_is_usable(project, policy, read, edit):
    edits_policy = policy(PermissionMode.EDITS, private_directories=[project.parent])
    assert [edits_policy.evaluate_action(*call).ruling for call in (read("f"), edit("f"), read("../db"))] == [
        "allow",
        "allow",
        "ask",
    ]


def test_requests_are_approved_by_host_and_port(policy):
    rules = policy().evaluate_action(*make_fetch_call("http://127.0.0.1:81/a")).rules
    rule_policy = policy(allow=[*rules, "http_request(*.a.test)"], deny=["http_request(no.a.test)"])
    expected = {
        "http://127.0.0.1:81/b": "allow",
        "http://127.0.0.1:82/b": "ask",
        "https://API.a.test/": "allow",
        "https://x.a.test@b.test/": "ask",
        "https://x.a.test.b.test/": "ask",
        "https://No.a.test./": "refuse",
        "https://b.test\\@x.a.test/": "refuse",
        "http://[::1/": "refuse",
    }
    assert {url: rule_policy.evaluate_action(*make_fetch_call(url)).ruling for url in expected} == expected


def test_an_opaque_tool_is_allowed_by_name(policy):
    for rules in (policy().evaluate_action(*INVOKE).rules, ["mcp__db__*"]):
        assert policy(allow=rules).evaluate_action(*INVOKE).ruling == "allow"


def test_importing_the_policy_does_not_load_tree_sitter():
    code = "import sys, workbench.policy.policy; assert 'tree_sitter' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
