"""Parses a SKILL.md file into a `Skill`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from textwrap import dedent

from workbench.core.text import truncate_line
from workbench.skills.frontmatter import FrontMatterField, parse_fields
from workbench.skills.skill import Skill, SkillDependencies, SkillDiagnostic, SkillParseError, normalize_name
from workbench.system.file_io import read_file_start
from workbench.system.text_file import TextEncoding, detect_encoding

MAX_FILE_BYTES = 512 * 1024
MAX_FRONT_MATTER_CHARS = 32 * 1024
MAX_DESCRIPTION_CHARS = 1024  # the format's own limit; a longer one still loads
PORTABLE_NAME_PATTERN = re.compile(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*")

_VALID_NAME_PATTERN = re.compile(r"\w([\w .:@+&()'-]|/(?=\w)){0,127}")
_OPENING_DELIMITER_PATTERN = re.compile(r"\s*-{3,}[ \t]*\n")
_CLOSING_DELIMITER_PATTERN = re.compile(r"^(-{3,}|\.\.\.)[ \t]*$", re.MULTILINE)
_BOOLEAN_KEYS = ("disable-model-invocation", "user-invocable")
_KNOWN_KEYS = {"name", "description", "when-to-use", "version", "license", "compatibility", "argument-hint", "metadata"}
_KNOWN_KEYS |= {"capabilities", "examples", "dependencies", "recommended-tools", "allowed-tools", *_BOOLEAN_KEYS}


def parse_skill_file(path: Path) -> Skill:
    """Parse the SKILL.md at `path`, or raise `SkillParseError`.

    Errors never quote the content, because `path` may be a symlink to a private file.
    """
    try:
        data = read_file_start(path, MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SkillParseError(path, 1, f"It cannot be read: {error.strerror or error}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise SkillParseError(path, 1, f"It is over {MAX_FILE_BYTES // 1024} KB. Move detail into files beside it.")
    encoding = detect_encoding(data) or TextEncoding()
    data = data.removeprefix(encoding.bom)
    try:
        return parse_skill(data.decode(encoding.codec), path)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SkillParseError(path, line, "This line is not UTF-8. Save the file as UTF-8.") from None


def parse_skill(text: str, path: Path) -> Skill:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    top_level_fields, body = _split_front_matter(text, path)
    metadata_fields = top_level_fields["metadata"].nested_fields if "metadata" in top_level_fields else {}
    # The format defines extra keys under `metadata`, but authors also put them at the top level.
    fields = defaultdict(
        FrontMatterField, {key: field for key, field in metadata_fields.items() if key != "name"} | top_level_fields
    )
    # Fail safe: an invalid value hides the skill from the model.
    model_invocable = (
        "disable-model-invocation" not in fields or fields["disable-model-invocation"].boolean_value is False
    )
    name = _resolve_name(fields["name"], path)
    description = fields["description"].text.strip()
    if not description and model_invocable:
        raise SkillParseError(path, fields["description"].line, "It has no description. Say when to use the skill.")
    return Skill(
        name=name,
        description=description or truncate_line(body.partition("\n")[0].lstrip("# "), 200),
        body=body,
        path=path,
        body_line=text.rstrip().count("\n") - body.count("\n") + 1,
        version=fields["version"].short_value,
        license=fields["license"].text,
        compatibility=fields["compatibility"].text,
        argument_hint=fields["argument-hint"].text,
        when_to_use=fields["when-to-use"].text,
        capabilities=fields["capabilities"].items,
        examples=fields["examples"].items,
        recommended_tools=parse_names(fields["recommended-tools"]),
        allowed_tools=parse_names(fields["allowed-tools"]),
        dependencies=_parse_dependencies(fields.get("dependencies") or fields["requires"]),
        model_invocable=model_invocable,
        user_invocable=fields.get("user-invocable", FrontMatterField()).boolean_value is not False,
        warnings=tuple(
            SkillDiagnostic(path, line, reason, "warning") for line, reason in _collect_warnings(name, fields, body)
        ),
    )


def _split_front_matter(text: str, path: Path) -> tuple[dict[str, FrontMatterField], str]:
    if not text.strip():
        raise SkillParseError(path, 1, "The file is empty.")
    if not (opening := _OPENING_DELIMITER_PATTERN.match(text)):
        raise SkillParseError(
            path, 1, "It has no front matter. Start it with a name and description between --- lines."
        )
    line = text.count("\n", 0, opening.end())
    closing = _CLOSING_DELIMITER_PATTERN.search(text, opening.end())
    if not closing:
        raise SkillParseError(path, line, "The front matter is never closed. End it with a line of ---.")
    header = text[opening.end() : closing.start()].replace("\xa0", " ")  # as pasted from a web page
    if len(header) > MAX_FRONT_MATTER_CHARS:
        raise SkillParseError(path, line, f"The front matter is over {MAX_FRONT_MATTER_CHARS // 1024} KB.")
    return parse_fields(dedent(header).split("\n"), line + 1, _KNOWN_KEYS), text[closing.end() :].lstrip("\n").rstrip()


def _resolve_name(field: FrontMatterField, path: Path) -> str:
    for name in (field.short_value, path.absolute().parent.name):
        if _VALID_NAME_PATTERN.fullmatch(name):
            return name
    raise SkillParseError(path, field.line, "It has no usable name. Give it one of letters, digits and hyphens.")


def parse_names(field: FrontMatterField) -> tuple[str, ...]:
    """Return the names in `field`, which may also be separated by spaces, as in `Read Bash(git add *)`."""
    return tuple(name for item in field.items for name in re.findall(r"(?:\([^()]*\)|\S)+", item))


def _parse_dependencies(field: FrontMatterField) -> SkillDependencies:
    if kinds := defaultdict(FrontMatterField, field.nested_fields):
        programs = parse_names(kinds["programs"]) + parse_names(kinds["bins"])
        return SkillDependencies(
            kinds["skills"].items, parse_names(kinds["tools"]), programs, kinds["packages"].items, field.line
        )
    # A bare list names skills, except for entries such as `pandas>=2`.
    skills = tuple(item for item in field.items if PORTABLE_NAME_PATTERN.fullmatch(normalize_name(item)))
    return SkillDependencies(
        skills, packages=tuple(item for item in field.items if item not in skills), line=field.line
    )


def _collect_warnings(name: str, fields: Mapping[str, FrontMatterField], body: str) -> Iterator[tuple[int, str]]:
    if name != fields["name"].short_value:
        yield fields["name"].line, f"It has no usable name, so its directory name, {name}, is used."
    elif not PORTABLE_NAME_PATTERN.fullmatch(name):
        yield fields["name"].line, "Other agents expect a name of at most 64 lower-case letters, digits and hyphens."
    if len(fields["description"].text) > MAX_DESCRIPTION_CHARS:
        yield fields["description"].line, f"The description is over {MAX_DESCRIPTION_CHARS:,} characters."
    for key in _BOOLEAN_KEYS:
        if key in fields and fields[key].boolean_value is None:
            yield fields[key].line, f"{key} should be true or false; it is taken as true."
    if not body:
        yield 1, "It has no instructions after the front matter."
