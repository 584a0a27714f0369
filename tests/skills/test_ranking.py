import pytest

from tests.skills.support import list_names, write_skill
from workbench.skills.ranking import MAX_RANKED_SKILLS, rank_skills
from workbench.skills.registry import SkillRegistry
from workbench.skills.tokenizer import extract_terms


@pytest.mark.parametrize(
    "prompt",
    ["", "go on", "hi", "what does this function return?", "run the tests", "edit a.py and fix the bug in the file"],
)
def test_generic_prompt_matches_no_skill(prompt):
    assert rank_skills(prompt, SkillRegistry()) == []


@pytest.mark.parametrize(
    ("prompt", "best"),
    [
        ("Review my changes", "code-reviewer"),
        ("write some tests for the parser", "test-writer"),
        ("I have been debugging this for an hour", "debugger"),
        ("x = 1\n" * 100_000 + "now commit it", "commit-writer"),
    ],
    ids=lambda value: value[:20],
)
def test_inflected_query_words_match_the_skill(prompt, best):
    assert rank_skills(prompt, SkillRegistry())[0].name == best


def test_examples_and_scripts_without_spaces_are_matched(tmp_path):
    write_skill(tmp_path, "one", "检查代码合规性")
    write_skill(tmp_path, "two", front="examples: [make a gif]")
    registry = SkillRegistry([tmp_path])
    assert list_names(rank_skills("请做合规审查", registry)) == ["one"]
    assert list_names(rank_skills("a GIF of a cat", registry)) == ["two"]


@pytest.mark.parametrize("forms", ["compile compiling compiler", "query queries", "migrate migrations", "pdf PDFs"])
def test_inflected_words_stem_to_one_term(forms):
    assert len(set(extract_terms(forms))) == 1


def test_ranking_is_limited_and_best_match_is_first(tmp_path):
    for number in range(50):
        write_skill(tmp_path, f"s{number}", "Works with Kubernetes.")
    write_skill(tmp_path, "zz", "Kubernetes ingress.")
    listed = list_names(rank_skills("kubernetes ingress is down", SkillRegistry([tmp_path])))
    assert (len(listed), listed[0]) == (MAX_RANKED_SKILLS, "zz")
