import os
import shutil

import pytest

from workbench.core.approval import PermissionMode
from workbench.policy.commands import filesystem_probe

READ_ONLY_COMMANDS = r"""
ls && wc -l f 2>&1
ls "a;b"
ls -la sub/ >/dev/null 2>&1; pwd
ls -a .env
cat f sub/*.py .env.example | sort -u | uniq -c | head -n 5
head -20 f; tail -n +2 f
sed -n '1,20p;30,$p' f
sed -n '/^def a/,/^$/p' f | sed 's/[0-9]*//g'
nl -ba f | cut -d: -f1 | tr a-z A-Z
grep -rn "a\|b$" . --include=*.py
grep -r K= . --exclude=.env
grep -rn -e a -A3 plain
cat f | grep -v .env
find . -name '*.py' -not -path './.git/*' \( -type f -o -type l \) -maxdepth 2
diff -u f sub/a.py || echo "differ: $?"
stat f; file f; tree -L 2; which python; command -v make; du -sh .
cd sub && cat ../f && ls
wc -l < f # a comment
test -f f && printf '%s\n' yes
jq -r '.scripts | keys[]' f
[ -f f ] && date +%F; id -u; hostname; df -h .; seq 3
grep -rn a . --include=*.{py,md} --exclude-dir={.venv,.git} --context=2
awk 'NR>=1 && NR<=20' f | awk -F: '{print NR, $1}'
xxd -l 16 f; od -c f; shasum -a 256 f
"""
MUTATING_COMMANDS = r"""
git status && touch m
git status; touch m
git status & touch m
git status | touch m
echo $(touch m)
echo `touch m`
echo "a$(touch m)"
echo x > m
echo x >& m
echo <(touch m)
echo "open
echo ${PATH:=.}
echo {PATH}>/dev/null
find . -delete
find . -fprint m
sort -o m f
sort -uom f
sort --out=m f
sort >/dev/null -o m f
sort {-o,m} f
uniq f m
git diff --output=m
git log --grep --output=m
git branch m
git -c core.pager=m log
env touch m
PATH=. ls
./ls
sed -i s/a/b/ f
sed -n 'w m' f
sed 's/a/b/e' f
sed 'w m' -e p
rg --pre=touch a
tree -o m
printf %n PATH
cd out && ls
xxd -l 1 f m
date 01010000
hostname m
awk '{print > "m"}' f
awk 'BEGIN {system("touch m")}'
[ -v 'a[$(touch m)]' ]
[ -f f ] > m
[[ -f f ]]
git config user.name m
git config --global --get user.name --unset
git symbolic-ref HEAD refs/heads/m
"""
SECRET_READING_COMMANDS = r"""
cat .env
cat .ENV
cat .e*
cat .[e]n?
cat '.e'"n"\v
cat link
cat {f,.env}
cat .e{n,x}v
cat l*
cat --show-all link
cd sub && cat deep
false && cd sub; cat link
cat < .env
< .env cat
cat 2>/dev/null .env
cat ~/.ssh/id_rsa
grep K= .env
grep -e K= -- .env
grep -r K= .
grep -r K=
grep -r --context 3 K=
grep -R K= sub
grep -r K= . --include='.e*'
grep -r K= . --exclude=.env --include='*'
grep -d recurse K= .
diff -rN . plain
diff sub plain
find . -type f -exec cat {} +
"""
READER_RULES = [f"run_command({name} *)" for name in ("cat", "grep", "rg", "diff", "find")]


def split_lines(text):
    return text.strip().split("\n")


def test_common_read_only_commands_are_allowed(files, evaluate_command):
    for command in [*split_lines(READ_ONLY_COMMANDS), "ls \\\n  -l\npwd\n"]:
        decision = evaluate_command(command, mode=PermissionMode.PLAN)
        assert (decision.ruling, decision.read_only) == ("allow", True), (command, decision.reason)


def test_commands_with_possible_side_effects_require_approval(files, evaluate_command):
    multiline_commands = [
        "git status\ntouch m",
        "ls\n\\touch m",
        "sort -\\\no m f",
        "ls\rtouch m",
        'echo "$\\\n(touch m)"',
    ]
    for command in split_lines(MUTATING_COMMANDS) + multiline_commands:
        decision = evaluate_command(command, allow=["run_command(git status)", "run_command(echo *)"])
        assert (decision.ruling, decision.read_only) == ("ask", False), command
        assert decision.marks and decision.reason.endswith("."), command


def test_reading_a_secret_requires_approval_despite_allow_rules(files, evaluate_command):
    for command in split_lines(SECRET_READING_COMMANDS):
        decision = evaluate_command(command, allow=READER_RULES)
        assert (decision.ruling, decision.rules, decision.private) == ("ask", (), True), command
        assert "secrets" in decision.reason, command


def test_paths_outside_the_workspace_require_approval(files, evaluate_command):
    for command in ("cat out/f", "ls ..", "echo ../*", "cd .. && ls", "find /", "cat /proc/self/cwd/f", "ls .*/"):
        decision = evaluate_command(command)
        assert (decision.ruling, decision.read_only) == ("ask", True), command


