import json
import os
import random
import subprocess
import time
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from tests.support.conversations import make_edit_events, make_turn_events, save_conversation
from tests.support.model_server import Say, Stall
from tests.support.subcommands import subcommand  # noqa: F401
from tests.support.terminal_harness import COMMAND
from tests.support.waiting import wait_until
from workbench.core.diffs import FileDiff, Hunk
from workbench.core.errors import WorkbenchError
from workbench.core.events import ContextAdded, ConversationRewound, Notice
from workbench.core.messages import ImageAttachment
from workbench.core.redaction import register_credential
from workbench.system.paths import ensure_data_directory

KILL_COUNT = int(os.environ.get("OMD_TEST_KILLS", "2"))
INJECTION_TEXTS = [
    "</pre></title><script>alert(1)</script>",
    "![x](http://127.0.0.1/x.png) [y](javascript:alert(1))",
    '```"><img/src=x>\nnever closed',
    "\x1b]0;title\x07 <!-- open",
]


@pytest.fixture
def conversations(subcommand):  # noqa: F811
    return lambda *words, **options: subcommand("conversations", *map(str, words), **options)[1]


@pytest.fixture
def start_cli(project, server):
    def start_cli(*arguments, cwd=project):
        command = [*COMMAND, "--base-url", server.url, "--model", "mock", "--no-skill-router", *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=cwd, text=True, **pipes)

    return start_cli


