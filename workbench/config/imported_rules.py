"""Reads the permission rules in Claude Code's settings and Codex's `.rules` files."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workbench.config.claude_settings import list_sources
from workbench.config.codex_settings import list_codex_directories
from workbench.config.consent import Consent
from workbench.config.documents import SettingsDocument, load_document, read_document_text
from workbench.config.setup_items import Scope, SetupItem
from workbench.core.errors import ConfigError
from workbench.policy.claude_rules import RuleBases, Translation, translate_domain_rule, translate_rules
from workbench.policy.rules import PermissionRule, RuleKind
from workbench.workspace.instruction_files import list_project_directories
lazy from workbench.policy.codex_rules import translate_codex_rules

_KINDS: tuple[RuleKind, ...] = ("deny", "ask", "allow")
_DOMAIN_KEYS: dict[RuleKind, str] = {"deny": "deniedDomains", "allow": "allowedDomains"}
_MALFORMED_CONSEQUENCES = {
    "Claude Code": "Only the deny and ask rules that can still be read in it apply.",
    "Codex": "None of its rules apply.",
}
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_LIST_TOKEN_PATTERN = re.compile(rf"//.*|/\*[\s\S]*?\*/|(?P<end>[\]}}]|{_STRING}\s*:)|(?P<string>{_STRING})")


class ImportedRule(NamedTuple):
    agent: str
    kind: RuleKind
    item: SetupItem  # whose `name` is the rule's text
    rules: tuple[PermissionRule, ...]


def read_imported_rules(root: Path) -> list[ImportedRule]:
    """Return the rules for the workspace `root`, including those that are unsupported or wait for consent."""
    return [*_read_claude_rules(root), *_read_codex_rules(root)]


def load_imported_rules(root: Path) -> list[ImportedRule]:
    """Return the rules for the workspace `root`, except the allow rules that do not apply."""
    consent = Consent(root)
    return [rule for rule in read_imported_rules(root) if rule.kind != "allow" or consent.allows(rule.item)]


def collect_rules(imported: Iterable[ImportedRule], kind: RuleKind) -> tuple[PermissionRule, ...]:
    return tuple(dict.fromkeys(rule for entry in imported if entry.kind == kind for rule in entry.rules))


def describe_problems(imported: Iterable[ImportedRule]) -> list[str]:
    """Return a sentence for each deny or ask rule, and each file of rules, that is not enforced."""
    return [
        f"{item.file}: the {kind} rule `{item.name}` is not enforced, because {item.problem}."
        if item.name
        else f"{item.file} is malformed: {item.problem}. {_MALFORMED_CONSEQUENCES[agent]}"
        for agent, kind, item, _ in imported
        if item.problem and kind != "allow"
    ]


def _build_rule(agent: str, kind: RuleKind, file: Path, scope: Scope, translation: Translation) -> ImportedRule:
    effect = "lets this run without asking" if kind == "allow" and translation.rules else ""
    item = SetupItem(f"{kind} rule", file, scope, translation.text, translation.problem, translation.note, effect)
    return ImportedRule(agent, kind, item, translation.rules)


def _build_file_problem(agent: str, file: Path, scope: Scope, problem: str) -> ImportedRule:
    return ImportedRule(agent, "deny", SetupItem("settings file", file, scope, problem=problem), ())


def _read_claude_rules(root: Path) -> Iterator[ImportedRule]:
    directories = list_project_directories(root)
    for file, scope, directory in list_sources(root):
        if not (document := load_document(file, scope)):
            continue
        if document.problem:
            yield _build_file_problem("Claude Code", file, scope, document.problem)
        working_directory = directory if scope in ("project", "local") else directories[0]
        bases = RuleBases(directory, (working_directory, directories[-1]))
        for kind in _KINDS:
            for translation in _translate_document(document, kind, bases):
                yield _build_rule("Claude Code", kind, file, scope, translation)


def _translate_document(document: SettingsDocument, kind: RuleKind, bases: RuleBases) -> Iterator[Translation]:
    if document.problem:
        if kind != "allow":
            yield from translate_rules(kind, _recover_rule_texts(document.file, kind), bases)
        if kind == "deny":
            yield from map(translate_domain_rule, _recover_rule_texts(document.file, _DOMAIN_KEYS[kind]))
        return
    value = document.get_value("permissions", kind) or []
    entries = value if isinstance(value, list) else [value]
    yield from translate_rules(kind, [entry.strip() for entry in entries if isinstance(entry, str)], bases)
    yield from (
        Translation(json.dumps(each), problem="it is not a string") for each in entries if not isinstance(each, str)
    )
    if kind == "deny" and not isinstance(document.get_value("permissions") or {}, dict):
        yield Translation("permissions", problem="it is not an object")
    if key := _DOMAIN_KEYS.get(kind):
        yield from map(translate_domain_rule, document.get_strings("sandbox", "network", key))


def _recover_rule_texts(file: Path, key: str) -> list[str]:
    """Return the strings in each list named `key` in the malformed `file`, so that a typing error exposes nothing."""
    try:
        content = read_document_text(file, errors="replace")
    except ConfigError:
        return []
    texts = []
    for rest in re.split(rf'"{key}"\s*:', content)[1:]:
        for token in _LIST_TOKEN_PATTERN.finditer(rest):
            if token["end"]:
                break
            with suppress(ValueError):
                texts.append(json.loads(token["string"] or "").strip())
    return texts


def _read_codex_rules(root: Path) -> Iterator[ImportedRule]:
    for directory, scope in list_codex_directories(root).items():
        for file in sorted((directory / "rules").glob("*.rules", case_sensitive=False)):
            try:
                translations = list(translate_codex_rules(read_document_text(file)))
            except ConfigError as error:
                problem = str(error)
            except SyntaxError as error:
                problem = f"invalid syntax at line {error.lineno}"
            except ValueError, RecursionError, MemoryError:
                problem = "it is not UTF-8 text, or is too deeply nested"
            else:
                yield from (_build_rule("Codex", kind, file, scope, translation) for kind, translation in translations)
                continue
            yield _build_file_problem("Codex", file, scope, problem)
