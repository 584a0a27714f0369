"""Selects skills for a request: ranks them locally and, if a model is given, asks it to choose among the matches."""

import json
import re
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from workbench.core.cancellation import CancelToken
from workbench.core.events import Event, EventEmitter, Notice, RequestFinished, RequestStarted, Retrying
from workbench.core.messages import AssistantMessage, TextPart, UserMessage
from workbench.core.request import ModelReply, ModelRequest, SpendingGuard
from workbench.core.text import replace_lone_surrogates, sanitize_text, truncate_line
from workbench.core.usage import RequestMetrics
from workbench.skills.skill import Skill, normalize_name
from workbench.system.threads import run_in_daemon_thread, wait_for_future
lazy from workbench.skills.ranking import MAX_RANKED_SKILLS, find_clear_match, rank_skills, truncate_request

ROUTER_PURPOSE = "router"
ROUTER_TIMEOUT_S = 5.0

_SHUTDOWN_TIMEOUT_S = 0.25  # for a cancelled call to report what it used
_MAX_DESCRIPTION_CHARS = 400
_MAX_ANSWER_CHARS = 4000
_SYSTEM_PROMPT = """\
You choose skills for a coding agent. Pick at most {limit} that clearly apply to the request, best first; often none \
does. Do not carry out the request. Reply with JSON only: {{"skills": ["<name>"], "reason": "a few words"}}"""


class RequestSender(Protocol):
    def send_request(self, request: ModelRequest, emit: EventEmitter, cancel: CancelToken, /) -> ModelReply: ...


class RoutingResult(Struct, frozen=True):
    names: tuple[str, ...] = ()
    reason: str = ""
    candidate_names: tuple[str, ...] = ()
    suggested_names: tuple[str, ...] = ()  # not loaded, but named to the agent, which may load them

    @property
    def summary(self) -> str:
        return ": ".join(filter(None, (", ".join(self.names) or "no skill", self.reason)))


class LocalSkillRouter:
    """Selects a skill that clearly matches a request and suggests other matches, without a model request."""

    def __init__(self, max_skills: int = 3, can_suggest: bool = True) -> None:
        self._max_skills, self._can_suggest = max_skills, can_suggest

    def route(self, request_text: str, candidates: Iterable[Skill], *_: object) -> RoutingResult:
        """Select among the `candidates` for `request_text`. The other arguments of `SkillRouter.route` are unused."""
        skills = list(candidates)
        matches = tuple(skill.name for skill in rank_skills(request_text, skills, max(self._max_skills, 0)))
        selected_count = 1 if matches and find_clear_match(request_text, skills) else 0
        suggested_names = matches[selected_count:] if self._can_suggest else ()
        reason = f"suggests {', '.join(suggested_names)}" if suggested_names else ""
        return RoutingResult(matches[:selected_count], reason, matches, suggested_names)


class SkillRouter:
    """Asks `client` to choose up to `max_skills` skills for a request. Callers wait at most `timeout_s`."""

    def __init__(self, client: RequestSender, max_skills: int = 3, timeout_s: float = ROUTER_TIMEOUT_S) -> None:
        self.client = client
        self.max_skills = max_skills
        self.timeout_s = timeout_s

    def route(
        self,
        request_text: str,
        candidates: Iterable[Skill],
        emit: EventEmitter | None = None,
        cancel: CancelToken | None = None,
        spending_guard: SpendingGuard | None = None,
    ) -> RoutingResult:
        """Select the `candidates` that apply to `request_text`.

        A failure or a timeout selects no skills. Only `Cancelled` is raised.
        """
        ranked_skills = rank_skills(request_text, candidates, max(MAX_RANKED_SKILLS, self.max_skills))
        if not ranked_skills or self.max_skills < 1:
            return RoutingResult(reason="No skill resembles the request.")
        request = replace(self._build_request(request_text, ranked_skills), spending_guard=spending_guard)
        routing_request = RoutingRequest(self, request, ranked_skills, emit or (lambda _: None))
        try:
            routing_request.wait(self.timeout_s, cancel or CancelToken())
        finally:
            routing_request.close(f"The router gave no answer in {self.timeout_s:g} s.")
        return routing_request.result

    def _build_request(self, text: str, candidates: Sequence[Skill]) -> ModelRequest:
        skill_list = "\n".join(
            f"- {skill.name}: {truncate_line(f'{skill.description} {skill.when_to_use}', _MAX_DESCRIPTION_CHARS)}"
            for skill in candidates
        )
        message = UserMessage(
            sanitize_text(f"Skills:\n{skill_list}\n\n<request>\n{truncate_request(sanitize_text(text))}\n</request>")
        )
        return ModelRequest(_SYSTEM_PROMPT.format(limit=self.max_skills), [message], purpose=ROUTER_PURPOSE)


