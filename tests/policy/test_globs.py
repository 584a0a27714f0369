"""Rules, find_files and search_text read a glob in the same way."""

import pytest

from tests.support.session_harness import SessionHarness, write_files
from tests.support.settings import write_settings
from workbench.config.loader import load_settings
from workbench.core.actions import EditAction, ReadAction
from workbench.core.errors import ConfigError
from workbench.policy.rules import RuleSet, parse_rule
from workbench.system.globs import filter_paths
from workbench.workspace.workspace import Workspace

PATHS = [
    *("a.csv", "b.txt", "c.md", "d1.md", "{a,b}.md", "x,y.md", "sub/e.csv", "sub/deep/f.txt"),
    *("app/[id]/page.tsx", "app/i/page.tsx", "app/[id]/page.jsx", "{{name}}/g.py"),
]


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.{csv,txt}", ["a.csv", "b.txt", "sub/e.csv", "sub/deep/f.txt"]),
        ("./*.{csv,txt}", ["a.csv", "b.txt"]),
        ("{sub/**/*.{csv,txt},c.md}", ["c.md", "sub/e.csv", "sub/deep/f.txt"]),
        ("d{,1}.md", ["d1.md"]),
        ("{a,b}.md", ["{a,b}.md"]),
        (r"\{a,b\}.*", ["{a,b}.md"]),
        (r"{x\,y,c}.md", ["c.md", "x,y.md"]),
        ("[{c]*.md", ["c.md", "{a,b}.md"]),
        ("{{name}}/**", ["{{name}}/g.py"]),
        ("[a-b].*", ["a.csv", "b.txt"]),
        ("./[^a-b].*", ["c.md"]),
        ("d[[:digit:]].md", ["d1.md"]),
        ("app/[id]/*.[t]sx", ["app/[id]/page.tsx", "app/i/page.tsx"]),
        (r"app/\[id\]/**", ["app/[id]/page.tsx", "app/[id]/page.jsx"]),
        ("deep/", ["sub/deep/f.txt"]),
        ("sub/**/", ["sub/e.csv", "sub/deep/f.txt"]),
        ("sub/**/?.txt", ["sub/deep/f.txt"]),
    ],
)
def test_rules_and_searches_select_the_same_files(project, policy, glob, expected):
    deny_policy = policy(deny=[f"read_fragment({glob})"])
    assert [path for path in PATHS if deny_policy.should_hide_path(project / path)] == expected
    assert filter_paths(glob, PATHS) == expected


def test_a_rule_with_braces_applies_in_a_session(project, server):
    write_files(project, {"a.csv": "classified", "sub/b.txt": "classified", "c.md": "public"})
    write_settings('permissions: {deny: ["read_fragment(*.{csv,txt})"]}')
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls([("read_fragment", {"path": "a.csv"}), ("search_text", {"pattern": "."})])
        assert "classified" not in harness.last_request and "c.md:1|public" in harness.last_request


def test_rule_with_braces_matches_the_same_paths_in_a_subdirectory(project, policy):
    write_files(project, {".git/HEAD": "", ".omd/config.yaml": 'permissions: {deny: ["read_fragment({sub/a,b})"]}'})
    deny_policy = policy(deny=load_settings(project / "sub").permissions.deny)
    assert [deny_policy.should_hide_path(project / path) for path in ("sub/a", "sub/x/b", "sub/sub/a")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(("name", "other"), [("{a,b}", "a"), ("[ab]", "a"), ("a*", "ab"), ("a b?", "a bc")])
def test_a_suggested_rule_covers_only_the_literal_path(project, policy, name, other):
    def evaluate_access(directory, action_type, allow=()):
        location = Workspace(project).resolve_location(f"../{directory}/f")
        action = ReadAction("", None, location) if action_type is ReadAction else EditAction(location, None, {})
        return policy(allow=allow).evaluate_action(
            "read_fragment" if action_type is ReadAction else "edit_file", action
        )

    for action_type in (ReadAction, EditAction):
        rules = evaluate_access(name, action_type).rules
        assert [evaluate_access(directory, action_type, rules).ruling for directory in (name, other)] == [
            "allow",
            "ask",
        ]


@pytest.mark.parametrize(
    ("glob", "cause"), [("{a,b}" * 40, "200 alternatives"), ("exports\\", "backslash"), ("{~/a,b}", "absolute path")]
)
def test_invalid_glob_is_rejected(glob, cause):
    with pytest.raises(ConfigError, match=cause):
        RuleSet(deny=[f"read_fragment({glob})"])


def test_no_rule_takes_exponential_time(project):
    assert not parse_rule(f"read_fragment({'*a' * 30}b)").matches_path("read", project / ("a" * 250), project)
