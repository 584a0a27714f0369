"""Decides, by rule or by asking the user, whether a sandboxed command may connect to a host."""

import threading

from msgspec.structs import replace

from workbench.agent.turn import AgentTurn
from workbench.core.approval import Approval
from workbench.core.cancellation import CancelToken
from workbench.core.text import generate_id
from workbench.policy.findings import format_inline_code
from workbench.policy.hosts import format_host
from workbench.policy.policy import PermissionPolicy


class HostApprover:
    """Authorizes the connections of one `command`, which may outlive `turn` as a background job."""

    def __init__(self, turn: AgentTurn, policy: PermissionPolicy, call_id: str, command: str, is_trial: bool) -> None:
        self.denials: list[str] = []  # for the model: why each connection was not allowed
        self._turn, self._policy, self._call_id = turn, policy, call_id
        self._command, self._is_trial = command, is_trial
        self._question_lock = threading.Lock()

    def authorize_host(self, host: str, port: int, cancel: CancelToken) -> bool:
        """Return whether the command may connect to `host` and `port`. `cancel` withdraws an open question."""
        address = format_host(host, port)
        verdict = self._policy.evaluate_connection(host, port, self._is_trial)
        if verdict.ruling == "ask":
            with self._question_lock:  # the answer to an earlier question may add a rule that covers this one
                cancel.raise_if_cancelled()
                verdict = self._policy.evaluate_connection(host, port, self._is_trial)
                if verdict.ruling == "ask":
                    reason = f"{format_inline_code(self._command)} connects to it. {verdict.reason}"
                    verdict = replace(verdict, reason=reason.strip(), sandboxed=True, trial=self._is_trial)
                    approval = Approval(generate_id(), "host", (self._call_id,), address, verdict)
                    decision = self._turn.request_approval(approval, cancel)
                    if not decision.approved:
                        self.denials.append(f"The connection to {address} was denied. {decision.message}".strip())
                    return decision.approved
        if verdict.ruling == "refuse":
            self.denials.append(f"The connection to {address} was refused. {verdict.reason}")
        return verdict.ruling == "allow"
