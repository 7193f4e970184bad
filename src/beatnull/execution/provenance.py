"""The versions that produced a result."""

import platform
from importlib.metadata import version

_PACKAGES = ("beatnull", "numpy", "scipy", "numba", "pandas", "scikit-learn", "kedro")


def get_versions() -> dict[str, str]:
    """Return the versions of Python, beatnull and the libraries that compute for it."""
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
