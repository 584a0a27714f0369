"""Evaluates an action against the permission mode and rules."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from workbench.core.actions import (
    Action,
    CommandAction,
    EditAction,
    FetchAction,
    InvokeAction,
    ReadAction,
    ResolvedPath,
)
from workbench.core.approval import PermissionMode, PolicyDecision
from workbench.policy.findings import format_inline_code
from workbench.policy.git_credentials import register_git_credentials
from workbench.policy.path_classifier import PathClassifier, ProtectedPaths
from workbench.policy.rule_suggestions import suggest_path_rules, validate_rules
from workbench.policy.rules import (
    FETCH_TOOL,
    LIVE_NETWORK_RULE,
    NETWORK_RULE,
    PathDenials,
    PermissionRule,
    RuleFamily,
    RuleSet,
)
from workbench.workspace.sandbox.spec import SandboxStatus
from workbench.workspace.workspace import Workspace
lazy from workbench.policy.command_policy import CommandPolicy
lazy from workbench.policy.hosts import find_host_rule, format_host, parse_host_and_port

_NO_RULES = RuleSet()
MEMORY_TOOL = "remember"
_ALLOW = PolicyDecision("allow")
_ALLOW_READ = PolicyDecision("allow", read_only=True)
_PLAN_MODE_REASON = "Plan mode changes nothing, so put this in the plan instead."
_NO_SANDBOX = SandboxStatus(False, "")
_EDIT_TOOL = "edit_file"


class PermissionPolicy:
    """Decides whether an action in one workspace is allowed, requires approval or is refused."""

    def __init__(
        self,
        workspace: Workspace,
        mode: PermissionMode = PermissionMode.ASK,
        rules: RuleSet = _NO_RULES,
        get_sandbox_status: Callable[[], SandboxStatus] = lambda: _NO_SANDBOX,
        private_directories: Sequence[Path] = (),
        get_readable_directories: Callable[[], Sequence[Path]] = tuple,
        skip_permissions: bool = False,
        list_settings_paths: Callable[[], Sequence[Path]] = tuple,
        can_observe_writes: Callable[[], bool] = lambda: False,
    ) -> None:
        self.workspace = workspace
        self.mode = mode
        self.rules = rules
        self.skip_permissions = skip_permissions
        self._get_sandbox_status = get_sandbox_status
        self._can_observe_writes = can_observe_writes
        self._readable_directories: set[Path] = set()
        self._classifier = PathClassifier(workspace, private_directories, get_readable_directories, list_settings_paths)

    def evaluate_action(self, tool_name: str, action: Action) -> PolicyDecision:
        """Return the decision for `action`. It depends on the current file system, so call this just before
        execution.
        """
        names = (tool_name, action.tool_name) if isinstance(action, InvokeAction) and action.tool_name else (tool_name,)
        if rule := next((rule for rule in self.rules.deny_rules if any(map(rule.matches_tool, names))), None):
            return _build_denial(rule)
        decision = self._evaluate_by_type(tool_name, action)
        if not isinstance(action, CommandAction):
            rules = self.rules.ask_rules
            decision = _apply_ask_rule(
                decision, next((rule for rule in rules if any(map(rule.matches_tool, names))), None)
            )
        if self.skip_permissions and decision.ruling != "refuse":
            return PolicyDecision("allow", read_only=decision.read_only, private=decision.private)
        return decision

    def evaluate_edits(self, locations: Iterable[ResolvedPath]) -> list[PolicyDecision]:
        """Return the decision that an edit would get at each of `locations`, querying git's settings only once."""
        if rule := next((rule for rule in self.rules.deny_rules if rule.matches_tool(_EDIT_TOOL)), None):
            return [_build_denial(rule) for _ in locations]
        protected_paths = ProtectedPaths(self._classifier)
        return [self._evaluate_edit(_EDIT_TOOL, location, protected_paths) for location in locations]

    def find_edit_refusal(self, paths: Iterable[Path]) -> PolicyDecision | None:
        """Return a refusal if a deny rule covers editing any of the resolved `paths`."""
        rule = self._find_edit_denial(*paths)
        return _build_denial(rule) if rule else None

    def evaluate_connection(self, host: str, port: int, is_trial: bool) -> PolicyDecision:
        """Return the decision for a sandboxed command's connection to `host` and `port`."""
        host = host.lower().rstrip(".")
        rules = [rule for rule in self.rules.deny_rules if rule.pattern or rule.tool != FETCH_TOOL]
        if rule := find_host_rule(rules, host, port, NETWORK_RULE, FETCH_TOOL):
            return _build_denial(rule)
        if self.mode == PermissionMode.PLAN:
            return PolicyDecision("refuse", "Plan mode gives commands no network.")
        if rule := find_host_rule(self.rules.ask_rules, host, port, NETWORK_RULE):
            return PolicyDecision("ask", rule.ask_reason)
        rule_name = NETWORK_RULE if is_trial else LIVE_NETWORK_RULE
        if find_host_rule(self.rules.allow_rules, host, port, NETWORK_RULE, rule_name):
            return PolicyDecision("allow")
        return PolicyDecision("ask", rules=() if "*" in host else validate_rules(f"{rule_name}({format_host(host)})"))

    def allow_reading(self, directory: Path) -> None:
        """Let the read tools open the files in the resolved `directory` that are neither secret nor denied."""
        self._readable_directories.add(directory)

    def should_hide_path(self, path: Path) -> bool:
        """Return whether a recursive search must skip `path`."""
        return self._classifier.is_secret_path(path) or self.denies_read(path) or bool(self._find_read_question(path))

    def denies_read(self, path: Path) -> bool:
        """Return whether a deny rule covers reading `path`, so that listings must omit it."""
        return self._classifier.find_path_rule(self.rules.deny_rules, "read", path) is not None

    def allows_unreviewed_write(self, location: ResolvedPath) -> bool:
        """Return whether `location` is neither protected nor denied."""
        is_denied = self._find_edit_denial(location.path, location.unresolved_path) is not None
        return not (is_denied or ProtectedPaths(self._classifier).contains(location))

    def list_protected_targets(self, directories: Iterable[Path]) -> set[Path]:
        return ProtectedPaths(self._classifier).list_targets(directories)

    def invalidate_settings_paths(self) -> None:
        self._classifier.list_settings_paths.cache_clear()

    def refresh_settings_paths(self, changed_paths: Iterable[Path]) -> None:
        """List the settings paths again if one of `changed_paths` is among them, since it may now load others."""
        if not {*self._classifier.list_settings_paths()}.isdisjoint(changed_paths):
            self.invalidate_settings_paths()

    def get_path_denials(self) -> PathDenials | None:
        denials = PathDenials.from_rules(self._classifier.root, self.rules.deny_rules)
        return denials if denials.rules else None

    def _find_edit_denial(self, *paths: Path) -> PermissionRule | None:
        """Return the rule that denies editing one of `paths`. Read rules count, since an edit shows the file."""
        deny_rules = self.rules.deny_rules
        return self._classifier.find_path_rule(deny_rules, "edit", *paths) or self._classifier.find_path_rule(
            deny_rules, "read", *paths
        )

    def _find_read_question(self, *paths: Path) -> PermissionRule | None:
        """Return the ask rule that covers reading one of `paths`. Only another agent's rules can have a path."""
        return self._classifier.find_path_rule(self.rules.imported_ask, "read", *paths)

    def _evaluate_by_type(self, tool_name: str, action: Action) -> PolicyDecision:
        if isinstance(action, ReadAction):
            return self._evaluate_read(tool_name, action.location) if action.location else _ALLOW_READ
        if isinstance(action, EditAction) and tool_name == MEMORY_TOOL:  # it edits only the application's own notes
            return PolicyDecision("refuse", _PLAN_MODE_REASON) if self.mode == PermissionMode.PLAN else _ALLOW
        if isinstance(action, EditAction):
            return self._evaluate_edit(tool_name, action.location, ProtectedPaths(self._classifier))
        if isinstance(action, CommandAction):
            return self._evaluate_command(action)
        if isinstance(action, FetchAction):
            return self._evaluate_fetch(tool_name, action)
        return self._evaluate_invoke(action.tool_name or tool_name, action)

    def _evaluate_read(self, tool_name: str, location: ResolvedPath) -> PolicyDecision:
        if rule := self._classifier.find_path_rule(
            self.rules.deny_rules, "read", location.path, location.unresolved_path
        ):
            return replace(_build_denial(rule), private=True)
        if rule := self._find_read_question(location.path, location.unresolved_path):
            return PolicyDecision("ask", rule.ask_reason, read_only=True, private=True)
        if self._classifier.is_secret_location(location):
            return PolicyDecision(
                "ask", f"{format_inline_code(location.label)} may hold secrets.", read_only=True, private=True
            )
        if location.is_in_workspace or location.is_temporary:
            return _ALLOW_READ
        if (
            self._classifier.is_readable(location)
            or location.path.parent in self._readable_directories
            or self._is_tool_allowed(tool_name)
            or self._is_path_allowed("read", location)
        ):
            return PolicyDecision("allow", read_only=True, private=True)
        rules = suggest_path_rules("read", location)
        return PolicyDecision("ask", _format_outside_reason(location), rules=rules, read_only=True, private=True)

    def _evaluate_edit(self, tool_name: str, location: ResolvedPath, protected_paths: ProtectedPaths) -> PolicyDecision:
        decision = self._evaluate_edit_location(tool_name, location, protected_paths)
        ask_rules = self.rules.ask_rules
        rule = next((rule for rule in ask_rules if rule.matches_tool(tool_name)), None)
        rule = rule or self._classifier.find_path_rule(ask_rules, "edit", location.path, location.unresolved_path)
        rule = rule or self._find_read_question(location.path, location.unresolved_path)
        private = not location.is_in_workspace or self._classifier.is_secret_location(location)
        return replace(_apply_ask_rule(decision, rule), private=private)

    def _evaluate_edit_location(
        self, tool_name: str, location: ResolvedPath, protected_paths: ProtectedPaths
    ) -> PolicyDecision:
        if rule := self._find_edit_denial(location.path, location.unresolved_path):
            return _build_denial(rule)
        if self.mode == PermissionMode.PLAN:
            return PolicyDecision("refuse", _PLAN_MODE_REASON)
        if protected_paths.contains(location):
            return PolicyDecision(
                "ask", f"{format_inline_code(location.label)} controls what may run without approval."
            )
        if self._classifier.is_secret_location(location):
            return PolicyDecision("ask", f"{format_inline_code(location.label)} may hold secrets.")
        if location.is_temporary:
            return PolicyDecision("allow")
        allows_workspace_edits = self.mode != PermissionMode.ASK or self._is_tool_allowed(tool_name)
        if (location.is_in_workspace and allows_workspace_edits) or self._is_path_allowed("edit", location):
            return PolicyDecision("allow")
        reason = "Edits need approval in ask mode." if location.is_in_workspace else _format_outside_reason(location)
        return PolicyDecision("ask", reason, rules=suggest_path_rules("edit", location))

    def _evaluate_command(self, action: CommandAction) -> PolicyDecision:
        register_git_credentials(self._classifier.root)
        sandbox = _NO_SANDBOX if self.skip_permissions else self._get_sandbox_status()
        observes_writes = sandbox.supports_trials and self.mode == PermissionMode.AUTO and self._can_observe_writes()
        command_policy = CommandPolicy(
            self._classifier, self.mode, self.rules, sandbox, observes_writes, self.skip_permissions
        )
        return command_policy.evaluate_command(action)

    def _evaluate_fetch(self, tool_name: str, action: FetchAction) -> PolicyDecision:
        if not (address := parse_host_and_port(action.url)):
            return PolicyDecision("refuse", "The URL has no valid host and port.")
        host, port, label = address
        if rule := next((rule for rule in self.rules.deny_rules if rule.matches_host(host, port)), None):
            return _build_denial(rule)
        read_only = bool(action.query) or action.method.upper() in ("GET", "HEAD")
        if self.mode == PermissionMode.PLAN and not read_only:
            return PolicyDecision("refuse", _PLAN_MODE_REASON)
        if rule := next((rule for rule in self.rules.ask_rules if rule.matches_host(host, port)), None):
            return PolicyDecision("ask", rule.ask_reason, read_only=read_only)
        is_retrieval = bool(action.query) or (action.method.upper() == "GET" and not action.has_payload)
        if any(
            rule.matches_tool(tool_name) or (rule.tool == FETCH_TOOL and rule.matches_host(host, port))
            for rule in self.rules.allow_rules
            if is_retrieval or not rule.is_imported
        ):
            return PolicyDecision("allow", read_only=read_only)
        reason = f"It sends a request to {format_inline_code(label)}."
        return PolicyDecision("ask", reason, rules=validate_rules(f"http_request({label})"), read_only=read_only)

    def _evaluate_invoke(self, tool_name: str, action: InvokeAction) -> PolicyDecision:
        """Evaluate an external tool call. The decision is never `read_only`, so undo records it whatever the tool
        claims.
        """
        if self.mode == PermissionMode.PLAN and not action.read_only:
            return PolicyDecision("refuse", _PLAN_MODE_REASON)
        if self._is_tool_allowed(tool_name):
            return PolicyDecision("allow")
        rules = () if "*" in tool_name else validate_rules(tool_name)
        return PolicyDecision("ask", f"{format_inline_code(tool_name)} may act outside the workspace.", rules=rules)

    def _is_tool_allowed(self, tool_name: str) -> bool:
        return any(rule.matches_tool(tool_name) for rule in self.rules.allow_rules)

    def _is_path_allowed(self, family: RuleFamily, location: ResolvedPath) -> bool:
        return any(rule.matches_path(family, location.path, self._classifier.root) for rule in self.rules.allow_rules)


def _build_denial(rule: PermissionRule) -> PolicyDecision:
    return PolicyDecision("refuse", rule.denial_reason)


def _apply_ask_rule(decision: PolicyDecision, rule: PermissionRule | None) -> PolicyDecision:
    """Return `decision` as a question that no allow rule can remove, if there is a `rule` and it is no refusal."""
    if not rule or decision.ruling == "refuse":
        return decision
    return replace(decision, ruling="ask", reason=decision.reason or rule.ask_reason, rules=())


def _format_outside_reason(location: ResolvedPath) -> str:
    return f"{format_inline_code(location.label)} is outside the workspace."
