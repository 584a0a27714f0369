"""Parsing `provider[/model][+skill][@effort]` and resolving it to a client, before any request is sent."""

from collections.abc import Sequence
from copy import replace
from typing import cast, get_args

from workbench.compare.agents.definitions import AGENT_PREFIX
from workbench.compare.driver import CandidateConfig
from workbench.compare.model_driver import CandidateSpec, ModelConfig
from workbench.compare.suites.references import REFERENCE_SPECS, ReferenceConfig
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.providers.client import Client
from workbench.providers.vendors import ReasoningEffort
from workbench.session.model_resolution import resolve_model
from workbench.session.session import Session
lazy from workbench.compare.agents.config import resolve_agent

MIN_CANDIDATES, MAX_CANDIDATES = 2, 6


def parse_candidate_spec(text: str) -> CandidateSpec:
    """Parse `text` as `provider[/model][+skill][@effort]`. Raise ConfigError if the model or the skill is empty."""
    rest, at, effort = text.rpartition("@")
    if not at or effort.strip().lower() not in get_args(ReasoningEffort):  # some model ids contain an @
        rest, effort = text, ""
    model, plus, skill = (part.strip() for part in rest.partition("+"))
    if not model or (plus and not skill):
        raise ConfigError("Specify a candidate as provider[/model][+skill][@effort].")
    return CandidateSpec(model, skill, effort.strip().lower())


def resolve_candidates(
    session: Session, specs: Sequence[str], min_count: int = MIN_CANDIDATES
) -> list[CandidateConfig]:
    """Resolve each of `specs` to a client and a skill. Raise one ConfigError that lists every invalid spec.

    It may block on the keyring, a key command or a local server.
    """
    if not min_count <= len(specs) <= MAX_CANDIDATES:
        raise ConfigError(f"A comparison takes {min_count} to {MAX_CANDIDATES} candidates, not {len(specs)}.")
    configs, problems = [], []
    for spec in specs:
        try:
            configs.append(_resolve_candidate(session, spec))
        except WorkbenchError as error:
            problems.append(f"{spec}: {error}")
    if problems:
        raise ConfigError("\n".join([*problems, "Nothing was started."]))
    return configs


def _resolve_candidate(session: Session, spec: str) -> CandidateConfig:
    """Resolve `spec` to a client with no fallback models, so that the results come only from the specified model."""
    if spec.strip().lower() in REFERENCE_SPECS:
        return ReferenceConfig(spec)
    name, skill, effort = parsed_spec = parse_candidate_spec(spec)
    if name.lower().startswith(AGENT_PREFIX):
        return resolve_agent(session, spec, parsed_spec)
    if skill and (skill := session.skills[skill].command_name) in session.skills.get_disabled_names():
        raise ConfigError(f"The skill {skill} is turned off. Turn it on with `omd-tui skills enable {skill}`.")
    model = resolve_model(session.settings, name)
    return ModelConfig(spec, Client(replace(model, effort=cast("ReasoningEffort", effort) or model.effort)), skill)
