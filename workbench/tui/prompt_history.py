"""The prompt history, for the arrow keys and for search."""

import asyncio
import re
from pathlib import Path

from workbench.config.redaction import POSSIBLE_KEY_PATTERN
from workbench.storage.prompt_history import can_store_prompt, load_prompts, save_prompt, select_recent_prompts

_SECRET_COMMAND_PATTERN = re.compile(r"\s*/(?:(?:setup|login)\s+\S+\s|config\s+(?!show|get|unset))", re.IGNORECASE)


class PromptHistory:
    """The prompts submitted in the project at `root`, with a cursor for stepping through them."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._session_prompts: list[str] = []  # from this process; recalled before any that other processes saved
        self._entries: list[str] = []  # the prompts and then the draft, with the edits made while navigating
        self._index = 0

    def record_prompt(self, prompt: str) -> bool:
        """Add `prompt` to the in-memory history and return True, unless it is blank, too long or may contain a
        secret.
        """
        self._entries = []
        contains_key = _SECRET_COMMAND_PATTERN.match(prompt) or (
            prompt.startswith("/") and POSSIBLE_KEY_PATTERN.search(prompt)
        )
        if contains_key or not prompt.strip() or not can_store_prompt(prompt):
            return False
        self._session_prompts.append(prompt)
        return True

    async def persist_prompt(self, prompt: str) -> None:
        await asyncio.to_thread(save_prompt, self._root, prompt)

    async def list_prompts(self) -> list[str]:
        """Return the stored prompts and those of this process, oldest first."""
        return await asyncio.to_thread(
            lambda: select_recent_prompts(filter(can_store_prompt, [*load_prompts(self._root), *self._session_prompts]))
        )

    async def move_cursor(self, direction: int, draft: str) -> str | None:
        """Move the cursor by `direction` and return the entry there, or None at either end.

        `draft` replaces the entry that the cursor leaves, so that edits survive navigation.
        """
        if not self._entries and direction < 0:
            self._entries = [*await self.list_prompts(), draft]
            self._index = len(self._entries) - 1
        if not 0 <= self._index + direction < len(self._entries):
            return None
        if draft or self._index == len(self._entries) - 1:  # a cleared entry keeps its original text
            self._entries[self._index] = draft
        self._index += direction
        return self._entries[self._index]
