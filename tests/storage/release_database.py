"""Writes this release's database as SQL, for later releases to open: `python -m tests.storage.release_database`."""

import os
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from tests.support.conversations import DIFF, METRICS
from workbench.core import events
from workbench.core.approval import Approval
from workbench.core.messages import AssistantMessage, ImageAttachment, OpaquePart, ReasoningPart, TextPart, ToolCall
from workbench.core.review import ReviewFinding
from workbench.storage.comparisons import SuiteRunRecord
from workbench.storage.database import ConversationDatabase
from workbench.storage.event_log import EventLog
from workbench.storage.run_details import RunDetails, encode_run_details
from workbench.storage.suites import SuitePlan, SuiteStore

RELEASES = Path(__file__).with_name("releases")
ID, AT = "0123456789ab", 1_798_804_800.0
IMAGE = ImageAttachment("cart.png", "image/png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)))


def make_request_events(id, *parts):
    message = AssistantMessage(parts, "claude/sonnet")
    return [events.RequestStarted(id, "claude", "sonnet"), events.RequestFinished(id, "end_turn", METRICS, message)]


EVENTS = [
    events.TurnStarted("t1", "the cart total is wrong"),
    events.ContextAdded("Image", "cart.png", "mentioned", images=(IMAGE,)),
    events.Retrying("The server is overloaded.", 2, 5, 1.0),
    events.ReviewFinished("uncommitted", "One defect.", (ReviewFinding("cart.py", 2, "high", "Wrong total."),)),
    *make_request_events(
        "r1", ReasoningPart("Hm.", {"signature": "s"}), OpaquePart({"type": "x"}), ToolCall("c1", "edit_file", "{}")
    ),
    events.CallProposed("c1", "edit_file", "cart.py"),
    events.ApprovalRequested(Approval("a1", "edit", ("c1",), diffs=(DIFF,))),
    events.ApprovalDecided("a1", True),
    events.CallStarted("c1"),
    events.CallFinished("c1", "applied", "Edited cart.py.", (DIFF,), (IMAGE,)),
    events.SteeringMessageSent("keep it short"),
    *make_request_events("r2", TextPart("The discount now comes before tax.")),
    events.TurnFinished("end_turn"),
    events.TurnStarted("t2", "a prompt that was taken back"),
    events.TurnFinished("cancelled"),
    events.ConversationRewound("t2"),
    events.Notice("Rewound the conversation."),
    events.TurnStarted("t3", "/compact", chore=True),
    events.OutputMasked(("c1",), False, 900, 400),
    events.Compacted(kept=100, longest_kept=1000, tokens_before=1200, tokens_after=900),
    events.TurnFinished("end_turn"),
]


def save_suite_result(store):
    result_id = store.start_result("tasks.yaml", SuitePlan(["total"], ["claude"], ["claude/sonnet"], 1), {}, None)
    run = SuiteRunRecord("total", "claude", 1, True, "passed", "", [], 0.5, 2.0)
    store.save_run(result_id, "key", run, encode_run_details(RunDetails(EVENTS, [DIFF], "OK")))


def dump_sql():
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(ConversationDatabase(Path(directory, "omd.db"))) as database,
    ):
        with closing(EventLog(database, ID, "/projects/shop")) as log:
            for event in EVENTS:
                log.append(replace(event, at=AT))
        save_suite_result(SuiteStore(database, Path("/projects/shop")))
        database.fetch_rows("UPDATE conversations SET name = 'cart total', created_at = ?", [AT])
        return "".join(f"{statement};\n" for statement in iter_sql_statements(database))


def iter_sql_statements(database):
    """Yield SQL that recreates `database`.

    The shadow tables and the sequence are omitted, since inserts rebuild them. Triggers come last, so that none fires.
    """
    for pragma in ("application_id", "user_version"):
        yield f"PRAGMA {pragma} = {database.fetch_rows(f'PRAGMA {pragma}')[0][0]}"
    schema = """SELECT type, name, sql FROM sqlite_master
        WHERE sql NOT NULL AND name NOT GLOB 'passages_*' AND name != 'sqlite_sequence'"""
    for kind, name, sql in database.fetch_rows(f"{schema} ORDER BY type = 'trigger', rowid"):
        yield sql
        if kind == "table":
            columns = ["rowid"] * ("VIRTUAL" in sql) + [
                row[1] for row in database.fetch_rows(f"PRAGMA table_info({name})")
            ]
            values = " || ', ' || ".join(f"quote({column})" for column in columns)
            for [row] in database.fetch_rows(f"SELECT {values} FROM {name}"):
                yield f"INSERT INTO {name} ({', '.join(columns)}) VALUES ({row})"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["OMD_HOME"] = home
        (RELEASES / f"{version('omd-tui')}.sql").write_text(dump_sql(), "utf-8")
