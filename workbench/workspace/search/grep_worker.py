"""The fallback for ripgrep. It runs as a subprocess, because Python's regex engine cannot otherwise be interrupted."""

import json
import os
import re
import signal
import sys
from collections.abc import Generator, Iterator
from io import TextIOWrapper
from itertools import islice
from pathlib import Path

from workbench.system.text_file import BINARY_CHECK_BYTES, detect_encoding, strip_line_ending


def iter_lines(path: Path) -> Generator[str]:
    """Yield the lines of `path` without their endings, or none if it is binary or unreadable."""
    try:
        with path.open("rb") as file:
            if encoding := detect_encoding(file.read(BINARY_CHECK_BYTES)):
                file.seek(len(encoding.bom))
                with TextIOWrapper(file, encoding.codec, encoding.error_handler, newline="\n") as stream:
                    yield from map(strip_line_ending, stream)
    except OSError, UnicodeError:
        return


def _iter_line_matches(pattern: re.Pattern[str], path: Path) -> Iterator[tuple[int, int]]:
    """Yield the number of each matching line of `path`, and the byte offset of its first match."""
    for number, line in enumerate(iter_lines(path), 1):
        if match := pattern.search(line):
            yield number, len(line[: match.start()].encode("utf-8", "replace"))


def _iter_multiline_matches(pattern: re.Pattern[str], path: Path) -> Iterator[tuple[int, int]]:
    """Yield the number of each line of `path` that a match covers, with the byte offset 0."""
    text = "".join(f"{line}\n" for line in iter_lines(path))
    number, index, last_number = 1, 0, 0
    for match in pattern.finditer(text):
        number, index = number + text.count("\n", index, match.start()), match.start()
        first_number = max(number, last_number + 1)
        last_number = number + match[0].removesuffix("\n").count("\n")
        yield from ((line, 0) for line in range(first_number, last_number + 1))


def main() -> None:
    source, names, max_count, timeout_s, is_multiline = json.load(sys.stdin)
    if sys.platform != "win32":
        signal.alarm(timeout_s)  # in case the workbench is killed and cannot end this process
    pattern, iter_matches = re.compile(source), _iter_multiline_matches if is_multiline else _iter_line_matches
    for name in names:
        for number, byte_offset in islice(iter_matches(pattern, Path(name)), max_count):
            sys.stdout.buffer.write(b"%s\0%d:%d:\n" % (os.fsencode(name), number, byte_offset + 1))


if __name__ == "__main__":
    main()
