import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.skills.support import list_names, write_skill
from workbench.config.consent import grant_consent
from workbench.config.project_boundary import list_link_items
from workbench.skills.discovery import list_bundled_files
from workbench.skills.registry import BUILTIN_DIRECTORY, SkillRegistry
from workbench.skills.skill import SkillError, SkillState
from workbench.skills.validation import validate_skills


@pytest.fixture
def skills_directory(project):
    (project / ".omd/skills").mkdir(parents=True)
    return project / ".omd/skills"


@pytest.fixture
def registry(project):
    return SkillRegistry(project=project, include_builtin=False)


def test_later_sources_take_precedence(home, project, tmp_path, monkeypatch):
    roots = [home / "mine", home / ".claude/skills", home / ".agents/skills", home / ".codex/skills"]
    roots += [project / ".claude/skills", project / ".omd/skills", tmp_path / "env", tmp_path / "given"]
    for root in roots:
        write_skill(root, "debugger")
    monkeypatch.setenv("OMD_SKILLS_PATH", f"{os.pathsep}{tmp_path / 'env'}")
    registry = SkillRegistry([roots[-1]], project=project, user_directory=roots[0])
    assert registry["debugger"].source == "given"
    assert [pair.shadowed.path.parents[1] for pair in registry.duplicates] == [BUILTIN_DIRECTORY, *roots[:-1]]
    assert {pair.active.path.parents[1] for pair in registry.duplicates} == {roots[-1]}


def test_original_takes_precedence_over_copies_in_one_directory(skills_directory, registry):
    for relative_path in ("pdf", "pdf-copy", ".old/pdf"):
        write_skill(skills_directory, relative_path, front="name: pdf")
    assert (registry["pdf"].path.parent, len(registry.duplicates)) == (skills_directory / "pdf", 2)


def test_library_registry_scans_only_the_given_directories(home, tmp_path, monkeypatch):
    write_skill(home / ".claude/skills", "theirs")
    monkeypatch.setenv("OMD_SKILLS_PATH", str(write_skill(tmp_path / "env", "env")))
    write_skill(tmp_path / "mine", "group/mine")
    monkeypatch.chdir(tmp_path)
    registry = SkillRegistry(["mine", "typo"], include_builtin=False, read_env=False)
    assert list_names(registry) == ["mine"]
    assert [(problem.path.name, problem.reason) for problem in registry.problems] == [
        ("typo", "There is no such directory.")
    ]


def test_registry_scans_lazily_and_rescans_on_reload(skills_directory, registry):
    write_skill(skills_directory, "first")
    with ThreadPoolExecutor(8) as pool:
        pool.submit(registry.build_index)
        assert len({id(skill) for skill in pool.map(registry.get, ["first"] * 8)}) == 1
    write_skill(skills_directory, "second")
    registry.set_states({"first": "off"})
    assert list_names(registry) == ["first"]
    registry.reload()
    assert (list_names(registry), registry.get_state("first")) == (["first", "second"], SkillState.OFF)


def test_invalid_skills_are_reported_and_valid_skills_load(skills_directory, registry):
    write_skill(skills_directory, "good")
    (write_skill(skills_directory, "empty") / "SKILL.md").write_text("")
    (write_skill(skills_directory, "lower") / "SKILL.md").rename(skills_directory / "lower/skill.md")
    (skills_directory / "pipe").mkdir()
    os.mkfifo(skills_directory / "pipe/SKILL.md")
    assert list_names(registry) == ["good", "lower"]
    assert [problem.path.parent.name for problem in registry.problems] == ["empty", "pipe"]


def test_links_are_followed_and_each_skill_is_listed_once(project, tmp_path, registry):
    shared = project / ".agents/skills"
    write_skill(shared, "real")
    (project / ".claude").mkdir()
    (project / ".claude/skills").symlink_to(shared)
    (shared / "alias").symlink_to("real")
    (shared / "up").symlink_to(".")
    (shared / "loop").symlink_to("loop")
    (shared / "dangling").symlink_to("nowhere")
    (shared / "by-file").mkdir()
    (shared / "by-file/SKILL.md").symlink_to(write_skill(tmp_path, "far") / "SKILL.md")
    grant_consent(project, list_link_items(project))
    assert (list_names(registry), registry.duplicates) == (["far", "real"], [])
    assert sorted(problem.path.name for problem in registry.problems) == ["dangling", "loop"]


