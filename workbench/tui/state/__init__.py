"""UI state that is derived from the event stream."""
