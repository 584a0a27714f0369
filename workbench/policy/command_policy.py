"""Decides whether a shell command asks, and whether it runs as a trial, live in the sandbox, or outside it."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from workbench.core.actions import CommandAction
from workbench.core.approval import PermissionMode, PolicyDecision
from workbench.policy.commands.analyzer import analyze_command, find_matching_rule
from workbench.policy.commands.data_loss import find_ignored_deletion, find_irreversible_git_command, find_push
from workbench.policy.findings import CommandFinding, FindingKind
from workbench.policy.path_classifier import PathClassifier
from workbench.policy.rule_suggestions import suggest_command_rules
from workbench.policy.rules import COMMAND_TOOL, LIVE_COMMAND_RULE, PermissionRule, RuleSet
from workbench.workspace.sandbox.spec import SandboxStatus

OUTSIDE_SANDBOX_REASON = "It would run outside the sandbox."
_LIVE_REASON = "It would run live: in the sandbox, but on your real files, with no review of its changes."
_READ_ONLY_KINDS = {
    FindingKind.SECRET,
    FindingKind.GIT_SECRET,
    FindingKind.SEARCHED_SECRET,
    FindingKind.OUTSIDE_WORKSPACE,
    FindingKind.TEMP_PATH,
}
_SANDBOX_CONTAINED_KINDS = {
    FindingKind.SEARCHED_SECRET,
    FindingKind.OPAQUE,
    FindingKind.SIDE_EFFECT,
    FindingKind.TEMP_PATH,
}
_RULE_ALLOWABLE_KINDS = {FindingKind.SIDE_EFFECT, FindingKind.OUTSIDE_WORKSPACE, FindingKind.TEMP_PATH}


class CommandPolicy(Struct, frozen=True):
    """The mode, rules and sandbox that apply to one command."""

    classifier: PathClassifier
    mode: PermissionMode
    rules: RuleSet
    sandbox: SandboxStatus
    observes_writes: bool  # whether undo sees every write of a live command, ignored files included
    skip_permissions: bool

    def evaluate_command(self, action: CommandAction) -> PolicyDecision:
        """Return the decision for `action`. Its sandbox flags also apply after an approval."""
        findings = sorted(
            analyze_command(action.command, self.classifier, self.rules.deny_rules), key=lambda finding: finding.kind
        )
        if findings and self._is_forbidden(findings[0]):
            return PolicyDecision("refuse", findings[0].reason, (findings[0].span,))
        read_only = all(finding.kind in _READ_ONLY_KINDS for finding in findings)
        if self.mode == PermissionMode.PLAN and (refusal := self._find_plan_refusal(action, findings, read_only)):
            return refusal
        decision = self._choose_confinement(action, findings, read_only)
        if question := self._match_ask_rules(action.command, findings):
            suffix = f" {OUTSIDE_SANDBOX_REASON}" if self.sandbox.available and not decision.sandboxed else ""
            decision = replace(decision, ruling="ask", reason=question.reason + suffix, marks=question.marks, rules=())
        return replace(
            decision,
            read_only=read_only,
            private=not decision.sandboxed and any(finding.kind in _READ_ONLY_KINDS for finding in findings),
            offline=decision.sandboxed and self.mode == PermissionMode.PLAN,
            reads_no_secret=decision.trial and not findings and not self.rules.deny_rules,
        )

    def _is_forbidden(self, finding: CommandFinding) -> bool:
        """Return whether `finding` requires a refusal.

        With permissions skipped, a command that is too long to analyze is refused so that it cannot bypass deny rules.
        """
        is_unchecked = finding.kind == FindingKind.UNCHECKED and self.skip_permissions and bool(self.rules.deny_rules)
        return finding.kind == FindingKind.DENIED or is_unchecked

    def _find_plan_refusal(
        self, action: CommandAction, findings: Sequence[CommandFinding], read_only: bool
    ) -> PolicyDecision | None:
        if not read_only and not self.sandbox.supports_trials:
            side_effects = [finding for finding in findings if finding.kind not in _READ_ONLY_KINDS]
            reason = f"{side_effects[0].reason[:-1]}; plan mode runs only read-only commands."
            return PolicyDecision("refuse", reason, _merge_spans(side_effects))
        if action.access == "outside" or (action.access == "live" and not read_only):
            return PolicyDecision("refuse", "Plan mode runs no command live, in the background or outside the sandbox.")
        return None

    def _match_ask_rules(self, command: str, findings: Sequence[CommandFinding]) -> PolicyDecision | None:
        """Return a question if an ask rule covers `command`, or if `findings` say that it may conceal a match."""
        ask_rules = self.rules.ask_rules
        if rule := next((rule for rule in ask_rules if rule.matches_tool(COMMAND_TOOL)), None):
            return PolicyDecision("ask", rule.ask_reason)
        if match := find_matching_rule(command, ask_rules):
            return PolicyDecision("ask", match.rule.ask_reason, (match.span,))
        path_rules = [rule for rule in self.rules.imported_ask if rule.family == "read" and rule.pattern]
        path_findings = analyze_command(command, self.classifier, path_rules) if path_rules else []
        if reads := _select_findings(path_findings, {FindingKind.DENIED}):
            return PolicyDecision("ask", "It reads a path that an ask rule covers.", _merge_spans(reads))
        unchecked = _select_findings(findings, {FindingKind.UNCHECKED})
        if unchecked and any(rule.family == "command" for rule in (*ask_rules, *self.rules.deny_rules)):
            return _build_question(unchecked)
        return None

    def _choose_confinement(
        self, action: CommandAction, findings: Sequence[CommandFinding], read_only: bool
    ) -> PolicyDecision:
        unresolved = [finding for finding in findings if not self._is_allowed_by_rule(finding, COMMAND_TOOL)]
        is_allowed_by_rule = bool(findings) and not unresolved and (read_only or self.mode != PermissionMode.PLAN)
        if is_allowed_by_rule:
            return PolicyDecision("allow")
        if action.access == "outside" and self.sandbox.available:
            return self._ask_unsandboxed(unresolved, unresolved, names_finding=False)
        is_contained = all(finding.kind in _SANDBOX_CONTAINED_KINDS for finding in unresolved)
        if self.sandbox.supports_trials and (is_contained or not read_only):
            return self._choose_trial_or_live(action, unresolved, read_only)
        if unresolved and self.mode != PermissionMode.PLAN and all(map(self._is_allowed_by_import, unresolved)):
            return PolicyDecision("allow", sandboxed=self.sandbox.available)
        if self.sandbox.available and is_contained and self.mode == PermissionMode.AUTO:
            return self._check_unreviewed_run(action.command, unresolved)
        return self._ask_unsandboxed(unresolved, unresolved) if unresolved else PolicyDecision("allow")

    def _choose_trial_or_live(
        self, action: CommandAction, findings: Sequence[CommandFinding], read_only: bool
    ) -> PolicyDecision:
        is_trial = self.mode != PermissionMode.AUTO and action.access == "default"
        if self.mode != PermissionMode.PLAN and not read_only and (push := find_push(action.command)):
            return self._ask_unsandboxed([push], findings)  # the sandbox has no credentials to push with
        if git_secrets := _select_findings(findings, {FindingKind.GIT_SECRET}):
            suffix = "" if is_trial or self.mode == PermissionMode.AUTO else f" {_LIVE_REASON}"
            question = _build_question(git_secrets)
            return replace(question, reason=question.reason + suffix, sandboxed=True, trial=is_trial)
        if is_trial or read_only:
            return PolicyDecision("allow", sandboxed=True, trial=is_trial)
        unresolved = [finding for finding in findings if not self._is_allowed_by_rule(finding, LIVE_COMMAND_RULE)]
        if not unresolved:
            return PolicyDecision("allow", sandboxed=True)
        if self.mode == PermissionMode.AUTO:
            return self._check_unreviewed_run(action.command, unresolved)
        rules = _suggest_rules(unresolved, LIVE_COMMAND_RULE)
        return PolicyDecision("ask", _LIVE_REASON, _merge_spans(unresolved), rules, sandboxed=True)

    def _check_unreviewed_run(self, command: str, findings: Sequence[CommandFinding]) -> PolicyDecision:
        """Allow `command` on the real files, unless it plainly destroys something that undo cannot restore."""
        protected = [
            finding
            for finding in _select_findings(findings, {FindingKind.PROTECTED})
            if not (finding.command and finding.command.argv[:1] == ["git"])
        ]
        if protected:  # the sandbox would block the write, except in .git, which undo does not cover
            return self._ask_unsandboxed(protected, findings)
        loss = find_irreversible_git_command(command) if findings else None
        if findings and not loss and not self.observes_writes:
            loss = find_ignored_deletion(command, self.classifier.root)
        return replace(_build_question([loss]) if loss else PolicyDecision("allow"), sandboxed=True)

    def _ask_unsandboxed(
        self, causes: Sequence[CommandFinding], unresolved: Sequence[CommandFinding], names_finding: bool = True
    ) -> PolicyDecision:
        """Return a question about `causes`, with suggested rules that cover all `unresolved` findings."""
        reasons = [causes[0].reason] if names_finding else []
        if self.sandbox.available:
            reasons.append(OUTSIDE_SANDBOX_REASON)
        return PolicyDecision("ask", " ".join(reasons), _merge_spans(causes), _suggest_rules(unresolved, COMMAND_TOOL))

    def _is_allowed_by_rule(self, finding: CommandFinding, rule_name: str) -> bool:
        return _covers_finding(self.rules.allow_rules, rule_name, finding)

    def _is_allowed_by_import(self, finding: CommandFinding) -> bool:
        return _covers_finding(self.rules.imported_allow, LIVE_COMMAND_RULE, finding)


def _covers_finding(allow_rules: Sequence[PermissionRule], rule_name: str, finding: CommandFinding) -> bool:
    """Return whether one of `allow_rules` named `rule_name` covers `finding`."""
    if any(rule.matches_tool(rule_name) for rule in allow_rules):
        return finding.kind in (*_RULE_ALLOWABLE_KINDS, FindingKind.OPAQUE)
    if finding.kind not in _RULE_ALLOWABLE_KINDS or not finding.command:
        return False
    return any(rule.tool == rule_name and rule.matches_command(finding.command.argv) for rule in allow_rules)


def _select_findings(findings: Sequence[CommandFinding], kinds: Collection[FindingKind]) -> list[CommandFinding]:
    return [finding for finding in findings if finding.kind in kinds]


def _build_question(findings: Sequence[CommandFinding]) -> PolicyDecision:
    return PolicyDecision("ask", findings[0].reason, _merge_spans(findings))


def _suggest_rules(findings: Sequence[CommandFinding], rule_name: str) -> tuple[str, ...]:
    is_allowable = all(finding.kind in _RULE_ALLOWABLE_KINDS for finding in findings)
    return suggest_command_rules(findings, rule_name) if is_allowable else ()


def _merge_spans(findings: Sequence[CommandFinding]) -> tuple[tuple[int, int], ...]:
    spans: list[tuple[int, int]] = []
    for start, end in sorted(finding.span for finding in findings):
        if spans and start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        elif start < end:
            spans.append((start, end))
    return tuple(spans)
