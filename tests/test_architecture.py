"""The source has no import cycle, and docs/architecture.md names only things that exist."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()


def test_no_modules_import_each_other_in_a_cycle():
    graph = grimp.build_graph("workbench", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)  # a cycle raises CycleError


def test_architecture_page_references_existing_paths():
    paths = re.findall(r"`(\w+/[\w./]*)`", PAGE)
    assert paths
    assert [path for path in paths if not ((ROOT / "workbench" / path).exists() or (ROOT / path).exists())] == []


def test_architecture_page_references_existing_functions():
    locations = re.findall(r"`(?:\w+\.)?(\w+)` in `([\w/]+\.py)`", PAGE)
    assert locations
    sources = {path: (ROOT / "workbench" / path).read_text() for _, path in locations}
    assert [(name, path) for name, path in locations if f"def {name}(" not in sources[path]] == []
