"""Bills the same scripted conversations for each coding agent. It measures cost, not pass rate. See docs/costs.md."""

import argparse
import os
import subprocess
import sys
import tempfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

from tests.benchmarks.cost.programs import API_KEY, MODELS, PROGRAMS, Program, configure_program
from tests.benchmarks.cost.server import BillingServer
from tests.benchmarks.cost.workload import SCENARIOS, Scenario, create_workload
from tests.benchmarks.race.__main__ import PROGRAMS_HELP, isolate_network
from tests.benchmarks.race.programs import PEERS

FAKETIME_LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
TURN_TIMEOUT_S = 600


def replay_conversation(program: Program, server: BillingServer, scenario: Scenario, root: Path, seed: int) -> None:
    """Run each turn as a new process, whose clock libfaketime sets to the server's."""
    project, home = root / "project", root / "home"
    for path, text in {**program.files, "../project/.gitignore": "patches\n"}.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    env = {"HOME": str(home), "PATH": f"{PEERS}/node/bin:{os.environ['PATH']}", "LANG": "C.UTF-8", **program.env}
    env |= {"ANTHROPIC_API_KEY": API_KEY, "OPENAI_API_KEY": API_KEY, "LD_PRELOAD": str(FAKETIME_LIBRARY)}
    env |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0", "NO_FAKE_STAT": "1"}
    for index, turn in enumerate(create_workload(scenario, project, seed)):
        server.advance_clock(turn.pause_s, program.refresh_limit_s)
        server.steps += turn.steps
        now = datetime.combine(date.today(), time(9)) + timedelta(seconds=server.now)
        result = subprocess.run(
            [*program.argv, *(program.resume_arguments if index else ()), turn.prompt],
            cwd=project,
            env=env | {"FAKETIME": f"@{now}"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TURN_TIMEOUT_S,
        )
        if result.returncode or server.steps:
            sys.exit(f"{program.argv[0]} left {len(server.steps)} steps of turn {index + 1}:\n{result.stderr[-2000:]}")


def format_row(server: BillingServer) -> str:
    cells = [
        f"{server.cost_usd:.4f}",
        len(server.usages),
        server.reread_count,
        f"{max(usage.input_tokens for usage in server.usages):,}",
        f"{sum(server.result_sizes.values()) / 1000:.0f}",
        f"{server.first_request_bytes / 1000:.1f}",
    ]
    return " | ".join(map(str, cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS), help=PROGRAMS_HELP)
    parser.add_argument("--scenario", action="append", choices=list(SCENARIOS), help="default: all")
    parser.add_argument("--vendor", action="append", choices=list(MODELS), help="default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--verbose", action="store_true", help="print the usage of each request")
    args = parser.parse_args()
    if not FAKETIME_LIBRARY:
        parser.error("the simulated clock needs libfaketime, as in: apt-get install libfaketime")
    isolate_network()
    print("| Scenario | Model | Program | USD | Requests | Re-reads | Peak tokens | Results KB | First request KB |")
    print("|---|---|---|" + "--:|" * 6)
    for scenario in args.scenario or SCENARIOS:
        for vendor in args.vendor or MODELS:
            for name in args.programs:
                with BillingServer(vendor) as server, tempfile.TemporaryDirectory(dir="/var/tmp") as root:
                    program = configure_program(name, vendor, server.url)
                    if program and Path(program.argv[0]).exists():
                        replay_conversation(program, server, SCENARIOS[scenario], Path(root), args.seed)
                        print(f"| {scenario} | {MODELS[vendor]} | {name} | {format_row(server)} |", flush=True)
                        for usage in server.usages if args.verbose else ():
                            print(usage, file=sys.stderr)
                    server.shutdown()


if __name__ == "__main__":
    main()
