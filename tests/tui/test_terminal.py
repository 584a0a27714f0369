"""The real program on a real pseudo-terminal."""

import signal
import sys
import time

import pytest

from tests.support.loop_harness import make_command_call, make_read_call, make_write_call
from tests.support.model_server import Say, Stall
from tests.support.terminal_harness import TerminalHarness, list_demo_command_prompts

ESCAPES = "\x1b[2J\x1b]52;c;eA==\x07\x9b1m\x00"
LONG_KEY_GUARD_DELAYS = (
    "from workbench.tui.screens import key_guard as g; "
    "g.TYPING_PAUSE_S = g.REACTION_DELAY_S = g.KEY_BUFFER_DELAY_S = 1000"
)


@pytest.fixture
def launch_terminal(project, server):
    def launch_terminal(*arguments, **options):
        return TerminalHarness("--base-url", server.url, "--model", "mock", *arguments, cwd=project, **options)

    return launch_terminal


def test_a_command_replaces_the_demo_prompt(project):
    with TerminalHarness("--demo", cwd=project) as terminal:
        terminal.wait_for_text("/benchmark")
        terminal.type("/benchmark\r")
        terminal.wait_for_text("A scripted benchmark")


def test_demo_fix_is_applied_with_two_keypresses(project):
    with TerminalHarness("--demo", cwd=project) as terminal:
        terminal.wait_for_text("DEMO: scripted model")
        terminal.type("\r")
        terminal.wait_for_text("Apply this change?")
        terminal.type("y")
        for prompt in list_demo_command_prompts():
            terminal.wait_for_text(prompt)
            terminal.type("y")
        terminal.wait_for_text("All three tests pass")
        terminal.wait_for_text("2 files changed")  # quitting during the turn would ask for confirmation
        terminal.type("\x11")
        assert terminal.wait_for_exit() == 0


def test_a_launch_with_no_key_lists_the_setup_options(project):
    with TerminalHarness(cwd=project) as terminal:
        terminal.wait_for_text("--demo")
        assert "ANTHROPIC_API_KEY" in terminal.screen


def test_untrusted_text_cannot_emit_escape_sequences(launch_terminal, project, server):
    (project / "a").write_text(ESCAPES.replace("\x00", ""))
    server.script(
        Say(f"model {ESCAPES}", [make_read_call("a"), make_command_call("cat a"), make_read_call(ESCAPES)]),
        Say("The end."),
    )
    with launch_terminal() as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("go\r")
        terminal.wait_for_text("The end.")
        for sequence in ("\x1b[2J", "\x1b]52", "\x9b", "\x00", "\x07"):
            assert sequence.encode() not in terminal.output.partition(b"Give a task")[2]


def test_pastes_and_newline_keys_build_a_draft_and_send_nothing(launch_terminal, server):
    server.script(Say("Got it."))
    with launch_terminal() as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("\x1b[200~/quit\rb\r\n\tc\x1b[201~")
        terminal.type("\x1b[13;2ud\ne\\\r日本語")
        terminal.wait_for_text("日")
        terminal.wait_until(lambda: terminal.cursor[0] == 2 + 6)
        assert not server.requests
        terminal.type("\r")
        terminal.wait_for_text("Got it.")
    assert server.requests[0]["messages"][-1]["content"] == "/quit\nb\n\tc\nd\ne\n日本語"


@pytest.mark.parametrize("opens", ["after the first key", "before the first key"])
def test_keys_typed_as_an_approval_opens_are_forwarded_to_the_draft(launch_terminal, project, server, opens):
    """Use 1,000 s delays, because a busy machine can stretch the 80 ms between keys into a typing pause."""
    server.script(Stall(Say("Hm", [make_write_call("a", "b")])))
    with launch_terminal(before=LONG_KEY_GUARD_DELAYS) as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("go\r")
        terminal.wait_for_text("Hm")
        if opens == "before the first key":
            server.release()
            terminal.wait_for_text("Apply this change?")
        for key in "yes a 1\r":
            terminal.type(key)
            if not server.released.is_set():
                terminal.wait_for_text("│ y ")
                server.release()
                terminal.wait_for_text("approval waiting")
            time.sleep(0.08)
        terminal.wait_for_text("queued 1  yes a 1")
        assert "approval waiting" in terminal.screen
    assert not (project / "a").exists()
    assert len(server.requests) == 1


def test_a_hunk_can_be_amended_in_the_users_editor(launch_terminal, project, server):
    server.script(Say(calls=[make_write_call("a.txt", "theirs\n")]), Say("Done."))
    editor = f"{sys.executable} -c \"import sys; open(sys.argv[1], 'w').write('mine')\""
    with launch_terminal(env={"EDITOR": editor}) as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("go\r")
        terminal.wait_for_text("Apply this change?")
        terminal.type("E")
        terminal.wait_for_text("amended")
        terminal.type("y")
        terminal.wait_for_text("Done.")
    assert (project / "a.txt").read_text() == "mine\n"


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_conversation_persists_after_a_signal(launch_terminal, server, signal_number):
    server.script(Say("A finished reply.", [make_read_call("a")]), Stall(Say("Half a reply")))
    with launch_terminal() as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("remember me\r")
        terminal.wait_for_text("Half a reply")
        terminal.process.send_signal(signal_number)
        terminal.wait_for_exit()
        assert signal_number == signal.SIGKILL or (terminal.echoes and b"\x1b[?1049l" in terminal.output)
    with launch_terminal("--continue") as terminal:
        terminal.wait_for_text("Cancelled." if signal_number == signal.SIGTERM else "stopped in the middle")
        assert "remember me" in terminal.screen
        assert "A finished reply." in terminal.screen


def test_escape_closes_the_model_connection(launch_terminal, server):
    server.script(Stall(Say("Slowly")))
    with launch_terminal() as terminal:
        terminal.wait_for_text("Give a task")
        terminal.type("go\r")
        terminal.wait_for_text("Slowly")
        terminal.type("\x1b")
        terminal.wait_until(server.hung_up.is_set)