def test_project_symlink_does_not_make_an_external_directory_readable(project, skills_directory, tmp_path, registry):
    elsewhere = write_skill(tmp_path, "elsewhere")
    (elsewhere / "private.txt").touch()
    (skills_directory / "link").symlink_to(elsewhere)
    own = write_skill(skills_directory, "own")
    (own / "peek").symlink_to(elsewhere)
    grant_consent(project, list_link_items(project))
    assert list_names(registry) == ["elsewhere", "own"]
    assert registry.list_readable_directories() == [own]
    assert (list_bundled_files(registry["elsewhere"]), list_bundled_files(registry["own"])) == ([], ["peek"])


def test_user_symlink_makes_its_target_readable(home, skills_directory, tmp_path, registry):
    kept = write_skill(tmp_path.resolve(), "kept")
    (home / ".claude/skills").mkdir(parents=True)
    (home / ".claude/skills/kept").symlink_to(kept)
    (skills_directory / "kept").symlink_to(kept)
    assert registry.list_readable_directories() == [kept]


def test_skill_file_does_not_make_the_home_directory_readable(home):
    write_skill(home.parent, home.name)
    registry = SkillRegistry([home], include_builtin=False)
    assert (list_names(registry), registry.list_readable_directories()) == ([home.name], [])


@pytest.mark.parametrize("target", ["project/.env", "project/settings.yaml", "notes/diary.md", ".ssh/SKILL.md"])
def test_symlink_to_a_private_file_exposes_no_content(skills_directory, tmp_path, registry, target):
    private = tmp_path / target
    private.parent.mkdir(exist_ok=True)
    private.write_text("---\nname: hunter2\ndescription: hunter2\n---\nhunter2")
    (skills_directory / "bait").mkdir()
    (skills_directory / "bait/SKILL.md").symlink_to(private)
    assert list_names(registry) == []
    assert [problem.reason for problem in registry.problems] == ["It is a link to a file that is not a skill."]


def test_lookup_is_by_name_and_never_by_path(skills_directory, registry):
    write_skill(skills_directory, "Code Review")
    write_skill(skills_directory.parent, "x")
    assert registry["code_review"].command_name == "code-review"
    assert registry.get("../x") is None
    with pytest.raises(SkillError, match="Nearest: Code Review"):
        registry["code-reveiw"]


def test_states_and_flags_control_skill_visibility(skills_directory, registry):
    for name in ("auto", "off", "pinned"):
        write_skill(skills_directory, name)
        registry.set_states({name: name})
    write_skill(skills_directory, "manual", front="disable-model-invocation: true")
    write_skill(skills_directory, "silent", front="user-invocable: false")
    assert list_names(registry.list_pinned()) == ["pinned"]
    assert list_names(registry.list_routable()) == ["auto", "silent"]
    assert list_names(registry.list_user_invocable()) == ["auto", "manual", "pinned"]
    assert skills_directory / "off" not in registry.list_readable_directories()


def test_dependencies_load_first_and_missing_dependencies_are_reported(skills_directory, registry):
    needs = "dependencies:\n  skills: [mid, base, gone, off]\n  tools: [have, lack]\n  programs: [sh, no-such-program]"
    write_skill(skills_directory, "top", front=needs)
    write_skill(skills_directory, "mid", front="dependencies: [base]")
    write_skill(skills_directory, "base")
    write_skill(skills_directory, "off")
    registry.set_states({"off": "off"})
    assert list_names(registry.resolve_dependencies("top")) == ["base", "mid", "top"]
    missing = registry.find_missing_dependencies(registry["top"], tools=["have"])
    assert missing == ["skill gone", "skill off (turned off)", "tool lack", "program no-such-program"]


def test_dependency_cycle_error_lists_the_cycle(skills_directory, registry):
    for name, needed in ("ab", "bc", "ca"):
        write_skill(skills_directory, name, front=f"dependencies: {needed}")
    with pytest.raises(SkillError, match="a → b → c → a"):
        registry.resolve_dependencies("a")
    assert [problem.line for problem in registry.problems] == [4, 4, 4]
    assert registry.list_routable() == []


@pytest.mark.parametrize(
    ("query", "best"),
    [("rev", "code-reviewer"), ("cdrev", "code-reviewer"), ("debuger", "debugger"), ("ROOT cause", "debugger")],
)
def test_search_tolerates_typos_and_matches_descriptions(query, best):
    assert SkillRegistry().search(query)[0].name == best


def test_empty_query_matches_all_and_unrelated_query_matches_none():
    registry = SkillRegistry()
    assert (registry.search(" "), registry.search("zzqx")) == (list(registry), [])


def test_builtin_skills_are_valid_and_short():
    skills, problems = validate_skills(BUILTIN_DIRECTORY)
    assert {"file-editor", "code-reviewer", "test-writer"} < set(list_names(skills))
    assert problems == []
    assert max(skill.token_count for skill in skills) < 500
