"""Converts the files and images attached to an ACP prompt into context events."""

import base64
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import schema

from workbench.agent.turn import AgentTurn
from workbench.core.actions import ReadAction
from workbench.core.errors import ConfigError
from workbench.core.events import ContextAdded, Notice
from workbench.core.messages import ImageAttachment
from workbench.core.text import replace_lone_surrogates, sanitize_text
from workbench.session.extensions.extension import SessionExtension
from workbench.session.tool_environment import ToolEnvironment
from workbench.workspace.images import detect_media_type, fit_image

_IMAGE_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class AttachmentsExtension(SessionExtension):
    """Sends attachments as separate messages after the prompt, so their content is never treated as user input."""

    def __init__(self, environment: ToolEnvironment) -> None:
        self._environment = environment
        self._pending_events: list[ContextAdded | Notice] = []

    def parse_prompt(self, blocks: Sequence[Any]) -> str:
        """Return the text of `blocks` with each attachment replaced by its name, and queue the attachments."""
        self._pending_events = []
        prompt = replace_lone_surrogates(" ".join(map(self._read_block, blocks))).strip()
        if not prompt:
            raise ConfigError("The prompt is empty.")
        return prompt

    def on_message(self, turn: AgentTurn, text: str) -> None:
        pending_events, self._pending_events = self._pending_events, []
        for attachment in pending_events:
            turn.emit(attachment)

    def _read_block(self, block: Any) -> str:
        match block:
            case schema.EmbeddedResourceContentBlock() if denial := self._find_denial(block.resource.uri):
                return self._omit_attachment(_format_uri(block.resource.uri), denial)
            case schema.ImageContentBlock(uri=str(uri)) if denial := self._find_denial(uri):
                return self._omit_attachment(_format_uri(uri), denial)
            case schema.TextContentBlock():
                return block.text
            case schema.ResourceContentBlock():
                return _format_uri(block.uri)
            case schema.ImageContentBlock():
                return self._attach_image(_format_uri(block.uri or "[image]"), block.mime_type, block.data)
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
                return self._attach_image(_format_uri(blob.uri), blob.mime_type or "binary", blob.blob)
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as file):
                name = _format_uri(file.uri)
                text = sanitize_text(f"The user attached {name}, as it reads in their editor:\n{file.text}")
                self._pending_events.append(ContextAdded(name, text))
                return name
        raise ConfigError("A prompt can hold text, files and images, but not audio.")

    def _find_denial(self, uri: str) -> str:
        """Return why the policy forbids reading `uri`, or "". The editor sends file content regardless of deny
        rules.
        """
        if not uri.startswith("file:"):
            return ""
        location = self._environment.workspace.resolve_location(url2pathname(urlsplit(uri).path))
        decision = self._environment.policy.evaluate_action("read_fragment", ReadAction(uri, lambda _: "", location))
        return decision.reason if decision.ruling == "refuse" else ""

    def _omit_attachment(self, name: str, reason: str) -> str:
        text = f"Not attached: {name}. {reason}"
        self._pending_events += [Notice(text, "warning"), ContextAdded("Note to the model", f"[{text}]")]
        return name

    def _attach_image(self, name: str, media_type: str, base64_data: str) -> str:
        if media_type not in _IMAGE_MEDIA_TYPES:
            raise ConfigError(f"{name} is {media_type}. Attach text, or a PNG, JPEG, GIF or WebP image.")
        try:
            image = ImageAttachment(name, media_type, base64.b64decode(base64_data))
        except ValueError:
            raise ConfigError(f"{name} is not valid base64.") from None
        if detect_media_type(image.data):
            image, _ = fit_image(name, image.data)
        self._pending_events.append(ContextAdded(name, f"The user attached {name}.", images=(image,)))
        return name


def _format_uri(uri: str) -> str:
    """Convert a `file:` URI to a path, followed by its line range if it has one. Return other URIs unchanged."""
    if not uri.startswith("file:"):
        return replace_lone_surrogates(uri)
    parts = urlsplit(uri)
    return replace_lone_surrogates(url2pathname(parts.path) + (f" ({parts.fragment})" if parts.fragment else ""))
