"""Lists the files that a recursive grep, rg or diff would read."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from workbench.policy.commands.arguments import ParsedArguments
from workbench.policy.commands.filesystem_probe import FilesystemProbe, matches_any_glob
from workbench.policy.findings import NotReadOnlyError

GREP_PROGRAMS = ("grep", "egrep", "fgrep")
_RG_SELECTION_FLAGS = {
    "-.",
    "-u",
    "-g",
    "-t",
    "-T",
    "--glob",
    "--iglob",
    "--type",
    "--type-not",
    "--max-depth",
    "--hidden",
}
_RG_SELECTION_FLAGS |= {"--no-ignore", "--no-ignore-vcs"}


def list_searched_files(
    name: str, parsed: ParsedArguments, directory: Path, is_piped: bool, probe: FilesystemProbe
) -> Iterator[str]:
    roots = [operand.text for operand in parsed.operands]
    if name == "rg" and (roots or not is_piped):
        # Ignore files, globs and types can each re-include a hidden file, so rg itself lists the files.
        selection = format_options([option for option in parsed.options if option[0] in _RG_SELECTION_FLAGS])
        if any(argument.startswith("=") for argument in selection):
            raise NotReadOnlyError("`rg` drops the `=` after a short flag, so its files cannot be checked.")
        listing = probe.run_program(directory, ["rg", "--files", "--null", *selection, "--", *(roots or ["."])])
        yield from (os.path.join(directory, file) for file in listing.split("\0") if file)  # noqa: PTH118 (Path is slow)
    elif name in GREP_PROGRAMS and parsed.has_flag("-r", "-R", "--recursive"):
        for root in roots or ["."]:
            yield from _list_grep_files(parsed, (directory / root).resolve(), probe)
    elif name == "diff":
        for root in roots:
            yield from probe.walk_files((directory / root).resolve(), follow_links=True)


def format_options(options: list[tuple[str, str | None]]) -> list[str]:
    """Convert parsed `options` back to command-line arguments."""
    arguments = []
    for flag, value in options:
        if value is None:
            arguments.append(flag)
        elif flag.startswith("--"):
            arguments.append(f"{flag}={value}")
        else:
            arguments += [flag + value] if flag in ("-U", "-M") else [flag, value]
    return arguments


def _list_grep_files(parsed: ParsedArguments, root: Path, probe: FilesystemProbe) -> Iterator[str]:
    filters = [flag for flag, _ in parsed.options if flag in ("--include", "--exclude")]
    included, excluded, excluded_directories = (
        parsed.get_values(flag) for flag in ("--include", "--exclude", "--exclude-dir")
    )
    if any(
        re.search(r"[\[\\]", glob) for glob in included + excluded + excluded_directories
    ):  # grep reads these differently
        filters, included, excluded, excluded_directories = [], [], [], []
    include_by_default = filters[:1] != ["--include"]

    def should_include(path: str) -> bool:
        name = path.rpartition("/")[2]
        return (
            (include_by_default and not matches_any_glob(name, excluded))
            or matches_any_glob(name, included)
            or matches_any_glob(path, included)
        )

    return probe.walk_files(root, parsed.has_flag("-R"), excluded_directories, should_include if filters else bool)
