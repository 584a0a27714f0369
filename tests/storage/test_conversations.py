import os
import random
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tests.support.usage import query_total_cost
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.core.events import CallFinished, Notice, RequestFinished, TextDelta, TurnFinished, TurnStarted
from workbench.core.messages import AssistantMessage, ReasoningPart, ToolCall
from workbench.core.redaction import format_placeholder, register_credential
from workbench.core.usage import RequestMetrics, TokenUsage
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase

KILL_COUNT = int(os.environ.get("OMD_TEST_KILLS", "4"))
WRITER = """
import itertools, os, pathlib, sys
from workbench.core.events import TurnStarted
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase

conversations, root = ConversationStore(ConversationDatabase()), pathlib.Path(sys.argv[1])
latest = conversations.find_latest_id(root)
log = conversations.open_log(latest) if latest else conversations.create_log(root)
for number in itertools.count(len(log.load_events())):
    log.append(TurnStarted(str(number), "word " * (number % 2000)))
    os.write(1, b"%d\\n" % number)
"""


@pytest.fixture
def conversations(database):
    return ConversationStore(database)


def make_request_event(cost=0.25, **fields):
    return RequestFinished(
        "r", "end_turn", RequestMetrics("claude", "sonnet", TokenUsage(10, output_tokens=5), cost), **fields
    )


def start_conversation(conversations, project, *events):
    log = conversations.create_log(project)
    for event in (TurnStarted("t", "hello"), *events):
        log.append(event)
    return log


def test_persistent_events_round_trip_and_transient_events_are_dropped(conversations, project):
    message = AssistantMessage(
        (ReasoningPart("hm", {"signature": "s"}), ToolCall("c", "ls", '{"a": "é\0"}')), "claude/x"
    )
    saved = [Notice("early"), TurnStarted("t", "hi"), make_request_event(message=message), TurnFinished("end_turn")]
    log = conversations.create_log(project)
    for event in [*saved, TextDelta("live")]:
        log.append(event)
    log.close()

    reopened = ConversationStore(ConversationDatabase()).open_log(log.id)
    assert (reopened.id, reopened.load_events(), reopened.project) == (log.id, saved, str(project))


def test_launch_without_a_turn_creates_no_conversation(conversations, project):
    log = conversations.create_log(project)
    log.append(Notice("welcome"))
    log.close()
    assert conversations.find_latest_id(project) is None
    with pytest.raises(ConfigError, match="no conversation"):
        conversations.open_log(log.id)


def test_a_request_before_the_first_turn_is_still_billed(conversations, database, project):
    conversations.create_log(project).append(make_request_event(purpose="router"))
    assert query_total_cost(database) == 0.25


def test_the_latest_conversation_is_the_last_one_used_in_that_directory(conversations, project, tmp_path):
    first, second = start_conversation(conversations, project), start_conversation(conversations, project)
    start_conversation(conversations, tmp_path)
    assert conversations.find_latest_id(project) == second.id
    first.append(TurnStarted("u", "again"))
    assert conversations.find_latest_id(project) == first.id


def test_a_directory_and_a_prompt_with_invalid_unicode_are_saved(conversations, tmp_path):
    root = tmp_path / os.fsdecode(b"caf\xe9")
    log = conversations.create_log(root)
    log.append(TurnStarted("t", "half \ud83d"))
    assert conversations.find_latest_id(root) == log.id
    assert log.load_events()[0].prompt == "half \ufffd"


def test_second_instance_opens_a_fork_without_duplicate_billing(conversations, database, project):
    first = start_conversation(conversations, project, make_request_event())
    second = ConversationStore(ConversationDatabase()).open_log(first.id)
    first.append(Notice("first"))
    second.append(TurnStarted("u", "second"))

    assert (first.forked_from, second.forked_from) == (None, first.id)
    assert second.load_events()[:2] == first.load_events()[:2]
    assert [type(log.load_events()[2]) for log in (first, second)] == [Notice, TurnStarted]
    assert (len(first.load_events()), len(second.load_events()), query_total_cost(database)) == (3, 3, 0.25)


