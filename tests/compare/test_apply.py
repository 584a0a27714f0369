import os

from tests.support.comparison_harness import make_command_reply, make_read_reply, make_write_reply
from tests.support.session_harness import write_files
from workbench.compare.apply import PendingMerge

LINES = [f"line {number}\n" for number in range(30)]


def make_content(**lines):
    return "".join(lines.get(f"n{number}", line) for number, line in enumerate(LINES))


def read_files(directory):
    return {
        str(path.relative_to(directory)): os.readlink(path)  # noqa: PTH115
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in directory.rglob("*")
        if not path.is_dir() or path.is_symlink()
    }


def test_every_kind_of_change_is_applied_and_can_be_undone(harness, project, sandbox):
    write_files(project, {"old/gone.txt": "x", "logo.bin": b"\0\1", "run.sh": "a\n", "swap": "file"})
    before = read_files(project)
    command = (
        r"rm -r old swap; printf '\0\2' > logo.bin; echo b > run.sh; echo c > new.sh; chmod +x *.sh;"
        "mkdir swap; echo d > swap/inner; ln -s run.sh link"
    )
    harness.script(a=[make_command_reply(command)])

    with harness.run_comparison() as comparison:
        merge_result = PendingMerge(comparison, comparison.candidates[0]).apply_as_winner({})

        assert not merge_result.failures
        assert read_files(project) == {
            "logo.bin": (b"\0\2", False),
            "run.sh": (b"b\n", True),
            "new.sh": (b"c\n", True),
            "swap/inner": (b"d\n", False),
            "link": "run.sh",
        }
        comparison.session.journal.plan_undo().apply()
    assert read_files(project) == before


def test_changes_merge_with_user_edits_and_the_model_is_notified(harness, project):
    write_files(project, {"f.txt": make_content()})
    harness.script(
        a=[
            make_read_reply("f.txt"),
            make_write_reply("f.txt", make_content(n1="first\n", n15="second\n")),
            make_write_reply("extra.txt", "x"),
        ]
    )

    with harness.run_comparison() as comparison:
        write_files(project, {"f.txt": make_content(n28="mine\n")})
        PendingMerge(comparison, comparison.candidates[0]).apply_as_winner(
            {"f.txt": (True, False), "extra.txt": (False,)}
        )
        summary = comparison.session.conversation.history.messages[-1].text

    assert read_files(project) == {"f.txt": (make_content(n1="first\n", n28="mine\n").encode(), False)}
    assert "+first" in summary
    assert "second" not in summary
    assert "left out the changes to: extra.txt" in summary


def test_an_edit_made_during_the_review_is_not_overwritten(harness, project):
    harness.script(a=[make_write_reply("f.txt", "theirs")])

    with harness.run_comparison() as comparison:
        pending_merge = PendingMerge(comparison, comparison.candidates[0])
        write_files(project, {"f.txt": "mine"})
        assert pending_merge.apply_as_winner({}).failures

    assert (project / "f.txt").read_text() == "mine"


def test_headless_applies_nothing_over_a_conflicting_edit(harness, project):
    write_files(project, {"f.txt": "old\n"})

    def write_conflicting_file(_):
        write_files(project, {"f.txt": "mine\n"})
        return make_write_reply("other.txt", "x")

    harness.script(a=[make_read_reply("f.txt"), make_write_reply("f.txt", "theirs\n"), write_conflicting_file], b=[])

    status, report = harness.compare("Go", "--apply", "lab/a")

    assert (status, report["applied"], read_files(project)) == (1, None, {"f.txt": (b"mine\n", False)})
