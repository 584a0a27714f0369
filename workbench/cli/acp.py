"""`omd-tui acp`: serves the Agent Client Protocol on stdio."""

import argparse
import gc
from functools import partial
from pathlib import Path
lazy import asyncio

from workbench.cli.arguments import add_agent_options, build_session_options
from workbench.system.gc_tuning import freeze_and_enable_gc
lazy from workbench.acp.server import serve_stdio
lazy from workbench.cli.config import prompt_for_provider


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_agent_options(parser)
    parser.add_argument("--setup", action="store_true", help="ask for a provider and its API key, save them, and exit")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    """Serve until stdin closes. Each ACP session names its own project directory."""
    if arguments.setup:
        return prompt_for_provider(root)
    gc.disable()  # the SDK builds hundreds of models as it loads
    server = serve_stdio(partial(build_session_options, arguments, is_interactive=True))  # triggers the lazy import
    freeze_and_enable_gc()
    asyncio.run(server)
    return 0
