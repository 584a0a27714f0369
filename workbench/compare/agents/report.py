"""The installed agents, as `omd-tui doctor` lists them."""

from pathlib import Path

from workbench.compare.agents.definitions import AGENT_PREFIX, iter_installed_agents
from workbench.config.loader import Settings
from workbench.session.reports.report import TableReport


def build_agents_report(settings: Settings, root: Path) -> TableReport:
    rows = [[AGENT_PREFIX + name, str(program)] for name, program in iter_installed_agents(settings, root)]
    return TableReport("Other agents for comparisons", ["Candidate", "Program"], rows)
