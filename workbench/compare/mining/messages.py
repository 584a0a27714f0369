"""Converts the messages of a commit, or of a merged branch, into a task's prompt and name."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from workbench.compare.mining.history import Commit
from workbench.compare.tasks import PromptSource
from workbench.core.text import CONTROL_PATTERN, sanitize_text

MAX_PROMPT_LENGTH = 4_000
_MAX_NAME_LENGTH = 40
_MERGE_SUBJECT_PATTERN = re.compile(
    r"Merged? (pull request|(remote-tracking )?branch(es)?|tag|commit|in) .*|Merge \S+( into \S+| \(#\d+\))*"
)
_METADATA_LINE_PATTERN = re.compile(
    r"""(?ix) [\w-]+-by:\s.* | (change-id|pr-url|reviewed-on|git-svn-id|differential\ revision):\s.*
            | ((close[sd]?|fix(e[sd])?|resolve[sd]?|refs?|see):?\s+(([\w./-]*\#|gh-)\d+|https?://\S+)[,.\s]*)+
            | \(cherry\ picked\ from\ commit\ \w+\) | see\ merge\ request\ .* | -{3,} | \#\ conflicts: | \#\t.*"""
)
_PULL_REQUEST_SUFFIX_PATTERN = re.compile(r"( \(#\d+\))+$")


class TaskPrompt(NamedTuple):
    text: str
    source: PromptSource


def build_prompt(commit: Commit, branch: Sequence[Commit]) -> TaskPrompt:
    """Return the prompt for `commit`. For a merge, the messages of its `branch` follow the pull request's text."""
    if not branch:
        return TaskPrompt(normalize_prompt(_remove_metadata(commit.message)), "commit")
    is_generated = _MERGE_SUBJECT_PATTERN.fullmatch(commit.subject)
    description = _remove_metadata(commit.message.partition("\n")[2] if is_generated else commit.message)
    paragraphs = description.split("\n\n")
    for member in reversed(branch):
        if len(member.parents) == 1:
            paragraphs += _remove_metadata(member.message).split("\n\n")
    text = "\n\n".join(dict.fromkeys(paragraphs))  # a pull request often repeats its first commit's message
    return TaskPrompt(normalize_prompt(text), "pull-request" if description else "branch")


def normalize_prompt(text: str) -> str:
    """Return `text` without secrets, and without the characters that a YAML block scalar cannot hold."""
    lines = (CONTROL_PATTERN.sub("", line).expandtabs(4).rstrip() for line in sanitize_text(text).splitlines())
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).replace("\xa0", " ").strip()
    return text if len(text) <= MAX_PROMPT_LENGTH else text[: MAX_PROMPT_LENGTH - 1].rstrip() + "…"


def format_task_name(prompt: str, commit_id: str) -> str:
    """Return the first words of `prompt` and the abbreviated `commit_id`, joined by hyphens."""
    subject = unicodedata.normalize("NFKD", prompt.partition("\n")[0]).encode("ascii", "ignore").decode().lower()
    words = re.findall(r"[a-z\d]+", subject)
    while len("-".join(words)) > _MAX_NAME_LENGTH:
        words.pop()
    return "-".join([*words, commit_id[:7]])


def _remove_metadata(message: str) -> str:
    """Remove the trailers, the issue references and the pull request's number from `message`."""
    subject, _, body = message.replace("\r\n", "\n").strip().partition("\n")
    lines = [_PULL_REQUEST_SUFFIX_PATTERN.sub("", subject), *body.split("\n")]
    return "\n".join(line for line in lines if not _METADATA_LINE_PATTERN.fullmatch(line.strip())).strip()
