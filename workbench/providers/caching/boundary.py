"""Locates the end of the masked history, where a cache breakpoint lets the next batch keep the prefix."""

from collections.abc import Callable, Iterable, Sequence

from workbench.core.messages import Json
from workbench.core.request import CachePlan


def find_boundary_index(
    items: Sequence[Json], plan: CachePlan, list_call_ids: Callable[[Json], Iterable[str | None]]
) -> int | None:
    """Return the index of the last of the encoded `items` that has the boundary call of `plan`, if any."""
    indexes = reversed(range(len(items))) if plan.boundary_call_id else ()
    return next((index for index in indexes if plan.boundary_call_id in list_call_ids(items[index])), None)
