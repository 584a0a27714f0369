"""A write by another process is never attributed to the recorded command."""

import random
import sys
import time

import pytest

from tests.workspace.recording.harness import PAUSE, get_exact_changes, list_changes, write_files
from workbench.workspace.recording.segment import Attribution


def save_in_place(path, content):
    path.write_text(content)


def save_by_rename(path, content):
    path.with_suffix(".tmp").write_text(content)
    path.with_suffix(".tmp").replace(path)


for_each_save_method = pytest.mark.parametrize("save_file", [save_in_place, save_by_rename])


@for_each_save_method
def test_save_of_another_file_is_not_recorded(start_command, root, save_file):
    write_files(root, {"a": "A", "b": "B"})
    command = start_command(f"exec 3> a; {PAUSE}; printf agent >&3")
    command.wait_for_pause()
    save_file(root / "b", "user")
    command.resume_script()
    assert get_exact_changes(command.finish_command(), root) == {"a": ("A", "agent")}


@for_each_save_method
@pytest.mark.parametrize(("script", "after"), [("printf agent > a", "agent"), ("rm a", None)])
def test_later_save_is_not_in_the_after_state(start_command, root, save_file, script, after):
    write_files(root, {"a": "A"})
    command = start_command(f"{script}; {PAUSE}")
    command.wait_for_pause()
    command.wait_for_after_state()
    save_file(root / "a", "user")
    command.resume_script()
    assert get_exact_changes(command.finish_command(), root) == {"a": ("A", after)}


@for_each_save_method
def test_save_between_two_writes_separates_two_changes(start_command, root, save_file):
    write_files(root, {"a": "A"})
    command = start_command(f"printf first > a; {PAUSE}; printf second > a")
    command.wait_for_pause()
    command.wait_for_after_state()
    save_file(root / "a", "user")
    command.resume_script()
    assert list_changes(command.finish_command(), root) == [
        ("a", "A", "first", Attribution.EXACT),
        ("a", "user", "second", Attribution.EXACT),
    ]


@for_each_save_method
def test_save_while_the_command_has_the_file_open_is_concurrent(start_command, root, save_file):
    write_files(root, {"a": "A"})
    command = start_command(f"exec 3>> a; {PAUSE}; printf agent >&3")
    command.wait_for_pause()
    save_file(root / "a", "user")
    command.resume_script()
    [(_, before, _, attribution)] = list_changes(command.finish_command(), root)
    assert (before, attribution) == ("A", Attribution.CONCURRENT)


def test_after_state_is_not_read_through_a_symlink_that_replaced_a_directory(start_command, root):
    write_files(root, {"old/a": "A"})
    script = "import os; os.rename('old', 'new'); os.symlink('new', 'old')"
    segment = start_command(f'{sys.executable} -c "{script}"').finish_command()
    assert get_exact_changes(segment, root)["old/a"] == ("A", None)


@pytest.mark.parametrize("attempt", range(10))  # the two close events are consecutive only in some runs
def test_save_directly_before_the_commands_close_is_concurrent(start_command, root, attempt):
    write_files(root, {"a": "A"})
    command = start_command(f"exec 3>> a; {PAUSE}")
    command.wait_for_pause()
    with (root / "a").open("a") as file:
        file.write("user")
    command.resume_script()
    assert list_changes(command.finish_command(), root) == [("a", "A", "Auser", Attribution.CONCURRENT)]


def test_file_that_another_process_keeps_open_is_concurrent(start_command, root):
    write_files(root, {"a": "A"})
    with (root / "a").open("a"):
        segment = start_command("printf agent >> a").finish_command()
    assert list_changes(segment, root) == [("a", "A", "Aagent", Attribution.CONCURRENT)]


@pytest.mark.parametrize("has_other_link", [False, True])
def test_preserved_content_of_a_removed_file_does_not_change(start_command, root, has_other_link):
    write_files(root, {"a": "A"})
    if has_other_link:
        (root / "b").hardlink_to(root / "a")
        segment = start_command("rm a").finish_command()
        (root / "b").write_text("user")
    else:
        with (root / "a").open("a") as file:
            segment = start_command("rm a").finish_command()
            file.write("user")
    assert get_exact_changes(segment, root) == {"a": ("A", None)}


@pytest.mark.parametrize("seed", range(4))
def test_unsynchronized_saves_never_appear_in_an_exact_after_state(start_command, root, seed):
    generator = random.Random(seed)
    names = [f"file{index}" for index in range(4)]
    write_files(root, dict.fromkeys(names, "initial"))
    steps = ["printf agent > {0}", "printf agent > t; mv t {0}", "rm -f {0}", "sleep 0.03", "sleep 0.06"]
    script = "; ".join(generator.choice(steps).format(generator.choice(names)) for _ in range(60))
    command = start_command(f"{script}; : > ../done")
    while not (root.parent / "done").exists():
        generator.choice([save_in_place, save_by_rename])(root / generator.choice(names), "user")
        time.sleep(generator.uniform(0, 0.04))
    changes = list_changes(command.finish_command(), root)
    assert {after for _, _, after, attribution in changes if attribution is Attribution.EXACT} <= {"agent", None}
    assert changes
