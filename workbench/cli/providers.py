"""`omd-tui providers`: lists the providers and their configuration state."""

import argparse
from pathlib import Path

import msgspec

from workbench.cli.console import print_json, print_report
from workbench.config.loader import load_settings
lazy from workbench.session.reports.providers import build_providers_report, list_provider_statuses


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    settings = load_settings(root)
    if arguments.json:
        return print_json({"providers": msgspec.to_builtins(list_provider_statuses(settings))})
    return print_report(build_providers_report(settings))
