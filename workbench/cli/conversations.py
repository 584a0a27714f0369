"""`omd-tui conversations`: lists, searches, imports, exports, renames and deletes saved conversations."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from workbench.cli.console import ask_confirmation, print_json, print_lines, print_report
from workbench.core.errors import WorkbenchError
from workbench.core.text import format_count, truncate_line
from workbench.session.reports.report import TableReport, escape_for_terminal
from workbench.session.saved_conversations import (
    delete_conversation,
    format_age,
    format_conversation_cost,
    to_conversation_json,
)
from workbench.storage.conversations import ConversationRecord, ConversationStore
from workbench.storage.database import ConversationDatabase
lazy from workbench.session.export.files import export_conversation, get_export_format, write_export_file
lazy from workbench.session.imports.importer import ConversationImporter
lazy from workbench.session.imports.transcripts import (
    EmptyTranscriptError,
    Transcript,
    find_transcripts,
    open_transcript,
)

_ID_HELP = "a conversation's id, id prefix or name"


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler=_list_conversations, text=[], all=False, json=False)
    actions = parser.add_subparsers(metavar="ACTION")
    list_parser = actions.add_parser("list", help="list this repository's conversations, newest first")
    search = actions.add_parser("search", help="find conversations that contain all the words of TEXT")
    search.add_argument("text", nargs="+", metavar="TEXT")
    for action in (list_parser, search):
        action.add_argument("--all", action="store_true", help="include all project directories")
        action.add_argument("--json", action="store_true")

    import_parser = actions.add_parser("import", help="import conversations of Claude Code and Codex")
    import_parser.add_argument(
        "file", nargs="?", metavar="FILE", type=Path, help="a .jsonl or .jsonl.zst file; default: all of this project"
    )
    import_parser.set_defaults(handler=_import_conversations)

    export = actions.add_parser("export", help="print a conversation, or write it to a new file")
    delete = actions.add_parser("delete", help="delete a conversation permanently; its usage is kept")
    rename = actions.add_parser("rename", help="rename a conversation")
    for action, handler in (
        (export, _export_conversation),
        (delete, _delete_conversation),
        (rename, _rename_conversation),
    ):
        action.add_argument("id", metavar="ID", help=_ID_HELP)
        action.set_defaults(handler=handler)
    export.add_argument(
        "--format", choices=["md", "markdown", "json", "html", "atif"], help="default: FILE's extension, or md"
    )
    export.add_argument("-o", "--output", metavar="FILE", type=Path)
    delete.add_argument("-y", "--yes", action="store_true", help="do not ask")
    rename.add_argument("name", nargs="+", metavar="NAME")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    with closing(ConversationDatabase()) as database:
        status: int = arguments.handler(ConversationStore(database), arguments, root)
    return status


def _list_conversations(store: ConversationStore, arguments: argparse.Namespace, root: Path) -> int:
    text = " ".join(arguments.text)
    records = store.search_records(text, None if arguments.all else root)
    if arguments.json:
        return print_json({"conversations": [to_conversation_json(conversation) for conversation in records]})
    has_imports = any(conversation.origin for conversation in records)
    optional_columns = {"From": has_imports, "Directory": arguments.all, "Found": text}
    columns = ["Id", "Used", "Cost", "Title", *(name for name, is_shown in optional_columns.items() if is_shown)]
    rows = [
        [
            conversation.id,
            format_age(conversation),
            format_conversation_cost(conversation),
            truncate_line(conversation.title, 60),
            *([conversation.origin or ""] if has_imports else []),
            *([conversation.project] if arguments.all else []),
        ]
        + ([_format_snippet(store, conversation, text)] if text else [])
        for conversation in records
    ]
    title = format_count(len(records), "conversation") + (
        "" if arguments.all else " in this project; --all includes the others"
    )
    return print_report(TableReport(title, columns, rows))


def _format_snippet(store: ConversationStore, conversation: ConversationRecord, query: str) -> str:
    return "".join(
        truncate_line(snippet.text, 80)
        for snippet in store.load_preview(conversation, query, 1)
        if snippet.segments[1:]
    )


def _import_conversations(store: ConversationStore, arguments: argparse.Namespace, root: Path) -> int:
    """Import `arguments.file`, or else every transcript of the project. Return 1 if one of those failed."""
    importer = ConversationImporter(store, root)
    if arguments.file:
        _import_transcript(importer, open_transcript(arguments.file.absolute()))
        return 0
    transcripts = find_transcripts(root, lambda file: print_lines(f"Skipped    {file} is unreadable or corrupt."))
    if not transcripts:
        print("Claude Code and Codex have no conversation in this project.")
    status = 0
    for transcript in transcripts:
        try:
            _import_transcript(importer, transcript)
        except EmptyTranscriptError as error:
            print_lines(f"Skipped    {error}")
        except WorkbenchError as error:
            print_lines(f"Failed     {transcript.id}  {error}")
            status = 1
    return status


def _import_transcript(importer: ConversationImporter, transcript: Transcript) -> None:
    record = importer.execute_plan(plan := importer.plan_import(transcript))
    print_lines(f"{plan.action.capitalize():9}  {record.id}  {record.origin:11}  {truncate_line(record.title, 60)}")


def _export_conversation(store: ConversationStore, arguments: argparse.Namespace, root: Path) -> int:
    conversation, file = store.find_record(arguments.id, root), arguments.output
    text = export_conversation(
        conversation,
        store.load_events(conversation.id),
        arguments.format or (get_export_format(file) if file else "md"),
    )
    if file:
        write_export_file(file, text)
        print(escape_for_terminal(f"Wrote {file}."))
    else:
        sys.stdout.buffer.write(text.encode())
    return 0


def _delete_conversation(store: ConversationStore, arguments: argparse.Namespace, root: Path) -> int:
    conversation = store.find_record(arguments.id, root)
    if not (arguments.yes or ask_confirmation(escape_for_terminal(f"Delete “{conversation.title}” permanently?"))):
        print("Nothing was deleted.")
        return 1
    delete_conversation(store, conversation, root)
    print(escape_for_terminal(f"Deleted “{conversation.title}”."))
    return 0


def _rename_conversation(store: ConversationStore, arguments: argparse.Namespace, root: Path) -> int:
    conversation = store.find_record(arguments.id, root)
    store.rename_conversation(conversation.id, " ".join(arguments.name))
    print(escape_for_terminal(f"{conversation.id} is now “{store.get_record(conversation.id).title}”."))
    return 0
