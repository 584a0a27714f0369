import pytest

from workbench.compare.mining import output_file
from workbench.compare.mining.output_file import OutputFile
from workbench.compare.tasks import TaskEntry, TaskFile, read_task_file
from workbench.core.errors import ConfigError, WorkbenchError


def open_output(path):
    return OutputFile(path, TaskFile(check="run {tests}", tasks=[]))


def test_tasks_are_written_as_block_scalars_and_read_back_unchanged(tmp_path):
    paths = ["a: b #c", "null", "tab\t", "no-break\xa0space", "line\nbreak", "'\"\\", "- é", "a:\tb", "\u2028"]
    task = TaskEntry(name="0123456", prompt="Fix: it\n\n  - indented 🙂", base="1" * 40, tests=paths)

    open_output(file := tmp_path / "new/tasks.yaml").add_task(task)

    [saved] = read_task_file(file).tasks
    assert (saved.name, saved.prompt.strip(), saved.base, saved.tests) == (task.name, task.prompt, task.base, paths)
    assert "    prompt: |\n      Fix: it\n\n        - indented 🙂\n" in file.read_text()


@pytest.mark.parametrize(
    ("head", "tail"),
    [
        ("# Mine\r\nTasks:\r\n- prompt: >\r\n    a\r\n  check: x  # why\r\n", "repeats: 2\r\n"),
        ("---\n    -   {prompt: a\u2028b, check: x}", ""),
    ],
)
def test_an_existing_file_keeps_its_text(tmp_path, head, tail):
    (file := tmp_path / "tasks.yaml").write_bytes((head + tail).encode())

    output = open_output(file)
    for prompt in "bc":
        output.add_task(TaskEntry(prompt=prompt))

    text = file.read_bytes().decode()
    assert text.startswith(head) and text.endswith(tail)
    assert [task.prompt[0] for task in read_task_file(file).tasks] == ["a", "b", "c"]


@pytest.mark.parametrize("text", ["services: {}", "tasks: [{prompt: a}]", "tasks: ["])
def test_a_file_that_cannot_take_tasks_is_refused(tmp_path, text):
    (file := tmp_path / "tasks.yaml").write_text(text)

    with pytest.raises(ConfigError, match="another output file"):
        open_output(file)


def test_only_a_task_without_comments_is_replaced_and_a_concurrent_edit_is_kept(tmp_path):
    output = open_output(file := tmp_path / "tasks.yaml")
    for name in "ab":
        output.add_task(TaskEntry(name=name, prompt="Old"))
    file.write_text(text := file.read_text().replace("name: a", "name: a  # hard"))
    with pytest.raises(WorkbenchError, match="edited during mining"):
        output.add_task(TaskEntry(prompt="Another"))

    commented, plain = (output := open_output(file)).content.tasks
    output.replace_task(plain, TaskEntry(name="b", prompt="New"))

    assert not output.can_replace_task(commented)
    assert file.read_text() == text.removesuffix("Old\n") + "New\n"


def test_a_full_file_stays_readable(tmp_path, monkeypatch):
    monkeypatch.setattr(output_file, "MAX_FILE_BYTES", 1_000)
    (output := open_output(tmp_path / "tasks.yaml")).add_task(TaskEntry(prompt="a"))

    with pytest.raises(WorkbenchError, match="is full"):
        output.add_task(TaskEntry(prompt="b" * 1_000))
    assert len(read_task_file(output.path).tasks) == 1
