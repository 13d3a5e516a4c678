"""Cross-domain recommendation on DGL. The Python API is loaded on first use, so that importing this is quick."""

from typing import TYPE_CHECKING

from cdrec.errors import CdrecError

if TYPE_CHECKING:
    from cdrec.api import Advice, Data, Run, Tuning, advise, compare, load, prepare, train, tune

__version__ = "0.2.0"
__all__ = ["Advice", "CdrecError", "Data", "Run", "Tuning", "advise", "compare", "load", "prepare", "train", "tune"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'cdrec' has no attribute {name!r}")
    from cdrec import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