def test_concurrent_appends_store_every_event(conversations, project):
    log = start_conversation(conversations, project)
    threads = [threading.Thread(target=lambda: [log.append(Notice("n")) for _ in range(50)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(log.load_events()) == 201


def test_keys_are_masked_everywhere_in_the_files(conversations, database, project):
    key = 'fake-"456"-key'
    register_credential(key)
    log = conversations.create_log(project)
    for event in (TurnStarted("t", key), CallFinished("c", "done", f"K={key}"), make_request_event(error=f"401 {key}")):
        log.append(event)
    assert log.load_events()[1].result == f"K={format_placeholder(key)}"
    assert not any(b"fake-" in file.read_bytes() for file in database.path.parent.glob("omd.db*"))


def test_usage_remains_after_its_conversation_is_deleted(conversations, database, project):
    start_conversation(conversations, project, make_request_event())
    database.fetch_rows("DELETE FROM conversations")
    assert (database.fetch_rows("SELECT * FROM events"), query_total_cost(database)) == ([], 0.25)


def test_full_disk_is_reported_and_events_are_saved_when_space_is_freed(conversations, database, project):
    log = start_conversation(conversations, project)
    database.fetch_rows("PRAGMA max_page_count = 1")  # SQLite then fails just as it does on ENOSPC
    for event in (CallFinished("c", "done", "x" * 100_000), make_request_event()):
        with pytest.raises(WorkbenchError, match="disk is full"):
            log.append(event)
    assert len(log.load_events()) == 3

    database.fetch_rows("PRAGMA max_page_count = 100000")
    log.close()
    assert (len(conversations.open_log(log.id).load_events()), query_total_cost(database)) == (3, 0.25)


def test_appended_events_persist_after_the_process_is_killed(project):
    rng = random.Random(1)
    for _ in range(KILL_COUNT):
        with subprocess.Popen([sys.executable, "-c", WRITER, project], stdout=subprocess.PIPE) as writer:
            confirmed = [writer.stdout.readline() for _ in range(rng.randint(1, 200))]
            writer.kill()
            confirmed += writer.stdout.readlines()
        with closing(ConversationDatabase()) as database:
            conversations = ConversationStore(database)
            log = conversations.open_log(conversations.find_latest_id(project))
            numbers = [int(event.id) for event in log.load_events()]
            log.close()
            assert database.fetch_rows("PRAGMA integrity_check") == [("ok",)]
        assert log.forked_from is None
        assert numbers == list(range(len(numbers)))
        assert len(numbers) > int(confirmed[-1])


def test_only_the_user_can_read_the_database(conversations, database, project):
    start_conversation(conversations, project)
    modes = {stat.S_IMODE(file.stat().st_mode) for file in database.path.parent.glob("omd.db*")}
    assert (modes, stat.S_IMODE(database.path.parent.stat().st_mode)) == ({0o600}, 0o700)


def write_corrupt_database(file):
    file.write_bytes(b"not a database" * 100)


def write_newer_database(file):
    with closing(ConversationDatabase(file)) as database:
        database.fetch_rows("PRAGMA user_version = 999")


def write_unrelated_database(file):
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("CREATE TABLE recipes (name)")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (write_corrupt_database, "not a database"),
        (write_newer_database, "newer"),
        (write_unrelated_database, "another program"),
    ],
)
def test_an_unusable_database_is_reported_and_not_modified(tmp_path, write, cause):
    write(file := tmp_path / "omd.db")
    before = file.read_bytes()
    with pytest.raises(WorkbenchError, match=cause) as caught:
        ConversationDatabase(file)
    assert str(file) in str(caught.value)
    assert file.read_bytes() == before


def test_concurrently_started_instances_share_one_new_database(project):
    script = WRITER.replace("itertools.count(len(log.load_events()))", "range(20)").replace(
        "if latest else", "if 0 else"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, project], stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert ConversationDatabase().fetch_rows("SELECT count(*) FROM events GROUP BY conversation") == [(20,)] * 3
