"""Stores a project's prompt history in a file that only the user can read."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from workbench.config.redaction import contains_secret
from workbench.core.redaction import find_secret_spans
from workbench.core.text import replace_lone_surrogates
from workbench.system.file_io import replace_file
from workbench.system.locks import acquire_lock
from workbench.system.paths import get_project_state_path, to_project_root

MAX_PROMPTS = 500
MAX_PROMPT_CHARS = 10_000
_SECRET_ASSIGNMENT_PATTERN = re.compile(
    r"""(?:(?:key|token|secret|password)["']?\s?[=:]|bearer)\s*["']?(?=[\w+/.-]{0,80}\d)[\w+/.-]{12}"""
    r"|PRIVATE KEY-----",
    re.IGNORECASE,
)


def can_store_prompt(prompt: str) -> bool:
    """Return whether `prompt` is within MAX_PROMPT_CHARS and appears to contain no secret."""
    if len(prompt) > MAX_PROMPT_CHARS:
        return False
    return not (
        find_secret_spans(prompt) or contains_secret(("prompt",), prompt) or _SECRET_ASSIGNMENT_PATTERN.search(prompt)
    )


def select_recent_prompts(prompts: Iterable[str]) -> list[str]:
    """Return the last MAX_PROMPTS distinct `prompts`, ordered by their last use, oldest first."""
    return list(dict.fromkeys(reversed(list(prompts))))[:MAX_PROMPTS][::-1]


def load_prompts(root: Path) -> list[str]:
    with suppress(OSError, ValueError):
        return msgspec.json.decode(_get_history_path(root).read_bytes(), type=list[str])
    return []


def save_prompt(root: Path, prompt: str) -> None:
    """Append `prompt` to the history of `root`, dropping earlier prompts that contain a newly registered secret."""
    with acquire_lock(str(_get_history_path(root))):
        prompts = filter(can_store_prompt, [*load_prompts(root), replace_lone_surrogates(prompt)])
        replace_file(_get_history_path(root), msgspec.json.encode(select_recent_prompts(prompts)))


def _get_history_path(root: Path) -> Path:
    return get_project_state_path(to_project_root(root)).with_name("prompts.json")
