"""Decides which paths a command cannot read (masks) and which it cannot change (pins)."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from workbench.workspace.sandbox.linux.config import SandboxConfig, remove_nested_paths
from workbench.workspace.sandbox.linux.git_protection import list_git_pins, pin_with_target
from workbench.workspace.sandbox.linux.git_repository import GitRepository
from workbench.workspace.sandbox.linux.launcher.protocol import Guard, Mask, Pin
from workbench.workspace.sandbox.linux.path_index import GuardedPaths
from workbench.workspace.sandbox.linux.registry_credentials import REGISTRY_SETTINGS_PATHS, redact_registry_credentials
from workbench.workspace.sandbox.linux.tracked_masks import TrackedMasks
from workbench.workspace.sandbox.spec import SYSTEM_SECRET_PATHS


class GuardPlanner:
    def __init__(self, config: SandboxConfig, repository: GitRepository | None, tracked_masks: TrackedMasks) -> None:
        self._tracked_masks = tracked_masks
        self._config = config
        self._repository = repository
        self._workspace_prefixes = tuple(f"{directory}/" for directory in config.writable_directories)
        self._registry_settings_paths = {str(config.home / name) for name in REGISTRY_SETTINGS_PATHS}
        self._configured_paths = {*map(str, config.hidden_paths), *SYSTEM_SECRET_PATHS, *self._registry_settings_paths}

    def plan_guards(self, paths: GuardedPaths, is_live: bool) -> list[Guard]:
        """A trial needs no pins, since its writes are reviewed."""
        pins = self._plan_pins(paths) if is_live else []
        return [*pins, *self._plan_masks(paths.hidden, is_live)]

    def plan_initial_guards(self, paths: GuardedPaths, is_live: bool) -> list[Guard]:
        """Return the guards for `paths`, and for the paths that the configuration adds to them."""
        external_paths = (*self._configured_paths, *map(str, self._config.list_external_secrets()))
        protected = set(paths.protected)
        if is_live:
            repository_roots = [Path(path).parent for path in protected if path.endswith("/.git")]
            protected.update(map(str, self._config.list_protected_targets(repository_roots)))
        hidden = paths.hidden.union(filter(os.path.exists, external_paths))
        return self.plan_guards(GuardedPaths(hidden, frozenset(protected)), is_live)

    def list_common_directories(self, paths: GuardedPaths) -> list[Path]:
        """Return the git directories that a live command can write to."""
        return [Path(path) for path in paths.protected if self._is_common_directory(path)]

    def _plan_masks(self, paths: Iterable[str], is_live: bool) -> list[Mask]:
        masks: dict[str, Mask] = {}
        for path in paths:
            is_configured = path in self._configured_paths
            target = os.path.realpath(path) if is_configured or os.path.islink(path) else path
            if any(prefix.startswith(f"{target}/") for prefix in self._workspace_prefixes):
                continue  # the mount plan empties it, since a mask would cover the workspace
            if target != path and not is_configured and os.path.isdir(target):
                continue  # a symlink that is only named like a secret, such as `.env` for a virtualenv
            content = None
            is_registry_settings = path.endswith("/.npmrc") or path in self._registry_settings_paths
            if is_registry_settings and (is_configured or target == path) and os.path.isfile(target):
                with suppress(OSError):
                    original = Path(target).read_bytes()
                    if (content := redact_registry_credentials(original)) == original:
                        continue
            mask = Mask(target, content)
            if content is None and path.startswith(self._workspace_prefixes):
                mask = self._tracked_masks.create_mask(target, is_live)
            masks[target] = masks[path] = mask  # in the home directory, a symlink is mounted as its target
        return [masks[path]._replace(target=self._config.to_mounted_path(path)) for path in remove_nested_paths(masks)]

    def _plan_pins(self, paths: GuardedPaths) -> list[Pin]:
        pins = {pin for path in paths.hidden if not self._is_hidden_by_name(path) for pin in self._pin_ancestors(path)}
        for path in paths.protected:
            if not self._config.is_protected(path.rpartition("/")[2]):
                pins.update(self._pin_ancestors(path))
            if self._is_common_directory(path):
                pins.update(list_git_pins(Path(path), self._config.writable_directories))
            else:
                pins.update(pin_with_target(Path(path)))
        mounted_pins = (pin._replace(target=self._config.to_mounted_path(pin.target)) for pin in pins)
        return sorted(mounted_pins, key=lambda pin: (pin.target.count("/"), pin))

    def _is_common_directory(self, path: str) -> bool:
        if self._repository and path == str(self._repository.common_directory):
            return True
        return path.endswith("/.git") and os.path.isdir(path) and not os.path.islink(path)

    def _is_hidden_by_name(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        return self._config.is_hidden(f"/{name}/-" if os.path.isdir(path) else f"/{name}")

    def _pin_ancestors(self, path: str) -> Iterator[Pin]:
        """Keep `.docker` from being renamed, since `config.json` would no longer be guarded under another name."""
        parent = path.rpartition("/")[0]
        while parent.startswith(self._workspace_prefixes):
            yield Pin(parent, is_read_only=False)
            parent = parent.rpartition("/")[0]
