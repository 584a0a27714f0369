"""The deny rules in Claude Code's settings files are enforced in an untrusted project."""

import json
from contextlib import closing

import pytest

from tests.support.app_harness import make_session_options
from tests.support.loop_harness import make_command_call, make_read_call, make_write_call
from tests.support.model_server import Say
from tests.support.session_harness import SessionHarness, write_files
from workbench.agent.system_prompt import SUBAGENT_PROMPT
from workbench.compare.candidate_spec import resolve_candidates
from workbench.compare.comparison import Comparison
from workbench.core.actions import CommandAction, EditAction, FetchAction, InvokeAction, ReadAction
from workbench.session.session import Session
from workbench.tools.mcp.capabilities import format_tool_name

SETTINGS = ".claude/settings.json"


def format_settings(*deny):
    return json.dumps({"permissions": {"deny": deny}}, indent=2)


@pytest.fixture
def find_refused(project, server):
    """Return a function that lists the `calls` that a new session refuses. Each call is `tool argument`."""

    def find_refused_calls(calls, root=project):
        with SessionHarness(root, server) as harness:
            environment = harness.session.tool_environment

            def is_refused(call):
                tool, _, argument = call.partition(" ")
                location = environment.workspace.resolve_location(argument)
                name, action = {
                    "read": ("read_fragment", ReadAction("", None, location)),
                    "edit": ("write_file", EditAction(location, None, {})),
                    "run": ("run_command", CommandAction(argument, None)),
                    "get": ("http_request", FetchAction("GET", argument, None)),
                }.get(tool, (tool, InvokeAction("", None)))
                return environment.policy.evaluate_action(name, action).ruling == "refuse"

            return [call for call in calls if is_refused(call)]

    return find_refused_calls


@pytest.mark.parametrize(
    ("deny", "refused", "permitted"),
    [
        (["Read(./exports/**)"], ["read exports/a/b", "edit exports/new", "run ls exports"], ["read exports.md"]),
        (["Read(exports/**)"], ["read src/exports/a", "run cat exports/a.csv", "run grep -r x ."], ["run ls"]),
        (["Read(src/gen/**)"], ["read src/gen/a"], ["read lib/src/gen/a"]),
        (["Read(/exports/**)"], ["read exports/a"], ["read src/exports/a", "read /exports/a"]),
        (["Read(//opt/data/**)"], ["read /opt/data/a"], ["read opt/data/a"]),
        (["Read(~/notes/*.md)"], ["read ~/notes/a.md"], ["read notes/a.md", "read ~/notes/a.txt"]),
        (["Read(../sibling/**)"], ["read ../sibling/a"], ["read sibling/a"]),
        (["Read(*.{csv,txt})"], ["read a/b.csv", "read A.TXT"], ["read a.md"]),
        (["Read(/link/**)"], ["read link/a", "read exports/a"], ["read a"]),
        (["Read(*.csv)", "Read(!sample.csv)"], ["read a.csv"], ["read sample.csv", "edit a/sample.csv"]),
        (["Read(exports/**)", "Read(!exports/ok.md)"], ["read exports/a.csv"], ["read exports/ok.md"]),
        (["Read(!a.csv)", "Read(*.csv)", "Read(/b.md)", "Read(!b.md)"], ["read a.csv", "read b.md"], []),
        (["Read(*.csv)", "Edit(!a.csv)"], ["read a.csv"], []),
        (["Edit(*.lock)", "Write(/dist/**)"], ["edit a/uv.lock", "edit dist/a", "run echo > a.lock"], ["read a.lock"]),
        (["Bash(git push:*)"], ["run git push", "run ls && git push -f"], ["run git pushed", "run git pull"]),
        (["Bash(rm *)"], ["run timeout 5 nice rm a", "run ls | xargs rm", "run echo $(rm a)"], ["run rmdir a"]),
        (["Bash(ls*)", "Bash(make a:*:b)"], ["run lsof", "run make a:x:b"], ["run make a x"]),
        (["Bash(make [a]?)"], ["run make '[a]?'"], ["run make ab"]),
        (["Bash(rm -r $HOME)", "Bash(du ~*)"], ["run rm -r $HOME", "run du ~/a"], ["run rm -r a", "run du a"]),
        (["Bash(*)"], ["run ls"], ["read a"]),
        (["Read"], ["read a", "search_text", "edit a"], ["run ls"]),
        (["Edit", "WebFetch", "Agent"], ["edit a", "get http://a.test", "delegate"], ["read a"]),
        (["WebFetch(domain:A.test)"], ["get https://a.test:8443/x"], ["get https://b.test"]),
        (["WebFetch(domain:*.a.test)"], ["get https://x.a.test"], ["get https://xa.test"]),
        (["mcp__db"], ["mcp__db__query"], ["mcp__db2__query"]),
        (["mcp__db__drop", "mcp__fs__*"], ["mcp__db__drop", "mcp__fs__a"], ["mcp__db__drop_cache"]),
        (
            ["mcp__a_b__c", f"mcp__s__{'t' * 70}"],
            [format_tool_name("a.b", "c"), format_tool_name("s", "t" * 70)],
            ["mcp__s__t"],
        ),
        (["mcp__*"], ["mcp__db__query"], ["run ls"]),
        (["*"], ["mcp__db__query", "read a", "run ls"], []),
    ],
    ids=lambda value: value[0][:30] if value else "",
)
def test_rule_syntax(project, find_refused, deny, refused, permitted):
    write_files(project, {SETTINGS: format_settings(*deny), "exports/a.csv": ""})
    (project / "link").symlink_to("exports")
    assert find_refused(refused + permitted) == refused


