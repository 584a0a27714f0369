"""Detects edits that would mix two text encodings in one file."""

import re
from collections import Counter

from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.system.text_file import decode_text_file, has_undecoded_bytes

# What a file with undecodable bytes cannot gain: characters whose bytes depend on its unknown encoding, and
# literal copies of the escapes that stand for those bytes in a read.
_UNSAFE_IN_UTF8 = re.compile(r"[^\x00-\x7f\ud800-\udfff]|\\x[89a-fA-F][0-9a-fA-F]")
_UNSAFE_IN_UTF16_OR_32 = re.compile(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")


def find_encoding_conflict(result: bytes | None, *sources: bytes | None) -> str:
    """Return why `result`, which was built from `sources`, would mix encodings, or "" if it would not."""
    source_files = [decode_text_file(source) for source in sources if source is not None]
    invalid_sources = [file for file in source_files if file and has_undecoded_bytes("".join(file.lines))]
    if not invalid_sources or not (result_file := decode_text_file(result or b"")):
        return ""
    text, codec = "".join(result_file.lines), result_file.encoding.codec
    if len(invalid_sources) < len(source_files) and not has_undecoded_bytes(text):
        return ""
    cause = f"the file is not valid {invalid_sources[0].encoding.codec.upper()}"
    if any(file.encoding.codec != codec for file in invalid_sources):
        return f"{cause}, so combining it with {codec.upper()} text would mix encodings"
    pattern = _UNSAFE_IN_UTF8 if codec == "utf-8" else _UNSAFE_IN_UTF16_OR_32
    existing_counts = Counter[str]()
    for file in invalid_sources:
        existing_counts |= Counter(pattern.findall("".join(file.lines)))
    if not (added_text := next(iter(Counter(pattern.findall(text)) - existing_counts), "")):
        return ""
    if added_text.isascii():
        return (
            f"{cause}, and {added_text} would be written as literal text, not as the byte that it stands for in a read"
        )
    return f"{cause}, so writing {added_text!r} (U+{ord(added_text):04X}) as UTF-8 would mix encodings"


def require_single_encoding(result: bytes | None, *sources: bytes | None) -> None:
    """Raise `ToolError` if `result`, which was built from `sources`, would mix encodings."""
    if conflict := find_encoding_conflict(result, *sources):
        raise ToolError(
            f"Nothing was written: {conflict}. Add only ASCII text, or first convert the file to UTF-8 "
            "(iconv -f ENCODING -t UTF-8)" + mark_hint(" and read it again") + "."
        )
