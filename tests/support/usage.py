import time

from workbench.core.events import RequestFinished
from workbench.core.usage import RequestMetrics
from workbench.storage.usage import read_spending, record_request


def record_usage(
    database, conversation="c", project="/shop", at=None, error="", provider="claude", model="sonnet", **meter
):
    stop = "error" if error else "end_turn"
    event = RequestFinished("r", stop, RequestMetrics(provider, model, **meter), error=error, at=at or time.time())
    with database.transaction() as connection:
        record_request(connection, project, conversation, event)


def query_total_cost(database, conversation_id=None, since=0.0):
    return read_spending(database, conversation_id, since)[0]
