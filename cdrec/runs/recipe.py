"""Find and load recipes. A recipe is a Python file with a `Settings` dataclass and a `train` function."""

import ast
import importlib.util
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from importlib.machinery import ModuleSpec
from importlib.resources import files
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, get_type_hints

from cdrec.errors import CdrecError
from cdrec.storage import WEIGHTS, digest, file_digest, reading
from cdrec.training.search import Space
from cdrec.training.settings import Role, TrainingSettings

if TYPE_CHECKING:
    from cdrec.models.base import Model
    from cdrec.training.trainer import Trainer


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("cdrec.recipes"))).glob("[a-z]*.py"))}


def _code_digest(recipe: Path) -> str:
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
    """All that may be a module: the packages on the way, and the names after `from ... import` too."""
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
    """None for cdrec, for what is installed, and for a name that is no module. Nothing is imported to find out."""
    if name.partition(".")[0] == "cdrec":
        return None
    parent = name.rpartition(".")[0]
    if name in sys.modules:
        spec = sys.modules[name].__spec__
    elif parent and not hasattr(sys.modules.get(parent), "__path__"):
        return None
    else:
        spec = importlib.util.find_spec(name)
    file = Path(spec.origin or "") if spec else Path()
    installed = [Path(sysconfig.get_path(place)) for place in ("stdlib", "purelib", "platlib")]
    is_installed = "site-packages" in file.parts or any(map(file.is_relative_to, installed))
    return spec if file.suffix == ".py" and not is_installed else None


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
        return cls(
            path, module.__doc__ or "", settings, module.train, getattr(module, "SEARCH", {}), _code_digest(path)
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
