"""Access to OSMO's example workflows, from a local checkout or from GitHub."""

import json
import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

lazy import httpx

from workbench.core.actions import CallContext, FetchAction, ReadAction
from workbench.core.errors import ToolError
from workbench.packs.file_access import FileAccess
from workbench.packs.osmo.validation import read_text
from workbench.policy.secrets import is_secret
from workbench.workspace.workspace import Workspace
lazy from workbench.tools.web.client import HttpFetcher

SOURCE_VARIABLE = "OMD_OSMO_COOKBOOK"
GITHUB_API_URL = "https://api.github.com/repos/NVIDIA/OSMO"
_RECIPE_PATH_PATTERN = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


def read_cookbook(file: str = "") -> ReadAction | FetchAction:
    """List OSMO's example workflows, or read one or a file beside it."""
    file = file.removeprefix("cookbook/")
    if file and not _RECIPE_PATH_PATTERN.fullmatch(file):
        raise ToolError("file must be a path from the cookbook's list, such as tutorials/hello_world.yaml.")
    source = os.environ.get(SOURCE_VARIABLE) or GITHUB_API_URL
    if not source.startswith(("http://", "https://")):
        return ReadAction(file, lambda _: _read_from_checkout(Path(source).expanduser(), file))
    url = source.rstrip("/") + (f"/contents/cookbook/{file}" if file else "/git/trees/HEAD:cookbook?recursive=1")
    return FetchAction("GET", url, partial(_fetch_from_github, url, file))


def _read_from_checkout(checkout: Path, file: str) -> str:
    if not checkout.is_dir():
        raise ToolError(f"{SOURCE_VARIABLE} names {checkout}, which is not a directory.")
    files = FileAccess(Workspace(checkout / "cookbook" if (checkout / "cookbook").is_dir() else checkout))
    if not file:
        return _format_recipe_list(map(files.workspace.format_path, files.workspace.root.rglob("*.yaml")))
    if not (location := files.resolve_source(file)).is_in_workspace or is_secret(location.path):
        raise ToolError(f"{file} is not part of the cookbook.")
    return read_text(files, file)


def _fetch_from_github(url: str, file: str, context: CallContext) -> str:
    media_type = "application/vnd.github.raw+json" if file else "application/vnd.github+json"
    fetcher = HttpFetcher(httpx.Request("GET", url, headers={"accept": media_type, "user-agent": "omd-tui"}))
    status = fetcher.fetch_response(context.cancel).status_code
    if file and status == 404:
        raise ToolError(f"The cookbook has no {file}.")
    if failure_reason := fetcher.failure_reason or (status != 200 and f"HTTP status {status}"):
        raise ToolError(
            f"Cannot fetch the cookbook. {failure_reason}. Set {SOURCE_VARIABLE} to the path of a checkout."
        )
    text = fetcher.body.decode(errors="replace")
    return text if file else _format_recipe_list(entry["path"] for entry in json.loads(text)["tree"])


def _format_recipe_list(paths: Iterable[str]) -> str:
    return "\n".join(sorted(path for path in paths if path.endswith(".yaml"))) or "The cookbook contains no workflows."
