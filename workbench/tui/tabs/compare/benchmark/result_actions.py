"""Actions on a benchmark's result. Each must run in a worker."""

import asyncio

from workbench.compare.default_model import is_model_spec, save_default_model
from workbench.compare.reports.export import export_suite_report
from workbench.config.loader import reload_settings
from workbench.core.errors import WorkbenchError
from workbench.core.text import format_count, truncate_line
from workbench.session.export.files import resolve_export_path, write_export_file
from workbench.storage.suites import SuiteResult, SuiteStore
from workbench.system.paths import get_project_config_path
from workbench.tui.commands.models import apply_settings
from workbench.tui.render.styled_text import WrappedTextBlock
from workbench.tui.screens.dialog import MessageDialog, TextDialog
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.compare.benchmark.result_view import ResultView

_EXPORT_FORMATS = {"h": ("HTML", "html"), "m": ("Markdown", "md"), "j": ("JSON", "json")}  # by key


def find_selected_model(result_view: ResultView) -> str | None:
    """Return the canonical spec of the candidate that is selected in the report, or None if it is not a model."""
    plan = result_view.state.plan
    canonical_spec = dict(zip(plan.specs, plan.canonical_specs, strict=True)).get(
        result_view.report_view.selected_spec or ""
    )
    return canonical_spec if canonical_spec and is_model_spec(canonical_spec) else None


def format_default_label(result_view: ResultView) -> str:
    """Return the label of the key that calls `make_default_model`, or "" if no model is selected."""
    spec = find_selected_model(result_view)
    return f"Use {truncate_line(spec.rpartition('/')[2], 24)} by default" if spec else ""


async def make_default_model(view: SessionView, result_view: ResultView) -> None:
    """Save the selected model as the project's default, and switch the conversation to it."""
    if not (spec := find_selected_model(result_view)):
        raise WorkbenchError("Select a model in the report. Another agent, oracle or noop cannot be the default.")
    if view.options.is_demo:
        view.notify(f"Outside the demo, this makes {spec} the project's default model, in .omd/config.yaml.")
        return
    session = await view.controller.wait_for_session()
    saved = await asyncio.to_thread(save_default_model, session.root, session.settings, spec)
    message = (
        f"Saved {spec} as this project's default, in {get_project_config_path(session.root).relative_to(session.root)}."
    )
    if saved.needs_trust:
        view.notify(
            f"{message} It applies once you trust the project's other settings.", severity="warning", timeout=15
        )
        view.run_command("trust")
    elif saved.overriding_origin:
        view.notify(f"{message} But {saved.overriding_origin} overrides it.", severity="warning", timeout=15)
    else:
        view.notify(message)
    await apply_settings(view, await asyncio.to_thread(reload_settings, session.settings, session.root, saved.values))


async def export_result(view: SessionView, result_view: ResultView) -> None:
    """Ask for a format, and write the report to a new file in the project's root."""
    explanation = WrappedTextBlock([("The report is written to a new file in the project's directory.", "")])
    answers = [(key, label) for key, (label, _) in _EXPORT_FORMATS.items()]
    if not (key := await view.app.push_screen_wait(TextDialog("Export the report", [explanation], answers, "small"))):
        return

    def write_report(export_format: str) -> str:
        file = resolve_export_path(view.options.root, export_format, "benchmark")
        write_export_file(file, export_suite_report(result_view.build_report(), export_format))
        return str(file)

    view.notify(f"Wrote {await asyncio.to_thread(write_report, _EXPORT_FORMATS[key][1])}", timeout=10)


async def delete_result(view: SessionView, result: SuiteResult) -> None:
    """Delete `result` if the user confirms."""
    warning = f"Its {format_count(result.finished_count, 'run')}, with transcripts and diffs, cannot be restored."
    if await view.app.push_screen_wait(MessageDialog("Delete this result?", warning, confirm_label="Delete")):
        session = await view.controller.wait_for_session()
        await asyncio.to_thread(SuiteStore(session.database, session.root).delete_result, result.id)
