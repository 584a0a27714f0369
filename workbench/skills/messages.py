"""Renders skills as conversation messages, and finds the loaded skills in a history."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from workbench.core.messages import AssistantMessage, Message, MessagePart, ToolCall, ToolResult, UserMessage
from workbench.core.text import format_name_list, replace_lone_surrogates, split_quoted_words
from workbench.core.tool_aliases import find_builtin_name
from workbench.skills.discovery import list_bundled_files
from workbench.skills.registry import SkillRegistry
from workbench.skills.skill import Skill

MAX_LISTED_FILES = 30
SKILLS_TAG_PREFIX = "<skills "  # starts each message that loads or unloads skills
_MARKER_PATTERN = re.compile(
    r'<skills (loaded|withdrawn)="([^"\n]+)"(?: for="([^"\n]+)" why="([^"\n]+)" edition="([\w,]+)")?>\n'
)
_MARKER_END = "\n</skills>"
_PLACEHOLDER_PATTERN = re.compile(r"\$ARGUMENTS\b(?:\[(\d{1,3})\])?|(\$\{CLAUDE_SKILL_DIR\}|\{baseDir\})")


class LoadedSkill(NamedTuple):
    reason: str
    checksum: str


def compute_skill_checksum(skill: Skill) -> str:
    """Return the CRC-32 of the body of `skill` in hexadecimal, to detect edits."""
    return f"{zlib.crc32(skill.body.encode()):08x}"


def render_skill(
    registry: SkillRegistry,
    name: str,
    is_loaded: Callable[[str], bool],
    arguments: str = "",
    reason: str = "the model asked",
) -> str:
    """Render the skill `name` and its dependencies as one message, omitting those for which `is_loaded` is true.

    Each rendered skill is reported to `registry.on_use`.
    """
    skill = registry[name]
    new_skills = [member for member in registry.resolve_dependencies(name) if not is_loaded(member.name)]
    sections = [
        _render_section(registry, member, arguments if member.name == skill.name else "") for member in new_skills
    ]
    if all(member.name != skill.name for member in new_skills):
        arguments_note = f" This time its arguments are: {arguments}" if arguments else ""
        sections.append(f"The skill {skill.name} is already in this conversation. Follow it.{arguments_note}")
    text = "\n".join(sections)
    if new_skills:
        registry.on_use([member.command_name for member in new_skills])
        names, checksums = (
            ",".join(member.name for member in new_skills),
            ",".join(map(compute_skill_checksum, new_skills)),
        )
        text = _wrap_in_marker(f'loaded="{names}" for="{skill.name}" why="{reason}" edition="{checksums}"', text)
    return replace_lone_surrogates(text)


def render_unload_message(names: Iterable[str], reason: str = "turned off") -> str:
    """Render the message that unloads the skills `names`. The history is append-only, so they cannot be deleted."""
    name_list = ",".join(sorted(names))
    return _wrap_in_marker(
        f'withdrawn="{name_list}"', f"The user {reason} {name_list}. Stop following the earlier instructions."
    )


def find_loaded_skills(messages: Iterable[Message]) -> dict[str, LoadedSkill]:
    """Return the skills that `messages` loaded and did not later unload, by name."""
    loaded: dict[str, LoadedSkill] = {}
    for text in _iter_skill_messages(messages):
        if (marker := _MARKER_PATTERN.match(text)) and text.endswith(_MARKER_END):
            change, names, requested_name, reason, checksums = marker.groups("")
            if change == "withdrawn":
                loaded = {name: skill for name, skill in loaded.items() if name not in names.split(",")}
            else:
                for name, checksum in zip(names.split(","), checksums.split(","), strict=False):
                    loaded[name] = LoadedSkill(
                        reason if name == requested_name else f"{requested_name} needs it", checksum
                    )
    return loaded


def _iter_skill_messages(messages: Iterable[Message]) -> Iterator[str]:
    parts: tuple[MessagePart, ...] = ()
    for message in messages:
        if isinstance(message, AssistantMessage):
            parts = message.parts
        elif message.text.startswith(SKILLS_TAG_PREFIX) and (
            isinstance(message, UserMessage) or _is_load_skill_result(message, parts)
        ):
            yield message.text


def _is_load_skill_result(result: ToolResult, parts: Iterable[MessagePart]) -> bool:
    calls = (part for part in parts if isinstance(part, ToolCall) and part.id == result.call_id)
    return any(find_builtin_name(call.name) == "load_skill" for call in calls)


def _wrap_in_marker(attributes: str, text: str) -> str:
    """Wrap `text` in a skills tag with `attributes`. Only the first line is parsed, so `text` cannot forge a tag."""
    return f"{SKILLS_TAG_PREFIX}{attributes}>\n{text}{_MARKER_END}"


def _render_section(registry: SkillRegistry, skill: Skill, arguments: str) -> str:
    files = list_bundled_files(skill)
    header_fields = {
        "Directory, where its relative paths start": _format_directory(skill)
        if files or skill.source != "builtin"
        else "",
        "Bundled files": format_name_list(files, MAX_LISTED_FILES),
        "Recommended tools": ", ".join(skill.recommended_tools),
        "Needed but missing": ", ".join(registry.find_missing_dependencies(skill)),
        "Arguments": "" if "$ARGUMENTS" in skill.body else arguments,
    }
    header = "".join(f"{title}: {value}\n" for title, value in header_fields.items() if value)
    return f'<skill name="{skill.name}">\n{header}\n{substitute_placeholders(skill, arguments)}\n</skill>'


def substitute_placeholders(skill: Skill, arguments: str) -> str:
    words = dict(enumerate(word.strip("\"'") for word in split_quoted_words(arguments)))

    def resolve_placeholder(placeholder: re.Match[str]) -> str:
        if placeholder[2]:
            return _format_directory(skill)
        return words.get(int(placeholder[1]), "") if placeholder[1] else arguments

    return _PLACEHOLDER_PATTERN.sub(resolve_placeholder, skill.body)


def _format_directory(skill: Skill) -> str:
    return str(skill.directory or skill.path.parent)
