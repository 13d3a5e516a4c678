"""Find and load recipes. A recipe is a Python file with a `Settings` dataclass and a `train` function."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, get_type_hints

from cdrec.errors import CdrecError
from cdrec.runs.code_digest import code_digest
from cdrec.storage import WEIGHTS, file_digest, reading
from cdrec.training.search import Space
from cdrec.training.settings import Role, TrainingSettings

if TYPE_CHECKING:
    from cdrec.models.base import Model
    from cdrec.models.renumbered import Renumbered
    from cdrec.training.trainer import Trainer


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("cdrec.recipes"))).glob("[a-z]*.py"))}


@dataclass(frozen=True)
class Recipe:
    path: Path
    description: str
    settings: type[TrainingSettings]
    train: Callable[[Trainer, Any], Model]
    search: Space
    sha256: str  # of the file, and of the user's own modules that it imports
    update: Callable[[Trainer, Any, Renumbered], Model] | None = None  # takes in new rows, for `cdrec update`
    unnamed: Mapping[str, Any] = field(default_factory=dict)  # settings that its identity omits at these values

    @property
    def name(self) -> str:
        return self.path.stem

    def identity(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """What decides a run, beside its data and seed: the recipe, every setting, and a reused encoder's content."""
        identity = asdict(self.settings(**chosen)) | {"recipe": self.sha256}
        identity = {name: value for name, value in identity.items() if (name, value) not in self.unnamed.items()}
        for name in filter(identity.get, self.settings.names_of(Role.STORED_RUN)):
            with reading(Path(identity[name]) / WEIGHTS) as file:
                identity[name] = file_digest(file)
        return identity

    @property
    def model_class(self) -> type[Model]:
        """The class that a shipped recipe's `train` returns, which declares what it can do."""
        return get_type_hints(self.train)["return"]

    @property
    def is_shipped(self) -> bool:
        shipped = shipped_recipes().get(self.name)
        return shipped is not None and file_digest(shipped) == self.sha256

    @classmethod
    def from_module(cls, module: ModuleType) -> Recipe:
        path = Path(str(module.__file__))
        settings = getattr(module, "Settings", None)
        if not (isinstance(settings, type) and issubclass(settings, TrainingSettings) and hasattr(module, "train")):
            raise CdrecError(f"{path} is not a recipe: it needs `class Settings(TrainingSettings)` and `def train`.")
        if inspect.get_annotations(settings) and "__dataclass_fields__" not in vars(settings):
            raise CdrecError(
                f"{path}: put `@dataclass(frozen=True)` above `class Settings`, or its fields are ignored."
            )
        search = getattr(module, "SEARCH", {})
        update = getattr(module, "update", None)
        return cls(path, module.__doc__ or "", settings, module.train, search, code_digest(path), update)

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
        try:
            spec.loader.exec_module(module)
        except CdrecError:
            raise
        except Exception as error:  # the user's own code
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.origin
            ]
            place = f", at line {lines[-1]}" if lines else ""
            raise CdrecError(f"{path} does not load{place}: {type(error).__name__}: {error}") from error
        return cls.from_module(module)


def recipes_that(can: Callable[[type[Model]], bool]) -> str:
    """The names of the shipped recipes whose models declare something, for a message."""
    return ", ".join(name for name in shipped_recipes() if can(Recipe.load(name).model_class))
