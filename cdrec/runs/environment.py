"""The software that a result depends on."""

import platform
from importlib.metadata import version

from cdrec import __version__

_PACKAGES = ("torch", "dgl", "numpy", "scipy", "pandas", "pyarrow", "statsmodels")


def versions() -> dict[str, str]:
    return {"cdrec": __version__, "python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
