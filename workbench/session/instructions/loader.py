"""Loads the instructions that apply to a workspace, and those that apply only to some of its paths."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from workbench.config.claude_settings import read_claude_settings
from workbench.config.codex_settings import read_codex_settings
from workbench.config.consent import Consent
from workbench.config.setup_items import SetupItem
from workbench.core.cancellation import CancelToken
from workbench.core.errors import WorkbenchError
from workbench.policy.policy import PermissionPolicy
from workbench.session.instructions.reader import MAX_INSTRUCTION_CHARS, InstructionReader, PathRule, Section
from workbench.session.instructions.sources import (
    InstructionSource,
    iter_directory_sources,
    iter_home_sources,
    iter_outer_sources,
)
from workbench.system.globs import PathPattern
from workbench.workspace.instruction_files import list_directories_between, list_project_directories
lazy from workbench.workspace.search.file_list import list_files

_NESTED_NAMES = (
    "agents.md",
    "agents.override.md",
    "claude.md",
    "claude.local.md",
    ".claude",
    ".cursor",
    ".cursorrules",
)


class Instructions:
    """The instructions of the workspace `root`, as they are on disk now.

    With `is_project_only`, the files of the user and of the directories above the project are omitted.
    """

    def __init__(
        self,
        root: Path,
        policy: PermissionPolicy,
        max_chars: int = MAX_INSTRUCTION_CHARS,
        is_project_only: bool = False,
    ) -> None:
        self._directories = list_project_directories(root)
        self._project_root = self._directories[0]
        self._policy, self._consent, self._max_chars = policy, Consent(root), max_chars
        self._fallback_names = [
            name for each in read_codex_settings(root) for name in each.get_strings("project_doc_fallback_filenames")
        ]
        self._exclusions = [
            (document, glob)
            for document in read_claude_settings(root)
            for glob in document.get_strings("claudeMdExcludes")
        ]
        self.reader = InstructionReader(policy, self._consent, max_chars)
        sources = () if is_project_only else chain(iter_home_sources(), iter_outer_sources(self._project_root))
        outer_sources = map(self._apply_exclusions, sources)
        self.sections = self.reader.read_sources(chain(outer_sources, self._iter_sources(self._directories)))

    def read_path_sections(self, path: Path) -> tuple[list[Section], list[str]]:
        """Return the sections that apply to `path` in addition to `sections`, and the warnings about them."""
        if not path.is_relative_to(self._project_root):
            return [], []
        directories = list_directories_between(self._project_root, path)
        reader = self._create_reader()
        sections = reader.read_sources(
            self._iter_sources(each for each in directories if each not in self._directories)
        )
        warnings = reader.warnings
        for rule in (*self.reader.path_rules, *reader.path_rules):
            if self._matches_rule(rule, path):
                rule_reader = self._create_reader()  # a rule's text must not depend on which other rules match
                sections += (
                    each._replace(globs=rule.globs) for each in rule_reader.build_sections(rule.source, rule.body)
                )
                warnings += rule_reader.warnings
        return sections, warnings

    def list_items(self, nested_directories: Iterable[Path] = ()) -> Iterator[SetupItem]:
        """Yield a record of every file, including those in `nested_directories` and the imports of path rules."""
        readers = [self.reader]
        for directory in nested_directories:
            if directory not in self._directories:
                readers.append(reader := self._create_reader())
                reader.read_sources(self._iter_sources([directory]))
                reader.items = [item._replace(note=item.note or "for its directory") for item in reader.items]
        for reader in readers:
            yield from reader.items
            for rule in reader.path_rules:
                (rule_reader := self._create_reader()).build_sections(rule.source, rule.body)
                yield from rule_reader.items

    def _create_reader(self) -> InstructionReader:
        return InstructionReader(self._policy, self._consent, self._max_chars, self.reader.sent_passages)

    def _iter_sources(self, directories: Iterable[Path]) -> Iterator[InstructionSource]:
        for directory in directories:
            sources = iter_directory_sources(directory, self._project_root, self._fallback_names)
            yield from map(self._apply_exclusions, sources)

    def _apply_exclusions(self, source: InstructionSource) -> InstructionSource:
        """Apply `claudeMdExcludes` to `source`. A project cannot exclude the user's files, nor anyone a managed one."""
        for document, glob in self._exclusions:
            if source.scope == "managed" or (source.scope == "user" and document.scope in ("project", "local")):
                continue
            with suppress(ValueError):
                if PathPattern(os.path.expanduser(glob)).matches(source.file.as_posix().removeprefix("/")):
                    return source._replace(problem=f"claudeMdExcludes in {document.file.name} excludes it")
        return source

    def _matches_rule(self, rule: PathRule, path: Path) -> bool:
        bases = [rule.source.directory] if rule.source.directory else self._directories
        return any(
            path.is_relative_to(base) and rule.pattern.find_matches(path.relative_to(base).as_posix()) for base in bases
        )


def find_instruction_directories(root: Path) -> list[Path]:
    """Return the directories under `root` that have instruction files, except those that git ignores."""
    try:
        listing = list_files(root, root, CancelToken())
    except WorkbenchError:
        return []
    directories = set()
    for path in (*listing.files, *listing.links):
        if any(name in path.lower() for name in ("agents.", "claude", ".cursor")):
            parts = path.split("/")
            index = next((index for index, part in enumerate(parts) if part.lower() in _NESTED_NAMES), 0)
            directories.add(root.joinpath(*parts[:index]))
    return sorted(directories)