class RoutingRequest:
    """A routing request that runs on its own thread and emits events until `is_done` is set."""

    def __init__(
        self, router: SkillRouter, request: ModelRequest, candidates: Sequence[Skill], emit: EventEmitter
    ) -> None:
        self.result = RoutingResult(candidate_names=tuple(skill.name for skill in candidates))
        self.is_done = False
        self._router, self._candidates, self._emit = router, candidates, emit
        self._cancel_token = CancelToken()
        self._lock = threading.Lock()
        self._pending_request: RequestStarted | None = None
        self._future = run_in_daemon_thread(self._send_request, request)

    def wait(self, timeout_s: float, cancel: CancelToken) -> None:
        wait_for_future(self._future, cancel, timeout_s)
        cancel.raise_if_cancelled()

    def close(self, reason: str) -> None:
        """Cancel the request with `reason`, and emit `RequestFinished` for any attempt in progress.

        A client that ignores the cancellation is abandoned after `_SHUTDOWN_TIMEOUT_S`.
        """
        with self._lock:
            if self.is_done:
                return
            self.result = replace(self.result, reason=reason)
        self._cancel_token.cancel()
        self.wait(_SHUTDOWN_TIMEOUT_S, CancelToken())
        with self._lock:
            if started := self._pending_request:
                metrics = RequestMetrics(
                    started.provider, started.model, estimated=True, seconds=time.time() - started.at
                )
                self._finish_request(RequestFinished(started.id, "cancelled", metrics, purpose=ROUTER_PURPOSE))
            self.is_done = True

    def _send_request(self, request: ModelRequest) -> None:
        try:
            self._router.client.send_request(request, self._handle_event, self._cancel_token)
        except Exception as error:  # after any error, the turn continues without routed skills
            self._handle_event(error)

    def _handle_event(self, event: Event | Exception) -> None:
        with self._lock:
            match event:
                case _ if self.is_done:
                    pass
                case RequestStarted():
                    self._pending_request = event
                    self._emit(event)
                case RequestFinished():
                    self._finish_request(event)
                case Retrying():
                    self._cancel_token.cancel()  # do not compete with the turn's requests on a failing provider
                case Notice(level="warning"):
                    self._emit(event)
                case Exception():
                    self.result = replace(self.result, reason=self.result.reason or _format_failure(event))
                    self.is_done = True

    def _finish_request(self, finished: RequestFinished) -> None:
        """Emit `finished` with a summary of the selection instead of the raw reply.

        An error does not set `is_done`, because the client may retry with different parameters.
        """
        self._pending_request = None
        if finished.stop == "error":
            self.result = replace(self.result, reason=_format_failure(finished.error))
            self._emit(replace(finished, message=None))
            return
        if finished.message and finished.stop != "cancelled":
            names, reason = _parse_selection(finished.message.text, self._candidates)
            self.result = replace(self.result, names=names[: self._router.max_skills], reason=reason)
        self._emit(replace(finished, message=AssistantMessage((TextPart(self.result.summary),))))
        self.is_done = True


def _format_failure(cause: object) -> str:
    return sanitize_text(f"The router failed: {cause}")


def _parse_selection(answer: str, candidates: Sequence[Skill]) -> tuple[tuple[str, ...], str]:
    """Return the names of the `candidates` that `answer` selects, and its reason.

    Names in prose are ignored, because the prose may say that they do not apply.
    """
    names_by_command = {skill.command_name: skill.name for skill in candidates}
    answer = answer[-_MAX_ANSWER_CHARS:]
    for value in _extract_json_values(answer):
        selection, reason = (value.get("skills"), value.get("reason", "")) if isinstance(value, dict) else (value, "")
        if isinstance(selection, list | str):
            normalized_names = map(normalize_name, [selection] if isinstance(selection, str) else map(str, selection))
            names = dict.fromkeys(names_by_command[name] for name in normalized_names if name in names_by_command)
            return tuple(names), replace_lone_surrogates(truncate_line(str(reason or ""), 200))
    plain_names = dict.fromkeys(normalize_name(name.strip("`'\". ")) for name in re.split(r"[,\n]", answer.strip()))
    if plain_names.keys() <= names_by_command.keys():
        return tuple(names_by_command[name] for name in plain_names), ""
    return (), "The router's answer was not a list of skills."


def _extract_json_values(text: str) -> Iterator[Any]:
    """Yield the JSON objects and then the arrays in `text`, which may surround them with fences or prose."""
    for opening in [*re.finditer(r"\{", text), *re.finditer(r'\[(?=\s*["\]])', text)]:
        with suppress(ValueError, RecursionError):
            yield json.JSONDecoder().raw_decode(text, opening.start())[0]
