"""Can gene expression predict this outcome, beyond chance?"""

import os

import lazy_loader

# Both libraries report their use by default, and read these when they are imported.
os.environ.setdefault("KEDRO_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
# threadpoolctl cannot limit Apple's BLAS, whose threads would change the last digits of results.
os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")

__version__ = "0.4.0"
# The public names are listed in __init__.pyi and imported on first use, to keep start-up fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
