"""Makes every top-level import in selected packages lazy, so that the application loads only the modules it uses.

`sys.set_lazy_imports("all")` would also affect libraries that depend on eager imports, such as httpcore. The library
does not install this hook, because the importing program owns `sys.meta_path`.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# No module with one of these prefixes imports another for its side effects.
_LAZY_MODULE_PREFIXES = (
    "workbench.",
    *("textual.", "rich.", "markdown_it."),
    *("httpx.", "httpcore.", "certifi.", "http.", "urllib.request", "email."),
    *("msgspec", "logging"),
)


def enable_lazy_imports() -> None:
    """Make the imports lazy in each module that is loaded from now on and matches `_LAZY_MODULE_PREFIXES`."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _LazyImportFinder())


class _AllModuleNames:
    def __contains__(self, name: object) -> bool:
        return True


class _LazyImportLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__lazy_modules__"] = _AllModuleNames()  # see PEP 810
        super().exec_module(module)


class _LazyImportFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(_LAZY_MODULE_PREFIXES):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _LazyImportLoader(name, spec.loader.path)
        return spec
