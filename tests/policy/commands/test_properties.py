import random
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.policy.commands.parser import parse_command
from workbench.policy.commands.readonly_programs import READONLY_GIT_COMMANDS, READONLY_PROGRAMS

PROGRAM_SPECS = READONLY_PROGRAMS | {f"git {name}": spec for name, spec in READONLY_GIT_COMMANDS.items()}
WEIGHTED_PROGRAMS = [name for name in PROGRAM_SPECS if name != "sleep"] + [
    "grep",
    "rg",
    "git diff",
    "git show",
    "git log",
] * 6
OPERANDS = """. . f f K K sub plain sub/a.py .env link deep .e* * */* .* ../f out/f -- - 1 p 1,2p wm HEAD HEAD~1
HEAD~2.. HEAD:.env HEAD:f '*' m -o -om -i --output=m --pre=touch -delete -p -r <f <link >m >/dev/null 2>&1
$(>m) {f,link} {f,.env} ] NR==1 user.name"""
VALUES = ["1", "K", "f", "'*'"]
SEPARATORS = [" | ", " && ", " || ", "; ", "\n", "\n\\", " & ", "; cd sub; ", " && cd sub && "]
SHELL_FRAGMENTS = st.sampled_from(
    [*"'\"\\\n\t $`(){}[]<>|&;#*?~=!,-/.:\0\r\ud800é", "\\\n", "<<", "$(", "..", "a", "2", "cat ", "cd ", "git ", "if "]
)


def generate_flag(rng, spec):
    entry = rng.choice(spec.flags.split() or ["-x"])
    name = entry.rstrip("=?")
    flag = name if name.startswith("--") else "-" + rng.choice(name[1:]).replace("#", "2")
    return f"{flag} {rng.choice(VALUES)}" if entry.endswith("=") else flag


def generate_simple_command(rng):
    name = rng.choice(WEIGHTED_PROGRAMS)
    arguments = [generate_flag(rng, PROGRAM_SPECS[name]) for _ in range(rng.randrange(3))]
    arguments += rng.choices(OPERANDS.split(), k=rng.randrange(3))
    if rng.random() < 0.2:
        rng.shuffle(arguments)
    return " ".join([name, *arguments])


def generate_command_line(rng):
    return generate_simple_command(rng) + (
        rng.choice(SEPARATORS) + generate_simple_command(rng) if rng.random() < 0.3 else ""
    )


def read_directory_tree(directory):
    """Read every file under `directory` except git's index, which git may refresh during a read-only command."""
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*") if path.name != "index"}


def test_allowed_commands_modify_nothing_and_print_no_secret(leaky_repository, project, shell, evaluate_command):
    rng, before, allowed_count = random.Random(1), read_directory_tree(project.parent), 0
    for _ in range(500):
        command = generate_command_line(rng)
        if (decision := evaluate_command(command)).read_only:
            output = shell(command, check=False)
            assert read_directory_tree(project.parent) == before, command
            assert decision.ruling == "ask" or ("fake-123" not in output and "outside-456" not in output), command
            allowed_count += decision.ruling == "allow"
    assert allowed_count > 100


@settings(max_examples=400)
@given(st.lists(SHELL_FRAGMENTS, max_size=25).map("".join), st.sampled_from([1, 1, 1, 300]))
def test_arbitrary_input_gets_a_decision(evaluate_command, text, repeats):
    command = text * repeats
    decision = evaluate_command(command, deny=["run_command(rm *)", "read_fragment(x)"])
    assert all(0 <= start < end <= len(command) for start, end in decision.marks)
    assert decision.ruling == "allow" or decision.reason.encode()


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"ab '\"\\\n\t#$=~!{},é", "\\\n", "'a b'", '"a\\"b"', "\\ "]), max_size=8).map("".join)
)
def test_word_splitting_matches_bash(project, text):
    command = f"printf '%s\\0' x {text}"
    commands, findings = parse_command(command)
    if len(commands) == 1 and not findings:
        printed = subprocess.run(["bash", "-c", command], cwd=project, capture_output=True, check=True).stdout.decode()
        assert printed.split("\0")[:-1] == commands[0].argv[2:]
