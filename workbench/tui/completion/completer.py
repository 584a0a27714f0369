"""Computes the completions of a query, with all slow work on worker threads."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

from workbench.core.cancellation import CancelToken
from workbench.session.extensions.references import format_mention
from workbench.tui.completion.paths import PathIndex, list_path_completions
from workbench.tui.completion.query import CompletionQuery
from workbench.tui.screens.picker import PickerChoice, filter_choices
lazy from workbench.session.session import Session
lazy from workbench.tui.completion.sources import has_path_argument, list_argument_choices, list_command_choices

MAX_CHOICES = 100


class PromptCompleter:
    """Provides completions from the session's commands, extensions and files, and caches them."""

    def __init__(
        self, wait_for_session: Callable[[], Awaitable[Session]], get_tab_names: Callable[[], list[str]]
    ) -> None:
        self._wait_for_session = wait_for_session
        self._get_tab_names = get_tab_names
        self._source_cache: dict[str, asyncio.Future[list[PickerChoice]]] = {}
        self._index: PathIndex | None = None
        self._index_task: asyncio.Future[PathIndex] | None = None
        self._close_token = CancelToken()

    def clear_cache(self) -> None:
        """Discard the cached choices, so that each source is queried once each time the menu opens."""
        self._source_cache.clear()

    def close(self) -> None:
        self._close_token.cancel()
        if self._index_task:
            self._index_task.cancel()

    async def iter_completions(self, query: CompletionQuery, cancel: CancelToken) -> AsyncIterator[list[PickerChoice]]:
        """Yield lists of choices for `query`. Each list is more complete than the previous one and replaces it."""
        session = await self._wait_for_session()
        # The sources are imported only after this wait: an import during session loading would block the UI thread.
        if query.kind == "mention":
            async for choices in self._complete_mention(session, query.text, cancel):
                yield choices
        elif query.kind == "command":
            yield _rank_completions(
                query.text, await self._get_cached_choices("/", lambda: list_command_choices(session))
            )
        elif has_path_argument(query.command):
            paths = await asyncio.to_thread(list_path_completions, session.root, query.text)
            yield [PickerChoice(path, path) for path in paths[:MAX_CHOICES]]
        else:
            choices = await self._get_cached_choices(
                query.command, lambda: list_argument_choices(session, query.command, self._get_tab_names())
            )
            yield _rank_completions(query.text, choices)

    async def _complete_mention(
        self, session: Session, text: str, cancel: CancelToken
    ) -> AsyncIterator[list[PickerChoice]]:
        extension_choices = _rank_completions(
            text, await self._get_cached_choices("@", lambda: _list_extension_mentions(session))
        )

        def search_paths(index: PathIndex | None) -> list[PickerChoice]:
            paths = list_path_completions(session.root, text) if "/" in text or not (index and text) else []
            if index and text and not text.startswith(("/", "~", "../")):
                paths += index.search_paths(text.removeprefix("./"), MAX_CHOICES, cancel)
            files = [
                _build_mention_choice(path)
                for path in dict.fromkeys(paths[:MAX_CHOICES])
                if path != text or path[-1] != "/"
            ]
            return [*extension_choices, *files]

        if (initial_choices := await asyncio.to_thread(search_paths, self._index)) or self._index:
            yield initial_choices
        if not self._index or self._index.is_stale:
            self._index_task = self._index_task or asyncio.create_task(
                asyncio.to_thread(PathIndex, session.root, self._close_token)
            )
            self._index = await asyncio.shield(self._index_task)
            self._index_task = None
            yield await asyncio.to_thread(search_paths, self._index)

    async def _get_cached_choices(self, key: str, source: Callable[[], list[PickerChoice]]) -> list[PickerChoice]:
        if key not in self._source_cache:
            self._source_cache[key] = asyncio.create_task(asyncio.to_thread(source))
        return await asyncio.shield(self._source_cache[key])


def _rank_completions(text: str, choices: list[PickerChoice]) -> list[PickerChoice]:
    """Return the best `choices` that match `text`, with an exact match first."""
    return sorted(filter_choices(text, choices), key=lambda choice: choice.label.lstrip("/") != text.lower())[
        :MAX_CHOICES
    ]


def _list_extension_mentions(session: Session) -> list[PickerChoice]:
    return [
        _build_mention_choice(mention.name, mention.help)
        for extension in session.extensions
        for mention in extension.get_mentions()
    ]


def _build_mention_choice(name: str, description: str = "") -> PickerChoice:
    """Return the choice that mentions `name`. A directory gets no trailing space, so completion continues inside it."""
    mention = format_mention(name)
    return PickerChoice(mention if mention.endswith("/") else f"{mention} ", name, description)
