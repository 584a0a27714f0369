"""What Esc, Ctrl+C and the acceptance of a plan do in a view."""

from workbench.core.approval import PermissionMode
from workbench.tui.clipboard import copy_text
from workbench.tui.session_view import SessionView
from workbench.tui.widgets.prompt_input import PromptInput
lazy from workbench.tui.screens.plan_mode import build_plan_mode_picker


def accept_plan(view: SessionView) -> None:
    """Ask for the mode to continue in, and then ask the model to carry out its plan."""

    def start_plan(mode_name: str | None) -> None:
        if mode_name:
            view.set_mode(PermissionMode(mode_name))
            view.controller.send_prompt("Go ahead with the plan.")

    view.app.push_screen(build_plan_mode_picker(view.options.settings.mode), start_plan)


def handle_escape(view: SessionView) -> None:
    """Cancel the running turn or, if there is none, return to the Work tab."""
    if view.controller.is_running:
        view.controller.cancel_turn()
    else:
        view.run_command("tab", "work")


def handle_interrupt(view: SessionView) -> None:
    """Handle Ctrl+C: cancel the visible work, else the turn or the comparison, or else copy or clear the draft."""
    prompt = None if view.has_open_dialog else next(iter(view.active_tab_widget.query(PromptInput)), None)
    if view.benchmark_job and view.active_tab == "benchmark":
        view.benchmark_job.cancel()
    elif view.comparison and view.is_comparing and (view.active_tab == "compare" or not view.controller.is_busy):
        view.comparison.cancel()
    elif view.controller.is_running:
        view.controller.cancel_turn()
    elif prompt and prompt.selected_text:
        copy_text(view.app, prompt.selected_text)
    elif prompt and prompt.text:
        prompt.clear()
    else:
        view.notify("Ctrl+Q quits.", timeout=2)
