"""Imports point one way."""

import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOUNDATION = {"__version__", "console", "errors", "folders", "storage"}
ORDER = [
    "data",
    "graph",
    "models",
    "evaluation",
    "stats",
    "report",
    "training",
    "runs",
    "recipes",
    "study",
    "api",
    "cli",
]
# Statistics and reports are a branch of their own, and work from ranks alone.
APART = dict.fromkeys(["stats", "report"], frozenset({"graph", "models"})) | dict.fromkeys(
    ["training", "runs", "recipes"], frozenset({"stats", "report"})
)


def imports(place):
    folder = ROOT / ("recipes" if place == "recipes" else f"cdrec/{place}")
    paths = folder.rglob("*.py") if folder.is_dir() else [folder.with_suffix(".py")]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return names | {
        f"{node.module}.{alias.name}" for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names
    }


@pytest.mark.parametrize("place", ORDER)
def test_a_place_imports_only_earlier_ones(place):
    used = {name.split(".")[1] for name in imports(place) if name.startswith("cdrec.")}
    assert not used & APART.get(place, set())
    assert used and used <= FOUNDATION | set(ORDER[: ORDER.index(place) + 1])


@pytest.mark.parametrize("place", ORDER)
def test_torch_and_dgl_stay_in_their_places(place):
    assert place == "graph" or not any(name.startswith("dgl") or name.endswith("load_dgl") for name in imports(place))
    assert place not in ("data", "stats", "report", "cli") or not any(
        name.startswith("torch") for name in imports(place)
    )


@pytest.mark.parametrize("place", sorted(FOUNDATION - {"__version__"}))
def test_the_foundation_imports_only_itself(place):
    assert {name.split(".")[1] for name in imports(place) if name.startswith("cdrec.")} <= FOUNDATION


def test_every_place_is_in_the_order_and_in_the_wheel():
    packages = {".".join(file.parent.relative_to(ROOT).parts) for file in ROOT.glob("cdrec/**/*.py")}
    assert packages <= set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"])
    places = {file.relative_to(ROOT).parts[1].removesuffix(".py") for file in ROOT.glob("cdrec/**/[a-z]*.py")}
    assert places <= FOUNDATION | set(ORDER)
