"""Parts that are found by name, each in a module of its own: splits, signals and recipes."""

import ast
import importlib
from pathlib import Path

from cdrec.errors import CdrecError


def class_in[Base](package: str, name: str, base: type[Base]) -> type[Base]:
    """The one subclass of `base` that the module of this name defines. A dash stands for an underscore."""
    module = importlib.import_module(f"{package}.{name.replace('-', '_')}")
    own = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]
    found = [each for each in own if issubclass(each, base)]
    if len(found) != 1:
        raise CdrecError(f"{module.__file__} must define one subclass of {base.__name__}, and has {len(found)}.")
    return found[0]


def summary_line(path: Path) -> str:
    """The first line of a module's docstring. It is read without importing, so that help is quick."""
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]
