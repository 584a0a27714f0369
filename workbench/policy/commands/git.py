"""Analyzes git commands, which can print secrets from history and run programs named in the repository's config."""

import re
from collections.abc import Iterator

from workbench.policy.commands.arguments import CommandArgument, ParsedArguments, find_program_spec, parse_arguments
from workbench.policy.commands.command_context import CommandContext
from workbench.policy.commands.filesystem_probe import ProbeFailedError, ProbeLimitError
from workbench.policy.commands.readonly_programs import READONLY_GIT_COMMANDS, SAFE_GIT_CONFIG_PATTERN
from workbench.policy.commands.repository_probe import SUMMARY_FLAGS, RepositoryProbe, split_revision_range
from workbench.policy.findings import CommandFinding, FindingKind, NotReadOnlyError, format_inline_code

_PATCH_FLAGS = ("-p", "-u", "-U", "-G", "-S", "--patch", "--unified", "--check", "--word-diff", "--color-words")
_CONTENT_SUBCOMMAND_PATTERN = re.compile(
    r"diff(-tree|-index|-files)?|show|grep|format-patch|archive|cat-file|fast-export|range-diff"
)
_PATCH_SUBCOMMAND_PATTERN = re.compile(r"log|whatchanged|status|stash|reflog")
_PATCH_FLAG_PATTERN = re.compile(
    r"-[a-z]*[puvcLUW].*|--(patch.*|verbose|cc|dd|unified.*|.*diff.*|color-words.*|binary)"
)
_UNNAMED_FILES_REASON = "It prints files whose names cannot be checked for secrets."


def analyze_readonly_git(
    context: CommandContext, arguments: list[CommandArgument], after_staging: bool
) -> Iterator[CommandFinding]:
    """Yield the findings for git's `arguments`. Raise NotReadOnlyError unless they are known to be read-only."""
    while arguments and arguments[0].text in ("-C", "-P", "--no-pager", "--no-optional-locks"):
        option, *arguments = arguments
        if option.text == "-C" and arguments and not arguments[0].is_glob_match:
            yield from context.check_read_paths(arguments[:1])
            context = context.change_directory(arguments.pop(0).text)
    if [argument.text for argument in arguments] == ["--version"]:
        return
    subcommand, spec, rest = find_program_spec(READONLY_GIT_COMMANDS, arguments, "git ")
    parsed = parse_arguments(f"git {subcommand}", spec, rest)
    _require_unambiguous_arguments(subcommand, parsed)
    if subcommand == "config" and not all(
        SAFE_GIT_CONFIG_PATTERN.fullmatch(operand.text) for operand in parsed.operands
    ):
        raise NotReadOnlyError("`git config` is known to be harmless only for reading a few settings.")
    repository = RepositoryProbe(context.directory, context.probe)
    if risk := repository.find_execution_risk(subcommand):
        raise NotReadOnlyError(risk)
    if _can_print_urls(subcommand, parsed) and repository.has_credential():
        yield context.create_finding(FindingKind.SECRET, "Git's settings hold a credential.")
    if spec.operand_kind != "text":
        yield from context.check_listed_paths(parsed.operands)
        yield from _check_git_output(context, repository, subcommand, parsed, after_staging)


def analyze_unknown_git(context: CommandContext, arguments: list[CommandArgument]) -> Iterator[CommandFinding]:
    """Yield findings for git `arguments` with unknown flags, assuming that any file in history may be printed."""
    texts = [argument.text for argument in arguments]
    prints_patches = any(map(_PATCH_SUBCOMMAND_PATTERN.fullmatch, texts)) and any(
        map(_PATCH_FLAG_PATTERN.fullmatch, texts)
    )
    if not prints_patches and not any(map(_CONTENT_SUBCOMMAND_PATTERN.fullmatch, texts)):
        return
    context = context.change_directory(texts[2]) if texts[1:2] == ["-C"] and texts[2:] else context
    repository = RepositoryProbe(context.directory, context.probe)
    yield from _check_repository_files(context, repository, repository.list_historical_files())
    if {"--no-index", "--no-exclude-standard"}.intersection(texts):
        yield from context.check_searched_files(
            context.probe.walk_files(context.directory, follow_links=True), FindingKind.SEARCHED_SECRET
        )


