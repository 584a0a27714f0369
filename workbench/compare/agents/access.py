"""Decides which secret variables an agent gets, and which hosts it may connect to.

Only the user's own environment and settings count, so that no file in a project can add a host.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import urlsplit

from workbench.compare.agents.builtin import LOGIN_HOSTS
from workbench.config.schema import AgentSettings
from workbench.core.messages import Json
from workbench.providers.vendors import get_vendors_by_alias
from workbench.workspace.sandbox.proxy.destination import Destination

_DEFAULT_PORTS = {"http": 80, "https": 443}
_VARIABLE_NAME = re.compile(r"\b[A-Z][A-Z0-9_]*\b")


class AgentAccess(NamedTuple):
    variables: Mapping[str, str]  # added to the environment of a sandboxed command, which has no secrets
    host_patterns: Sequence[str]  # each is HOST or HOST:PORT, and may contain `*`
    endpoints: Sequence[Destination]  # the servers that the user has pointed the agent at

    def allows_host(self, host: str, port: int) -> bool:
        patterns = (pattern if ":" in pattern else f"{pattern}:443" for pattern in self.host_patterns)
        return Destination(host, port) in self.endpoints or any(
            fnmatchcase(f"{host}:{port}", pattern.lower()) for pattern in patterns
        )


def compute_access(definition: AgentSettings, documents: Mapping[str, Json], model: str) -> AgentAccess:
    """Return the access of the agent with `definition`, its settings `documents` and `model`, which may be empty."""
    settings_strings = list(_iter_strings(documents))
    vendor_hosts, vendor_variables = _find_provider_access(definition, documents.values(), model)
    # Settings name the variable that holds a key or a URL in several syntaxes: NAME, $NAME and {env:NAME}.
    referenced_names = {name for text in settings_strings for name in _VARIABLE_NAME.findall(text)}
    patterns = [*definition.pass_env, *vendor_variables, *referenced_names]
    variables = {
        name: value for name, value in os.environ.items() if any(fnmatchcase(name, pattern) for pattern in patterns)
    } | definition.env
    arguments = (argument.partition("=")[2] if argument.startswith("-") else argument for argument in definition.args)
    endpoints = set(_parse_endpoints([*settings_strings, *variables.values(), *arguments]))
    return AgentAccess(variables, [*definition.hosts, *vendor_hosts], sorted(endpoints))


def _find_provider_access(
    definition: AgentSettings, documents: Iterable[Json], model: str
) -> tuple[list[str], Sequence[str]]:
    """Return the hosts and variables of the provider that an agent for many vendors will use.

    If neither `model` nor its settings name one, it chooses from its login, which omd-tui does not read. It then gets
    the hosts of every provider, and no key.
    """
    if not (key := definition.provider_setting):
        return [], ()
    configured = [document[key] for document in documents if isinstance(document.get(key), str)]
    provider = (model if "/" in model else "".join(configured[-1:])).partition("/")[0]
    vendors = get_vendors_by_alias()
    names = [provider] if provider else [*vendors, *LOGIN_HOSTS]
    urls = [vendors[name].base_url for name in names if name in vendors and not vendors[name].local]
    hosts = [*map(str, _parse_endpoints(urls)), *(host for name in names for host in LOGIN_HOSTS.get(name, ()))]
    if vendor := vendors.get(provider):
        return hosts, [*vendor.key_variables, *vendor.url_variables]
    return hosts, [f"{provider.upper().replace('-', '_')}_API_KEY"] if provider else []


def _iter_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(item)


def _parse_endpoints(texts: Iterable[str]) -> Iterator[Destination]:
    """Yield the host and port of each of `texts` that is an HTTP URL."""
    for text in texts:
        with suppress(ValueError):
            url = urlsplit(text.strip())
            if url.hostname and url.scheme in _DEFAULT_PORTS:
                yield Destination.parse(url.hostname, url.port or _DEFAULT_PORTS[url.scheme])
