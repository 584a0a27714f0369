import os
import time

from tests.support.plugins import format_definition
from tests.support.session_harness import write_files
from tests.support.waiting import wait_until
from workbench.skills import parser
from workbench.skills.parse_cache import MIN_FILE_COUNT
from workbench.skills.registry import SkillRegistry
from workbench.skills.subagents import parser as subagent_parser
from workbench.skills.subagents.registry import SubagentRegistry
from workbench.system.paths import get_cache_directory


def load_definitions(project):
    return [*SkillRegistry(project=project, include_builtin=False), *SubagentRegistry(project).list_definitions()]


def test_only_changed_files_are_parsed_again(project, monkeypatch):
    for index in range(MIN_FILE_COUNT):
        text = format_definition(f"Name {index}", "old", permissionMode="plan", hooks="{Stop: []}", effort="high")
        write_files(project, {f".claude/agents/{index}.md": text, f".claude/skills/{index}/SKILL.md": text})
    written_at = time.time()
    wait_until(lambda: time.time() > written_at + 0.05)  # a file is cached only after the clock has ticked
    expected, parsed_texts = load_definitions(project), []

    def record_parse(parse):
        return lambda text, *arguments: parsed_texts.append(text) or parse(text, *arguments)

    monkeypatch.setattr(parser, "parse_skill", record_parse(parser.parse_skill))
    monkeypatch.setattr(subagent_parser, "split_front_matter", record_parse(subagent_parser.split_front_matter))
    assert load_definitions(project) == expected and not parsed_texts

    for file in (project / ".claude/agents/3.md", project / ".claude/skills/3/SKILL.md"):
        status = file.stat()
        file.write_text(file.read_text().replace("old", "new"))
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    edited = load_definitions(project)
    assert [each.name for each in edited if each not in expected] == ["Name 3", "Name 3"] and len(parsed_texts) == 2

    for file in (get_cache_directory() / "definitions").iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    assert load_definitions(project) == edited
