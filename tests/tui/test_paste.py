"""Pastes into the real program, through a pseudo-terminal and through tmux."""

import shutil

import pytest

from tests.support.loop_harness import make_write_call
from tests.support.model_server import Say
from tests.support.terminal_harness import COMMAND, TerminalHarness
from tests.support.tmux import Tmux

NO_KEY_GUARD = "from workbench.tui.screens import key_guard as g; g.TYPING_PAUSE_S = g.REACTION_DELAY_S = 0"


def launch_terminal(project, server, **options):
    return TerminalHarness("--base-url", server.url, "--model", "mock", cwd=project, **options)


def get_prompts(server):
    return [request["messages"][-1]["content"] for request in server.requests]


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        ("first\r!touch ran\r/quit\r\tlast\r", "first\n!touch ran\n/quit\n\tlast"),
        ("first\r\n!touch ran\r\n\tlast\r\n", "first\n!touch ran\n\tlast"),
        ("first\n\tlast\n", "first\n\tlast"),
        ("first\tlast\r", "first\tlast"),
        ("\x1b[200~\x1b[31mfirst\x1b[0m\r!touch ran\rlast\x1b[201~", "first\n!touch ran\nlast"),
    ],
    ids=["CR", "CRLF", "LF", "tab", "bracketed with colors"],
)
def test_a_paste_is_inserted_into_the_draft_without_submitting(project, server, pasted, expected):
    server.script(Say("Received."))
    with launch_terminal(project, server) as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type(pasted)
        terminal.wait_for_text("last")
        terminal.type("\r")
        terminal.wait_for_text("Received.")
    assert get_prompts(server) == [expected]
    assert not (project / "ran").exists()


@pytest.mark.parametrize("pasted", ["yes please", "y\r", "y\rnext\r"])
def test_a_paste_does_not_answer_an_approval(project, server, pasted):
    server.script(Say(calls=[make_write_call("a.txt", "text")]), Say("Done."))
    with launch_terminal(project, server, before=NO_KEY_GUARD) as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("go\r")
        terminal.wait_for_text("Apply this change?")
        terminal.type(pasted)
        terminal.wait_until(lambda: "Give a task" not in terminal.screen or "Done." in terminal.screen)
        assert "Apply this change?" in terminal.screen
    assert not (project / "a.txt").exists()
    assert len(server.requests) == 1


def test_batched_review_keys_are_handled_as_key_events(project, server):
    server.script(Say(calls=[make_write_call("a.txt", "text")]), Say("Done."))
    with launch_terminal(project, server, before=NO_KEY_GUARD) as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("go\r")
        terminal.wait_for_text("Apply this change?")
        terminal.type("j  y")
        terminal.wait_for_text("Done.")
    assert (project / "a.txt").read_text() == "text"


def test_a_multiline_paste_into_a_one_line_box_keeps_every_line(project, server):
    server.script(Say(calls=[("ask_user", {"question": "Which one?"})]), Say("Done."))
    with launch_terminal(project, server) as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("go\r")
        terminal.wait_for_text("Type an answer")
        terminal.type("the first\rand the second\r")
        terminal.wait_for_text("the first and the second")
        assert len(server.requests) == 1
        terminal.type("\r")
        terminal.wait_for_text("Done.")
    assert "the first and the second" in get_prompts(server)[-1]


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
@pytest.mark.parametrize("flags", [[], ["-r"], ["-p"], ["-p", "-r"]], ids=str)
def test_tmux_paste_is_inserted_into_the_draft_and_send_keys_submits(project, server, flags):
    text = "".join(f"line {index}\n!touch ran\n/quit\n\tindented\n" for index in range(1000))
    server.script(Say("Received the paste."), Say("Received the task."))
    with Tmux([*COMMAND, "--base-url", server.url, "--model", "mock"], project) as tmux:
        tmux.wait_for_text("Give a task")
        tmux.run("load-buffer", "-", input=text)
        tmux.run("paste-buffer", *flags)
        tmux.wait_for_text("[paste 1: 4,001 lines]")
        assert not server.requests
        tmux.run("send-keys", "Enter")
        tmux.wait_for_text("Received the paste.")
        tmux.run("send-keys", "a task", "Enter")
        tmux.wait_for_text("Received the task.")
    assert get_prompts(server) == [text.rstrip(), "a task"]
    assert not (project / "ran").exists()
