"""The `Skill` type, and its diagnostics and errors."""

import re
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from workbench.core.errors import WorkbenchError
lazy from workbench.providers.pricing.token_estimate import estimate_tokens

SKILL_FILE = "SKILL.md"

SkillSource = Literal["builtin", "plugin", "user", "project", "env", "given"]


class SkillState(StrEnum):
    PINNED = "pinned"
    AUTO = "auto"
    OFF = "off"


class SkillDiagnostic(Struct, frozen=True):
    path: Path
    line: int
    reason: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.severity}: {self.reason}"


class SkillError(WorkbenchError):
    """A skill cannot be found, loaded or installed."""


class SkillParseError(SkillError):
    def __init__(self, path: Path, line: int, reason: str) -> None:
        self.problem = SkillDiagnostic(path, line, reason)
        super().__init__(str(self.problem))


class SkillDependencies(Struct, frozen=True, omit_defaults=True):
    skills: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # shown and never checked, since any environment might hold them
    line: int = 1


class Skill(Struct, frozen=True):
    name: str
    description: str
    body: str
    path: Path  # the SKILL.md, as it was found
    body_line: int = 1
    source: SkillSource = "given"
    directory: Path | None = None  # resolved; None where a project's link leads out of the project
    version: str = ""
    license: str = ""
    compatibility: str = ""
    argument_hint: str = ""
    when_to_use: str = ""
    capabilities: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    recommended_tools: tuple[str, ...] = ()
    allowed_tools: tuple[str, ...] = ()  # what its author would allow; the policy never reads it
    dependencies: SkillDependencies = SkillDependencies()
    model_invocable: bool = True
    user_invocable: bool = True
    warnings: tuple[SkillDiagnostic, ...] = ()

    @property
    def token_count(self) -> int:
        """The estimated number of tokens in the body."""
        return estimate_tokens(len(self.body.encode()))

    @property
    def command_name(self) -> str:
        """The normalized name, which is also the skill's slash command."""
        return normalize_name(self.name)


@lru_cache(maxsize=8192)
def normalize_name(name: str) -> str:
    """Return `name` in lower case with hyphens, so that `Code Review` and `code_review` become `code-review`."""
    return re.sub(r"[\s_]+", "-", name.strip().casefold())


def find_qualified_names(name: str, qualified_names: Iterable[str]) -> list[str]:
    """Return those of `qualified_names`, such as `plugin:name`, that consist of a prefix and `name`."""
    return [qualified_name for qualified_name in qualified_names if qualified_name.endswith(f":{name}")]
