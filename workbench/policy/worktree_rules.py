"""Extends deny and ask rules for paths from a worktree to the main checkout, and the other way round."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from workbench.policy.rules import PermissionRule, RuleSet, anchor_rule, escape_path_pattern, parse_rule
from workbench.system.repository import Checkout


def mirror_restrictions(rules: RuleSet, root: Path, checkout: Checkout) -> RuleSet:
    """Return `rules`, which apply in the directory `root` of the linked `checkout`, so that they cover both copies."""

    def mirror_rules(restrictions: Sequence[PermissionRule]) -> Iterator[PermissionRule]:
        for rule in restrictions:
            if rule.family in ("read", "edit") and (globs := _mirror_globs(_anchor_globs(rule, root), checkout)):
                yield replace(rule, pattern=globs, exemptions=_mirror_globs(rule.exemptions, checkout))

    return replace(
        rules,
        imported_deny=(*rules.imported_deny, *mirror_rules(rules.deny_rules)),
        imported_ask=(*rules.imported_ask, *mirror_rules(rules.ask_rules)),
    )


def _anchor_globs(rule: PermissionRule, root: Path) -> Sequence[str]:
    """Return the globs of `rule` with absolute paths. An imported rule has them already."""
    if rule.is_imported or not rule.pattern:
        return rule.pattern
    if rule.pattern[0].startswith("~/"):
        return [escape_path_pattern(Path(rule.get_base(root))) + rule.pattern[0].removeprefix("~")]
    return [parse_rule(text).pattern[0] for text in anchor_rule(rule.text, root)]


def _mirror_globs(globs: Iterable[str], checkout: Checkout) -> tuple[str, ...]:
    """Return the counterpart in the other checkout for each of `globs` that has one."""
    main_prefix, own_prefix = (f"{escape_path_pattern(path)}/" for path in (checkout.main_root, checkout.root))
    counterparts = []
    for glob in globs:
        if not glob.startswith(own_prefix) and glob.startswith(main_prefix):
            counterparts.append(own_prefix + glob.removeprefix(main_prefix))
        # If the main checkout contains the worktree, a rule for its `.claude` would cover all of the worktree.
        elif glob.startswith(own_prefix) and not own_prefix.startswith(main_prefix):
            counterparts.append(main_prefix + glob.removeprefix(own_prefix))
    return tuple(counterparts)
