"""The media tools as plain functions.

They run without approval, accept any path, and use the settings of the current directory.
Each returns JSON text with the `path` of the result and, given a bucket, its `image_url` or `video_url`.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, get_type_hints

from pydantic_core import to_jsonable_python

from workbench.config.loader import load_settings
from workbench.core.actions import Action, CallContext
from workbench.core.cancellation import CancelToken
from workbench.core.tool import Tool
from workbench.packs.file_access import FileAccess
from workbench.packs.media.tools import MediaTools
from workbench.workspace.workspace import Workspace

__all__ = ["fetch_media", "generate_image", "generate_image_gemini", "generate_video_veo", "replace_background"]


def _wrap_tool_method[**Arguments](
    method: Callable[Concatenate[MediaTools, Arguments], Action],
) -> Callable[Arguments, str]:
    signature = inspect.signature(getattr(MediaTools.__new__(MediaTools), method.__name__)).replace(
        return_annotation=str
    )

    def call_tool(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        root = Path.cwd()
        tool = Tool.from_callable(
            getattr(MediaTools(FileAccess(Workspace(root)), load_settings(root)), method.__name__)
        )
        return _run_action(tool.prepare(to_jsonable_python(signature.bind(*arguments, **options).arguments)))

    # So that help() and Tool.from_callable see the method's own parameters.
    call_tool.__name__, call_tool.__qualname__, call_tool.__doc__ = method.__name__, method.__name__, method.__doc__
    call_tool.__annotations__ = get_type_hints(method) | {"return": str}
    call_tool.__dict__["__signature__"] = signature
    return call_tool


def _run_action(action: Any) -> str:
    result = action.run(CallContext(CancelToken(), lambda _: None))
    return _run_action(result.next_action) if result.next_action else str(result.text)


generate_image = _wrap_tool_method(MediaTools.generate_image)
replace_background = _wrap_tool_method(MediaTools.replace_background)
generate_image_gemini = _wrap_tool_method(MediaTools.generate_image_gemini)
generate_video_veo = _wrap_tool_method(MediaTools.generate_video_veo)
fetch_media = _wrap_tool_method(MediaTools.fetch_media)
