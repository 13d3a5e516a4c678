"""Find and load recipes. A recipe is a Python file with a `Settings` dataclass and a `train` function."""

import ast
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from cdrec.errors import CdrecError
from cdrec.training.settings import TrainingSettings

if TYPE_CHECKING:
    from cdrec.models.base import Model
    from cdrec.training.trainer import Trainer


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("cdrec.recipes"))).glob("[a-z]*.py"))}


def summary_line(path: Path) -> str:
    """Read without importing, so that listing recipes does not load torch."""
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


@dataclass(frozen=True)
class Recipe:
    path: Path
    description: str
    settings: type[TrainingSettings]
    train: Callable[["Trainer", Any], "Model"]

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def is_shipped(self) -> bool:
        shipped = shipped_recipes().get(self.name)
        return shipped is not None and shipped.read_bytes() == self.path.read_bytes()

    @classmethod
    def from_module(cls, module: ModuleType) -> "Recipe":
        path, settings = Path(str(module.__file__)), getattr(module, "Settings", None)
        if not (isinstance(settings, type) and issubclass(settings, TrainingSettings) and hasattr(module, "train")):
            raise CdrecError(f"{path} is not a recipe: it needs `class Settings(TrainingSettings)` and `def train`.")
        return cls(path, module.__doc__ or "", settings, module.train)

    @classmethod
    def load(cls, name_or_path: str) -> "Recipe":
        shipped = shipped_recipes()
        path = shipped.get(name_or_path.lower(), Path(name_or_path))
        spec = importlib.util.spec_from_file_location(f"cdrec_recipe_{path.stem}", path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise CdrecError(
                f"Unknown model {name_or_path!r}. Choose {', '.join(shipped)}, or give a recipe's .py file."
            )
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return cls.from_module(module)
