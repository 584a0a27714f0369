"""Compares a prompt with its change's diff, to find code that it reveals and names that it omits."""

import keyword
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from workbench.compare.mining.changes import CommitChange
from workbench.compare.mining.history import CommitHistory, split_diff_lines
from workbench.compare.tasks import PromptFlag, TaskEntry

_NAME = r"[A-Za-z_]\w*"
_NAME_PATTERN = re.compile(rf"\b{_NAME}")
_TOKEN_PATTERN = re.compile(r"\w+|[-+*/%<>=!&|^]+|[^\w\s`'\";]")
_STRING_PATTERN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_COMMENT_PATTERN = re.compile(r"""(^|\s)(#(?![\[\w])|//|/\*|\"\"\").*|^\s*(\*\s|\.\.\s|:\w+).*""")
_PROSE_PATTERN = re.compile(r"``|((?!(?:and|or|not|in|is|if|else|for|as|async|await)\s)\b[A-Za-z]+,? ){4}")
_IMPORT_PATTERN = re.compile(r"\s*(import|from \S+ import|use)\s|.*\brequire\(")
_SIGNATURE_PATTERN = re.compile(r"\s*((export|pub|async|default) )*(def|class|function|fn|func|struct|type) .*[:{(]$")
_BINDING_PATTERN = re.compile(
    rf"\b(?:def|class|function|fn|func|for|as|let|mut|const|var) ({_NAME})|^\s*({_NAME})(?: :?= |: \w+ = )"
)
_OPERATION_PATTERN = re.compile(r"\w+ (?:[-+*/%<>]|[<>=!]==?|//|\*\*|&&|\|\|) \w+")
_KEYWORDS = frozenset(keyword.kwlist).union(
    "const let var function new this throw catch typeof export true false null undefined nil func fn mut".split()  # noqa: SIM905
)
_MIN_STATEMENT_TOKENS, _MIN_FRAGMENT_TOKENS, _MIN_NAME_LENGTH = 2, 7, 2


def flag_task(task: TaskEntry, change: CommitChange, required_names: Sequence[str]) -> TaskEntry:
    """Return `task` with the flags that apply to its prompt."""
    prompt_names = set(_NAME_PATTERN.findall(task.prompt))
    omitted_names = [name for name in required_names if name not in prompt_names]
    flags: list[PromptFlag] = ["reveals-solution"] if _reveals_solution(task.prompt, change) else []
    if omitted_names:
        flags.append("omits-names")
    return replace(task, flags=flags, omitted_names=omitted_names)


def find_required_names(change: CommitChange, history: CommitHistory) -> list[str]:
    """Return the names that the solution introduces and the hidden tests use, and that the base does not contain."""
    diff_lines = split_diff_lines(change.code_patch)
    code_lines = list(_iter_code_lines(diff_lines.added))
    imported_names = _collect_names(filter(_IMPORT_PATTERN.match, code_lines))
    defined_names = _collect_bindings(line for line in code_lines if not _IMPORT_PATTERN.match(line))
    module_paths = (PurePosixPath(file.path).with_suffix("") for file in change.code_files if file.status == "A")
    module_names = {part for path in module_paths for part in path.parts}
    introduced_names = (_collect_names(code_lines) - imported_names) | defined_names | module_names
    introduced_names -= _collect_names(diff_lines.removed + diff_lines.context)  # these need no search of the base

    test_lines = list(_iter_code_lines(split_diff_lines(change.test_patch).added))
    local_names = _collect_bindings(line for line in test_lines if not _IMPORT_PATTERN.match(line))
    member_names = {name for line in test_lines for name in re.findall(rf"(?:\.|::)({_NAME})", line)}
    names = sorted(introduced_names & (_collect_names(test_lines) - (local_names - member_names)))
    base_names = history.find_words(change.base, names) if names else set()
    return [name for name in names if name not in base_names]


def _reveals_solution(prompt: str, change: CommitChange) -> bool:
    """Return whether `prompt` quotes code that `change` adds. A signature or an import specifies, so it is exempt."""
    lines = split_diff_lines(change.code_patch)
    prompt_tokens, old_tokens = _join_tokens(prompt), _join_tokens("\n".join(lines.removed + lines.context))
    return any(
        fragment in prompt_tokens and fragment not in old_tokens
        for line in _iter_code_lines(lines.added)
        if not (_SIGNATURE_PATTERN.match(line) or _IMPORT_PATTERN.match(line))
        for fragment in map(_join_tokens, _iter_fragments(line))
    )


def _iter_code_lines(lines: Iterable[str]) -> Iterator[str]:
    """Yield `lines` without their comments, omitting those that are prose, as in a docstring."""
    for line in lines:
        masked_line = _STRING_PATTERN.sub(lambda string: "_" * len(string[0]), line.replace('"""', "/* "))
        comment = _COMMENT_PATTERN.search(masked_line)
        end = comment.start() if comment else len(line)
        if line[:end].strip() and not _PROSE_PATTERN.search(masked_line[:end]):
            yield line[:end].rstrip()


def _iter_fragments(line: str) -> Iterator[str]:
    """Yield the parts of `line` that are specific enough for a prompt not to contain them by chance."""
    yield from _OPERATION_PATTERN.findall(_STRING_PATTERN.sub("", line))
    tokens = _TOKEN_PATTERN.findall(_STRING_PATTERN.sub(lambda string: re.sub(r"\s", "_", string[0]), line))
    if sum(token[0].isalnum() for token in tokens) >= _MIN_STATEMENT_TOKENS and re.search(r"[(=\[]|return ", line):
        yield line
    for start in range(len(tokens) - _MIN_FRAGMENT_TOKENS + 1):
        yield " ".join(tokens[start : start + _MIN_FRAGMENT_TOKENS])


def _join_tokens(text: str) -> str:
    """Return the tokens of `text` between single spaces, so that a substring test ignores formatting."""
    return f" {' '.join(_TOKEN_PATTERN.findall(text))} "


def _collect_names(lines: Iterable[str]) -> set[str]:
    """Return the identifiers in `lines`, including those in strings of one word, such as keys and options."""
    code = "\n".join(_STRING_PATTERN.sub(lambda string: "" if " " in string[0] else string[0], line) for line in lines)
    return {name for name in _NAME_PATTERN.findall(code) if len(name) >= _MIN_NAME_LENGTH} - _KEYWORDS


def _collect_bindings(lines: Iterable[str]) -> set[str]:
    return {"".join(groups) for line in lines for groups in _BINDING_PATTERN.findall(line)}
