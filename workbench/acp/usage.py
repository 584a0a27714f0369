"""Reports a session's context size, token counts and cost to the editor."""

from acp import schema

from workbench.core.events import AGENT_PURPOSE, RequestFinished
from workbench.core.formatting import list_billed_costs
from workbench.core.usage import RequestMetrics, TokenUsage
from workbench.session.run_result import sum_costs


class UsageTracker:
    def __init__(self) -> None:
        self._total_usage = TokenUsage()
        self._cost_usd: float | None = 0.0  # None once any request has no known price
        self._context_metrics: RequestMetrics | None = None  # of the main agent's latest reply

    def record_request(self, event: RequestFinished) -> None:
        self._total_usage += event.meter.usage
        self._cost_usd = sum_costs([self._cost_usd, *list_billed_costs([event.meter])])
        if event.purpose == AGENT_PURPOSE and event.message and not event.parent:
            self._context_metrics = event.meter

    def build_update(self) -> schema.UsageUpdate | None:
        """Return the usage so far, or None before the first reply. A `size` of 0 is an unknown context window."""
        if not (metrics := self._context_metrics):
            return None
        total = self._total_usage
        return schema.UsageUpdate(
            used=metrics.usage.input_tokens + metrics.usage.output_tokens,
            size=metrics.context_window or 0,
            cost=None if self._cost_usd is None else schema.Cost(amount=self._cost_usd, currency="USD"),
            cumulative_usage=schema.CumulativeUsage(
                total_tokens=total.input_tokens + total.output_tokens,
                input_tokens=total.input_tokens,
                output_tokens=total.output_tokens,
                thought_tokens=total.reasoning_tokens,
                cached_read_tokens=total.cache_read_tokens,
                cached_write_tokens=total.cache_write_tokens,
            ),
        )
