"""Other agents' allow and ask rules, modes, directories and variables, and the consent that they need."""

import json

import pytest

from tests.support.loop_harness import make_command_call, make_read_call
from tests.support.session_harness import SessionHarness, write_files
from tests.support.settings import write_settings
from workbench.config.consent import Consent
from workbench.config.imported_rules import collect_rules, load_imported_rules
from workbench.config.loader import load_settings
from workbench.config.trust import is_trusted, revoke_trust, trust_project
from workbench.core.actions import CommandAction, EditAction, FetchAction, InvokeAction, ReadAction
from workbench.policy.policy import PermissionPolicy
from workbench.policy.rules import RuleSet
from workbench.session.setup.trust_review import read_trust_review
from workbench.session.setup_survey import survey_setup
from workbench.workspace.sandbox.spec import SandboxStatus
from workbench.workspace.workspace import Workspace

SETTINGS = ".claude/settings.json"
NO_SANDBOX = SandboxStatus(False, "")


def write_permissions(directory, env={}, **permissions):  # noqa: B006
    write_files(directory, {SETTINGS: json.dumps({"permissions": permissions, "env": env})})


def create_policy(root, sandbox=NO_SANDBOX):
    imported = load_imported_rules(root)
    rules = RuleSet(**{f"imported_{kind}": collect_rules(imported, kind) for kind in ("allow", "ask", "deny")})
    return PermissionPolicy(Workspace(root), rules=rules, get_sandbox_status=lambda: sandbox)


def evaluate_call(root, call):
    """Return the ruling on `call`, which is `tool argument`, in ask mode without a sandbox."""
    policy = create_policy(root)
    tool, _, argument = call.partition(" ")
    location = policy.workspace.resolve_location(argument)
    name, action = {
        "read": ("read_fragment", ReadAction("", None, location)),
        "edit": ("write_file", EditAction(location, None, {})),
        "run": ("run_command", CommandAction(argument, None)),
        **{method: ("http_request", FetchAction(method, argument, None)) for method in ("GET", "POST")},
    }.get(tool, (tool, InvokeAction("", None)))
    return policy.evaluate_action(name, action).ruling


@pytest.mark.parametrize(
    ("rules", "allowed", "asking"),
    [
        (["Bash(npm test:*)"], ["run npm test", "run npm test -- a"], ["run npm tests", "run npm test && npm i"]),
        (["Edit(src/**)", "Edit(/a.md)"], ["edit src/a/b", "edit a.md"], ["edit lib/src/a", "edit b/a.md"]),
        (["Edit(link/**)", "Write(b)", "Edit"], ["edit a"], ["edit link/a", f"edit {SETTINGS}", "edit .env"]),
        (["Read"], ["read ../a"], ["edit a", "read .env"]),
        (["WebFetch(domain:a.test)"], ["GET https://a.test/x"], ["POST https://a.test/x", "GET https://b.test"]),
        (["WebFetch"], ["GET https://b.test"], ["POST https://b.test"]),
        (["mcp__db", "mcp__fs__read", "mcp__*", "*"], ["mcp__db__a", "mcp__fs__read"], ["mcp__fs__write", "edit a"]),
    ],
)
def test_allow_rules_apply_only_after_trust(project, home, rules, allowed, asking):
    write_permissions(project, allow=rules)
    (project / "link").symlink_to(home)
    assert {evaluate_call(project, call) for call in allowed} == {"ask"}
    read_trust_review(project).grant_all()
    assert [call for call in allowed + asking if evaluate_call(project, call) == "allow"] == allowed


@pytest.mark.parametrize("supports_trials", [True, False])
def test_an_allow_rule_never_leaves_the_sandbox(project, supports_trials):
    write_permissions(project, allow=["Bash(make *)"])
    read_trust_review(project).grant_all()
    policy = create_policy(project, SandboxStatus(True, "", supports_trials=supports_trials))
    live, outside = (
        policy.evaluate_action("run_command", CommandAction("make all", None, access)) for access in ("live", "outside")
    )
    assert (live.ruling, live.sandboxed, outside.ruling) == ("allow", True, "ask")


