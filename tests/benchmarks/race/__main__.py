"""Benchmarks terminal coding agents as black boxes on the same scripted workloads. See docs/performance.md."""

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.race.benchmark_run import BenchmarkRun
from tests.benchmarks.race.programs import PROGRAMS, is_installed
from tests.benchmarks.race.scenarios import SCENARIOS

PROGRAMS_HELP = "a program name, or the path of another omd-tui checkout that has a .venv (default: %(default)s)"


def isolate_network() -> None:
    """Re-execute this process in a network namespace that has only loopback, unless it is already in one."""
    if not os.environ.get("RACE_ISOLATED"):
        os.environ["RACE_ISOLATED"] = "1"
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvp("unshare", ["unshare", "--net", *as_root, *sys.orig_argv])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def format_value(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:.0f}" if value >= 10 else f"{value:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS), help=PROGRAMS_HELP)
    parser.add_argument("--events", default=",".join(SCENARIOS), help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=1, help="the number of runs; the median is reported")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the work in flood, tools and long")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if unknown := [name for name in args.programs if name not in PROGRAMS and not is_installed(name)]:
        parser.error(f"{unknown[0]} is neither one of {', '.join(PROGRAMS)} nor a checkout with .venv/bin/omd-tui")
    isolate_network()
    args.programs = [name for name in args.programs if is_installed(name)]

    samples: dict[str, dict[str, list[float]]] = {}
    scratch = Path.home() / ".cache"
    scratch.mkdir(exist_ok=True)
    for scenario in args.events.split(","):
        for run_index in range(args.runs):
            for name in args.programs:
                with tempfile.TemporaryDirectory(prefix="race-", dir=scratch, ignore_cleanup_errors=True) as directory:
                    run = BenchmarkRun(name, Path(directory), args.seed + run_index)
                    try:
                        for label, value in SCENARIOS[scenario](run, args.scale).items():
                            if not math.isnan(value):
                                samples.setdefault(label, {}).setdefault(name, []).append(value)
                    except (OSError, subprocess.TimeoutExpired) as error:
                        print(f"{name}, {scenario}: {error}", file=sys.stderr)
                    run.server.shutdown()

    medians = {label: {n: statistics.median(v) for n, v in row.items()} for label, row in samples.items()}
    if args.json:
        print(json.dumps(medians))
        return
    print("| |", " | ".join(args.programs), "|\n|---|" + "--:|" * len(args.programs))
    for label, row in medians.items():
        cells = (format_value(row.get(name)) for name in args.programs)
        print(f"| {label} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
