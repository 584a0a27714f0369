"""Translates the `prefix_rule` calls in Codex's `.rules` files into `PermissionRule` objects.

The files are Starlark, whose syntax is a subset of Python's. They are parsed and never run.
"""

import ast
import glob
import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from workbench.core.text import replace_lone_surrogates, truncate_line
from workbench.policy.claude_rules import Translation
from workbench.policy.rules import COMMAND_TOOL, LIVE_COMMAND_RULE, PermissionRule, RuleKind
from workbench.system.globs import MAX_ALTERNATIVES

_KIND_BY_DECISION: dict[str, RuleKind] = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}


def translate_codex_rules(source: str) -> Iterator[tuple[RuleKind, Translation]]:
    """Yield a translation for each statement in `source`. Raise `SyntaxError` or `ValueError` if it cannot be parsed.

    A statement that cannot be evaluated counts as a deny rule, since it may be one.
    """
    constants: dict[str, Any] = {}
    for statement in ast.parse(source).body:
        try:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    constants[name] = _evaluate_node(value, constants)
                case ast.Expr(ast.Call(ast.Name("prefix_rule"), arguments, keywords)):
                    nodes = dict(zip(("pattern", "decision"), arguments, strict=False))
                    nodes |= {keyword.arg or "": keyword.value for keyword in keywords}
                    pattern = _evaluate_node(nodes.get("pattern", ast.Constant(None)), constants)
                    decision = _evaluate_node(nodes.get("decision", ast.Constant("allow")), constants)
                    yield _translate_prefix_rule(pattern, str(decision))
                case ast.Expr(ast.Constant()):
                    pass
                case _:
                    raise ValueError("is not a prefix_rule call")
        except ValueError as error:
            text = truncate_line(ast.unparse(statement), 100)
            yield "deny", Translation(f"line {statement.lineno}: {text}", problem=f"it {error}")


def _evaluate_node(node: ast.expr, constants: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(str(value)):
            return replace_lone_surrogates(value)
        case ast.List(elements) | ast.Tuple(elements):
            return [_evaluate_node(element, constants) for element in elements]
        case ast.Name(name) if name in constants:
            return constants[name]
    raise ValueError("has a value that is not a string or a list")


def _translate_prefix_rule(pattern: Any, decision: str) -> tuple[RuleKind, Translation]:
    if not (kind := _KIND_BY_DECISION.get(decision.lower())):
        raise ValueError("has a decision other than allow, prompt or forbidden")
    choices = [[word] if isinstance(word, str) else word for word in pattern] if isinstance(pattern, list) else []
    if not choices or not all(words and all(isinstance(word, str) for word in words) for words in choices):
        raise ValueError("needs a pattern that lists words, or lists of words")
    if math.prod(map(len, choices)) > MAX_ALTERNATIVES:
        raise ValueError(f"has more than {MAX_ALTERNATIVES} alternatives")
    text = " ".join("|".join(words) for words in choices)
    tool = LIVE_COMMAND_RULE if kind == "allow" else COMMAND_TOOL
    patterns = ((*map(glob.escape, words), "*") for words in product(*choices))
    rules = (PermissionRule(text, tool, "command", words, is_imported=True) for words in patterns)
    return kind, Translation(text, tuple(rules))
