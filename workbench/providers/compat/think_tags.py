"""Separates reasoning that a model writes between tags at the start of its text."""

import re
from typing import Literal

_TAG_BY_MODEL_PATTERN = {"nova": "thinking", "gemini|gemma": "thought"}
DEFAULT_THINK_TAG = "think"


def get_think_tag(model_name: str) -> str:
    tags = (tag for pattern, tag in _TAG_BY_MODEL_PATTERN.items() if re.search(pattern, model_name))
    return next(tags, DEFAULT_THINK_TAG)


def find_partial_tag(text: str, tag: str) -> str:
    """Return the longest end of `text` that is a proper prefix of `tag`."""
    if tag[0] not in text[-len(tag) :]:
        return ""  # nearly every chunk
    return next((tag[:length] for length in range(len(tag) - 1, 0, -1) if text.endswith(tag[:length])), "")


class ThinkTagSplitter:
    """Splits streamed text into the content of a leading `<tag>` element and the text after it."""

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.state: Literal["start", "reasoning", "closed", "answer"] = "start"
        self._opening_tag, self._closing_tag = f"<{tag}>", f"</{tag}>"
        self._buffer = ""  # text that may be the start of a tag

    def split_chunk(self, chunk: str) -> tuple[str, str]:
        """Return the reasoning and the answer text that `chunk` completes."""
        reasoning, text, self._buffer = "", self._buffer + chunk, ""
        if self.state == "start":
            if text.lstrip().startswith(self._opening_tag):
                self.state, text = "reasoning", text.partition(self._opening_tag)[2]
            elif self._opening_tag.startswith(text.lstrip()):
                self._buffer, text = text, ""
        if self.state == "reasoning":
            reasoning, is_closed, text = text.partition(self._closing_tag)
            if is_closed:
                self.state = "closed"
            else:
                self._buffer = find_partial_tag(reasoning, self._closing_tag)
        if self.state == "closed":
            text = text.lstrip()
        if text:
            self.state = "answer"
            return reasoning, text
        return reasoning.removesuffix(self._buffer), ""

    def pop_buffer(self) -> tuple[str, str]:
        """Return the buffered reasoning and answer text, at the end of the reply."""
        buffer, self._buffer = self._buffer, ""
        return (buffer, "") if self.state == "reasoning" else ("", buffer)