def test_every_settings_file_applies_in_a_subdirectory(project, home, tmp_path, monkeypatch, find_refused):
    monkeypatch.setattr("workbench.config.claude_settings.MANAGED_DIRECTORY", tmp_path / "managed")
    write_files(tmp_path, {"managed/managed-settings.json": format_settings("Read(a)")})
    write_files(tmp_path, {"managed/managed-settings.d/10.json": format_settings("Read(b)")})
    write_files(home, {SETTINGS: format_settings("Read(c)", "Read(/d)")})
    write_files(project, {".git/HEAD": "", SETTINGS: format_settings("Read(/web/e)", "Read(./web/f/g)", "Read(h/i)")})
    write_files(project, {".claude/settings.local.json": format_settings("Read(j)", "Read(!c)")})
    write_files(project, {f"web/{SETTINGS}": format_settings("Read(/k)")})
    refused = [f"read {path}" for path in ("a", "b", "c", "~/.claude/d", "e", "f/g", "h/i", "../h/i", "j", "k")]
    assert find_refused([*refused, "read d", "read ../k"], project / "web") == refused


def test_claude_config_dir_is_read_and_protected(project, home, server, monkeypatch, find_refused):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(project / "config"))
    write_files(home, {SETTINGS: format_settings("Read(a)")})
    write_files(project, {"config/settings.json": format_settings("Read(b)"), "shared.json": "{}", ".claude/x": ""})
    (project / SETTINGS).symlink_to("../shared.json")
    assert find_refused(["read a", "read b"]) == ["read b"]
    with SessionHarness(project, server) as harness:
        environment = harness.session.tool_environment
        edits = [
            EditAction(environment.workspace.resolve_location(path), None, {})
            for path in ("config/settings.json", "shared.json", "c")
        ]
        assert [environment.policy.evaluate_action("write_file", edit).ruling for edit in edits] == [
            "ask",
            "ask",
            "allow",
        ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_with_a_bom_and_crlf_is_parsed(project, find_refused, encoding):
    write_files(project, {SETTINGS: format_settings("Read(a)").replace("\n", "\r\n").encode(encoding)})
    write_files(project, {".claude/settings.local.json": "\r\n"})
    assert find_refused(["read a", "read b"]) == ["read a"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n// comment\n"permissions": {"deny": [\n// "Read(b)",\n"Read(a)"]}', "invalid JSON at line 5"),
        ('{"permissions": {"deny": ["Read(a)",] "allow": ["Read(b)"]}}', "Expecting ',' delimiter"),
        ('{"permissions": {"deny": [1, "Read(a)"]}}', "it is not a string"),
        ('{"permissions": {"deny": "Read(a)", "deny": []}}', '"deny" occurs twice'),
        ('{"x": "\xfc", "permissions": {"deny": ["Read(a)"]}}'.encode("latin-1"), "not UTF-8"),
    ],
)
def test_malformed_settings_file_is_reported_and_its_deny_rules_hold(project, server, content, cause):
    write_files(project, {SETTINGS: content, ".claude/settings.local.json": format_settings("Read(c)")})
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls()
        assert [name for name in "abc" if harness.session.permissions.policy.denies_read(project / name)] == ["a", "c"]
    assert cause in harness.notices and str(project / SETTINGS) in harness.notices


def test_rules_that_cannot_be_enforced_are_reported_once(project, server):
    unsupported = ["Bash(run_in_background:true)", "Bash(curl * | sh)", "Agent(Plan)", "WebFetch(http://*)"]
    unsupported += ["Grep(a)", "Read(a", "Unknown", "mcp__db__query(table:a)", f"Read({'{a,b}' * 9})"]
    write_files(project, {SETTINGS: format_settings(*unsupported, "Read(b)")})
    with SessionHarness(project, server) as harness:
        assert harness.session.tool_environment.policy.should_hide_path(project / "b")
        harness.run_tool_calls()
        harness.run_tool_calls()
        lines = harness.notices.splitlines()
    assert [line.split("`")[1] for line in lines] == unsupported
    assert all(line.startswith(str(project / SETTINGS)) for line in lines)


@pytest.mark.parametrize("agent_kind", ["lead", "subagent", "candidate"])
def test_no_tool_sends_a_denied_file(project, server, agent_kind):
    def select_reply(request):
        if request["messages"][-1]["role"] == "tool":
            return Say("Done.")
        if agent_kind == "subagent" and SUBAGENT_PROMPT not in request["messages"][0]["content"]:
            return Say(calls=[("delegate", {"task": "try"})])
        searches = [("search_text", {"pattern": "row"}), ("find_files", {"pattern": "*"})]
        reads = [make_read_call(path) for path in ("exports/a.csv", "exports", ".", "unlistd.csv")]
        return Say(calls=[*reads, *searches, make_command_call("cat exports/*"), make_write_call("exports/b.csv", "x")])

    server.default = select_reply
    write_files(project, {"exports/a.csv": "classified row", "unlisted.csv": "", "public.md": "public row"})
    write_files(project, {SETTINGS: format_settings("Read(./exports/**)", "Read(/*.csv)")})
    with closing(
        Session(make_session_options(project, server, {"mode": "edits"}, is_interactive=False), print)
    ) as session:
        if agent_kind == "candidate":
            with closing(Comparison(session, resolve_candidates(session, ["openai/mock"], 1))) as comparison:
                comparison.start("go @exports/a.csv")
                comparison.wait_for_candidates()
        else:
            assert session.start_turn("go @exports/a.csv").result(60).reason == "end_turn"
    sent = json.dumps(server.requests)
    assert "public row" in sent and "rule `Read(./exports/**)` denies" in sent
    assert "classified" not in sent and "unlisted" not in sent
    assert not (project / "exports/b.csv").exists()
