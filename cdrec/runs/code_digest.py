"""The digest of a recipe's code, by which a changed recipe is told from the one that made a run."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from itertools import accumulate
from pathlib import Path

from cdrec.storage import digest, file_digest

_INSTALLED = [Path(sysconfig.get_path(place)) for place in ("stdlib", "purelib", "platlib")]


def code_digest(recipe: Path) -> str:
    """A digest of the recipe's file, and of the user's own modules that it imports, directly or not."""
    own = {recipe: file_digest(recipe)}
    waiting: list[tuple[Path, str | None]] = [(recipe, None)]
    while waiting:
        for name in _imported_names(*waiting.pop()):
            if (spec := _own_module(name)) and (file := Path(str(spec.origin))) not in own:
                own[file] = file_digest(file)
                waiting.append((file, spec.parent))
    return own[recipe] if len(own) == 1 else digest(sorted(own.values()), 64)


def _imported_names(file: Path, package: str | None) -> Iterator[str]:
    """The names in a file's imports that may be modules, with the packages on the way."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            yield from accumulate(name.split("."), "{}.{}".format)


def _own_module(name: str) -> ModuleSpec | None:
    """The module of this name, if it is a Python file of the user's: not cdrec's, and not installed."""
    spec = None if name.partition(".")[0] == "cdrec" else _find_module(name)
    file = Path(spec.origin or "") if spec else Path()
    is_installed = "site-packages" in file.parts or any(map(file.is_relative_to, _INSTALLED))
    return spec if file.suffix == ".py" and not is_installed else None


def _find_module(name: str) -> ModuleSpec | None:
    """As `importlib.util.find_spec`, but without importing the packages on the way."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if not (parent := name.rpartition(".")[0]):
        return importlib.util.find_spec(name)
    package = _find_module(parent)
    if package is None or not package.submodule_search_locations:
        return None
    try:
        return PathFinder.find_spec(name, list(package.submodule_search_locations))
    except KeyError:  # a namespace package, whose parent is not imported
        return None
