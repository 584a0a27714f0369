"""Provider-independent message types for a conversation's history."""

from typing import Any

from msgspec import Struct

Json = dict[str, Any]


class _TaggedStruct(Struct, frozen=True, omit_defaults=True):
    pass


class TextPart(_TaggedStruct, frozen=True, tag="text"):
    text: str
    extra: Json = {}


class ReasoningPart(_TaggedStruct, frozen=True, tag="reasoning"):
    text: str
    extra: Json = {}


class ToolCall(_TaggedStruct, frozen=True, tag="call"):
    id: str  # unique in its conversation
    name: str
    arguments: str  # JSON exactly as the model wrote it, so possibly invalid or truncated
    extra: Json = {}


class OpaquePart(_TaggedStruct, frozen=True, tag="opaque"):
    """A block that only its provider understands, such as the record of its own web search."""

    extra: Json


MessagePart = TextPart | ReasoningPart | ToolCall | OpaquePart


class ImageAttachment(_TaggedStruct, frozen=True):
    name: str
    media_type: str
    data: bytes


class UserMessage(_TaggedStruct, frozen=True, tag="user"):
    text: str
    images: tuple[ImageAttachment, ...] = ()


class AssistantMessage(_TaggedStruct, frozen=True, tag="assistant"):
    parts: tuple[MessagePart, ...]
    origin: str = ""  # "provider/model"; each part's `extra` is sent back to this model alone

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, TextPart))

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, ReasoningPart))

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


class ToolResult(_TaggedStruct, frozen=True, tag="tool"):
    call_id: str
    text: str
    is_error: bool = False
    images: tuple[ImageAttachment, ...] = ()


Message = UserMessage | AssistantMessage | ToolResult
