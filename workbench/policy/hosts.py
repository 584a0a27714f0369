"""Parses and formats hosts, and finds the rule that covers one."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from workbench.policy.rules import (
    PermissionRule,
)


def format_host(host: str, port: int | None = None) -> str:
    """Return `host` and `port` as they are written in a rule."""
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def _select_rules(rules: Iterable[PermissionRule], *names: str) -> list[PermissionRule]:
    """Return the `rules` that have one of `names` or, if they have no pattern, that match one."""
    return [rule for rule in rules if rule.tool in names or any(map(rule.matches_tool, names))]


def find_host_rule(rules: Iterable[PermissionRule], host: str, port: int, *names: str) -> PermissionRule | None:
    """Return the first of `rules` with one of `names` that covers `host` and `port`."""
    return next(
        (rule for rule in _select_rules(rules, *names) if not rule.pattern or rule.matches_host(host, port)), None
    )


def parse_host_and_port(url: str) -> tuple[str, int, str] | None:
    """Return the host and port of `url` and their form in a rule, or None if `url` is invalid."""
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode().rstrip("."), parts.port
    except ValueError:
        return None
    if not re.fullmatch(r"[\w.:-]+", host) or "\\" in parts.netloc:
        return None
    return host, port or (443 if parts.scheme == "https" else 80), format_host(host, port)
