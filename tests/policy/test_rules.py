import pytest

from workbench.core.errors import ConfigError
from workbench.policy.rules import RuleSet, parse_rule


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "tool's name"),
        ("pytest -q", "tool's name"),
        ("run_command(pytest *", "closing bracket"),
        ("run_command()", "empty brackets"),
        ("run_command(a && b)", "one command"),
        ("run_command(echo 'a)", "closed quotes"),
        ("Bash(ls)", "run_command"),
        ("http_request(example.com/api)", "no path"),
        ("edit_file(../x)", "within the workspace"),
        ("x" * 3000, "longer than"),
    ],
)
def test_an_invalid_rule_reports_the_cause(text, expected_error):
    with pytest.raises(ConfigError, match=expected_error):
        parse_rule(text)
    with pytest.raises(ConfigError):
        RuleSet(deny=[text])


def test_a_rule_set_copies_its_input_list():
    texts = ["edit_file"]
    rules = RuleSet(texts)
    texts.append("run_command")
    assert rules.allow == ("edit_file",)


@pytest.mark.parametrize(
    ("rule", "command", "expected"),
    [
        ("pytest *", "pytest", "allow"),
        ("pytest *", "pytest -k 'a or b' 2>&1 | tail -5; echo $?", "allow"),
        ("pytest *", "cd sub && 'pytest'  t.py::test[a]", "allow"),
        ("pytest *", "pytest2", "ask"),
        ("pytest *", "./pytest", "ask"),
        ("pytest *", "A=1 pytest", "ask"),
        ("pytest *", "pytest > log", "ask"),
        ("pytest *", "pytest $FLAGS", "ask"),
        ("pytest", "pytest -x", "ask"),
        ("npm run test:*", "npm run test:unit", "allow"),
        ("rm '*.pyc'", "rm a.pyc", "ask"),
        ("cat *", "cat out/f", "allow"),
        ("cp *", "cp f .git/hooks/pre-commit", "ask"),
        ("*", "for a in b; do touch $a; done", "allow"),
        ("*", "cat $(echo .env)", "ask"),
        ("*", "echo x > .mcp.json", "ask"),
        ("*", "cat > .omd/config.yaml <<EOF\nx\nEOF", "ask"),
    ],
)
def test_a_command_rule_covers_whole_words_of_one_command(files, evaluate_command, rule, command, expected):
    assert evaluate_command(command, allow=[f"run_command({rule})"]).ruling == expected


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "ls && git push origin",
        "ls\n\\git push",
        "/usr/bin/git push",
        "git -C . push",
        "A=1 timeout 5 git 'push'",
        "echo $(git push)",
        "if true; then git push; fi",
        "bash -c 'ls; git push'",
        "git push #" + "x" * 40_000,
    ],
    ids=lambda command: command[:30],
)
def test_deny_overrides_allow_and_skipped_permissions(evaluate_command, command):
    decision = evaluate_command(command, allow=["run_command"], deny=["run_command(git push *)"], skip_permissions=True)
    assert decision.ruling == "refuse"


def test_a_denied_command_is_allowed_as_an_argument_of_echo(evaluate_command):
    assert evaluate_command("echo git push", deny=["run_command(git push *)"]).ruling == "allow"


def test_path_rules_deny_commands_too(files, evaluate_command):
    deny = ["read_fragment(plain/**)", "edit_file(sub/**)"]
    for command in ("cat plain/b.py", "grep -r a plain", "cp plain/b.py x", "echo x > sub/a.py"):
        assert evaluate_command(command, deny=deny).ruling == "refuse", command
    assert evaluate_command("pytest sub/a.py", deny=deny).ruling == "ask"


@pytest.mark.parametrize(
    ("command", "patterns"),
    [
        ("pytest -q tests", ["pytest *"]),
        ("ruff check . && git commit -m 'a b' | cat", ["ruff *", "git commit *"]),
        ("npm run build -- -w", ["npm run build *"]),
        ("uv run pytest -x", ["uv run pytest *"]),
        ("python3 -m pytest -x", ["python3 -m pytest *"]),
        ("python manage.py test", ["python manage.py *"]),
        ("CI=1 make test", ["CI=1 make test *"]),
        ("git push origin main", ["git push origin main"]),
        ("git -c a=b log", ["git -c a=b log"]),
        ("rm -r *.tmp", ["rm -r '*.tmp'"]),
        ("sort -o m f", ["sort -o m f"]),
        ("bash -c 'touch m'", ["bash -c 'touch m'"]),
        ("uv run python -c 1", ["uv run python -c 1"]),
        ("/usr/bin/env touch m", ["/usr/bin/env touch m"]),
        ("cat out/f", ["cat out/f"]),
        ("bash", []),
        ("cat f | python3 -", []),
        ("pytest > log", []),
        ("pytest; cat .env", []),
        ("touch .git/config", []),
    ],
)
def test_suggested_rules_are_minimal_and_allow_the_command(files, evaluate_command, command, patterns):
    decision = evaluate_command(command)
    assert (decision.ruling, decision.rules) == ("ask", tuple(f"run_command({pattern})" for pattern in patterns))
    assert evaluate_command(command, allow=decision.rules).ruling == ("allow" if patterns else "ask")


@pytest.mark.parametrize("name", ["log", "fetch"])
def test_a_suggested_rule_allows_only_its_own_subcommand(repository, shell, evaluate_command, name):
    shell("git config core.pager less")  # without a program in its settings, `git log` never asks
    rules = evaluate_command(f"git {name} -3").rules
    assert rules == (f"run_command(git {name} *)",)
    assert evaluate_command(f"git {name} -9").ruling == "ask"
    outcomes = [
        evaluate_command(command, allow=rules).ruling for command in (f"git {name} -9", f"git {name}s", "git push")
    ]
    assert outcomes == ["allow", "ask", "ask"]
