"""Starts the interactive terminal UI."""

import argparse
import sys
from contextlib import ExitStack

from workbench.cli.arguments import build_session_options, select_working_directory
from workbench.core.errors import ConfigError
from workbench.system.paths import resolve_project_directory
lazy from workbench.demo.sample_project import DEMO_PROMPT, create_sample_project
lazy from workbench.tui.launcher import run_app


def run_interactive(arguments: argparse.Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ConfigError("The workbench needs a terminal. In a script or a pipe, use `omd-tui -p PROMPT`.")
    with ExitStack() as stack:
        initial_prompt = " ".join(arguments.prompt)
        if arguments.demo:
            root, initial_prompt = stack.enter_context(create_sample_project()), DEMO_PROMPT
        else:
            root = resolve_project_directory(arguments.directory)
        options = build_session_options(arguments, root, is_interactive=True)
        return run_app(select_working_directory(options, arguments.worktree), initial_prompt)
