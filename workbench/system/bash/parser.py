"""Parses a bash command line with tree-sitter, within fixed limits of size and time."""

import re
import time
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

lazy import tree_sitter_bash
lazy from tree_sitter import Language, Node, Parser

from workbench.system.bash.lexer import SourceSpan

MAX_COMMAND_CHARS = 32_000
MAX_SIMPLE_COMMANDS = 200
MAX_TREE_DEPTH = 500  # each operator in a command list adds a level
PARSE_TIMEOUT_S = 0.5  # CPU time; recovery from some syntax errors is slow
MAX_OPERATOR_COUNTS = {"<<": 20, "|": 400}  # the parser's time and memory are quadratic in these counts
_NON_ASCII_PATTERN = re.compile(r"[^\x01-\x7f]")


class SyntaxOutline(NamedTuple):
    """The nodes of a command line's syntax tree, in source order."""

    command_spans: list[SourceSpan]  # simple commands and file redirections, at any depth
    other_nodes: list[tuple[str, SourceSpan]]  # each with its tree-sitter node type
    has_error: bool


def parse_syntax(command: str) -> SyntaxOutline | None:
    """Return the outline of `command`, or None if it exceeds one of this module's limits."""
    if len(command) > MAX_COMMAND_CHARS or any(
        command.count(operator) > max_count for operator, max_count in MAX_OPERATOR_COUNTS.items()
    ):
        return None
    nodes = list(_walk_syntax_tree(command))
    command_spans = [node.byte_range for node, _ in nodes if _is_simple_command(node)]
    if not nodes or len(command_spans) > MAX_SIMPLE_COMMANDS or max(depth for _, depth in nodes) > MAX_TREE_DEPTH:
        return None
    other_nodes = [(node.type, node.byte_range) for node, _ in nodes if not _is_simple_command(node)]
    return SyntaxOutline(command_spans, other_nodes, nodes[0][0].has_error)


def _is_simple_command(node: Node) -> bool:
    """Return whether `node` is a command or a file redirection. Unlike `[[`, `[` is an ordinary command."""
    return node.type in ("command", "file_redirect") or (node.type == "test_command" and node.children[0].type == "[")


def _walk_syntax_tree(command: str) -> Iterator[tuple[Node, int]]:
    """Yield every named node with its depth, or nothing if parsing exceeds PARSE_TIMEOUT_S."""
    # With one byte for each character, the tree's offsets are offsets into the command.
    parser, source = Parser(_load_bash_grammar()), _NON_ASCII_PATTERN.sub("x", command).encode()
    deadline = time.thread_time() + PARSE_TIMEOUT_S
    tree = parser.parse(lambda offset, _: source[offset : offset + 1024] if time.thread_time() < deadline else b"")
    pending = [(tree.root_node, 0)] if time.thread_time() < deadline else []
    while pending:
        node, depth = pending.pop()
        yield node, depth
        pending += [(child, depth + 1) for child in reversed(node.named_children)]


@cache
def _load_bash_grammar() -> Language:
    return Language(tree_sitter_bash.language())
