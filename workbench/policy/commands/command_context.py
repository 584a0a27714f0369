"""Checks the paths that one simple command accesses."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from workbench.core.actions import ResolvedPath
from workbench.core.errors import ToolError
from workbench.policy.commands.arguments import CommandArgument
from workbench.policy.commands.filesystem_probe import FilesystemProbe
from workbench.policy.findings import CommandFinding, FindingKind, format_inline_code
from workbench.policy.path_classifier import PathClassifier, ProtectedPaths
from workbench.policy.rules import PermissionRule, RuleFamily
from workbench.system.bash.lexer import ShellWord, SimpleCommand, SourceSpan

_NAME_SEPARATOR_PATTERN = re.compile(r"""[\s'"`=:,;@()<>|&{}\[\]]+""")
# These resolve differently in the command's process than in this one.
_PER_PROCESS_PATH_PATTERN = re.compile(r"/proc/(thread-)?self|/dev/(fd|std)")


class CommandContext(Struct, frozen=True):
    """A simple command, its working directory, and the rules and probes used to check its paths."""

    command: SimpleCommand
    directory: Path
    classifier: PathClassifier
    deny_rules: Sequence[PermissionRule]
    probe: FilesystemProbe
    protected_paths: ProtectedPaths

    def create_finding(self, kind: FindingKind, reason: str, span: SourceSpan | None = None) -> CommandFinding:
        return CommandFinding(kind, reason, span or self.command.span, self.command)

    def resolve_path(self, path: str) -> ResolvedPath:
        self.probe.check_deadline()
        return self.classifier.workspace.resolve_location(str(self.directory / path))

    def change_directory(self, directory: str) -> CommandContext:
        return replace(self, directory=self.resolve_path(directory).path)

    def expand_word(self, word: ShellWord) -> list[CommandArgument]:
        """Return `word` and its glob matches. The word itself is included because the matches are only an upper
        bound.
        """
        matches = self.probe.expand_glob(self.directory, word.pattern) if word.pattern != glob.escape(word.text) else []
        return [CommandArgument(text, word.span, bool(matches)) for text in (word.text, *matches)]

    def check_listed_paths(self, arguments: Iterable[CommandArgument]) -> Iterator[CommandFinding]:
        """Yield findings for `arguments` whose names, but not contents, are printed."""
        for argument in arguments:
            location = self.resolve_path(argument.text)
            if os.path.isdir(location.path):
                yield from self._check_deny_rules("read", location, argument.span)
            yield from self._check_workspace_boundary(location, argument)

    def check_read_paths(self, arguments: Iterable[CommandArgument]) -> Iterator[CommandFinding]:
        for argument in arguments:
            location = self.resolve_path(argument.text)
            yield from self._check_deny_rules("read", location, argument.span)
            yield from self._check_secret(location, argument.span)
            yield from self._check_workspace_boundary(location, argument)

    def check_written_paths(self, arguments: list[CommandArgument]) -> Iterator[CommandFinding]:
        for location, span in self._resolve_possible_paths(arguments):
            yield from self._check_deny_rules("edit", location, span)
            yield from self._check_deny_rules("read", location, span)
        yield from self.check_possible_paths(arguments)

    def check_possible_paths(self, arguments: list[CommandArgument], writable: bool = True) -> Iterator[CommandFinding]:
        """Yield findings for `arguments` of an unknown program, any of which may be a path."""
        for location, span in self._resolve_possible_paths(arguments):
            if self.probe.exists(location.path):
                yield from self._check_deny_rules("read", location, span)
                yield from self._check_secret(location, span)
            if writable and self.protected_paths.contains(location):
                reason = (
                    f"It could change {format_inline_code(location.label)}, "
                    f"which controls what may run without approval."
                )
                yield self.create_finding(FindingKind.PROTECTED, reason, span)

    def check_mentioned_paths(self, text: str, span: SourceSpan) -> Iterator[CommandFinding]:
        """Yield a finding at `span` for each existing secret file that `text`, such as a script, names."""
        for name in filter(None, dict.fromkeys(_NAME_SEPARATOR_PATTERN.split(text))):
            path = self.directory / re.sub(r"^(~|\$HOME)/", lambda _: f"{Path.home()}/", name)
            if self.classifier.is_secret_path(path) and os.path.lexists(path):
                yield self.create_finding(FindingKind.SECRET, f"{format_inline_code(name)} may hold secrets.", span)

    def check_searched_files(self, files: Iterable[str], kind: FindingKind) -> Iterator[CommandFinding]:
        """Yield findings for `files` that the command reads without naming them. Stop at the first secret or denied
        file.
        """
        rules = [rule for rule in self.deny_rules if rule.family == "read"]
        resolve_directory, root_prefix, outside_path = cache(os.path.realpath), f"{self.classifier.root}{os.sep}", ""
        for file in files:
            self.probe.check_deadline()
            directory, _, name = file.rpartition("/")
            path = f"{resolve_directory(directory)}{os.sep}{name}"
            if rules and (rule := self.classifier.find_path_rule(rules, "read", path)):
                yield self.create_finding(FindingKind.DENIED, rule.denial_reason)
                return
            if self.classifier.is_secret_path(path):
                yield self.create_finding(
                    kind,
                    f"It would read {format_inline_code(self.classifier.workspace.format_path(Path(path)))}, "
                    f"which may hold secrets.",
                )
                return
            if (
                not outside_path
                and not path.startswith(root_prefix)
                and not self.classifier.is_readable(self.resolve_path(path))
            ):
                outside_path = path
                yield self.create_finding(
                    FindingKind.OUTSIDE_WORKSPACE,
                    f"It would read {format_inline_code(path)}, which is outside the workspace.",
                )

    def _resolve_possible_paths(self, arguments: list[CommandArgument]) -> Iterator[tuple[ResolvedPath, SourceSpan]]:
        for argument in arguments:
            for text in {argument.text, argument.text.partition("=")[2]} - {""}:
                try:
                    yield self.resolve_path(text), argument.span
                except ToolError:
                    continue  # prose too long for a path, such as a commit message

    def _check_deny_rules(
        self, family: RuleFamily, location: ResolvedPath, span: SourceSpan
    ) -> Iterator[CommandFinding]:
        if rule := self.classifier.find_path_rule(self.deny_rules, family, location.path, location.unresolved_path):
            yield self.create_finding(FindingKind.DENIED, rule.denial_reason, span)

    def _check_secret(self, location: ResolvedPath, span: SourceSpan) -> Iterator[CommandFinding]:
        if self.classifier.is_secret_location(location):
            yield self.create_finding(
                FindingKind.SECRET, f"{format_inline_code(location.label)} may hold secrets.", span
            )

    def _check_workspace_boundary(self, location: ResolvedPath, argument: CommandArgument) -> Iterator[CommandFinding]:
        is_readable = self.classifier.is_readable(location) and not _PER_PROCESS_PATH_PATTERN.search(
            str(location.unresolved_path)
        )
        if not is_readable and argument.text != "/dev/null":
            kind = FindingKind.TEMP_PATH if location.is_temporary else FindingKind.OUTSIDE_WORKSPACE
            yield self.create_finding(
                kind, f"{format_inline_code(argument.text)} is outside the workspace.", argument.span
            )
