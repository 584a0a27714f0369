"""Encodes and filters the images in a request."""

import base64
import re
from collections.abc import Container, Iterable

from msgspec.structs import replace

from workbench.core.messages import AssistantMessage, ImageAttachment, Message, UserMessage

_DATA_URL_PATTERN = re.compile(r"data:(image/[\w.+-]+);base64,(.+)", re.DOTALL)


def collect_images(messages: Iterable[Message]) -> tuple[ImageAttachment, ...]:
    return tuple(image for message in messages if not isinstance(message, AssistantMessage) for image in message.images)


def encode_base64(image: ImageAttachment) -> str:
    return base64.b64encode(image.data).decode()


def to_data_url(image: ImageAttachment) -> str:
    return f"data:{image.media_type};base64,{encode_base64(image)}"


def from_data_url(url: str) -> ImageAttachment:
    if not (match := _DATA_URL_PATTERN.fullmatch(url)):
        raise ValueError("an image must be given as a data:image/…;base64 URL")
    return ImageAttachment("image", match[1], base64.b64decode(match[2]))


def build_image_messages(results: Iterable[Message]) -> list[UserMessage]:
    """Return a user message with the images of `results`, for protocols whose tool results cannot hold images."""
    images = collect_images(results)
    names = ", ".join(image.name for image in images)
    return [UserMessage(f"The images that the tools returned: {names}", images)] if images else []


def remove_rejected_images(rejected_images: Container[ImageAttachment], message: Message) -> Message:
    if isinstance(message, AssistantMessage) or not message.images:
        return message
    notes = (
        f"[You cannot see {image.name}: the server refused it.]" for image in message.images if image in rejected_images
    )
    accepted_images = tuple(image for image in message.images if image not in rejected_images)
    return replace(message, text="\n".join([message.text, *notes]), images=accepted_images)
