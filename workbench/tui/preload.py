"""Loads what the first turn needs while the user is still typing."""

from importlib import import_module

from workbench.tui.render.markdown import render_markdown_rows

_TURN_MODULES = (
    "encodings.idna",  # for the host name
    "workbench.agent.compaction",
    "workbench.agent.loop",
    "workbench.agent.masking",
    "workbench.agent.repetition",
    "workbench.agent.skill_injection",
    "workbench.agent.skill_router",
    "workbench.agent.turn",
    "workbench.providers.compat.workarounds",
    "workbench.providers.http.framing",
    "workbench.providers.reply_builder",
    "workbench.session.extensions.references",
    "workbench.session.instructions.loader",
    "workbench.session.instructions.reader",
    "workbench.skills.messages",
    "workbench.storage.search_index",
    "workbench.tui.prompt_history",
    "workbench.tui.prompt_submission",
    "workbench.tui.state.steps",
    "workbench.tui.tabs.work.step_details",
    "workbench.workspace.checkpoints.recorder",
)


def preload_turn_dependencies() -> None:
    """Import the modules that every turn uses, and build the Markdown parser. Call this on a background thread."""
    for name in _TURN_MODULES:
        import_module(name)
    render_markdown_rows("text", 80)
