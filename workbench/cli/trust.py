"""`omd-tui trust`: grants or revokes trust in a project's settings and in other agents' home settings."""

import argparse
from pathlib import Path

from workbench.cli.console import ask_confirmation, print_report
from workbench.config.consent import revoke_home_consent
from workbench.config.trust import revoke_trust
from workbench.session.reports.trust import build_home_report, build_trust_report
from workbench.session.setup.trust_review import TrustReview, read_trust_review


def configure_parser(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("-y", "--yes", action="store_true", help="do not ask; it asks only in a terminal")
    group.add_argument("--revoke", action="store_true", help="stop trusting this project")
    parser.add_argument("--home", action="store_true", help="only other agents' home settings, not this project")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    if arguments.revoke and arguments.home:
        revoke_home_consent()
        print("Other agents' home settings are no longer trusted.")
        return 0
    if arguments.revoke:
        revoke_trust(root)
        print("This project is no longer trusted.")
        return 0
    review = read_trust_review(root)
    is_granted = (_review_home if arguments.home else _review_project)(review, arguments.yes)
    if not is_granted:
        print("Nothing was changed.")
    return 0 if is_granted else 1


def _review_project(review: TrustReview, is_confirmed: bool) -> bool:
    print_report(build_trust_report(review))
    if review.home_items:
        print()
        print_report(build_home_report(review))
    question = "Trust this project and these home settings?" if review.home_items else "Trust this project?"
    if not (is_confirmed or ask_confirmation(question)):
        return False
    review.grant_all()
    print("This project is now trusted" + (", and so are the home settings." if review.home_items else "."))
    return True


def _review_home(review: TrustReview, is_confirmed: bool) -> bool:
    if not review.home_items:
        print("Nothing in other agents' home settings waits for confirmation.")
        return True
    print_report(build_home_report(review))
    if not (is_confirmed or ask_confirmation("Trust these home settings?")):
        return False
    review.grant_home()
    print("The home settings are now trusted.")
    return True
