"""Ignored directories, dependency directories, protected paths, and content that cannot be kept."""

import threading

import pytest

from tests.workspace.recording.harness import (
    DIRECTORY,
    NOT_COPIED,
    TIMEOUT_S,
    get_exact_changes,
    list_changes,
    write_files,
)

NAMES = {"cache_names": ["__pycache__"], "build_output_names": ["dist"], "dependency_names": ["node_modules"]}


def test_caches_and_git_internals_are_ignored(start_command, root):
    write_files(root, {".git/index": "", "old/CACHEDIR.TAG": "", "old/d/f": "", "dist/f": ""})
    script = """
        rm -r .git/index old dist; mkdir __pycache__; echo > __pycache__/f
        mkdir -p new/d; echo > new/d/f; echo > new/CACHEDIR.TAG; echo > new/d/g; mv new target; echo > target/f
    """
    assert get_exact_changes(start_command(script, **NAMES).finish_command(), root) == {}


def test_cache_tag_does_not_exempt_existing_files(start_command, root):
    write_files(root, {"data/d/f": "F"})
    segment = start_command(": > data/CACHEDIR.TAG; rm data/d/f").finish_command()
    assert get_exact_changes(segment, root) == {"data/CACHEDIR.TAG": (None, ""), "data/d/f": ("F", None)}


def test_file_with_a_cache_name_is_recorded(start_command, root):
    segment = start_command("printf new > dist", **NAMES).finish_command()
    assert get_exact_changes(segment, root) == {"dist": (None, "new")}


def test_new_dependency_directory_is_one_change(start_command, root):
    write_files(root, {"source/f": "F"})
    script = """
        mkdir -p node_modules/p; echo > node_modules/p/.envrc
        ln -s ../source node_modules/linked; printf new > node_modules/linked/f
    """
    segment = start_command(script, protected_patterns=["**/.envrc"], **NAMES).finish_command()
    assert get_exact_changes(segment, root) == {"node_modules": (None, DIRECTORY), "source/f": ("F", "new")}
    assert [change.is_new_tree for change in segment.changes] == [True, False]


@pytest.mark.parametrize(
    "script",
    [
        "printf new > node_modules/p/../../source/f",
        "ln -s ../../source/f node_modules/p/s; printf new > node_modules/p/s",
        "ln -s ../../source node_modules/p/s; mv node_modules/p node_modules/q; printf new > node_modules/q/s/f",
        "ln source/f node_modules/p/h; printf new > node_modules/p/h",
    ],
)
def test_write_that_leaves_a_new_dependency_directory_is_recorded(start_command, root, script):
    write_files(root, {"source/f": "F"})
    segment = start_command(f"mkdir -p node_modules/p; {script}", **NAMES).finish_command()
    assert get_exact_changes(segment, root) == {"node_modules": (None, DIRECTORY), "source/f": ("F", "new")}


def test_replaced_package_keeps_its_previous_files(start_command, root):
    write_files(root, {"node_modules/p/dist/f": "old"})
    script = "cd node_modules; mv p .retired; mkdir -p p/dist; echo new > p/dist/f; rm -r .retired"
    segment = start_command(script, **NAMES).finish_command()
    assert [change[:3] for change in list_changes(segment, root)] == [
        ("node_modules/p", DIRECTORY, None),
        ("node_modules/p/dist", DIRECTORY, None),
        ("node_modules/p/dist/f", "old", None),
        ("node_modules/p", None, DIRECTORY),
    ]


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("echo > .envrc", ".envrc"),
        ("echo > .ENVRC", ".ENVRC"),
        ("ln -s a .envrc", ".envrc"),
        ("ln a .envrc", ".envrc"),
        ("mv a .envrc", ".envrc"),
        ("ln -s root/.envrc ../s; echo > ../s", ".envrc"),
        ("mkdir ../d; echo > ../d/.envrc; mv ../d d", "d/.envrc"),
        ("echo > .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ("ln -s other scripts", "scripts"),
        ("ln -s other ../s; mv ../s scripts", "scripts"),
    ],
)
def test_write_to_a_protected_path_is_refused(start_command, root, script, path):
    write_files(root, {"a": "A", ".git/hooks/sample": ""})
    command = start_command(script, protected_patterns=["**/.envrc", ".git/hooks/*", "scripts/guard.sh"])
    assert "Operation not permitted" in command.read_output()
    segment = command.recording.finish_recording()
    assert (segment.refused_paths, segment.changes) == ({str(root / path): "the path is protected"}, [])
    assert not (root / path).exists(follow_symlinks=False)


def test_removal_needs_no_copy(start_command, root):
    write_files(root, {"a": "large"})
    segment = start_command("rm a", max_preserved_bytes=0).finish_command()
    assert get_exact_changes(segment, root) == {"a": ("large", None)}


@pytest.mark.parametrize("is_confirmed", [False, True])
@pytest.mark.usefixtures("no_reflinks")
def test_call_waits_for_a_decision_if_content_cannot_be_kept(start_command, root, is_confirmed):
    write_files(root, {"a": "large"})
    questions = []

    def confirm_loss(path, reason):
        questions.append((path, reason, (root / "a").read_text()))
        return is_confirmed

    command = start_command("{ printf new > a; } 2> /dev/null", confirm_loss=confirm_loss, max_preserved_bytes=4)
    segment = command.finish_command()
    reason = "its previous content cannot be kept: the copies would exceed the limit of 4 bytes"
    assert questions == [(str(root / "a"), reason, "large")]
    assert (root / "a").read_text() == ("new" if is_confirmed else "large")
    assert get_exact_changes(segment, root) == ({"a": (NOT_COPIED, "new")} if is_confirmed else {})
    assert segment.refused_paths == ({} if is_confirmed else {str(root / "a"): reason})


@pytest.mark.usefixtures("no_reflinks")
def test_finishing_refuses_a_pending_decision(start_command, root):
    write_files(root, {"a": "large"})
    is_asked, is_finished = threading.Event(), threading.Event()

    def confirm_loss(path, reason):
        is_asked.set()
        return is_finished.wait(TIMEOUT_S)

    command = start_command("printf new > a", confirm_loss=confirm_loss, max_preserved_bytes=4)
    assert is_asked.wait(TIMEOUT_S)
    assert list(command.recording.finish_recording().refused_paths) == [str(root / "a")]
    is_finished.set()
    assert "Operation not permitted" in command.read_output()
    assert (root / "a").read_text() == "large"
