from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from workbench.skills.parser import MAX_FILE_BYTES, parse_skill, parse_skill_file
from workbench.skills.skill import SkillDependencies, SkillParseError

PATH = Path("skills/directory-name/SKILL.md")


def parse_front_matter(front_matter, body="Body"):
    return parse_skill(f"---\n{front_matter}\n---\n{body}", PATH)


def parse_with_fields(front_matter):
    return parse_front_matter(f"name: a\ndescription: b\n{front_matter}")


@pytest.mark.parametrize(
    "text",
    [
        "Use when: a build fails",
        "`make` it",
        '"Ship" it',
        '"Ship" or "hold"',
        "Fix issue #12 fast",
        "[beta] tools",
        "*bold* & @home",
        "{unclosed",
        "> 5 files",
        "no",
    ],
)
def test_description_is_preserved_verbatim(text):
    assert parse_front_matter(f"name: a\ndescription: {text}").description == text


@pytest.mark.parametrize(
    ("field_text", "expected"),
    [
        (">-\n  one\n  two", "one two"),
        ("> # folded\n  one\n\n  two", "one\ntwo"),
        ("|\n  one\n    two: x\n  # three", "one\n  two: x\n# three"),
        ("|\none\ntwo", "one\ntwo"),
        ("one\n  two: x", "one two: x"),
        ("\n\tone\n\ttwo", "one two"),
        ("one\ntwo and: more", "one two and: more"),
        ("see\nhttps://example.com\nNote: issue\n#12", "see https://example.com Note: issue #12"),
        ('"one\n  \\"two\\""', 'one "two"'),
        ("'it''s' # comment", "it's"),
        ('"C:\\dir"', "C:\\dir"),
        ("one\n# a comment", "one"),
    ],
)
def test_multiline_description_is_parsed_in_every_style(field_text, expected):
    skill = parse_front_matter(f"description: {field_text}\nname: a")
    assert (skill.name, skill.description) == ("a", expected)


@given(st.lists(st.text("ab:#'\"é-[]\\", min_size=1, max_size=8), min_size=1, max_size=30), st.sampled_from("\"'>|"))
def test_valid_yaml_scalar_round_trips(words, style):
    text = " ".join(words)
    field_text = yaml.safe_dump(text, default_style=style, width=30).removesuffix("...\n")
    assert parse_front_matter(f"description: {field_text}name: a").description == text


def test_unicode_spaces_and_key_case_do_not_affect_parsing():
    skill = parse_front_matter("Description:\xa0a\xa0b\nAllowed-Tools: Read\nMetadata:\n\xa0\xa0version:\xa02")
    assert (skill.description, skill.allowed_tools, skill.version) == ("a b", ("Read",), "2")


def test_values_are_never_coerced_to_booleans_or_numbers():
    skill = parse_front_matter("name: no\ndescription: 1\nversion: 1.10  # bump me")
    assert (skill.name, skill.description, skill.version) == ("no", "1", "1.10")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encoding_and_line_ending_do_not_affect_the_result(tmp_path, encoding, ending):
    file = tmp_path / "SKILL.md"
    file.write_bytes("\n--- \nName: a\nDESCRIPTION : café\n---\nOne\nTwo\n".replace("\n", ending).encode(encoding))
    skill = parse_skill_file(file)
    assert (skill.name, skill.description, skill.body, skill.body_line) == ("a", "café", "One\nTwo", 6)


@pytest.mark.parametrize(
    "field_text",
    [
        "Read, Bash(git add, rm *)",
        "Read Bash(git add, rm *)",
        "[Read, 'Bash(git add, rm *)']  # few",
        "[\n  Read,\n  Bash(git add, rm *),\n]",
        "\n  - Read # first\n  # none here\n  - Bash(git add, rm *)",
        '\n- "Read"\n- Bash(git add, rm *)',
    ],
)
def test_a_list_may_be_written_in_any_style(field_text):
    assert parse_with_fields(f"allowed-tools: {field_text}").allowed_tools == ("Read", "Bash(git add, rm *)")


