"""Finds `@path` imports in Markdown, and removes the text that an earlier file already had."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_MAX_PATH_CHARS = 500
_MIN_SHARED_CHARS = 12  # a shorter passage, such as "- yes", means nothing by itself
_FENCE_PATTERN = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
_CODE_SPAN_PATTERN = re.compile(r"``.{1,500}?``|`[^`]*`")
_LINE_IMPORT_PATTERN = re.compile(r"@([^\s\0][^\0]*)")
_INLINE_IMPORT_PATTERN = re.compile(r"""(?<![^\s(\[*_"'（：])@((?:\\ |[^\s\0\])（）、。，])+)""")
_HEADING_PATTERN = re.compile(r"#{1,6}(?= )")
_LIST_ITEM_PATTERN = re.compile(r"([-*+]|\d+[.)]) ")


def mark_code_lines(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each line of `text`, and whether it belongs to a fenced code block."""
    fence = ""
    for line in text.split("\n"):
        match = _FENCE_PATTERN.match(line)
        yield line, bool(fence or match)
        if match and not fence:
            fence = match[1]
        elif match and match[1].startswith(fence):
            fence = ""


def find_line_import(line: str, file: Path) -> Path | None:
    """Return the existing file that `line` of `file` imports, if the line holds nothing else."""
    match = _LINE_IMPORT_PATTERN.fullmatch(line.strip()) if len(line) <= _MAX_PATH_CHARS else None
    return path if match and os.path.isfile(path := file.parent / os.path.expanduser(match[1])) else None


def iter_inline_imports(line: str, file: Path) -> Iterator[Path]:
    """Yield what `line` of `file` imports: existing files and missing Markdown files, but no decorator or username."""
    for text in _INLINE_IMPORT_PATTERN.findall(_CODE_SPAN_PATTERN.sub(" ", line) if "@" in line else ""):
        name = text[:_MAX_PATH_CHARS].replace("\\ ", " ")
        for candidate in (name, name.partition("#")[0].rstrip(""".,;:!?*_"'""")):
            path = file.parent / os.path.expanduser(candidate)
            if os.path.isfile(path) or path.suffix.lower() == ".md":
                yield path
                break


def remove_shared_text(text: str, sent_passages: set[str]) -> str:
    """Return `text` without the passages in `sent_passages`, and add its own to that set.

    A heading stays if any text under it does.
    """
    passages = list(_split_passages(text))
    keys = [" ".join(passage.split()) for passage in passages]
    if sent_passages.issuperset(keys):
        return ""
    kept: list[str] = []
    pending_headings: dict[int, str] = {}  # by level
    for passage, key in zip(passages, keys, strict=True):
        heading = _HEADING_PATTERN.match(passage)
        if heading:
            pending_headings = {level: line for level, line in pending_headings.items() if level < heading.end()}
        if heading and key in sent_passages:
            pending_headings[heading.end()] = passage
        elif key not in sent_passages or len(key) < _MIN_SHARED_CHARS:
            kept += [*pending_headings.values(), passage]
            pending_headings = {}
    sent_passages.update(keys)
    return "".join(kept).strip()


def _split_passages(text: str) -> Iterable[str]:
    """Split `text` into headings, list items, code blocks and runs of lines that end with a sentence.

    A line that ends with a colon stays with the list or block that it introduces, since it gives that its meaning.
    """
    passages: list[list[str]] = []
    previous_line, follows_blank, follows_code, is_introduced = "", True, False, False
    for line, is_code in mark_code_lines(text):
        if not line.strip() and passages:
            passages[-1].append(line)
            follows_blank, follows_code = True, is_code
            continue
        if is_code:
            is_boundary = not follows_code and not previous_line.endswith(":")
        elif _HEADING_PATTERN.match(line) or (_HEADING_PATTERN.match(previous_line) and not follows_code):
            is_boundary = True
        elif line.startswith((" ", "\t")) or previous_line.endswith(":"):
            is_boundary = False
        else:
            is_complete = bool(_LIST_ITEM_PATTERN.match(line)) or previous_line.endswith((".", "!", "?", "。"))
            is_boundary = follows_blank or (is_complete and not is_introduced)
        if is_boundary or not passages:
            passages.append([])
            is_introduced = False
        passages[-1].append(line)
        previous_line, follows_blank, follows_code = line.rstrip("* "), False, is_code
        is_introduced = is_introduced or previous_line.endswith(":")
    return ("\n".join(lines) + "\n" for lines in passages)
