import subprocess
import sys

import pytest

import beatnull


@pytest.mark.parametrize(
    ("module", "excluded"),
    [
        ("beatnull", "numpy"),
        ("beatnull.estimators.importance", "sklearn"),
        ("beatnull.estimators.linear", "sklearn"),
        ("beatnull.estimators.svm", "sklearn"),
    ],
)
def test_import_does_not_load_slow_library(module, excluded):
    code = f"import sys, {module}; print({excluded!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("name", beatnull.__all__)
def test_lazy_export_resolves(name):
    assert getattr(beatnull, name).__name__ == name
