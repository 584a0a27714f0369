"""Runs a `!command` while the conversation's turn continues."""

import asyncio

from workbench.core.events import ApprovalDecided, ApprovalRequested, ContextAdded, Event
from workbench.session.extensions.pending_context import PendingContextExtension
from workbench.session.internal_turns import start_concurrent_command
from workbench.tui.event_queue import EventQueue
from workbench.tui.session_view import SessionView
from workbench.tui.state.transcript import TranscriptState


async def run_concurrent_command(view: SessionView, command: str) -> None:
    """Run `command`, show its output in the transcript of `view`, and share it with the model's next request.

    The command's events have a transcript of their own, because those of two turns cannot be interleaved.
    """
    session = await view.controller.wait_for_session()
    transcript = TranscriptState()

    def apply_events(events: list[Event]) -> None:
        block_count = len(transcript.blocks)
        for event in events:
            if isinstance(event, ContextAdded):
                session.get_extension(PendingContextExtension).add_context(event)
            elif isinstance(event, ApprovalRequested | ApprovalDecided):
                view.event_queue.put(event)
            else:
                transcript.apply_event(event)
        view.transcript.blocks.extend(transcript.blocks[block_count:])
        view.work_tab.sync_view()

    event_queue = EventQueue(view, apply_events)
    with view.controller.track_concurrent_command() as cancel:
        await asyncio.wrap_future(start_concurrent_command(session, command, event_queue.put, cancel))
        event_queue.flush()
