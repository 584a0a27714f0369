"""Installs skills by copying them from a directory or a git repository, without running any of their code."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from workbench.config.plugin import DEFAULT_PATHS, MARKETPLACE_FILES
from workbench.policy.secrets import is_secret
from workbench.skills.catalog import SkillCatalog
from workbench.skills.discovery import MAX_FILES, find_skills, list_bundled_files
from workbench.skills.skill import SKILL_FILE, Skill, SkillDiagnostic, SkillError
from workbench.skills.source import open_source

MAX_PACKAGE_BYTES = 100 * 1024 * 1024


class SkillPackage(Struct, frozen=True):
    """One skill and the files that installing it copies."""

    skill: Skill
    files: dict[str, Path]  # source files, by their relative path in the installed directory
    excluded_files: tuple[str, ...]  # links that lead out of the source, and secret files
    size_bytes: int

    @property
    def directory_name(self) -> str:
        return re.sub(r"\W+", "-", self.skill.command_name).strip("-")


class InstallPlan(Struct, frozen=True):
    packages: list[SkillPackage]
    problems: list[SkillDiagnostic]
    plugin_paths: list[str]  # the source's plugin files and directories, other than skills


@contextmanager
def fetch_source(source: str, base_directory: Path) -> Iterator[InstallPlan]:
    """Yield the install plan for `source`, a git URL or a path relative to `base_directory`.

    The files of a cloned repository exist only until the `with` block ends.
    """
    with open_source(source, base_directory) as tree:
        yield _build_install_plan(*tree)


def resolve_install_paths(packages: Sequence[SkillPackage], destination: Path) -> list[Path]:
    """Return each package's directory under `destination`. Raise `SkillError` if one exists or is too large."""
    targets = [destination / package.directory_name for package in packages]
    for package, target in zip(packages, targets, strict=True):
        if os.path.lexists(target):
            raise SkillError(f"{target} already exists, so nothing was installed. Remove it first to replace it.")
        if package.size_bytes > MAX_PACKAGE_BYTES or len(package.files) > MAX_FILES:
            raise SkillError(f"{package.skill.name} is over {MAX_PACKAGE_BYTES >> 20} MB or {MAX_FILES:,} files.")
    return targets


def install_packages(packages: Sequence[SkillPackage], destination: Path) -> list[Path]:
    """Copy each of `packages` into `destination` atomically, never overwriting, and return their directories."""
    targets = resolve_install_paths(packages, destination)
    try:
        destination.mkdir(parents=True, exist_ok=True)
        for package, target in zip(packages, targets, strict=True):
            _copy_package(package, target)
    except OSError as error:
        raise SkillError(f"Cannot install into {destination}: {error}.") from None
    return targets


def copy_files(files: Mapping[str, Path], directory: Path) -> None:
    """Copy each of `files` to its relative path in `directory`, keeping only the executable bit of its mode."""
    for name, file in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, directory / name)
        (directory / name).chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)


def _copy_package(package: SkillPackage, target: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".installing-", dir=target.parent) as temp_directory:
        staged = Path(temp_directory, target.name)
        copy_files(package.files, staged)
        staged.rename(target)


def _build_install_plan(directory: Path, boundary: Path) -> InstallPlan:
    catalog = SkillCatalog(find_skills(directory, project=boundary))
    skills = catalog.skills.values()
    inside = [skill for skill in skills if skill.directory and skill.path.resolve().is_relative_to(boundary)]
    outside = [SkillDiagnostic(skill.path, 1, "It links out of the source.") for skill in skills if skill not in inside]
    candidates = (*MARKETPLACE_FILES, *(path for key, path in DEFAULT_PATHS.items() if key != "skills"))
    is_one_skill = any(skill.path.parent == directory for skill in inside)
    plugin_paths = [name for name in candidates if not is_one_skill and os.path.exists(directory / name)]
    return InstallPlan([_build_package(skill, boundary) for skill in inside], catalog.problems + outside, plugin_paths)


def _build_package(skill: Skill, boundary: Path) -> SkillPackage:
    bundled_files = {name: skill.path.parent / name for name in list_bundled_files(skill)}
    files = {SKILL_FILE: skill.path} | {
        name: file for name, file in bundled_files.items() if _can_copy_file(file, boundary)
    }
    excluded_files = tuple(name for name in bundled_files if name not in files)
    return SkillPackage(skill, files, excluded_files, sum(file.stat().st_size for file in files.values()))


def _can_copy_file(file: Path, boundary: Path) -> bool:
    """Return whether `file` may be installed. A symlink's target is copied, so it must be within `boundary`."""
    if not os.path.isfile(file):
        return False
    real_path = file.resolve()
    return (
        real_path.is_relative_to(boundary)
        and ".git" not in real_path.relative_to(boundary).parts
        and not is_secret(real_path)
    )