@pytest.mark.skipif(not shutil.which("rg"), reason="needs ripgrep")
def test_rg_requires_approval_only_if_its_filters_include_a_secret(files, project, evaluate_command):
    for command in ("rg K=", "rg -n -g '*.py' --hidden K= .", "rg --files --hidden", "ls | rg --hidden K"):
        assert evaluate_command(command).ruling == "allow", command
    for command in ("rg --hidden K=", "rg -uu K=", "rg -g '*' K=", "rg -g='*' K=", "ls | rg -uu K </dev/null"):
        assert evaluate_command(command, allow=READER_RULES).ruling == "ask", command
    (project / ".ignore").write_text("!.env\n")
    assert evaluate_command("rg K=").ruling == "ask"


def test_a_glob_that_expands_to_a_flag_or_pattern_is_not_read_only(files, project, evaluate_command):
    (project / "plain/-om").touch()
    assert not evaluate_command("cd plain && sort *").read_only
    assert not evaluate_command("grep s* f").read_only


def test_a_workspace_program_that_shadows_ls_requires_approval(shell, evaluate_command, monkeypatch):
    shell("mkdir bin; touch bin/ls; chmod +x bin/ls")
    monkeypatch.setenv("PATH", f"bin{os.pathsep}{os.environ['PATH']}")
    assert evaluate_command("ls").ruling == "ask"


def test_cd_is_not_followed_through_cdpath(files, evaluate_command, monkeypatch):
    monkeypatch.setenv("CDPATH", "/")
    assert [evaluate_command(command).ruling for command in ("cd sub && ls", "cd ./sub && ls")] == ["ask", "allow"]


@pytest.mark.parametrize(
    ("command", "marked"),
    [
        ("echo 'é😀' && touch m | wc", ["touch m"]),
        ("echo 😀 $(ls) é", ["$(ls)"]),
        ("find é -delete; echo x > m", ["-delete", "> m"]),
        ("cat é .env", [".env"]),
    ],
)
def test_spans_cover_the_responsible_characters(evaluate_command, command, marked):
    assert [command[start:end] for start, end in evaluate_command(command).marks] == marked


def test_a_long_message_is_not_taken_for_a_path(evaluate_command):
    assert evaluate_command(f"git commit -m '{'é' * 400}'", allow=["run_command(git commit *)"]).ruling == "allow"


def test_exceeding_analysis_limits_requires_approval(files, evaluate_command, monkeypatch):
    for command in (
        "echo " + "a" * 40_000,
        "ls;" * 201,
        "(" * 5000 + "ls" + ")" * 5000,
        "cat <<a " * 500,
        "a|" * 15_000,
        "[)" * 15_000,
    ):
        assert evaluate_command(command, mode=PermissionMode.AUTO, sandbox=True, allow=["run_command"]).ruling == "ask"
    monkeypatch.setattr(filesystem_probe, "MAX_ENTRIES", 0)
    assert evaluate_command("grep -r a plain").ruling == "ask"
    assert evaluate_command("rm plain/*", mode=PermissionMode.PLAN).ruling == "refuse"


def test_a_protected_directory_may_be_named_in_an_exclusion(evaluate_command):
    for command in ("ruff check --exclude .git", "pytest --ignore=.git", "find . -path ./.git -prune -o -delete"):
        assert evaluate_command(command, mode=PermissionMode.AUTO, sandbox=True).sandboxed, command
    for command in ("cp -- --exclude .git", "find . -name .git -prune -exec rm -r {} +", "x --exclude a .git"):
        assert evaluate_command(command, mode=PermissionMode.AUTO, sandbox=True).ruling == "ask", command


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("find . -name '*.py' -exec grep -n a {} +", "allow"),
        ("find plain -type f -exec wc -l {} \\; | sort", "allow"),
        ("find . -path ./sub -prune -o -name f -exec cat '{}' +", "allow"),
        ("find . -type f -exec cat {} +", "ask"),
        ("find sub -name deep -exec cat {} +", "ask"),
        ("find . -name sub -exec grep -R K {} +", "ask"),
        ("find . -name f -exec cat .env {} +", "ask"),
        ("find . -name f -exec cat {}/../.env {} \\;", "ask"),
        ("find . -name f -exec grep a \\; -delete -exec cat {} +", "ask"),
        ("find . -name f -delete -exec cat {} +", "ask"),
        ("find . -name f -exec rm {} +", "ask"),
        ("find . -name f -exec grep -f {} +", "ask"),
        ("find . -mmin +1 -exec cat {} +", "ask"),
        ("find out/ -exec cat {} +", "ask"),
    ],
)
def test_find_exec_files_are_evaluated_as_explicit_arguments(files, evaluate_command, project, command, expected):
    assert evaluate_command(command).ruling == expected
    assert (project / "f").exists()