def test_invalid_optional_fields_do_not_prevent_loading():
    skill = parse_with_fields("argument-hint: [file] [mode]\nhooks: {a: [}\nmetadata: " + "{a: " * 3000 + "\nversion:")
    assert (skill.description, skill.argument_hint, skill.version) == ("b", "[file] [mode]", "")


def test_extended_fields_are_parsed_at_top_level_or_under_metadata():
    skill = parse_with_fields(
        "recommended_tools: [edit_file]\ncapabilities:\n  - reads, writes\n  - long\n    one\n"
        "examples: [what's new, it's late]\nmetadata:\n  name: other\n  version: '2.0'"
    )
    assert (skill.name, skill.version, skill.recommended_tools) == ("a", "2.0", ("edit_file",))
    assert (skill.capabilities, skill.examples) == (("reads, writes", "long one"), ("what's new", "it's late"))


@pytest.mark.parametrize(
    ("field_text", "expected"),
    [
        (
            "\n  skills:\n  - x\n  tools: t\n  programs: [git, jq]",
            SkillDependencies(("x",), ("t",), ("git", "jq"), line=4),
        ),
        ("\n\n  # why\n  skills: x", SkillDependencies(("x",), line=4)),
        ("{skills: [x], programs: git}", SkillDependencies(("x",), programs=("git",), line=4)),
        ("x, pandas>=1.5", SkillDependencies(("x",), packages=("pandas>=1.5",), line=4)),
        ("\n\n  - x\n  - python: 3", SkillDependencies(("x",), packages=("python: 3",), line=4)),
    ],
)
def test_dependencies_are_parsed_from_a_mapping_or_list(field_text, expected):
    assert parse_with_fields(f"dependencies: {field_text}").dependencies == expected


@pytest.mark.parametrize(("flag", "offered"), [("true", False), ('"True"', False), ("no", True), ("ture", False)])
def test_only_a_false_disable_flag_allows_model_invocation(flag, offered):
    assert parse_with_fields(f"disable_model_invocation: {flag}").model_invocable is offered


def test_user_only_skill_requires_no_description():
    assert parse_front_matter("disable-model-invocation: true", "# Start the day\nMore").description == "Start the day"


@pytest.mark.parametrize("line", ["", "name: ../x", 'name: a"><b'])
def test_invalid_name_falls_back_to_the_directory_name(line):
    skill = parse_front_matter(f"{line}\ndescription: b")
    assert skill.name == "directory-name"
    assert "no usable name" in skill.warnings[0].reason


def test_horizontal_rules_in_the_body_are_preserved():
    assert (
        parse_front_matter("name: a\ndescription: |\n  b\n  ---", "One\n---\nname: c\n---").body
        == "One\n---\nname: c\n---"
    )


@pytest.mark.parametrize(
    ("data", "line", "reason"),
    [
        (b" \n", 1, "empty"),
        (b"# Title", 1, "no front matter"),
        (b"\n---\nname: a\ndescription: b\nBody", 2, "never closed"),
        (b"---\nname: a\ndescription:\n---\nBody", 3, "no description"),
        (b"---\nname: a\ndescription: caf\xe9\n---\n", 3, "UTF-8"),
        (b"---\n" + b"a: b\n" * 10_000 + b"---\n", 1, "front matter is over"),
        (b"x" * (MAX_FILE_BYTES + 1), 1, "over 512 KB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parse_error_includes_line_and_reason(tmp_path, data, line, reason):
    (tmp_path / "SKILL.md").write_bytes(data)
    with pytest.raises(SkillParseError, match=reason) as caught:
        parse_skill_file(tmp_path / "SKILL.md")
    assert caught.value.problem.line == line


FRAGMENTS = [
    "name:",
    "description:",
    "dependencies:",
    "metadata:",
    "examples:",
    "\n",
    "\n  ",
    "- ",
    "\\ud800",
    *"\"'{}[]|>#,x ",
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40))
def test_any_front_matter_yields_encodable_text_or_a_parse_error(fragments):
    with suppress(SkillParseError):
        skill = parse_front_matter("description: b\n" + "".join(fragments))
        assert "".join((skill.name, skill.description, *skill.examples)).encode()
