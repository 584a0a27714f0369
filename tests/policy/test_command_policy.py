"""Whether a command asks, and where it runs."""

import sys

import pytest

from workbench.core.actions import CommandAction, EditAction, FetchAction, InvokeAction, RewriteFile
from workbench.core.approval import PermissionMode
from workbench.core.errors import ConfigError
from workbench.policy.rules import RuleSet
from workbench.workspace.workspace import Workspace

AUTO = PermissionMode.AUTO


def describe_decision(decision):
    """Return "refuse", or where the command runs, with a "?" if it asks first."""
    if decision.ruling == "refuse":
        return "refuse"
    confinement = {(True, True): "trial", (True, False): "live", (False, False): "outside"}
    return confinement[decision.sandboxed, decision.trial] + ("?" if decision.ruling == "ask" else "")


@pytest.fixture
def describe_modes(evaluate_command):
    """Return a function that describes a command's decisions in the modes plan, ask, edits and auto."""

    def describe(command, access="default", **options):
        decisions = (evaluate_command(command, access, mode=mode, **options) for mode in PermissionMode)
        return " ".join(map(describe_decision, decisions))

    return describe


@pytest.mark.parametrize(
    ("command", "access", "expected"),
    [
        ("ls", "default", "trial trial trial live"),
        ("python3 --version", "default", "trial trial trial live"),
        ("for a in *; do sed -i s/a/b/ $a; done", "default", "trial trial trial live"),
        ("grep -r K= .", "default", "trial trial trial live"),
        ("echo .env >> .gitignore", "default", "trial trial trial live"),
        ("cat .env", "default", "outside? outside? outside? outside?"),
        ("cat ../outside/f", "default", "outside? outside? outside? outside?"),
        ("rm -rf .git", "default", "trial trial trial outside?"),
        ("git push", "default", "trial outside? outside? outside?"),
        ("npm run dev", "live", "refuse live? live? live"),
        ("tail f", "live", "live live live live"),
        ("make", "outside", "refuse outside? outside? outside?"),
        ("ls", "outside", "refuse outside? outside? outside?"),
    ],
)
def test_modes_with_trials(repository, describe_modes, command, access, expected):
    assert describe_modes(command, access, trials=True) == expected


def test_without_trials_commands_ask(describe_modes):
    assert describe_modes("make", sandbox=True) == "refuse outside? outside? live"
    assert describe_modes("make") == "refuse outside? outside? outside?"
    assert describe_modes("ls") == "outside outside outside outside"


def test_only_plan_mode_is_offline(evaluate_command):
    decisions = [evaluate_command("make", mode=mode, trials=True) for mode in PermissionMode]
    assert [decision.offline for decision in decisions] == [True, False, False, False]


def test_a_secret_in_git_history_asks_because_the_sandbox_cannot_hide_it(leaky_repository, describe_modes):
    assert describe_modes("git show HEAD:.env; make", trials=True) == "trial? trial? trial? live?"


def test_allow_rules_run_a_command_outside_and_live_rules_inside_the_sandbox(describe_modes):
    for access in ("default", "live", "outside"):
        assert describe_modes("make", access, trials=True, allow=["run_command(make)"]).endswith(" outside" * 3)
    assert describe_modes("make", trials=True, allow=["run_command(make)"]).startswith("trial ")
    options = {"trials": True, "allow": ["live_command(make)"]}
    assert describe_modes("make", **options) == "trial trial trial live"
    assert describe_modes("make", "live", **options) == "refuse live live live"
    assert describe_modes("make", "outside", **options) == "refuse outside? outside? outside?"
    assert describe_modes("make", allow=["live_command"]) == "refuse outside? outside? outside?"


def test_deny_rules_hold_for_trials(describe_modes):
    assert describe_modes("ls; env make all", trials=True, deny=["run_command(make *)"]) == " ".join(["refuse"] * 4)
    too_long = "make " + "a" * 40_000
    assert describe_modes(too_long, trials=True, deny=["run_command(make *)"]) == "trial? trial? trial? live?"


def test_ask_rules_make_commands_ask_whatever_allows_them(describe_modes):
    assert describe_modes("ls", trials=True, ask=["run_command"]) == "trial? trial? trial? live?"
    options = {"trials": True, "ask": ["run_command(make deploy *)"]}
    assert describe_modes("ls && bash -c 'make deploy'", **options) == "trial? trial? trial? live?"
    assert describe_modes("make deploy", allow=["run_command"], **options) == "trial? outside? outside? outside?"
    assert describe_modes("make test", **options) == "trial trial trial live"


