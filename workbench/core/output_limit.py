"""The limit on the result of one read, search or command."""

MAX_OUTPUT_CHARS = 100_000
DEFAULT_OUTPUT_CHARS = 64_000  # for a model whose context window is unknown
_MIN_OUTPUT_CHARS = 4_000


def compute_output_limit(context_window: int | None) -> int:
    """Return the number of characters that fill about an eighth of `context_window`, which is in tokens."""
    if not context_window:
        return DEFAULT_OUTPUT_CHARS
    return min(max(context_window // 2, _MIN_OUTPUT_CHARS), MAX_OUTPUT_CHARS)
