"""The entry point of a logged model, beside which a copy of beatnull is stored.

MLflow puts a model's code first on ``sys.path``. The copy goes last, or it would shadow an
installed beatnull, also in the workers of any later study.
"""

import sys
from importlib import import_module
from pathlib import Path

BUNDLE_DIRECTORY = "bundled"


def _load_pyfunc(path: str) -> object:
    sys.path.append(str(Path(__file__).with_name(BUNDLE_DIRECTORY)))
    return import_module("beatnull.tracking.model")._load_pyfunc(path)
