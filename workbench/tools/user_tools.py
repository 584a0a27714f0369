"""User-defined Python tools. They run in a subprocess, which isolates their output, exits and infinite loops."""

import codecs
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
lazy from importlib.metadata import entry_points

import msgspec
from msgspec import Struct

from workbench.core.actions import ActionResult, CallContext, InvokeAction
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.hints import HintRange, attach_hints
from workbench.core.messages import ImageAttachment, Json
from workbench.core.redaction import mask_credentials
from workbench.core.request import ToolSpec
from workbench.core.tool import Tool, build_invoke_action
from workbench.system.file_io import read_file_or_empty
from workbench.system.jobs import wait_for_process
from workbench.system.process import ChildProcess, ProcessSpec

ENTRY_POINT_GROUP = "omd_tui.tools"
LOAD_TIMEOUT_S = 30
CALL_TIMEOUT_S = 600
_WORKER_MODULE = "workbench.tools.user_tool_worker"
_MAX_OUTPUT_BYTES = 100_000  # The limit on the printed output that is forwarded for one call.


class UserToolSource(Struct, frozen=True):
    """A Python file or an entry point that defines tools."""

    name: str  # A file path, or an entry point's `module:attribute`.
    text: str | None = None  # The file's content, or None for an entry point.


class WorkerRequest(Struct, frozen=True):
    """The input of a worker process."""

    sources: Sequence[UserToolSource]
    tool_name: str = ""  # The name of the tool to call, or "" to describe all tools.
    arguments: Json = {}


class ToolDiscoveryResult(Struct, frozen=True):
    """The tools of one source, or in `problem` the reason why it failed to load."""

    tools: Sequence[ToolSpec] = ()
    problem: str = ""


class UserToolRunner:
    """A launcher of worker processes in `root`. `environment` returns their environment variables."""

    def __init__(self, root: Path, environment: Callable[[], Mapping[str, str]]) -> None:
        self._root, self._get_environment = root, environment

    def discover_tools(
        self, sources: Sequence[UserToolSource], cancel: CancelToken
    ) -> Iterator[tuple[UserToolSource, ToolDiscoveryResult]]:
        """Yield each of `sources` with its tools or its error.

        One worker loads all sources. If a source terminates the worker, a new worker continues with the next source.
        """
        while sources:
            results, exit_reason = self._run_worker(
                WorkerRequest(sources), CallContext(cancel, lambda _: None), LOAD_TIMEOUT_S
            )
            discovery_results = [msgspec.json.decode(result, type=ToolDiscoveryResult) for result in results]
            if len(discovery_results) < len(sources):
                discovery_results.append(
                    ToolDiscoveryResult(problem=f"{sources[len(discovery_results)].name}: {exit_reason}")
                )
            yield from zip(sources, discovery_results, strict=False)
            sources = sources[len(discovery_results) :]

    def create_tool(self, source: UserToolSource, spec: ToolSpec) -> Tool:
        def prepare_action(arguments: Json) -> InvokeAction:
            return build_invoke_action(
                arguments, partial(self._call_tool, WorkerRequest([source], spec.name, arguments))
            )

        return Tool(name=spec.name, description=spec.description, parameters=spec.parameters, prepare=prepare_action)

    def _call_tool(self, request: WorkerRequest, context: CallContext) -> ActionResult:
        results, exit_reason = self._run_worker(request, context, CALL_TIMEOUT_S)
        if not results:
            raise ToolError(exit_reason)
        result = msgspec.json.decode(results[0])
        return ActionResult(
            attach_hints(result["text"], msgspec.convert(result["hints"], list[HintRange])),
            result["is_error"],
            images=msgspec.convert(result["images"], tuple[ImageAttachment, ...]),
        )

    def _run_worker(self, request: WorkerRequest, context: CallContext, timeout_s: float) -> tuple[list[bytes], str]:
        """Run a worker on `request`. Return its JSON result lines and a description of how it exited."""
        if sys.platform == "win32":
            raise ToolError("Python tools of your own need Linux, macOS or WSL.")
        with tempfile.TemporaryDirectory(prefix="omd-tool-") as directory:
            Path(directory, "request").write_bytes(msgspec.json.encode(request))
            (results_path := Path(directory, "results")).touch()
            command = [sys.executable, "-P", "-m", _WORKER_MODULE, directory]  # -P keeps the project off sys.path.
            process = ChildProcess(
                ProcessSpec(command, self._root, self._get_environment()), _create_output_forwarder(context.emit_output)
            )
            exit_status = wait_for_process(process, timeout_s, context.cancel)
            context.cancel.raise_if_cancelled()
            exit_reason = (
                f"The process timed out after {timeout_s} seconds."
                if exit_status is None
                else f"The process exited with status {exit_status}."
            )
            return results_path.read_bytes().split(b"\n")[:-1], exit_reason


def list_installed_sources() -> list[UserToolSource]:
    """Return the entry points of installed packages that define tools."""
    files = (file for directory in sys.path for file in Path(directory).glob("*-info/entry_points.txt"))
    if not any(ENTRY_POINT_GROUP.encode() in read_file_or_empty(file) for file in files):
        return []  # the usual case, in a fifth of the time of `entry_points`
    return [UserToolSource(entry_point.value) for entry_point in entry_points(group=ENTRY_POINT_GROUP)]


def _create_output_forwarder(emit_output: Callable[[str], None]) -> Callable[[bytes], None]:
    decoder, remaining_bytes = codecs.getincrementaldecoder("utf-8")("replace"), _MAX_OUTPUT_BYTES

    def forward_output(data: bytes) -> None:
        nonlocal remaining_bytes
        if remaining_bytes > 0:
            remaining_bytes -= len(data)
            emit_output(mask_credentials(decoder.decode(data)))

    return forward_output
