import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]


def normalize_name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-").replace(".", "-")


def iter_imported_packages():
    for file in (ROOT / "workbench").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_imported_packages_match_declared_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    declared = set(map(normalize_name, [*project["dependencies"], *extras]))
    packages = set(iter_imported_packages()) - {"workbench", *sys.stdlib_module_names}
    installed = packages_distributions()
    sources = {package: set(map(normalize_name, installed[package])) for package in packages}
    assert [package for package, names in sources.items() if not names & declared] == []
    assert declared - set().union(*sources.values()) == set()