def _require_unambiguous_arguments(subcommand: str, parsed: ParsedArguments) -> None:
    """Raise NotReadOnlyError if a value or operand starts with `-`. Git parses in several passes, and may take it
    for a flag.
    """
    values = [] if subcommand == "grep" else [value for _, value in parsed.options if value]
    for text in (*values, *(operand.text for operand in parsed.operands)):
        if text.startswith("-") and not re.fullmatch(r"-(\w+date|v:refname|refname)", text):
            raise NotReadOnlyError(f"Git could take {format_inline_code(text)} for a flag.")


def _check_git_output(
    context: CommandContext, repository: RepositoryProbe, subcommand: str, parsed: ParsedArguments, after_staging: bool
) -> Iterator[CommandFinding]:
    prints_contents = _can_print_contents(subcommand, parsed)
    yield from context.check_read_paths(
        operand for operand in parsed.operands if subcommand == "blame" or (prints_contents and operand.is_glob_match)
    )
    if not prints_contents and subcommand != "show":
        return
    yield from context.check_read_paths(_extract_revision_paths(repository, parsed.operands))
    try:
        if repository.has_unnamed_object(parsed) or repository.is_submodule_recursive():
            yield context.create_finding(FindingKind.SECRET, _UNNAMED_FILES_REASON)
        elif prints_contents:
            yield from _check_selected_files(context, repository, subcommand, parsed, after_staging)
    except ProbeLimitError:
        yield context.create_finding(FindingKind.SECRET, "Git could not say which files it would print.")


def _check_selected_files(
    context: CommandContext, repository: RepositoryProbe, subcommand: str, parsed: ParsedArguments, after_staging: bool
) -> Iterator[CommandFinding]:
    staged = repository.list_current_files() if after_staging else []
    try:
        names = repository.list_printed_files(subcommand, parsed) + staged
    except ProbeFailedError:
        if after_staging:  # the earlier command may fetch or create what is missing
            raise
        yield from context.check_read_paths(parsed.operands)
        names = repository.list_historical_files()
    yield from _check_repository_files(context, repository, names)


def _can_print_urls(subcommand: str, parsed: ParsedArguments) -> bool:
    if subcommand == "config":
        return any(operand.text.endswith(".url") for operand in parsed.operands)
    return subcommand == "remote get-url" or (subcommand == "remote" and bool(parsed.options))


def _can_print_contents(subcommand: str, parsed: ParsedArguments) -> bool:
    if subcommand in ("diff", "show"):
        return parsed.has_flag(*_PATCH_FLAGS) or not parsed.has_flag(*SUMMARY_FLAGS)
    return subcommand == "grep" or (subcommand == "log" and parsed.has_flag(*_PATCH_FLAGS))


def _extract_revision_paths(repository: RepositoryProbe, operands: list[CommandArgument]) -> Iterator[CommandArgument]:
    """Yield the paths in `operands` of the form `revision:path`, trying each colon as the separator."""
    for operand in operands:
        for side in {operand.text, *split_revision_range(operand.text)}:
            for colon in re.finditer(":(?![!^(])", side):
                name = side[colon.end() :].lstrip("/")
                yield CommandArgument(
                    name if name.startswith(("./", "../")) else str(repository.root / name), operand.span
                )


def _check_repository_files(
    context: CommandContext, repository: RepositoryProbe, names: list[str]
) -> Iterator[CommandFinding]:
    return context.check_searched_files((f"{repository.root}/{name}" for name in names), FindingKind.SECRET)