def test_ask_rules_cover_edits_hosts_and_tools(policy, project):
    ask_policy = policy(AUTO, allow=["*"], ask=["edit_file(*.sql)", "network(*.test)", "mcp__db__*"])
    locations = [Workspace(project).resolve_location(name) for name in ("a.sql", "a.py")]
    assert [decision.ruling for decision in ask_policy.evaluate_edits(locations)] == ["ask", "allow"]
    decisions = [
        ask_policy.evaluate_action("write_file", EditAction(locations[0], RewriteFile(""), {})),
        ask_policy.evaluate_action("http_request", FetchAction("GET", "https://a.test/", None)),
        ask_policy.evaluate_action("mcp__db__query", InvokeAction("query", None)),
        ask_policy.evaluate_connection("a.test", 443, is_trial=False),
    ]
    assert {(decision.ruling, decision.rules) for decision in decisions} == {("ask", ())}


@pytest.mark.parametrize(
    "rules", [{"ask": ["read_fragment(a)"]}, {"deny": ["live_command(a)"]}, {"ask": ["live_network"]}]
)
def test_a_rule_that_cannot_be_enforced_is_an_error(rules):
    with pytest.raises(ConfigError):
        RuleSet(**rules)


def test_auto_mode_asks_only_for_git_commands_that_undo_cannot_revert(repository, shell, policy):
    auto_policy = policy(AUTO, trials=True, can_observe_writes=lambda: True)
    shell("touch .gitmodules")
    unasked = ["add .gitmodules", "commit -m 'ignore .env'", "branch -d a", "branch Draft", "stash", "stash pop"]
    unasked += ["rebase main", "checkout -b a", "reset --hard", "clean -fdx"]
    asked = ["stash drop", "-C . stash clear", "branch -D a", "branch --delete --force a", "gc --prune=now", "push -f"]
    decisions = {
        arguments: auto_policy.evaluate_action("run_command", CommandAction(f"git {arguments}", None)).ruling
        for arguments in unasked + asked
    }
    assert decisions == dict.fromkeys(unasked, "allow") | dict.fromkeys(asked, "ask")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("rm -rf data", "live?"),
        ("cd data && rm sub/*", "live?"),
        ("rm -r plain", "live?"),
        ("git clean -fdx", "live?"),
        ("rm f missing", "live"),
        ("rm -rf node_modules sub/__pycache__", "live"),
    ],
)
def test_deleting_ignored_data_asks_where_writes_are_not_observed(
    repository, shell, evaluate_command, command, expected
):
    shell(
        "printf 'data\\n*.db\\nnode_modules\\n__pycache__\\n' >> .gitignore;"
        "mkdir -p data/sub node_modules sub/__pycache__;"
        "touch data/sub/b plain/a.db node_modules/a sub/__pycache__/a.pyc"
    )
    assert describe_decision(evaluate_command(command, mode=AUTO, sandbox=True)) == expected
    assert (
        describe_decision(evaluate_command(command, mode=AUTO, trials=True, can_observe_writes=lambda: True)) == "live"
    )


def test_connections_follow_network_rules(policy):
    allow = ["network(*.a.test)", "network(b.test:443)", "live_network(live.test)", "http_request(web.test)"]
    rule_policy = policy(allow=allow, deny=["network(no.a.test)", "http_request(never.a.test)", "http_request"])
    expected = {
        ("API.a.test.", 80): "allow allow",
        ("b.test", 443): "allow allow",
        ("b.test", 22): "ask ask",
        ("live.test", 443): "ask allow",
        ("web.test", 443): "ask ask",
        ("no.a.test", 443): "refuse refuse",
        ("never.a.test", 443): "refuse refuse",
    }
    assert {
        address: " ".join(rule_policy.evaluate_connection(*address, is_trial).ruling for is_trial in (True, False))
        for address in expected
    } == expected
    fetch = FetchAction("GET", "https://b.test/", None)
    assert policy(allow=allow).evaluate_action("http_request", fetch).ruling == "ask"


def build_commit_command(body, delimiter="'EOF'"):
    return f'git commit -m "$(cat <<{delimiter}\n{body}\nEOF\n)"'


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (build_commit_command("Subject\n\nThe body costs $5."), "allow"),
        (
            build_commit_command('Fix `f()` and $(touch m), it\'s "done"'),
            "ask" if sys.platform == "darwin" else "allow",
        ),
        (build_commit_command("Subject") + " && git log -1 --oneline", "allow"),
        (build_commit_command("Subject") + " && touch m", "ask"),
        (build_commit_command("$(touch m)", delimiter="EOF"), "ask"),
        (build_commit_command("a\nEOF\ntouch m\ncat <<'EOF'"), "ask"),
        (build_commit_command("a\nEOF)$(touch m"), "ask"),
        (build_commit_command("touch m").replace("-m ", "-m a # "), "ask"),
    ],
)
def test_a_rule_covers_a_quoted_here_document_argument(repository, evaluate_command, command, expected):
    assert evaluate_command(command, allow=["run_command(git commit *)"]).ruling == expected


def test_a_here_document_argument_is_checked_like_its_text(files, evaluate_command):
    assert "may hold secrets" in evaluate_command("cat \"$(cat <<'EOF'\n.env\nEOF\n)\"").reason
    script = "bash -c \"$(cat <<'EOF'\ngit push\nEOF\n)\""
    assert evaluate_command(script, deny=["run_command(git push *)"]).ruling == "refuse"
