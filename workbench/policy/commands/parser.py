"""Splits a command line into simple commands, and reports syntax whose effect cannot be analyzed."""

import glob
import re
import sys
from collections.abc import Iterator

from workbench.core.text import CONTROL_PATTERN
from workbench.policy.findings import CommandFinding, FindingKind, format_inline_code
from workbench.system.bash.lexer import ShellWord, SimpleCommand, split_commands
from workbench.system.bash.parser import MAX_COMMAND_CHARS, MAX_SIMPLE_COMMANDS, parse_syntax

_OPAQUE_CONSTRUCT_REASONS = {
    "command_substitution": "It uses the output of another command, which cannot be known beforehand.",
    "process_substitution": "It runs another command in place of a file.",
    "heredoc_redirect": "It contains a here-document, whose effect cannot be checked.",
    **dict.fromkeys(
        ("for_statement", "c_style_for_statement", "while_statement", "if_statement", "case_statement", "test_command"),
        "It contains a loop or a condition, whose effect cannot be checked.",
    ),
    **dict.fromkeys(
        ("subshell", "compound_statement", "function_definition", "negated_command", "arithmetic_expansion"),
        "It contains shell code whose effect cannot be checked.",
    ),
}
# `"$(cat <<'EOF' … EOF)"`, the usual way to pass a multi-line argument. The quoted delimiter prevents all expansion.
_HEREDOC_ARGUMENT_PATTERN = re.compile(r""""\$\(cat << ?(['"])(\w+)\1\n((?:(?!\2)[^\n]*+\n)*+)\2\n[ \t]*\)\"""")
# macOS's bash 3.2 finds the end of a substitution by matching these characters, even inside a here-document.
_OLD_BASH_SYNTAX_PATTERN = re.compile(r"""[()'"`\\]""")


def parse_command(command: str) -> tuple[list[SimpleCommand], list[CommandFinding]]:
    """Return the simple commands in `command` and the findings about its syntax.

    If there are findings, the list of simple commands may be incomplete.
    """
    heredoc_words = {word.span: word for word in _find_heredoc_arguments(command)}
    masked = command
    for start, end in heredoc_words:
        masked = f"{masked[:start]}'{'x' * (end - start - 2)}'{masked[end:]}"
    commands, findings = _parse_command_line(masked)
    if not heredoc_words.keys() <= {word.span for simple_command in commands for word in simple_command.words}:
        return _parse_command_line(command)  # a match is not a whole word: it is inside quotes or a comment, say
    for simple_command in commands:
        simple_command.words = [heredoc_words.get(word.span, word) for word in simple_command.words]
    return commands, findings


def _find_heredoc_arguments(command: str) -> Iterator[ShellWord]:
    """Yield the literal value of each part of `command` that only prints a quoted here-document."""
    for match in _HEREDOC_ARGUMENT_PATTERN.finditer(command) if len(command) <= MAX_COMMAND_CHARS else ():
        text = match[3].rstrip("\n")
        is_ambiguous = sys.platform == "darwin" and _OLD_BASH_SYNTAX_PATTERN.search(text)
        if not is_ambiguous and not CONTROL_PATTERN.search(text):
            yield ShellWord(text, glob.escape(text), match.span(), is_literal=True)


def _parse_command_line(command: str) -> tuple[list[SimpleCommand], list[CommandFinding]]:
    full_span = (0, len(command))
    limit_finding = CommandFinding(FindingKind.UNCHECKED, "It is too long or too deeply nested to check.", full_span)
    if not (outline := parse_syntax(command)):
        return [], [limit_finding]
    findings = [
        CommandFinding(FindingKind.OPAQUE, _OPAQUE_CONSTRUCT_REASONS[node_type], span)
        for node_type, span in outline.other_nodes
        if node_type in _OPAQUE_CONSTRUCT_REASONS
    ]
    commands, unknown_spans = split_commands(command, *full_span)
    nested_spans = outline.command_spans if findings else []
    nested_commands = [
        nested for span in nested_spans for nested in split_commands(command, *span)[0] if nested.separator
    ]
    if outline.has_error:
        commands += nested_commands
        findings = [CommandFinding(FindingKind.OPAQUE, "It could not be parsed as bash.", full_span)]
    elif findings:
        commands = nested_commands
    else:
        findings = [*_check_dynamic_words(commands), *(_report_unknown_token(command, span) for span in unknown_spans)]
    findings += [
        CommandFinding(FindingKind.OPAQUE, "It contains a control character.", match.span())
        for match in CONTROL_PATTERN.finditer(command)
    ]
    return (commands, findings) if len(commands) <= MAX_SIMPLE_COMMANDS else ([], [limit_finding])


def _check_dynamic_words(commands: list[SimpleCommand]) -> Iterator[CommandFinding]:
    for command in commands:
        for word in (*command.words, *(target for _, target in command.redirects)):
            if not word.is_literal:
                yield CommandFinding(
                    FindingKind.OPAQUE,
                    f"The value of {format_inline_code(word.text)} is known only when it runs.",
                    word.span,
                )


def _report_unknown_token(command: str, span: tuple[int, int]) -> CommandFinding:
    text = command[slice(*span)]
    effect = "leaves a command running in the background" if text == "&" else "has an effect that cannot be checked"
    return CommandFinding(FindingKind.OPAQUE, f"The {format_inline_code(text)} {effect}.", span)
