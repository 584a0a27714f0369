"""`omd-tui models`: lists models with their prices and context windows."""

import argparse
from pathlib import Path

from workbench.cli.console import print_report
from workbench.config.loader import load_settings
lazy from workbench.session.reports.models import build_models_report


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("filter", nargs="*", metavar="FILTER", help="a provider, or words to match in model names")
    parser.add_argument("--all", action="store_true", help="include the providers that are not set up")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    return print_report(build_models_report(load_settings(root), " ".join(arguments.filter), arguments.all))
