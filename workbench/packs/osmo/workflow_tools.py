"""Tools that take a workflow file. They submit a copy of the approved content, so later edits have no effect."""

import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

import yaml

from workbench.core.actions import ActionResult, ActionRunner, CallContext, InvokeAction, ReadAction
from workbench.core.errors import ToolError
from workbench.core.messages import Json
from workbench.core.text import format_count
from workbench.packs.file_access import FileAccess
from workbench.packs.osmo.cluster_tools import get_default_pool
from workbench.packs.osmo.runner import JSON_FLAG, OsmoRunner, format_flags, validate_name
from workbench.packs.osmo.validation import format_render_result, format_validation_result, read_text, validate_template
from workbench.packs.osmo.workflow import (
    RUNTIME_TOKEN_PATTERN,
    ValidationResult,
    format_resource_summary,
    format_task_graph,
    list_tasks,
)

TemplateValues = dict[str, str | int | float]
_WORKFLOW_FILE_NAME = "workflow.yaml"
_SUBMIT_TIMEOUT_S = 300
_JINJA_PATTERN = re.compile(r"\{[{%#].*")


class WorkflowTools:
    def __init__(self, osmo: OsmoRunner, files: FileAccess) -> None:
        self._osmo = osmo
        self._files = files

    def render_workflow(self, path: str, values: TemplateValues | None = None) -> ReadAction:
        """Render a workflow template. values override its default-values; give numbers as numbers."""
        return self._build_read_action(
            path, lambda context: format_render_result(self._validate_file(path, values, context), path)
        )

    def validate_workflow(self, path: str, values: TemplateValues | None = None) -> ReadAction:
        """Check a workflow file locally."""
        return self._build_read_action(
            path, lambda context: format_validation_result(self._validate_file(path, values, context), path)
        )

    def submit_workflow(
        self,
        path: str,
        values: TemplateValues | None = None,
        pool: str = "",
        priority: Literal["LOW", "NORMAL", "HIGH"] = "NORMAL",
        dry_run: bool = False,
    ) -> ReadAction:
        """Validate and submit a workflow file."""

        def prepare_submission(context: CallContext) -> ActionResult:
            validation = self._validate_file(path, values, context)
            if validation.issues or validation.rendered is None:
                return format_validation_result(validation, path)
            document = _parse_rendered_workflow(validation.rendered)
            workflow = document["workflow"]
            local_files, labels = self._collect_local_files(workflow, path)
            pool_name = validate_name(pool or str(workflow.get("pool") or "") or self._fetch_default_pool(context))
            options = [
                *format_flags(pool=pool_name, priority=priority, dry_run=dry_run),
                *([] if dry_run else [JSON_FLAG]),
            ]
            file_contents = {_WORKFLOW_FILE_NAME: yaml.safe_dump(document, sort_keys=False), **local_files}
            run = self._create_upload_runner(file_contents, lambda file: ["workflow", "submit", file, *options])
            detail = [
                f"{path}{' (a dry run, which starts nothing)' if dry_run else ''}\n",
                f"Pool      {pool_name}, at {priority} priority",
                f"Asks for  {format_resource_summary(workflow)}",
                *(f"Uploads   {label}" for label in labels),
                "",
                *format_task_graph(workflow),
                f"\n{validation.rendered.strip()}",
            ]
            return ActionResult(f"{path} is valid.", next_action=InvokeAction(path, run, "\n".join(detail)))

        return self._build_read_action(path, prepare_submission)

    def save_app(self, app: str, path: str, description: str = "") -> ReadAction:
        """Publish a template: as a new app if there is a description, else as the app's next version."""
        arguments = [
            "app",
            "create" if description else "update",
            validate_name(app),
            *format_flags(description=description),
        ]

        def prepare_upload(_: CallContext) -> ActionResult:
            text = read_text(self._files, path)
            run = self._create_upload_runner(
                {_WORKFLOW_FILE_NAME: text}, lambda file: [*arguments, *format_flags(file=file)]
            )
            detail = f"{arguments[1]} {app} from {path}\n{description}".strip()
            return ActionResult(f"Read {path}.", next_action=InvokeAction(app, run, f"{detail}\n\n{text}"))

        return self._build_read_action(path, prepare_upload)

    def _build_read_action(self, path: str, run: ActionRunner) -> ReadAction:
        """Wrap `run` in a read of `path`. Reads run after the edits in the same reply, so it sees them."""
        location = self._files.resolve_source(path)
        return ReadAction(location.label, run, location)

    def _validate_file(self, path: str, values: TemplateValues | None, context: CallContext) -> ValidationResult:
        texts = {key: str(value) for key, value in (values or {}).items()}
        # Models often quote numbers, so a string stays a string only if parsing it as a number would change it.
        strings = {
            key: value
            for key, value in (values or {}).items()
            if isinstance(value, str) and _should_remain_string(value)
        }
        return validate_template(read_text(self._files, path), texts, strings, context.cancel)

    def _collect_local_files(self, workflow: Json, path: str) -> tuple[dict[str, str], list[str]]:
        """Read each `localpath` file of `workflow`, and replace its path with the name of a copy.

        Return the contents keyed by copy name, and a display label for each file.
        """
        directory = self._files.resolve_source(path).unresolved_path.parent
        files = [file for task in list_tasks(workflow) for file in task.get("files") or () if file.get("localpath")]
        sources = [self._files.resolve_source(directory / str(file["localpath"])).label for file in files]
        texts = {source: read_text(self._files, source) for source in dict.fromkeys(sources)}
        names = {source: f"local-{index}" for index, source in enumerate(texts)}
        for file, source in zip(files, sources, strict=True):
            file["localpath"] = names[source]
        labels = [f"{source} ({format_count(len(text.encode()), 'byte')})" for source, text in texts.items()]
        return {names[source]: text for source, text in texts.items()}, labels

    def _fetch_default_pool(self, context: CallContext) -> str:
        profile = self._osmo.run(["profile", "list", JSON_FLAG], context)
        if profile.status != "success":
            raise ToolError(profile.text)
        if not (pool := get_default_pool(profile.data)):
            raise ToolError("The profile has no default pool, so pass pool. osmo_pools lists the pools.")
        return pool

    def _create_upload_runner(
        self, file_contents: Mapping[str, str], build_arguments: Callable[[str], list[str]]
    ) -> ActionRunner:
        """Return a runner that writes `file_contents` to a temporary directory and runs `osmo`.

        `build_arguments` receives the path of the workflow file in that directory.
        """

        def upload_files(context: CallContext) -> ActionResult:
            with tempfile.TemporaryDirectory(prefix="osmo-") as directory:
                for file, text in file_contents.items():
                    Path(directory, file).write_text(text)
                result = self._osmo.run(
                    build_arguments(str(Path(directory, _WORKFLOW_FILE_NAME))), context, _SUBMIT_TIMEOUT_S
                )
            if result.status == "timeout":
                return ActionResult(
                    f"{result.text}\nIt may have been accepted: check before you send it again.", is_error=True
                )
            return result.action_result

        return upload_files


def _should_remain_string(text: str) -> bool:
    return not re.fullmatch(r"0|-?[1-9]\d*|-?\d+\.\d*[1-9]", text)


def _parse_rendered_workflow(rendered: str) -> Json:
    """Parse `rendered`. Raise `ToolError` if it contains Jinja, because OSMO renders it a second time."""
    document: Json = yaml.safe_load(rendered)
    if match := _JINJA_PATTERN.search(RUNTIME_TOKEN_PATTERN.sub("", yaml.safe_dump(document))):
        raise ToolError(
            f"The rendered workflow still contains Jinja, which OSMO would run without review: {match[0][:60]}"
        )
    return document
