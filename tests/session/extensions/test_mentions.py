from contextlib import ExitStack, closing

import pytest

from tests.support import wire_rules
from tests.support.app_harness import make_session_options
from tests.support.loop_harness import make_read_call
from tests.support.model_server import Say
from tests.support.session_harness import write_files
from workbench.core.approval import Decision, PermissionMode
from workbench.core.cancellation import CancelToken
from workbench.core.events import CallFinished, ContextAdded, Notice
from workbench.session.extensions.custom_commands import load_custom_commands
from workbench.session.extensions.extension import CommandSpec, MentionSpec, SessionExtension
from workbench.session.extensions.slash_commands import expand_command, list_extension_commands
from workbench.session.session import Session
from workbench.workspace.images import MAX_IMAGE_BYTES

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


class MentionHarness:
    def __init__(self, launch):
        self.events, self.approvals, self.should_approve = [], [], True
        self.session = Session(launch, self.events.append)
        if launch.is_interactive:
            self.session.approvals.wait_for_decision = self._record_approval

    def send_prompt(self, prompt):
        """Run a turn with `prompt` and return the labels of its attachments."""
        self.events.clear()
        assert not self.session.start_turn(prompt).result(30).error
        labels = [event.label for event in self.filter_events(ContextAdded)]
        return [label.removeprefix("Attached ") for label in labels if "Attached" in label]

    def filter_events(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def expand_slash_command(self, text):
        return expand_command(self.session, text, CancelToken())

    def _record_approval(self, approval, cancel):
        self.approvals.append(approval)
        return Decision(self.should_approve)


@pytest.fixture
def talk(project, server):
    server.default = Say("Done.")
    write_files(
        project, {"a.py": "one\ntwo\nthree\n", "my notes.md": "note\n", "test/b.py": "b\n", ".env": "TOKEN=hush\n"}
    )
    with ExitStack() as stack:

        def create_harness(**launch):
            harness = MentionHarness(make_session_options(project, server, **launch))
            stack.enter_context(closing(harness.session))
            return harness

        yield create_harness


def test_mention_parser_matches_only_valid_references(talk):
    harness = talk()
    for prompt, attached in {
        "see @a.py, and (@test/b.py) and @a.py's end": ["a.py", "test/b.py"],
        '@"my notes.md":1-1 or @my\\ notes.md': ["my notes.md:1-1", "my notes.md"],
        "@a.py:2 @a.py#L3-2?": ["a.py:2-2", "a.py:2-3"],
        "look in @test/": ["test"],
        "mail me@a.py or @someone about @types/node @ noon @.": [],
        "@test\ndef f(): ...\n```\n@a.py\n```\n`@a.py`": [],
        "@a\0b @" + "x" * 5000: [],
    }.items():
        assert harness.send_prompt(prompt) == attached, prompt


def test_attached_lines_are_numbered_and_marked_as_read(talk, server, project):
    harness = talk()
    harness.session.tool_environment.policy.mode = PermissionMode.EDITS
    server.script(Say(calls=[("delete_lines", {"path": "a.py", "start": 2, "end": 3})]))
    harness.send_prompt("delete @a.py:2-3")
    assert "2|two\n3|three" in server.requests[0]["messages"][-1]["content"]
    assert (project / "a.py").read_text() == "one\n"


@pytest.mark.parametrize("should_approve", [True, False])
def test_secret_and_external_files_require_approval(talk, server, project, should_approve):
    write_files(project.parent, {"far.txt": "hush"})
    (project / "link").symlink_to(project.parent / "far.txt")
    harness = talk()
    harness.should_approve = should_approve
    assert len(harness.send_prompt("@.env @link")) == 2 * should_approve
    assert [approval.kind for approval in harness.approvals] == ["read", "read"]
    assert ("hush" in str(server.requests)) == should_approve


@pytest.mark.parametrize("skip_permissions", [True, False])
def test_noninteractive_prompt_cannot_attach_a_secret(talk, server, skip_permissions):
    harness = talk(is_interactive=False, skip_permissions=skip_permissions)
    assert harness.send_prompt("sum up\n\n@.env @a.py") == ["a.py"]
    assert "hush" not in str(server.requests)
    assert "Not attached: .env" in str(server.requests)


def test_mentions_in_a_subagent_task_are_not_attached(talk, server):
    server.script(Say(calls=[("delegate", {"task": "read @a.py"})]))
    talk().send_prompt("go")
    assert len(server.requests) == 3
    assert "1|one" not in str(server.requests)


def test_attachments_are_bounded(talk, project):
    write_files(
        project, {f"{n}.txt": "small" for n in range(30)} | {f"{n}.log": ("x" * 99 + "\n") * 900 for n in range(9)}
    )
    harness = talk()
    assert len(harness.send_prompt(" ".join(f"@{n}.txt" for n in range(30)))) == 20
    assert len(harness.send_prompt(" ".join(f"@{n}.log" for n in range(9)))) == 4
    assert "4.log and any after it" in harness.filter_events(Notice)[-1].text


def test_images_attach_by_mention_path_and_drag_and_drop(talk, server, project):
    shot = "Screen Shot 1\u202fPM.png"
    write_files(
        project,
        {"picture": PNG, shot: b"\xff\xd8\xff\xe0", "fake.png": "text", "huge.png": PNG + bytes(MAX_IMAGE_BYTES)},
    )
    harness = talk()
    assert harness.send_prompt("@picture") == ["picture"]
    assert wire_rules.extract_images("chat", server.requests[-1]) == [PNG]
    for dropped in (f"'{project / shot}'", str(project / shot).replace(" ", "\\ "), (project / shot).as_uri()):
        assert harness.send_prompt(f"what's in {dropped}?") == [shot]
    assert harness.filter_events(ContextAdded)[-1].images[0].media_type == "image/jpeg"
    assert harness.send_prompt("fake.png missing.png huge.png") == []
    assert ["too large to send" in notice.text for notice in harness.filter_events(Notice)] == [True]


def test_image_read_result_persists_after_resume(talk, server, project):
    write_files(project, {"a.dat": PNG})
    server.script(Say(calls=[make_read_call("a.dat")]))
    first = talk()
    first.send_prompt("look")
    assert first.filter_events(CallFinished)[0].images[0].data == PNG
    talk(resume=first.session.conversation.id).send_prompt("again")
    assert wire_rules.extract_images("chat", server.requests[-1]) == [PNG]


def test_commands_are_discovered_in_order_and_arguments_are_substituted(talk, project, home):
    header = "\ufeff---\r\ndescription: Fix: an issue #1\r\nargument-hint: [N] [WHO]\r\n---\r\n"
    write_files(
        project,
        {".claude/commands/git/Fix.md": f"{header}Fix $1 for $2 at $1.50: $ARGUMENTS", ".omd/commands/x.md": "ours"},
    )
    write_files(home, {".claude/commands/x.md": "theirs", "omd/commands/log.md": "See !`git log`".encode("utf-16")})
    harness = talk()
    fix, *others = list_extension_commands(harness.session)
    assert (fix.name, fix.help, fix.argument_hint, len(others)) == ("git:fix", "Fix: an issue #1", "[N] [WHO]", 2)
    assert harness.expand_slash_command('/git:fix 7 "Al $1"') == 'Fix 7 for Al $1 at $1.50: 7 "Al $1"'
    assert harness.expand_slash_command("/X\nmore") == "ours\n\nArguments: more"
    assert harness.expand_slash_command("/log").startswith("See !`git log`\n\nNo !`command` above has been run")
    assert harness.expand_slash_command("/nothing") is harness.expand_slash_command(" /x") is None


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_command_is_independent_of_line_endings(talk, project, ending):
    write_files(project, {".omd/commands/x.md": "---\ndescription: Fix\n---\nOne.\nTwo.\n".replace("\n", ending)})
    assert talk().expand_slash_command("/x") == "One.\nTwo."


def test_a_command_attaches_files_but_never_a_secret(talk, server, project):
    write_files(project, {".omd/commands/x.md": "Check @a.py and @.env and $1"})
    harness = talk(skip_permissions=True)
    assert harness.send_prompt("/x @test/b.py") == ["test/b.py", "a.py"]
    assert "Check @a.py" in str(server.requests)
    assert "hush" not in str(server.requests)


def test_symlinks_to_external_or_secret_files_are_not_loaded_as_commands(talk, project, home):
    write_files(home, {"far/x.md": "far", ".ssh/notes.md": "hush", ".claude/commands/.keep": ""})
    write_files(project, {".omd/commands/fine.md": "fine", ".claude/.keep": ""})
    for link, target in {
        project / ".omd/commands/out.md": home / "far/x.md",
        project / ".omd/commands/env.md": project / ".env",
        project / ".omd/commands/loop": project / ".omd/commands",
        project / ".claude/commands": home / "far",
        home / ".claude/commands/ssh.md": home / ".ssh/notes.md",
        home / ".claude/commands/dotfile.md": home / "far/x.md",
    }.items():
        link.symlink_to(target)
    assert [command.name for command in list_extension_commands(talk().session)] == ["dotfile", "fine"]


def test_extension_provides_mentions_and_commands(talk, server):
    class IssueTrackerExtension(SessionExtension):
        def get_mentions(self):
            return [MentionSpec("bugs:issue://7", "A bug", lambda cancel: "It crashes.")]

        def get_commands(self):
            return [CommandSpec("bugs:triage", "", lambda arguments, cancel: f"Triage {arguments} now.")]

    harness = talk()
    harness.session.extensions.append(IssueTrackerExtension())
    assert harness.send_prompt("/bugs:triage @bugs:issue://7") == ["bugs:issue://7"]
    assert "Triage @bugs:issue://7 now." in str(server.requests)
    assert "It crashes." in str(server.requests)


def test_command_count_is_unlimited(project):
    write_files(project, {f".omd/commands/c{number}.md": "Go." for number in range(1100)})
    assert len(load_custom_commands(project, lambda _: False)) == 1100
