"""How each program runs one headless turn on a real model's name, with its defaults apart from approvals."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tests.benchmarks.race.programs import NPM, OMD_TUI

MODELS = {"anthropic": "claude-sonnet-5-6", "openai": "gpt-6.2-sol"}
API_KEY = "benchmark-key-0123456789"


@dataclass
class Program:
    argv: list[str]  # the prompt is appended
    resume_arguments: list[str]
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # relative to a new home directory
    refresh_limit_s: int = 0  # how long its interactive mode refreshes the cache in a pause, which is credited


def configure_omd(vendor: str, url: str, executable: str = OMD_TUI) -> Program:
    base_url = f"{url}/responses" if vendor == "openai" else url
    model_arguments = ["--provider", vendor, "--base-url", base_url, "--model", MODELS[vendor]]
    return Program([executable, *model_arguments, "--dangerously-skip-permissions", "-p"], ["--continue"])


def configure_pi(vendor: str, url: str) -> Program:
    provider = {"baseUrl": url if vendor == "openai" else url.removesuffix("/v1")}
    return Program(
        [str(NPM / "pi"), "--provider", vendor, "--model", MODELS[vendor], "-p"],
        ["--continue"],
        {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
        {".pi/agent/models.json": json.dumps({"providers": {vendor: provider}})},
        refresh_limit_s=1800 if vendor == "anthropic" else 0,
    )


def configure_claude_code(vendor: str, url: str) -> Program:
    executable = NPM.parent / "@anthropic-ai/claude-code-linux-x64/claude"
    env = {"ANTHROPIC_BASE_URL": url.removesuffix("/v1"), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    permission_arguments = ["--allowedTools", "Bash", "--permission-mode", "acceptEdits"]
    return Program([str(executable), *permission_arguments, "--model", MODELS[vendor], "-p"], ["--continue"], env)


def configure_codex(vendor: str, url: str) -> Program:
    config = f"""
        model = "{MODELS[vendor]}"
        model_provider = "benchmark"
        approval_policy = "never"
        sandbox_mode = "danger-full-access"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false
        model_providers.benchmark = {{ name = "benchmark", base_url = "{url}", wire_api = "responses" }}
    """
    return Program([str(NPM / "codex"), "exec"], ["resume", "--last"], files={".codex/config.toml": config})


PROGRAMS: dict[str, tuple[Callable[[str, str], Program], tuple[str, ...]]] = {
    "omd": (configure_omd, ("anthropic", "openai")),
    "pi": (configure_pi, ("anthropic", "openai")),
    "claude-code": (configure_claude_code, ("anthropic",)),
    "codex": (configure_codex, ("openai",)),
}


def configure_program(name: str, vendor: str, url: str) -> Program | None:
    """Return the program `name`, a key of `PROGRAMS` or another omd-tui checkout, or None if it cannot use `vendor`."""
    if name not in PROGRAMS:
        return configure_omd(vendor, url, str(Path(name, ".venv/bin/omd-tui").absolute()))
    configure, vendors = PROGRAMS[name]
    return configure(vendor, url) if vendor in vendors else None
