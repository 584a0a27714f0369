"""The command line and configuration of each benchmarked program, with telemetry and update checks disabled."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tests.benchmarks.race.model_server import MODEL

PEERS = Path(os.environ.get("RACE_PEERS", Path.home() / ".cache/race-peers"))
OMD_TUI = os.environ.get("OMD_TUI", str(Path(sys.executable).with_name("omd-tui")))
NPM = PEERS / "npm/node_modules/.bin"


@dataclass
class ProgramConfig:
    interactive: list[str]
    headless: list[str]  # the prompt is appended
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # relative to a new home directory


def configure_omd(url: str, project: Path, provider: str = "openai", executable: str = OMD_TUI) -> ProgramConfig:
    argv = [executable, "--provider", provider, "--base-url", url, "--model", MODEL]
    return ProgramConfig(argv, [*argv, "-p"], {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"})


def configure_claude_code(url: str, project: Path) -> ProgramConfig:
    key = "race-key-0123456789abcdef"
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [key[-20:]], "rejected": []},
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
    }
    env = {
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": key,
        "ANTHROPIC_MODEL": "claude-sonnet-5-6",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    argv = [str(NPM.parent / "@anthropic-ai/claude-code-linux-x64/claude"), "--permission-mode", "acceptEdits"]
    return ProgramConfig(argv, [*argv, "-p"], env, {".claude.json": json.dumps(state)})


def configure_codex(url: str, project: Path) -> ProgramConfig:
    config = f"""
        model = "{MODEL}"
        model_provider = "race"
        model_context_window = 2000000
        approval_policy = "never"
        sandbox_mode = "danger-full-access"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false
        model_providers.race = {{ name = "race", base_url = "{url}", wire_api = "responses" }}
        projects."{project}".trust_level = "trusted"
    """
    argv = [str(NPM / "codex")]
    return ProgramConfig(argv, [*argv, "exec"], files={".codex/config.toml": config})


def configure_pi(url: str, project: Path) -> ProgramConfig:
    models = [{"id": MODEL, "contextWindow": 2_000_000}]
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "none", "models": models}
    argv = [str(NPM / "pi"), "--provider", "race", "--model", MODEL]
    files = {".pi/agent/models.json": json.dumps({"providers": {"race": provider}})}
    return ProgramConfig(argv, [*argv, "-p"], {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}, files)


PROGRAMS: dict[str, Callable[[str, Path], ProgramConfig]] = {
    "omd": configure_omd,
    "omd-claude": lambda url, project: configure_omd(url, project, "claude"),
    "claude-code": configure_claude_code,
    "pi": configure_pi,
    "codex": configure_codex,
}


def configure_program(name: str, url: str, project: Path) -> ProgramConfig:
    """Return the configuration of `name`, which is a key of `PROGRAMS` or the path of another omd-tui checkout."""
    if name in PROGRAMS:
        return PROGRAMS[name](url, project)
    return configure_omd(url, project, executable=str(Path(name, ".venv/bin/omd-tui").absolute()))


def is_installed(name: str) -> bool:
    return Path(configure_program(name, "", Path()).interactive[0]).exists()
