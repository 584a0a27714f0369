"""The media pack's entry point."""

from workbench.config.loader import Settings
from workbench.core.tool import Tool
from workbench.packs.file_access import FileAccess
from workbench.packs.media.requests import UsageRecorder
from workbench.packs.media.tools import MediaTools

_TOOL_NAMES = ("generate_image", "replace_background", "generate_image_gemini", "generate_video_veo", "fetch_media")


def create_pack_tools(files: FileAccess, settings: Settings, record_usage: UsageRecorder) -> list[Tool]:
    media_tools = MediaTools(files, settings, record_usage)
    return [Tool.from_callable(getattr(media_tools, name)) for name in _TOOL_NAMES]
