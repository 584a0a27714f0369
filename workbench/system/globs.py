"""Glob matching for paths. Patterns are matched one path component at a time, so none takes exponential time."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise

from workbench.core.errors import ToolError

MAX_GLOB_CHARS = 1000
MAX_ALTERNATIVES = 200
_CLASS = r"\[[!^]?+\]?+(?:\[:[a-z]+:\]|\\.|[^\]/])*+\]"
_NAME_TOKEN = re.compile(rf"\\.|{_CLASS}|\*+|.", re.DOTALL)
_LITERAL_BRACKET_TOKEN = re.compile(r"\\.|\*+|.", re.DOTALL)
_CLASS_MEMBER = re.compile(r"\[:([a-z]+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


@dataclass(unsafe_hash=True)
class GlobPattern:
    """A .gitignore-style glob. Without a slash it matches a name at any depth; `**` matches any number of
    directories.
    """

    pattern: str
    literal_brackets: bool = False  # whether `[id]` also matches the name `[id]`

    def __post_init__(self) -> None:
        pattern = self.pattern
        *directories, name = pattern.removeprefix("/").split("/") if "/" in pattern else ("**", pattern)
        if name == "**":
            directories.append(name)
        self.name_regex = self._translate_name(name)
        self.matches_any_depth = set(directories) == {"**"}
        self.depth = None if "**" in directories else len(directories)  # the only depth at which it matches
        self._directory_patterns = [
            None if part == "**" else re.compile(self._translate_name(part)) for part in directories
        ]

    def can_match_in(self, directory: str) -> bool:
        """Return whether the pattern applies to the entries of `directory`, which is "" or ends in a slash."""
        if self.matches_any_depth:
            return True
        parts = directory.split("/")[:-1]
        depths = {0}
        for regex in self._directory_patterns:
            if regex is None:
                depths = set(range(min(depths), len(parts) + 1))
            elif not (depths := {depth + 1 for depth in depths if depth < len(parts) and regex.match(parts[depth])}):
                return False
        return len(parts) in depths

    def _translate_name(self, name: str) -> str:
        """Translate the path component `name` to a regex.

        Only `**` matches the empty name, so that `src/**` matches `src/` and `src/*` does not.
        """
        tokenizers = [_NAME_TOKEN, _LITERAL_BRACKET_TOKEN] if self.literal_brackets and "[" in name else [_NAME_TOKEN]
        alternatives = "|".join(_translate_tokens(tokenizer.findall(name)) for tokenizer in tokenizers)
        return rf"(?s:{'' if name == '**' else '(?=.)'}(?:{alternatives}))\Z"


class PathPattern:
    """The union of globs from a user or a model: `GlobPattern` syntax, `{a,b}`, a leading `./` and a trailing slash.

    Brackets and braces also match themselves, since file names contain them. Raises ValueError if a pattern has more
    than MAX_ALTERNATIVES alternatives.
    """

    def __init__(self, *patterns: str) -> None:
        expanded = (alternative for pattern in patterns for alternative in (pattern, *expand_braces(pattern)))
        self.alternatives = list(dict.fromkeys(map(_normalize_pattern, expanded)))
        self._globs = [GlobPattern(alternative, literal_brackets=True) for alternative in self.alternatives]
        self._get_name_regex = lru_cache(maxsize=256)(self._compile_name_regex)
        self._get_matching_parents = lru_cache(maxsize=256)(self._find_matching_parents)

    def matches(self, path: str) -> bool:
        """Return whether the relative `path` matches. With a trailing slash, return whether all its contents match."""
        name_index = path.rfind("/") + 1
        return self._get_name_regex(path[:name_index]).match(path[name_index:]) is not None

    def find_matches(self, path: str) -> tuple[str, ...]:
        """Return the paths among `path` and its parent directories that match."""
        parents = self._get_matching_parents(path.rpartition("/")[0])
        return (*parents, path) if self.matches(path) else parents

    def _find_matching_parents(self, directory: str) -> tuple[str, ...]:
        parents = accumulate(directory.split("/"), "{}/{}".format) if directory else ()
        return tuple(filter(self.matches, parents))

    def _compile_name_regex(self, directory: str) -> re.Pattern[str]:
        return re.compile("|".join(glob.name_regex for glob in self._globs if glob.can_match_in(directory)) or "(?!)")


def filter_paths(pattern: str, paths: list[str]) -> list[str]:
    """Return the `paths` that match `pattern`, or with a leading `!` the others. Raise ToolError if it is invalid."""
    try:
        if len(pattern) > MAX_GLOB_CHARS:
            raise ValueError(f"is longer than {MAX_GLOB_CHARS:,} characters")
        compiled = PathPattern(pattern.removeprefix("!"))
    except ValueError as error:
        raise ToolError(f"The glob {error}.") from None
    is_inverted = pattern.startswith("!")
    return [path for path in paths if compiled.matches(path) != is_inverted]


def escape_glob(text: str) -> str:
    return re.sub(r"([*?\[\]{}\\ ])", r"\\\1", text)


def split_literal_prefix(pattern: str) -> tuple[str, str]:
    """Split `pattern` into its leading components without wildcards, unescaped, and the remainder."""
    match = re.match(r"(?:\\.|[^*?\[{\\])*(?=/|\Z)|", pattern, re.DOTALL)
    assert match
    prefix = match[0].removesuffix("/")
    return re.sub(r"\\(.)", r"\1", prefix), pattern[len(prefix) :]


def expand_braces(pattern: str) -> list[str]:
    """Expand each `{a,b}` group in `pattern`. Raise ValueError if there are more than MAX_ALTERNATIVES results."""
    pending = [pattern]
    expanded: list[str] = []
    while pending:
        if len(pending) + len(expanded) > MAX_ALTERNATIVES:
            raise ValueError(f"has more than {MAX_ALTERNATIVES} alternatives")
        if indexes := _find_brace_group(current := pending.pop()):
            before, after = current[: indexes[0]], current[indexes[-1] + 1 :]
            pending += [before + current[start + 1 : end] + after for start, end in pairwise(indexes)]
        else:
            expanded.append(current)
    return expanded


def _find_brace_group(pattern: str) -> list[int]:
    """Return the indexes of the braces and commas of the first-closed group that has a comma, or []."""
    open_groups: list[list[int]] = []
    for token in _NAME_TOKEN.finditer(pattern):
        if token[0] == "{":
            open_groups.append([token.start()])
        elif token[0] == "," and open_groups:
            open_groups[-1].append(token.start())
        elif token[0] == "}" and open_groups and len(indexes := open_groups.pop()) > 1:
            return [*indexes, token.start()]
    return []


def _normalize_pattern(pattern: str) -> str:
    if pattern in (".", "./", "/"):
        return "**"
    pattern = re.sub(r"^\./", "/", pattern)
    if not pattern.endswith("/"):
        return pattern
    return f"{pattern}**" if "/" in pattern[:-1] else f"**/{pattern}**"


def _translate_tokens(tokens: list[str]) -> str:
    """Join glob `tokens` into a regex. Text between two stars is an atomic group, which prevents backtracking."""
    segments = [""]
    for token in tokens:
        if token[0] == "*":
            segments.append("")
        elif token[0] == "[" and len(token) > 1:
            segments[-1] += _translate_class(token[1:-1])
        else:
            segments[-1] += "." if token == "?" else re.escape(token[-1])
    if len(segments) == 1:
        return segments[0]
    return segments[0] + "".join(f"(?>.*?{run})" for run in segments[1:-1]) + f".*{segments[-1]}"


def _translate_class(body: str) -> str:
    is_negated = body[0] in "!^"
    members = ""
    for name, first, last in _CLASS_MEMBER.findall(body[is_negated:]):
        members += _POSIX_CLASSES.get(name, "") if name else re.escape(first)
        if last > first:
            members += f"-{re.escape(last)}"
    return f"[{'^' * is_negated}{members}]" if members else "(?!)"
