"""The warning that the user gets before another agent starts."""

from collections.abc import Iterable

from workbench.compare.agents.definitions import AGENT_PREFIX
from workbench.compare.driver import CandidateConfig


def format_agent_warning(configs: Iterable[CandidateConfig]) -> str:
    """Return the warning about the other agents among `configs`, or "" if there are none."""
    specs = sorted({config.canonical_spec for config in configs if config.canonical_spec.startswith(AGENT_PREFIX)})
    if not specs:
        return ""
    return (
        f"omd-tui's redaction does not cover the requests of {', '.join(specs)}. Another agent sends what it reads "
        "directly to its vendor. Secret files are hidden from it, but a secret inside an ordinary file is not."
    )
