"""The scripted conversations: a model reads, searches, edits and tests modules of Python's standard library."""

import random
import shutil
import sysconfig
from pathlib import Path
from typing import NamedTuple

STEP_WEIGHTS = {"read": 40, "search": 15, "edit": 25, "test": 20}
# Minutes between one answer and the next prompt: mostly short, with a few interruptions and one break.
WORKDAY_PAUSES = (2, 1, 7, 3, 1, 12, 2, 45, 1, 3, 8, 2, 75, 3)
OLD_EDIT_PROBABILITY = 0.25  # that an edit depends on a read from any turn, and not on one of the latest three
LOOKUP_PROBABILITY = 0.05  # that any other step depends on a read from any turn


class Scenario(NamedTuple):
    round_count: int
    turn_count: int
    pauses_min: tuple[int, ...]


SCENARIOS = {
    "10 rounds": Scenario(10, 2, WORKDAY_PAUSES),
    "150 rounds": Scenario(150, 15, WORKDAY_PAUSES),
    "150 rounds, no pause": Scenario(150, 15, (0,) * 14),
}


class Step(NamedTuple):
    command: str
    dependency: str | None = None  # an earlier command whose output the model must have in its context


class Turn(NamedTuple):
    pause_s: int
    prompt: str
    steps: list[Step]


def create_workload(scenario: Scenario, project: Path, seed: int) -> list[Turn]:
    """Write the files that the commands need into `project`, and return the turns."""
    rng = random.Random(seed)
    modules = [path for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")) if path.stat().st_size > 25_000]
    for directory in ("src", "logs", "patches"):
        (project / directory).mkdir()
    for module in modules:
        shutil.copyfile(module, project / "src" / module.name)
    reads: list[str] = []
    steps = [_create_step(rng, project, rng.choice(modules), number, reads) for number in range(scenario.round_count)]
    turn_length = scenario.round_count // scenario.turn_count
    starts = [0, *(index * turn_length + rng.randint(-3, 3) for index in range(1, scenario.turn_count))]
    return [
        Turn(60 * pause_min, f"Go on with part {number} of the plan, and tell me what you find.", steps[start:end])
        for number, (pause_min, start, end) in enumerate(
            zip((0, *scenario.pauses_min), starts, [*starts[1:], None], strict=False), 1
        )
    ]


def _create_step(rng: random.Random, project: Path, module: Path, number: int, reads: list[str]) -> Step:
    """Return a random step on `module`. The command of a read is appended to `reads`."""
    kind = rng.choices(list(STEP_WEIGHTS), list(STEP_WEIGHTS.values()))[0] if reads else "read"
    lines = module.read_text(encoding="utf-8").splitlines()
    start = rng.randrange(len(lines) - 300)
    if kind == "edit":
        patch = "\n".join(f"+{line}" for line in lines[start : start + rng.randint(10, 50)])
        dependency = rng.choice(reads if rng.random() < OLD_EDIT_PROBABILITY else reads[-3:])
        return Step(f"cat > patches/{number}.diff <<'END'\n{patch}\nEND", dependency)
    dependency = rng.choice(reads) if reads and rng.random() < LOOKUP_PROBABILITY else None
    if kind == "search":
        return Step(f"grep -Hn -m {rng.randint(10, 40)} 'return ' src/{module.name}", dependency)
    if kind == "test":
        results = (f"tests/test_{module.stem}.py::test_case_{case} PASSED\n" for case in range(rng.randint(5, 80)))
        traceback = "\n".join(lines[start : start + rng.choice([0, 0, 60])])
        (project / f"logs/{number}.log").write_text("".join(results) + traceback, encoding="utf-8")
        return Step(f"cat logs/{number}.log", dependency)
    reads.append(f"sed -n {start + 1},{start + rng.randint(80, 300)}p src/{module.name}")
    return Step(reads[-1], dependency)
