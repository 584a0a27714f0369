"""The full-text index of user and model messages. Tool output and rewound turns are excluded.

A row id combines the conversation's number and the event's position, so each conversation is a range of rows and the
index alone shows which conversations contain a word.
"""

import re
import sqlite3
from typing import Literal, NamedTuple

from workbench.core.events import (
    AGENT_PURPOSE,
    ConversationRewound,
    Event,
    RequestFinished,
    SteeringMessageSent,
    TurnStarted,
)
from workbench.core.text import may_contain_cjk, replace_lone_surrogates, sanitize_text
from workbench.storage.database import ConversationDatabase

_CONVERSATION_FILTER = "rowid BETWEEN :number << 32 AND ((:number + 1) << 32) - 1"
# Chinese and Japanese, in which each character counts as a word. It is slow to compile, so other text skips it.
_CJK_REGEX = "[\u3040-\u30ff\u3400-\u9fff]"
_WORD_BREAK = "\x01"
_CHARS_BEFORE_MATCH, _CHARS_AFTER_MATCH = 30, 160

Speaker = Literal["user", "chore", "model"]


class SearchSnippet(NamedTuple):
    speaker: Speaker
    segments: list[str]  # those at odd indexes match the query

    @property
    def text(self) -> str:
        return "".join(self.segments)


def index_event(connection: sqlite3.Connection, conversation_number: int, position: int, event: Event) -> None:
    """Add the text of `event` to the index, or delete the rows that it rewinds."""

    def insert_row(speaker: Speaker, text: str, turn: str = "") -> None:
        row = ((conversation_number << 32) + position, _insert_word_breaks(sanitize_text(text)), speaker, turn)
        connection.execute("INSERT INTO passages (rowid, text, speaker, turn) VALUES (?, ?, ?, ?)", row)

    match event:
        case _ if event.parent:
            pass
        case TurnStarted():
            insert_row("chore" if event.chore else "user", event.prompt, event.id)
        case SteeringMessageSent():
            insert_row("user", event.text)
        case RequestFinished() if event.purpose == AGENT_PURPOSE and event.message and event.message.text.strip():
            insert_row("model", event.message.text)
        case ConversationRewound():
            start = f"SELECT rowid FROM passages WHERE {_CONVERSATION_FILTER} AND turn = :turn"
            sql = f"DELETE FROM passages WHERE {_CONVERSATION_FILTER} AND rowid >= ({start})"
            connection.execute(sql, {"number": conversation_number, "turn": event.turn_id})


def clear_index(connection: sqlite3.Connection, number: int) -> None:
    """Delete the rows of conversation `number`."""
    connection.execute(f"DELETE FROM passages WHERE {_CONVERSATION_FILTER}", {"number": number})


def load_first_prompt(connection: sqlite3.Connection, number: int) -> str:
    """Return the first user prompt of conversation `number`, or else its first internal turn's prompt, or ""."""
    sql = f"SELECT text FROM passages WHERE {_CONVERSATION_FILTER} AND speaker = :speaker ORDER BY rowid LIMIT 1"
    for speaker in ("user", "chore"):
        if row := connection.execute(sql, {"number": number, "speaker": speaker}).fetchone():
            return _remove_word_breaks(row[0])
    return ""


def find_conversations_with_word(database: ConversationDatabase, word: str) -> set[int]:
    sql = "SELECT DISTINCT rowid >> 32 FROM passages WHERE passages MATCH ?"
    return {number for [number] in database.fetch_rows(sql, [_quote_prefix_query(word)])}


def find_snippets(
    database: ConversationDatabase, number: int, words: list[str], max_snippets: int
) -> list[SearchSnippet]:
    """Return excerpts of the first `max_snippets` messages in conversation `number` that contain any of `words`."""
    sql = f"SELECT speaker, text FROM passages(:words) WHERE {_CONVERSATION_FILTER} ORDER BY rowid LIMIT :limit"
    parameters = {"number": number, "words": " OR ".join(map(_quote_prefix_query, words)), "limit": max_snippets}
    rows = database.fetch_rows(sql, parameters) if words else []
    return [SearchSnippet(speaker, _split_at_matches(text, words)) for speaker, text in rows]


def load_last_snippets(database: ConversationDatabase, number: int, max_snippets: int) -> list[SearchSnippet]:
    sql = (
        f"SELECT speaker, substr(text, 1, 2000) FROM passages WHERE {_CONVERSATION_FILTER} ORDER BY rowid DESC LIMIT :n"
    )
    rows = database.fetch_rows(sql, {"number": number, "n": max_snippets})
    return [SearchSnippet(speaker, [_remove_word_breaks(text)]) for speaker, text in reversed(rows)]


def _split_at_matches(text: str, words: list[str]) -> list[str]:
    """Excerpt `text` around the first match of `words`, and split it at every match.

    SQLite's `snippet` and `highlight` take seconds on a long text with many matches.
    """
    phrases = (r"[\W_]+".join(re.findall(r"[^\W_]+", _insert_word_breaks(word))) for word in words)
    pattern = re.compile(rf"(?<![^\W_])((?:{'|'.join(filter(None, phrases))})[^\W_]*)", re.IGNORECASE)
    match_index = match.start() if (match := pattern.search(text)) else 0
    start, end = max(match_index - _CHARS_BEFORE_MATCH, 0), match_index + _CHARS_AFTER_MATCH
    excerpt = ("…" if start > 0 else "") + text[start:end] + ("…" if end < len(text) else "")
    return [_remove_word_breaks(segment) for segment in pattern.split(excerpt)]


def _remove_word_breaks(text: str) -> str:
    return text.replace(_WORD_BREAK, "")


def _insert_word_breaks(text: str) -> str:
    text = replace_lone_surrogates(text).replace("\0", " ")
    return re.sub(_CJK_REGEX, rf"{_WORD_BREAK}\g<0>{_WORD_BREAK}", text) if may_contain_cjk(text) else text


def _quote_prefix_query(word: str) -> str:
    """Quote `word` as an FTS5 prefix query, so that it may be incomplete and is never parsed as syntax."""
    return '"' + _insert_word_breaks(word).replace('"', '""') + '"*'
