"""`omd-tui doctor`: checks the installation, the settings and the providers."""

import argparse
from contextlib import suppress
from pathlib import Path

from workbench.cli.console import print_report
from workbench.core.errors import WorkbenchError
lazy from workbench.compare.agents.report import build_agents_report
lazy from workbench.config.loader import load_settings
lazy from workbench.session.reports.doctor import build_doctor_report
lazy from workbench.session.reports.setup import build_setup_report


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="do not contact the providers")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    status = print_report(build_doctor_report(root, arguments.offline))
    with suppress(WorkbenchError):  # the checks have reported it
        for report in (build_agents_report(load_settings(root), root), build_setup_report(root)):
            if report.rows:
                print()
                print_report(report)
    return status