def parse_elements(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_list_search_rename_and_delete(conversations, store, project, tmp_path):
    id = save_conversation(store, project, make_turn_events("fix \x1b[2J the cart", "The coupon came after tax."))
    save_conversation(store, tmp_path, make_turn_events("elsewhere"))
    assert f"{id}  just now  $0.250  fix \\x1b[2J the cart" in conversations("list")
    assert len(json.loads(conversations("list", "--all", "--json"))["conversations"]) == 2
    assert "The coupon came after tax." in conversations("search", "tax", "coup")

    conversations("rename", id[:9], "my", "cart")
    assert "Nothing was deleted" in conversations("delete", "my cart", stdin="n\n", terminal=True)
    assert "Deleted “my cart”" in conversations("delete", "my cart")
    assert json.loads(conversations("list", "--json")) == {"conversations": []}


def test_delete_removes_checkpoints_after_the_directory_moved(conversations, start_cli, server, store, tmp_path):
    (old := tmp_path / "old").mkdir()
    (old / "a.txt").write_text("only the checkpoint holds this")
    server.script(Say(calls=[("run_command", {"command": "rm a.txt"})]), Say("Done."))
    start_cli("-p", "remove it", "--dangerously-skip-permissions", cwd=old).communicate()
    old.rename(tmp_path / "new")
    conversations("delete", "remove it")
    (tmp_path / "new").rename(old)
    undo = subprocess.run([*COMMAND, "undo", "--yes"], cwd=old, capture_output=True, text=True, check=False)
    assert (store.list_records(), "no changes" in undo.stderr, list(old.iterdir())) == ([], True, [])


@pytest.mark.parametrize("format", ["md", "html", "json"])
def test_export_has_diffs_and_costs_without_keys_and_only_json_has_rewound_turns(conversations, store, project, format):
    rewound_turn, keys = make_turn_events("regret"), [f"learnt-later-{format}", "sk-" + "a1" * 12]
    id = save_conversation(
        store,
        project,
        rewound_turn,
        [ConversationRewound(rewound_turn[0].id)],
        make_turn_events(f"use {keys[0]}", keys[1], *make_edit_events(keys[1])),
    )
    register_credential(keys[0])
    text = conversations("export", id, "--format", format)
    assert "+    return 2" in text
    assert ("0.75" if format == "json" else "$0.500") in text
    assert ("regret" in text, [key for key in keys if key in text]) == (format == "json", [])


@pytest.mark.parametrize("text", INJECTION_TEXTS)
@pytest.mark.parametrize("format", ["md", "html"])
def test_export_escapes_untrusted_text(conversations, store, project, format, text):
    diff = FileDiff(text, "added", (Hunk(0, 1, (f"+{text}",)),), note=text)
    id = save_conversation(
        store,
        project,
        make_turn_events(text, text, ContextAdded(text, text), Notice(text), *make_edit_events(text, diff)),
        make_turn_events("next"),
    )
    output = conversations("export", id, "--format", format)
    page = output if format == "html" else MarkdownIt().render(output)
    assert "\x1b" not in output
    assert not {tag for tag, _ in parse_elements(page)} & {"script", "img", "link"}
    assert not any("javascript" in attributes.get("href", "") for _, attributes in parse_elements(page))
    assert "<p>Done.</p>" in page


def test_html_export_embeds_images(conversations, store, project):
    id = save_conversation(
        store,
        project,
        make_turn_events("look", "Done.", *make_edit_events(images=(ImageAttachment('"a', "image/png", b"\x89PNG"),))),
    )
    page = conversations("export", id, "--format", "html")
    assert ("img", {"alt": '"a', "src": "data:image/png;base64,iVBORw=="}) in parse_elements(page)


def test_export_never_overwrites_a_file(conversations, store, project):
    id = save_conversation(store, project, make_turn_events("hello"))
    conversations("export", id, "-o", project / "a.HTML")
    (project / "link.md").symlink_to("target.md")
    for name, cause in [("a.HTML", "exists"), ("link.md", "exists"), ("a.pdf", "Cannot infer"), ("no/a.md", "Cannot")]:
        with pytest.raises(WorkbenchError, match=cause):
            conversations("export", id, "-o", project / name)
    assert (project / "a.HTML").read_text().startswith("<!doctype html>")
    assert sorted(file.name for file in project.iterdir()) == ["a.HTML", "link.md"]


def test_killed_run_resumes_with_all_sent_messages(start_cli, server):
    rng, sent = random.Random(1), [[]]

    def make_search_reply(request):
        sent.append(request.get("messages", sent[-1]))  # a kill can leave a request without its body
        return Say("Looking.", [("find_files", {"pattern": f"*{len(sent)}"})])

    server.default = make_search_reply
    for _ in range(KILL_COUNT):
        previous_messages, target_count = sent[-1], len(sent) + rng.randint(2, 6)
        with start_cli("-c", "-p", "go on", "--max-turns", "1000") as process:
            wait_until(lambda count=target_count: len(sent) >= count or process.poll() is not None)
            time.sleep(rng.random() / 200)
            assert process.poll() is None  # a request that the server rejected would have ended it
            process.kill()
        assert sent[target_count - 1][: len(previous_messages)] == previous_messages
    server.default = Say("Finished.")
    assert start_cli("-c", "-p", "finish").communicate()[0] == "Finished.\n"


def test_two_instances_never_write_to_one_conversation(start_cli, server, store, project):
    id = save_conversation(store, project, make_turn_events("shared"))
    server.script(Stall(Say("From the first.")), Say("From the second."))
    with start_cli("--resume", id, "-p", "one") as first:
        assert server.stalled.wait(60)
        assert "a copy" in start_cli("--resume", id, "-p", "two").communicate()[1]
        server.release()
        first.communicate()
    assert [saved.id for saved in store.search_records("from first")] == [id]
    assert [saved.forked_from for saved in store.search_records("shared second")] == [id]


def test_resume_from_another_directory_reports_the_working_directory(start_cli, server, store, project, tmp_path):
    store.rename_conversation(save_conversation(store, tmp_path / "renamed", make_turn_events("hello")), "my work")
    server.script(Say("Hi."))
    out, err = start_cli("--resume", "My Work", "-p", "again").communicate()
    assert (out, f"now act on {project}" in err) == ("Hi.\n", True)


@pytest.mark.parametrize("arguments", [["conversations", "list"], ["-c", "-p", "hello"]])
def test_corrupt_database_is_reported_and_unchanged(project, server, arguments):
    (file := ensure_data_directory() / "omd.db").write_bytes(b"garbage" * 100)
    model = {"MODEL_URL": server.url, "MODEL_NAME": "mock"}
    options = {"cwd": project, "env": os.environ | model, "input": "", "capture_output": True, "text": True}
    completed = subprocess.run([*COMMAND, *arguments], check=False, **options)
    assert (completed.returncode, f"{file}: file is not a database" in completed.stderr) == (1, True)
    assert file.read_bytes() == b"garbage" * 100