def test_ask_rules_and_codex_rules(project):
    write_permissions(project, ask=["Bash(git log:*)", "Read(notes/**)"])
    codex_rules = """
VERBS = ["build", "test"]
prefix_rule(pattern=["make", VERBS])
prefix_rule(pattern=["git", "diff"], decision="prompt", justification="x")
prefix_rule(pattern=["git", ["status", "show"]], decision="forbidden")
prefix_rule(pattern=[open("x")])
"""
    files = {".codex/rules/a.rules": codex_rules.replace("\n", "\r\n").encode("utf-8-sig"), ".codex/rules/b.rules": "("}
    write_files(project, files | {"notes/a": ""})
    calls = ["run git log", "read notes/a", "run cat notes/a", "run git diff", "run git show a", "run make test"]
    assert [evaluate_call(project, call) for call in calls] == ["ask", "ask", "ask", "ask", "refuse", "ask"]
    read_trust_review(project).grant_all()
    assert evaluate_call(project, "run make test") == "allow"
    problems = [item.problem for item in survey_setup(project) if item.problem]
    assert problems == ["it has a value that is not a string or a list", "invalid syntax at line 1"]


def test_project_trust_is_per_entry_and_home_confirmation_is_permanent(project, home):
    def list_waiting():
        return [item.name for item in survey_setup(project) if Consent(project).get_state(item) == "waiting"]

    write_settings("mode: auto", project)
    trust_project(project)  # all that the previous release stored
    write_permissions(project, allow=["Bash(a)"])
    write_permissions(home, allow=["Bash(b)"])
    assert is_trusted(project) and list_waiting() == ["Bash(a)", "Bash(b)"]
    read_trust_review(project).grant_home()
    assert list_waiting() == ["Bash(a)"]
    read_trust_review(project).grant_all()
    write_permissions(project, allow=["Bash(a)", "Bash(c)"])
    write_permissions(home, allow=["Bash(d)"])
    assert list_waiting() == ["Bash(c)"]
    revoke_trust(project)
    assert list_waiting() == ["Bash(a)", "Bash(c)"]


@pytest.mark.parametrize(
    ("own_mode", "name", "untrusted", "trusted"),
    [
        ("ask", "acceptEdits", "ask", "edits"),
        ("auto", "plan", "plan", "plan"),
        ("ask", "bypassPermissions", "ask", "ask"),
    ],
)
def test_default_mode_only_tightens_without_trust(project, own_mode, name, untrusted, trusted):
    write_settings(f"mode: {own_mode}")
    write_permissions(project, defaultMode=name)
    assert load_settings(project).mode == untrusted
    read_trust_review(project).grant_all()
    assert load_settings(project).mode == trusted


def test_directories_variables_and_outside_imports_wait_for_trust(project, home, server):
    variables = {"GREETING": "hello-there", "ANTHROPIC_AUTH_TOKEN": "login-value"}
    write_permissions(project, variables, additionalDirectories=["../shared", "~"])
    write_files(project.parent, {"shared/a.txt": "shared-text", "outside.md": "outside-text"})
    write_files(project, {"CLAUDE.md": "See @../outside.md"})
    expected_texts = ("hello-there", "shared-text", "outside-text")
    for is_granted in (False, True):
        with SessionHarness(project, server) as harness:
            assert (
                harness.session.tool_environment.workspace.extra_directories == [project.parent / "shared"] * is_granted
            )
            reads = [make_read_call("../shared/a.txt")] * is_granted
            harness.run_tool_calls([make_command_call("echo $GREETING $ANTHROPIC_AUTH_TOKEN"), *reads])
        assert [text in harness.last_request for text in expected_texts] == [is_granted] * 3
        assert "login-value" not in harness.last_request
        read_trust_review(project).grant_all()


def test_a_relocated_codex_login_is_secret(project, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(project / "codex"))
    assert [evaluate_call(project, f"read codex/{name}") for name in ("auth.json", "a.json")] == ["ask", "allow"]
