import argparse
import json
import os
import pty
import subprocess

import pytest

from tests.skills.support import write_skill
from workbench.cli import skills as command
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.session.skills import create_skill_registry


@pytest.fixture
def skills(project, capsys):
    def run_command(*words, status=0):
        parser = argparse.ArgumentParser()
        command.configure_parser(parser)
        assert command.run_subcommand(parser.parse_args(map(str, words)), project) == status
        return "".join(capsys.readouterr())

    return run_command


@pytest.fixture
def installed(project):
    return project / ".omd/skills"


@pytest.fixture
def repository(tmp_path):
    """Create a git repository with two valid skills, an invalid one, a script, and internal and external symlinks."""
    source = tmp_path / "source"
    directory = write_skill(source, "skills/pdf")
    write_skill(source, "skills/xlsx")
    (write_skill(source, "skills/broken") / "SKILL.md").write_text("")
    (directory / "run.sh").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    (directory / "run.sh").chmod(0o755)
    (source / "LICENSE").write_text("Terms")
    (tmp_path / "private.txt").write_text("hunter2")
    (directory / ".env").write_text("hunter2")
    links = {"LICENSE": "../../LICENSE", "out": tmp_path / "private.txt", "loop": "loop", "sly": "loop/../out"}
    for name, target in (links | {"config": "../../.git/config"}).items():
        (directory / name).symlink_to(target)
    (source / "skills/far").symlink_to(write_skill(tmp_path, "far"))
    for words in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm skills"):
        subprocess.run(["git", *words.split()], cwd=source, check=True)
    return source


def test_json_list_includes_skills_and_diagnostics(skills, installed):
    file = write_skill(installed, "mine") / "SKILL.md"
    (write_skill(installed, "empty") / "SKILL.md").write_text("")
    listed = json.loads(skills("list", "--json"))
    mine = next(skill for skill in listed["skills"] if skill["name"] == "mine")
    assert [mine[key] for key in ("description", "path", "source", "enabled")] == [
        "Does a job.",
        str(file),
        "project",
        True,
    ]
    assert listed["problems"] == [
        {"path": str(installed / "empty/SKILL.md"), "line": 1, "reason": "The file is empty."}
    ]


def test_list_reports_duplicates_and_missing_dependencies(skills, installed):
    write_skill(installed, "debugger", front="dependencies: [gone]")
    text = skills()
    assert f"{installed}/debugger/SKILL.md wins over" in text
    assert "debugger is missing: skill gone" in text


def test_skill_states_are_saved_per_project(skills, project, tmp_path):
    skills("disable", "Debugger")
    skills("enable", "test-writer", "--pin")
    assert [create_skill_registry(project).get_state(name) for name in ("debugger", "test-writer")] == ["off", "pinned"]
    assert create_skill_registry(tmp_path).get_state("debugger") == "auto"
    skills("enable", "debugger")
    assert create_skill_registry(project).get_state("debugger") == "auto"
    with pytest.raises(WorkbenchError, match="Nearest: debugger"):
        skills("disable", "debuger")


def test_show_prints_metadata_files_and_body(skills, installed):
    (write_skill(installed, "mine", front="version: 1.10\nexamples: [do it]") / "notes.md").touch()
    text = " ".join(skills("show", "mine").split())
    assert all(part in text for part in ("Version: 1.10", "Examples: do it", "Files: notes.md", "Instructions for"))


def test_control_characters_are_not_printed(skills, installed, tmp_path):
    control_text = "\x1b]0;owned\x07\x9b\u202e"
    directory = write_skill(
        tmp_path / "source", "evil", control_text, front=f"dependencies:\n  programs: {control_text}", body=control_text
    )
    (directory / control_text).touch()
    (tmp_path / "source" / control_text).symlink_to("nowhere")
    text = skills("add", directory.parent) + skills("validate", directory.parent, status=1)
    text += skills("list") + skills("list", "--json") + skills("show", "evil")
    with pytest.raises(WorkbenchError) as caught:
        skills("add", f"file://{tmp_path}/{control_text}")
    assert f"{text}{caught.value}".replace("\n", "").isprintable()


