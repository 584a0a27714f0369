"""Ranks skills locally: by shared terms for a request, and by fuzzy matching for a search query."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

lazy from rapidfuzz import fuzz
lazy from rapidfuzz.distance import LCSseq

from workbench.skills.skill import Skill, normalize_name
from workbench.skills.tokenizer import extract_terms, get_common_terms

MAX_RANKED_SKILLS = 12

_REQUEST_EDGE_CHARS = 1000  # the instruction is usually before or after any pasted text
_MAX_PROFILE_CHARS = 2000
_COMMON_TERM_WEIGHT = 0.2
_BIGRAM_WEIGHT = 0.6
_MIN_SCORE = 1.0
_CLEAR_MATCH_SCORE = 3.0
_MAX_QUERY_CHARS = 100
_MIN_SIMILARITY = 75


def rank_skills(request: str, skills: Iterable[Skill], limit: int = MAX_RANKED_SKILLS) -> list[Skill]:
    """Return up to `limit` of the `skills` that match `request`, best first.

    A match needs at least one distinctive term, or a phrase of common terms.
    """
    return [skill for _, skill in _score_skills(request, skills)][:limit]


def find_clear_match(request: str, skills: Sequence[Skill]) -> Skill | None:
    """Return the best of the `skills` for `request` if it shares several distinctive terms with it, or is named."""
    for score, skill in _score_skills(request, skills)[:1]:
        name_terms = set(extract_terms(skill.name))
        is_named = bool(name_terms) and name_terms <= set(extract_terms(truncate_request(request)))
        return skill if is_named or score >= _CLEAR_MATCH_SCORE else None
    return None


def _score_skills(request: str, skills: Iterable[Skill]) -> list[tuple[float, Skill]]:
    """Return the `skills` that match `request`, best first, with scores relative to the minimum for a match."""
    words = extract_terms(truncate_request(request))
    if not words:
        return []
    request_terms = {*words, *_build_bigrams(words)}
    matches = [
        (skill, shared)
        for skill in skills
        if (shared := request_terms & _build_term_set(skill.name, _join_descriptions(skill)))
    ]
    term_frequency = Counter(term for _, shared in matches for term in shared)
    scored = [(_score_skill(skill, shared, term_frequency), skill) for skill, shared in matches]
    min_score = _MIN_SCORE * max(1, math.log(len(set(words)), 12))  # a long text shares some word with anything
    ranked = sorted(scored, key=lambda pair: -pair[0])
    return [(score / min_score, skill) for score, skill in ranked if score >= min_score]


def index_skills(skills: Iterable[Skill]) -> None:
    """Precompute the term sets of `skills`, so that the first `rank_skills` call is fast."""
    for skill in skills:
        _build_term_set(skill.name, _join_descriptions(skill))


def truncate_request(request: str) -> str:
    if len(request) <= 2 * _REQUEST_EDGE_CHARS:
        return request
    return f"{request[:_REQUEST_EDGE_CHARS]}\n…\n{request[-_REQUEST_EDGE_CHARS:]}"


def _score_skill(skill: Skill, shared_terms: set[str], term_frequency: Counter[str]) -> float:
    """Sum the weights of `shared_terms` for `skill`, with a small bonus for terms that few skills have."""
    name_terms = _build_term_set(skill.name, "")
    return sum(
        _get_term_weight(term, in_name=term in name_terms) * (1 + 0.2 / term_frequency[term]) for term in shared_terms
    )


def _get_term_weight(term: str, in_name: bool) -> float:
    if term in get_common_terms():
        return _COMMON_TERM_WEIGHT
    return (_BIGRAM_WEIGHT if " " in term else _MIN_SCORE) * (2 if in_name else 1)


def _join_descriptions(skill: Skill) -> str:
    return "\n".join((skill.description, skill.when_to_use, *skill.capabilities, *skill.examples))


@cache
def _build_term_set(name: str, description: str) -> frozenset[str]:
    words = extract_terms(f"{name}\n{description[:_MAX_PROFILE_CHARS]}")
    return frozenset((*words, *_build_bigrams(words)))


def _build_bigrams(words: list[str]) -> list[str]:
    return [f"{first} {second}" for first, second in pairwise(words)]


def filter_skills(text: str, skills: Sequence[Skill]) -> list[Skill]:
    """Return the `skills` whose name or description fuzzily matches the search query `text`, best first."""
    text = text[:_MAX_QUERY_CHARS]
    query, words = normalize_name(text), text.casefold().split()
    scored = [(score, skill) for skill in skills if (score := _score_match(query, words, skill))]
    return [skill for _, skill in sorted(scored, key=lambda pair: -pair[0])]


def _score_match(query: str, words: Sequence[str], skill: Skill) -> float:
    name = skill.command_name
    if query in name:
        return 500 + 50 * name.startswith(query) + len(query) / len(name)
    searchable_text = f"{name} {skill.description}".casefold()
    if all(word in searchable_text for word in words):
        return 300 + sum(word in name for word in words)
    if name[0] == query[0] and LCSseq.similarity(query, name) == len(query):  # an abbreviation, such as `cdrev`
        return 200 + len(query) / len(name)
    compare = fuzz.partial_ratio if 4 < len(query) < len(name) else fuzz.ratio
    return compare(query, name, score_cutoff=_MIN_SIMILARITY)
