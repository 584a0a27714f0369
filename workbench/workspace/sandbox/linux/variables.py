"""The environment variables that a sandboxed command needs in addition to its own."""

import re
from collections.abc import Mapping
from pathlib import Path

# The user's proxy URL may hold a password, and a relocated cache would be read-only.
_DROPPED_NAME = re.compile(
    r".+_proxy|xdg_cache_home|(pip|uv)_cache_dir|ccache_dir|gocache|npm_config_cache", re.IGNORECASE
)


def build_environment(environment: Mapping[str, str], home: Path, git_settings: Mapping[str, str]) -> dict[str, str]:
    variables = {name: value for name, value in environment.items() if not _DROPPED_NAME.fullmatch(name)}
    variables |= dict.fromkeys(["TMPDIR", "TMP", "TEMP"], "/tmp")
    variables |= {"HOME": str(home), "npm_config_update_notifier": "false"}
    # A trial's overlay is a file system of its own, and the repository's root can lie above it.
    variables["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
    for index, (key, value) in enumerate(git_settings.items(), start=int(variables.get("GIT_CONFIG_COUNT") or 0)):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        variables["GIT_CONFIG_COUNT"] = str(index + 1)
    return variables
