"""Records the usage and cost of each request, and queries the totals for budgets and the dashboard."""

import sqlite3
from datetime import date, datetime, time, timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from workbench.core.events import RequestFinished
from workbench.core.text import replace_lone_surrogates, sanitize_text
from workbench.storage.database import ConversationDatabase

UsagePeriod = Literal["conversation", "today", "7d", "30d", "all"]
_DAYS_BY_PERIOD = {"today": 1, "7d": 7, "30d": 30}


class CostTotals(Struct, frozen=True):
    requests: int = 0
    priced: int = 0
    unpriced: int = 0  # a request that failed before it used anything is neither
    priced_usd: float = 0.0

    @property
    def cost_usd(self) -> float | None:
        """Return the known cost, or None if it is entirely unknown. With `unpriced` requests it is a lower bound."""
        return None if self.unpriced and not self.priced_usd else self.priced_usd


class UsageTotals(CostTotals, frozen=True):
    errors: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cache_saved_usd: float = 0.0
    timed: int = 0  # the requests that gave a first token, with their sums in the next three fields
    waiting_s: float = 0.0
    timed_tokens: int = 0
    writing_s: float = 0.0

    @property
    def cache_hit_rate(self) -> float | None:
        return _compute_ratio(self.cache_read_tokens, self.input_tokens)

    @property
    def error_rate(self) -> float | None:
        return _compute_ratio(self.errors, self.requests)

    @property
    def first_token_s(self) -> float | None:
        return _compute_ratio(self.waiting_s, self.timed)

    @property
    def tokens_per_s(self) -> float | None:
        return _compute_ratio(self.timed_tokens, self.writing_s)


class ModelUsage(Struct, frozen=True):
    """One model's totals for a period, and its latest error state regardless of the period."""

    provider: str
    model: str
    used_at: float
    failing: bool
    last_error: str
    last_error_at: float | None
    totals: UsageTotals


class UsageSummary(Struct, frozen=True):
    total: UsageTotals
    models: list[ModelUsage]  # highest cost first
    days: dict[date, CostTotals]  # oldest first; days without a request are left out
    projects: dict[str, CostTotals]  # highest cost first


def record_request(connection: sqlite3.Connection, project: str, conversation: str, event: RequestFinished) -> None:
    row = asdict(event.meter)
    row |= asdict(row.pop("usage"))
    del row["long_cache_write_tokens"]  # counted in `cache_write_tokens`, and already priced
    row |= {
        "at": event.at,
        "day": date.fromtimestamp(event.at).isoformat(),
        "project": project,
        "conversation": conversation,
        "purpose": event.purpose,
        "model": replace_lone_surrogates(event.meter.model),
        "error": sanitize_text(event.error) or ("failed" if event.stop == "error" else ""),
    }
    connection.execute(f"INSERT INTO requests ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)


def get_start_of_today() -> float:
    return datetime.combine(date.today(), time.min).timestamp()


def read_spending(
    database: ConversationDatabase, conversation_id: str | None, since: float, list_from: float | None = None
) -> tuple[float, set[float]]:
    """Return the total cost, and the timestamps of all requests from `list_from` on, from one database snapshot."""
    sql = f"""SELECT total(cost_usd) FROM {_build_request_filter(conversation_id)}
        UNION ALL SELECT at FROM requests WHERE at >= :list_from"""
    [total_usd], *rows = database.fetch_rows(sql, {"since": since, "id": conversation_id, "list_from": list_from})
    return total_usd, {at for [at] in rows}


def has_unpriced_requests(
    database: ConversationDatabase, conversation_id: str | None = None, since: float = 0.0
) -> bool:
    """Return whether the total of `read_spending` omits a request whose cost is unknown."""
    sql = (
        f"SELECT 1 FROM {_build_request_filter(conversation_id)} "
        f"AND cost_usd IS NULL AND input_tokens + output_tokens LIMIT 1"
    )
    return bool(database.fetch_rows(sql, {"since": since, "id": conversation_id}))


def _build_request_filter(conversation_id: str | None) -> str:
    return "requests WHERE at >= :since" + (" AND conversation = :id" if conversation_id else "")


def get_period_start(period: UsagePeriod) -> date | None:
    """Return the first local calendar day of `period`, which includes today, or None if it is unbounded."""
    return date.today() - timedelta(days=_DAYS_BY_PERIOD[period] - 1) if period in _DAYS_BY_PERIOD else None


def summarize_usage(database: ConversationDatabase, period: UsagePeriod, conversation_id: str = "") -> UsageSummary:
    first_day = get_period_start(period) or date.min
    by_model, by_project = (
        [conversation_id if period == "conversation" else scope, first_day.isoformat()]
        for scope in ("models", "projects")
    )
    models = _query_usage_by_model(database, by_model)
    sums = {name: sum(getattr(model.totals, name) for model in models) for name in UsageTotals.__struct_fields__}
    days = {
        date.fromisoformat(day): totals
        for day, totals in _query_grouped_costs("day", "day", database, by_model).items()
    }
    return UsageSummary(
        UsageTotals(**sums), models, days, _query_grouped_costs("project", "priced_usd DESC", database, by_project)
    )


def _query_usage_by_model(database: ConversationDatabase, bounds: list[str]) -> list[ModelUsage]:
    rows = database.fetch_rows(
        f"""SELECT * FROM model_states JOIN (
            SELECT provider, model, {_format_sum_columns(UsageTotals)} FROM totals
            WHERE scope = ? AND day >= ? GROUP BY provider, model
        ) USING (provider, model) ORDER BY priced_usd DESC, requests DESC""",
        bounds,
    )
    return [
        ModelUsage(provider, model, used_at, bool(failing), error, error_at, UsageTotals(*sums))
        for provider, model, used_at, failing, error, error_at, *sums in rows
    ]


def _query_grouped_costs(
    column: str, order: str, database: ConversationDatabase, bounds: list[str]
) -> dict[str, CostTotals]:
    sql = (
        f"SELECT {column}, {_format_sum_columns(CostTotals)} FROM "
        f"totals WHERE scope = ? AND day >= ? GROUP BY 1 ORDER BY {order}"
    )
    return {name: CostTotals(*sums) for name, *sums in database.fetch_rows(sql, bounds)}


def _format_sum_columns(totals_type: type[CostTotals]) -> str:
    return ", ".join(f"sum({name}) AS {name}" for name in totals_type.__struct_fields__)


def _compute_ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None
