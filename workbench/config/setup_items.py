"""The record of one file or entry in a user's set-up, such as an instruction file, a rule or a hook."""

from pathlib import Path
from typing import Literal, NamedTuple

# "project" and "local" files are in the repository, and the others are outside it.
type Scope = Literal["managed", "local", "project", "user"]
type SetupState = Literal["used", "waiting", "unsupported"]


class SetupItem(NamedTuple):
    """A file or an entry in one. With an `effect`, it applies only after the user's consent."""

    kind: str  # a singular noun whose plural adds "s", such as "hook"
    file: Path
    scope: Scope
    name: str = ""  # the entry; empty for the whole file
    problem: str = ""  # why it is unsupported
    note: str = ""  # how or when it is used
    effect: str = ""  # how it loosens safety, such as "runs this command"
    value: str = ""  # all that the user consents to, besides `name`; a change requires consent again
    is_held: bool = False  # whether it waits for the trust that `config.trust.is_trusted` checks

    @property
    def is_from_project(self) -> bool:
        return self.scope in ("project", "local")

    @property
    def needs_consent(self) -> bool:
        return bool(self.effect) and not self.problem
