"""Lossless decoding of text files: encoding the result reproduces the original bytes."""

import codecs
import re

from msgspec import Struct

from workbench.core.errors import ToolError

BINARY_CHECK_BYTES = 8192
MAX_FILE_LINES = 2_000_000  # for edits and diffs, whose memory use per line far exceeds the line's size
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


class TextEncoding(Struct, frozen=True):
    codec: str = "utf-8"
    bom: bytes = b""

    @property
    def error_handler(self) -> str:
        return "surrogateescape" if self.codec == "utf-8" else "surrogatepass"

    @property
    def name(self) -> str:
        return self.codec.upper() + (" with a BOM" if self.bom else "")

    def encode(self, text: str) -> bytes:
        try:
            return self.bom + text.encode(self.codec, self.error_handler)
        except UnicodeError:
            raise ToolError(f"The text cannot be written as {self.name}.") from None


_BOM_ENCODINGS = (
    TextEncoding("utf-8", codecs.BOM_UTF8),
    TextEncoding("utf-32-le", codecs.BOM_UTF32_LE),  # before UTF-16, whose mark it starts with
    TextEncoding("utf-32-be", codecs.BOM_UTF32_BE),
    TextEncoding("utf-16-le", codecs.BOM_UTF16_LE),
    TextEncoding("utf-16-be", codecs.BOM_UTF16_BE),
)


class TextFile(Struct, frozen=True):
    encoding: TextEncoding
    lines: list[str]  # each with its own ending


def detect_encoding(data: bytes) -> TextEncoding | None:
    """Return the encoding that the BOM of `data` specifies, UTF-8 if it has none, or None if it is binary."""
    encoding = next((candidate for candidate in _BOM_ENCODINGS if data.startswith(candidate.bom)), TextEncoding())
    return None if "\0" in data[:BINARY_CHECK_BYTES].decode(encoding.codec, "replace") else encoding


def decode_text_file(data: bytes) -> TextFile | None:
    """Decode `data` into lines, or return None if it is binary."""
    if not (encoding := detect_encoding(data)):
        return None
    try:
        return TextFile(encoding, split_lines(data[len(encoding.bom) :].decode(encoding.codec, encoding.error_handler)))
    except UnicodeError:
        return None


def has_too_many_lines(data: bytes | None) -> bool:
    return data is not None and data.count(b"\n") > MAX_FILE_LINES


def split_lines(text: str) -> list[str]:
    """Split `text` after each LF, as git and grep do. `str.splitlines` also splits at form feeds and U+2028."""
    *terminated_lines, last_line = text.split("\n")
    return [line + "\n" for line in terminated_lines] + ([last_line] if last_line else [])


def strip_line_ending(line: str) -> str:
    return line[:-1].removesuffix("\r") if line.endswith("\n") else line


def detect_line_ending(lines: list[str]) -> str:
    """Return the most common line ending in `lines`, or "" if no line has one."""
    text = "".join(lines)
    if "\n" not in text:
        return ""
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def has_undecoded_bytes(text: str) -> bool:
    return not text.isascii() and bool(_SURROGATE_PATTERN.search(text))


def escape_undecodable_bytes(text: str) -> str:
    """Replace each undecodable byte in `text` with a hexadecimal escape, so that it can be displayed and sent."""
    return text if text.isascii() else _SURROGATE_PATTERN.sub(lambda match: _escape_surrogate(match[0]), text)


def unescape_undecodable_bytes(original: str, text: str) -> str:
    """Reverse `escape_undecodable_bytes` in `text`, for the bytes that occur in `original`."""
    for surrogate in set(_SURROGATE_PATTERN.findall(original)):
        if (escape := _escape_surrogate(surrogate)) not in original:
            text = text.replace(escape, surrogate)
    return text


def _escape_surrogate(surrogate: str) -> str:
    code = ord(surrogate)
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else f"\\u{code:04x}"
