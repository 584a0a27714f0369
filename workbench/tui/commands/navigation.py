"""Commands that switch between the open conversations and close them."""

from workbench.core.errors import ConfigError
from workbench.core.text import truncate_line
from workbench.tui.screens.dialog import MessageDialog
from workbench.tui.session_view import SessionView
from workbench.tui.view_stack import get_view_stack
from workbench.tui.view_state import get_view_state
lazy from workbench.tui.screens.overview import OverviewDialog

_MAX_TITLE_CHARS = 40


async def handle_next(view: SessionView, number: str) -> None:
    """Display the open conversation `number`, or the next one if it is empty."""
    stack = get_view_stack(view)
    views_by_number = {str(other.number): other for other in stack.views}
    if number:
        if not (target := views_by_number.get(number.removeprefix("#"))):
            raise ConfigError(f"Give the number of an open conversation: {', '.join(views_by_number)}.")
        await stack.show_view(target)
    elif len(stack.views) > 1:
        await stack.show_view(stack.views[(stack.views.index(stack.active_view) + 1) % len(stack.views)])
    else:
        view.notify("This is the only open conversation. /new opens another.")


async def handle_overview(view: SessionView, _: str) -> None:
    if choice := await view.app.push_screen_wait(OverviewDialog(get_view_stack(view))):
        choice.view.run_command(choice.command, choice.argument)


async def handle_close(view: SessionView, _: str) -> None:
    """Close `view`, after a confirmation if it is running or has unsaved work. Replace it if it is the only one."""
    stack = get_view_stack(view)
    await view.controller.wait_for_session()
    warnings = [*list_close_warnings(view), *(["Its draft has not been sent."] if view.draft else [])]
    if warnings and not await view.app.push_screen_wait(
        MessageDialog(f"Close conversation #{view.number}?", *warnings, confirm_label="Close")
    ):
        return
    if stack.views == [view]:
        await stack.open_view(view)
    await stack.close_view(view)


def list_close_warnings(view: SessionView) -> list[str]:
    """Return a sentence for each thing that closing `view` would interrupt or lose."""
    name, controller = f"#{view.number} “{truncate_line(view.title, _MAX_TITLE_CHARS)}”", view.controller
    activity = "is waiting for you" if get_view_state(view) == "waiting" else "is still running"
    return [
        *([f"{name} {activity}."] if controller.is_running else []),
        *(
            f"#{view.number} has a job that will be stopped: {truncate_line(command, _MAX_TITLE_CHARS)}"
            for command in controller.list_running_jobs()
        ),
        *view.quit_warnings,
    ]