def test_new_creates_a_valid_skill_and_never_overwrites(skills, installed, project):
    skills("new", "release-notes")
    skills("new", "everywhere", "--user")
    assert skills("validate", ".omd/skills/release-notes/SKILL.md") == "1 skill, 0 errors, 0 warnings\n"
    assert create_skill_registry(project)["everywhere"].source == "user"
    with pytest.raises(WorkbenchError, match="exists"):
        skills("new", "release-notes")
    with pytest.raises(ConfigError, match="lower-case"):
        skills("new", "../escape")


def test_write_through_a_symlink_outside_the_project_is_rejected(skills, project, tmp_path):
    (project / ".omd").symlink_to(tmp_path)
    with pytest.raises(WorkbenchError, match="links out of the project"):
        skills("new", "mine")


def test_validate_reports_file_and_line(skills, project):
    body = "Fine.\n```\n[x](code.md)\n```\nSee [it](gone.md)."
    write_skill(project, "doubtful", front="dependencies: [debugger, gone]", body=body)
    assert skills("validate", "doubtful").replace(f"{project}/doubtful/", "").split("\n") == [
        "SKILL.md:4: warning: It needs the skill gone, which is missing.",
        "SKILL.md:10: warning: It links to gone.md, which does not exist.",
        "1 skill, 0 errors, 2 warnings",
        "",
    ]
    write_skill(project, "bad", "")
    assert "bad/SKILL.md:3: error: It has no description" in skills("validate", ".", status=1)
    assert "no such directory" in skills("validate", "typo", status=1)


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_add_copies_the_listed_files_without_executing_them(skills, installed, repository, tmp_path, scheme):
    text = skills("add", f"{scheme}{repository}")
    assert sorted(directory.name for directory in installed.iterdir()) == ["pdf", "xlsx"]
    assert sorted(file.name for file in (installed / "pdf").iterdir()) == ["LICENSE", "SKILL.md", "run.sh"]
    assert (installed / "pdf/LICENSE").read_text() == "Terms"
    assert os.access(installed / "pdf/run.sh", os.X_OK)
    assert not (tmp_path / "ran").exists()
    assert all(part in text for part in ("  run.sh", "source: out", "The file is empty", "links out of the source"))


def test_add_installs_selected_skills_and_never_overwrites(skills, installed, repository):
    skills("add", repository, "--skill", "xlsx")
    with pytest.raises(WorkbenchError, match="already exists"):
        skills("add", repository)
    with pytest.raises(WorkbenchError, match=r"has no skill docx\. Available: pdf, xlsx"):
        skills("add", repository, "--skill", "docx")
    assert [directory.name for directory in installed.iterdir()] == ["xlsx"]


def test_add_accepts_a_github_directory_url(skills, installed, repository, home):
    (home / ".gitconfig").write_text(f'[url "file://{repository}"]\ninsteadOf = https://github.com/owner/repo\n')
    subprocess.run(["git", "branch", "next"], cwd=repository, check=True)
    skills("add", "https://github.com/owner/repo/tree/next/skills/xlsx")
    assert [directory.name for directory in installed.iterdir()] == ["xlsx"]


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 1)])
def test_add_asks_for_confirmation_in_a_terminal(skills, installed, repository, monkeypatch, answer, status):
    master_fd, slave_fd = pty.openpty()
    with os.fdopen(slave_fd) as stdin, os.fdopen(master_fd, "wb", 0) as keys:
        monkeypatch.setattr("sys.stdin", stdin)
        keys.write(answer)
        assert "[y/N]" in skills("add", repository, status=status)
    assert installed.exists() == (status == 0)


@pytest.mark.parametrize(
    ("source", "expected_message"), [("typo", "neither a directory"), (".", "no skill"), ("file:///none", "git")]
)
def test_invalid_source_raises(skills, source, expected_message):
    with pytest.raises(WorkbenchError, match=expected_message):
        skills("add", source)
