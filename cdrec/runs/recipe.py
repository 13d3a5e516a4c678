"""Find and load recipes. A recipe is a Python file with a `Settings` dataclass and a `train` function."""

import ast
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from cdrec.errors import CdrecError
from cdrec.storage import WEIGHTS, digest, file_digest, reading
from cdrec.training.search import Space
from cdrec.training.settings import TrainingSettings

if TYPE_CHECKING:
    from cdrec.models.base import Model
    from cdrec.training.trainer import Trainer


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("cdrec.recipes"))).glob("[a-z]*.py"))}


def summary_line(path: Path) -> str:
    """Read without importing, so that listing recipes does not load torch."""
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def _code_digest(recipe: ModuleType) -> str:
    installed = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    own, waiting = {recipe: file_digest(Path(str(recipe.__file__)))}, [recipe]
    while waiting:
        for module in map(inspect.getmodule, list(vars(waiting.pop()).values())):
            file = Path(getattr(module, "__file__", None) or "")
            if module is None or module in own or module.__name__.partition(".")[0] == "cdrec" or not file.is_file():
                continue
            if "site-packages" not in file.parts and not any(map(file.is_relative_to, installed)):
                own[module] = file_digest(file)
                waiting.append(module)
    return own[recipe] if len(own) == 1 else digest(sorted(own.values()), 64)


@dataclass(frozen=True)
class Recipe:
    path: Path
    description: str
    settings: type[TrainingSettings]
    train: Callable[[Trainer, Any], Model]
    search: Space
    sha256: str  # of the file, and of the user's own modules that it imports

    @property
    def name(self) -> str:
        return self.path.stem

    def identity(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """What decides a run, beside its data and seed: the recipe, every setting, and a reused encoder's content."""
        identity = asdict(self.settings(**chosen)) | {"recipe": self.sha256}
        if run := identity.get("pretrained"):
            with reading(Path(run) / WEIGHTS) as file:
                identity["pretrained"] = file_digest(file)
        return identity

    @property
    def is_shipped(self) -> bool:
        shipped = shipped_recipes().get(self.name)
        return shipped is not None and file_digest(shipped) == self.sha256

    @classmethod
    def from_module(cls, module: ModuleType) -> Recipe:
        path, settings = Path(str(module.__file__)), getattr(module, "Settings", None)
        if not (isinstance(settings, type) and issubclass(settings, TrainingSettings) and hasattr(module, "train")):
            raise CdrecError(f"{path} is not a recipe: it needs `class Settings(TrainingSettings)` and `def train`.")
        if inspect.get_annotations(settings) and "__dataclass_fields__" not in vars(settings):
            raise CdrecError(
                f"{path}: put `@dataclass(frozen=True)` above `class Settings`, or its fields are ignored."
            )
        return cls(
            path, module.__doc__ or "", settings, module.train, getattr(module, "SEARCH", {}), _code_digest(module)
        )

    @classmethod
    def load(cls, name_or_path: str) -> Recipe:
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
