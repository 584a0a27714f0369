import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.system.globs import filter_paths
from workbench.workspace.search.file_list import list_files

FILES = [
    f"{directory}{name}" for directory in ("", "a/", "a/b/", "b/", "b/a/") for name in ("x.py", "y.log", "#z", "s p")
]
PATTERNS = ["*", "*.log", "a", "a/", "/a", "b/*", "a/**", "**/b", "a/**/x.py", "*/x.py", "[^x].*", "?.py", r"\#z", "#z"]
RULES = st.lists(
    st.tuples(st.sampled_from(["", "", "!"]), st.sampled_from([*PATTERNS, r"s\ p"]), st.sampled_from(["\n", " \r\n"])),
    max_size=4,
).map(lambda rules: "".join(map("".join, rules)))


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def list_sorted_files(directory, root):
    return sorted(list_files(directory, root, CancelToken()).files)


@given(RULES, RULES, RULES)
def test_ignore_rules_match_git(project, root_rules, nested_rules, exclude_rules):
    if not (project / ".git").exists():
        create_files(project, [*FILES, ".git/info/exclude"])
        subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    for name, rules in {
        ".gitignore": root_rules,
        "a/.gitignore": nested_rules,
        ".git/info/exclude": exclude_rules,
    }.items():
        (project / name).write_bytes(rules.encode())
    git_output = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=project, text=True)
    assert list_sorted_files(project, project) == sorted(git_output.splitlines())


def test_parent_rules_apply_unless_the_directory_itself_is_ignored(project):
    create_files(project, [*FILES, ".git/HEAD"])
    (project / ".gitignore").write_text("*.log\n/b\n#*\ns*\n")
    assert list_sorted_files(project / "a/b", project) == ["#z", "x.py"]
    assert "y.log" in list_sorted_files(project / "b", project)


def test_a_repository_that_ignores_the_whole_workspace_does_not_hide_it(project):
    create_files(project, ["x.py", "../.git/HEAD"])
    (project.parent / ".gitignore").write_text("*\n")
    assert list_sorted_files(project, project) == ["x.py"]


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.py", ["x.py", "a/x.py", "a/b/x.py"]),
        ("./*.py", ["x.py"]),
        ("a/*.{py,md}", ["a/x.py", "a/y.md"]),
        ("a/**/*.py", ["a/x.py", "a/b/x.py"]),
        ("a/b/", ["a/b/x.py"]),
        ("!*.py", ["a/y.md"]),
    ],
)
def test_globs_filter_paths(glob, expected):
    assert filter_paths(glob, ["x.py", "a/x.py", "a/y.md", "a/b/x.py"]) == expected


def test_no_glob_takes_exponential_time():
    assert filter_paths("**/*a/" * 30 + "*a" * 30 + "b", ["a/" * 60 + "a" * 250]) == []
    with pytest.raises(ToolError, match="alternatives"):
        filter_paths("{a,b}" * 40, [])


@pytest.mark.parametrize(("settings", "file"), [("", ".config/git/ignore"), ("[core]\nexcludesFile=~/mine", "mine")])
def test_the_users_global_excludes_apply_unless_the_project_overrides_them(project, home, settings, file):
    create_files(project, ["x.py", "notes.txt", "kept.txt", ".git/HEAD"])
    create_files(home, [file])
    (home / ".gitconfig").write_text(settings)
    (home / file).write_text("*.txt\n")
    (project / ".gitignore").write_text("!kept.txt\n")
    assert list_sorted_files(project, project) == [".gitignore", "kept.txt", "x.py"]


def test_ignore_files_apply_only_inside_a_repository(project):
    create_files(project, ["a.log", "repository/.git/HEAD", "repository/b.log", "repository/c.tmp"])
    (project / ".gitignore").write_text("*.log\n")
    (project / "repository/.gitignore").write_text("*.tmp\n")
    assert list_sorted_files(project, project) == [".gitignore", "a.log", "repository/.gitignore", "repository/b.log"]


def test_linked_worktree_uses_the_exclude_file_of_its_repository(project):
    create_files(project, ["main/.git/info/exclude", "main/.git/worktrees/w/commondir", "w/.git", "w/a.log", "w/b"])
    (project / "main/.git/info/exclude").write_text("*.log\n")
    (project / "main/.git/worktrees/w/commondir").write_text("../..\n")
    (project / "w/.git").write_text(f"gitdir: {project}/main/.git/worktrees/w\n")
    assert list_sorted_files(project / "w", project / "w") == ["b"]
