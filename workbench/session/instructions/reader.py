"""Reads instruction sources into sections, following imports, and records what became of each file."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from workbench.config.consent import Consent
from workbench.config.setup_items import SetupItem
from workbench.core.errors import ConfigError
from workbench.core.text import sanitize_text, truncate_line
from workbench.policy.policy import PermissionPolicy
from workbench.policy.secrets import is_secret
from workbench.session.instructions.markdown import (
    find_line_import,
    iter_inline_imports,
    mark_code_lines,
    remove_shared_text,
)
from workbench.session.instructions.sources import InstructionSource
from workbench.system.globs import PathPattern
from workbench.workspace.instruction_files import read_markdown
lazy from workbench.skills.frontmatter import FrontMatterField, split_front_matter

MAX_INSTRUCTION_CHARS = 100_000
MAX_IMPORT_DEPTH = 5
MAX_FILE_BYTES = 1024 * 1024
ITEM_KIND = "instruction file"
_RULE_KEYS = ("paths", "globs", "description", "alwaysapply")
_GLOB_PATTERN = re.compile(r"(?:\{[^{}]*\}|[^,])+")
_PRIVATE_PROBLEM = "it may hold secrets, or a deny rule covers it"


class Section(NamedTuple):
    file: Path
    text: str
    globs: str = ""  # of the paths that it is limited to


class PathRule(NamedTuple):
    """A rule file that is sent when the agent uses a path that matches `pattern`."""

    source: InstructionSource
    globs: str
    pattern: "PathPattern"  # noqa: UP037 - unquoted, it would trigger the lazy import
    body: str


class InstructionReader:
    """Reads each file and each shared passage once, up to `max_chars` characters in total."""

    def __init__(
        self, policy: PermissionPolicy, consent: Consent, max_chars: int, sent_passages: Iterable[str] = ()
    ) -> None:
        self.items: list[SetupItem] = []
        self.warnings: list[str] = []  # about files that the user expects to be sent
        self.path_rules: list[PathRule] = []
        self.sent_passages = set(sent_passages)
        self._policy, self._consent = policy, consent
        self._remaining_chars = max_chars
        self._visited_paths: set[Path] = set()

    def read_sources(self, sources: Iterable[InstructionSource]) -> list[Section]:
        """Return the sections of `sources`, except those of the rules that it adds to `path_rules`."""
        return [section for source in sources for section in self._read_source(source)]

    def build_sections(self, source: InstructionSource, body: str) -> list[Section]:
        """Return the section for `body`, the text of `source`, and one for each file that it imports inline."""
        sections = []
        queue = [(source.file, body, 0)]
        for file, text, depth in queue:
            text = "\n".join(self._expand_imports(source, file, text, depth, queue))
            if text := remove_shared_text(text, self.sent_passages):
                sections.append(Section(file, sanitize_text(self._truncate_text(source, file, text))))
        return sections

    def _read_source(self, source: InstructionSource) -> list[Section]:
        item = SetupItem(ITEM_KIND, source.file, source.scope, problem=source.problem)
        if source.problem:
            self.items.append(item)
            return []
        if (text := self._read_file(source, item, source.file)) is None:
            return []
        if source.format == "plain":
            return self.build_sections(source, text)
        fields, body = split_front_matter(text, _RULE_KEYS)
        is_conditional = source.format == "cursor rule" and bool(fields)
        if fields["alwaysapply"].boolean_value or fields["always-apply"].boolean_value:
            return self.build_sections(source, body)
        if globs := _parse_globs(fields["paths"]) or _parse_globs(fields["globs"]):
            self._add_path_rule(source, globs, body)
            return []
        if not is_conditional:
            return self.build_sections(source, body)
        self._defer_last_file(source, "read by the model on demand")
        description = truncate_line(fields["description"].text, 300)
        condition = f"it is relevant: {description}" if description else "the user names it."
        return [Section(source.file, self._truncate_text(source, source.file, f"Read this file if {condition}"))]

    def _add_path_rule(self, source: InstructionSource, globs: list[str], body: str) -> None:
        label = truncate_line(", ".join(globs), 200)
        try:
            self.path_rules.append(PathRule(source, label, PathPattern(*globs), body))
        except ValueError as error:
            self._reject_file(self.items.pop(), source.file, f"its glob {error}")
        else:
            self._defer_last_file(source, f"for {label}")

    def _defer_last_file(self, source: InstructionSource, note: str) -> None:
        """Record `note` for `source`, which was just read and is not sent now, so that an import can still send it."""
        self.items[-1] = self.items[-1]._replace(note=note)
        self._visited_paths.discard(Path(os.path.realpath(source.file)))

    def _expand_imports(
        self, source: InstructionSource, file: Path, text: str, depth: int, queue: list[tuple[Path, str, int]]
    ) -> Iterator[str]:
        """Yield the lines of `text`, with each import line replaced by its file. Add inline imports to `queue`."""
        for line, is_code in mark_code_lines(text):
            if not is_code and (path := find_line_import(line, file)):
                if imported_text := self._read_import(source, path, depth):
                    yield from self._expand_imports(source, path, imported_text.removesuffix("\n"), depth + 1, queue)
                continue
            yield line
            for path in () if is_code else iter_inline_imports(line, file):
                if imported_text := self._read_import(source, path, depth):
                    queue.append((Path(os.path.realpath(path)), imported_text, depth + 1))

    def _read_import(self, source: InstructionSource, path: Path, depth: int) -> str | None:
        item = SetupItem(ITEM_KIND, Path(os.path.normpath(path)), source.scope)
        if not os.path.isfile(path):
            self.items.append(item._replace(file=source.file, name=f"@{path.name}", problem="there is no such file"))
        elif depth >= MAX_IMPORT_DEPTH:
            self._reject_file(item, path, f"imports nest at most {MAX_IMPORT_DEPTH} deep")
        else:
            return self._read_file(source, item, path)
        return None

    def _read_file(self, source: InstructionSource, item: SetupItem, file: Path) -> str | None:
        """Return the text of `file` and record `item`, or return None if it was read before or may not be read."""
        path = Path(os.path.realpath(file))
        if path in self._visited_paths:
            if all(other.file != item.file for other in self.items):
                self.items.append(item._replace(note="the same file as another, through a symlink"))
            return None
        if self._is_private(source, path):
            self._reject_file(item, file, _PRIVATE_PROBLEM)
            return None
        if source.boundary and not path.is_relative_to(source.boundary):
            effect = "sends this file, which is outside the project"
            item = item._replace(file=source.file, name=f"@{path.name}", effect=effect, value=str(path))
            if not self._consent.allows(item):
                self.items.append(item)
                self.warnings.append(f"{file} is outside the project, so it is not sent until you run `omd-tui trust`.")
                return None
        self._visited_paths.add(path)
        try:
            text = read_markdown(path, MAX_FILE_BYTES)
        except ConfigError as error:
            self._reject_file(item, file, str(error) if os.path.exists(path) else "it is a broken symlink")
            return None
        self.items.append(item)
        return text

    def _is_private(self, source: InstructionSource, path: Path) -> bool:
        if not source.boundary and path.suffix.lower() == ".md":  # it may be in omd-tui's private config directory
            return is_secret(path) or self._policy.denies_read(path)
        return ".git" in map(str.lower, path.parts) or self._policy.should_hide_path(path)

    def _reject_file(self, item: SetupItem, file: Path, problem: str) -> None:
        self.items.append(item._replace(problem=problem))
        self.warnings.append(f"Cannot take instructions from {file}: {problem}.")

    def _truncate_text(self, source: InstructionSource, file: Path, text: str) -> str:
        kept_text = text[: self._remaining_chars]
        self._remaining_chars -= len(kept_text)
        if kept_text == text:
            return text
        self.items.append(SetupItem(ITEM_KIND, file, source.scope, "its end", "the instructions are too long"))
        self.warnings.append(f"{file} was cut short because the instructions are too long.")
        return f"{kept_text}\n[The rest is in {file}]"


def _parse_globs(field: FrontMatterField) -> list[str]:
    """Return the globs in `field`, which is a list or a string with commas. A comma in braces separates nothing."""
    return [glob for text in _GLOB_PATTERN.findall(",".join(field.items)) if (glob := text.strip())]
