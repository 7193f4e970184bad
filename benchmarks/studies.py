"""Run the `screen` or `assess` pipeline as far as its verdicts."""

import sys
import tempfile
from pathlib import Path

from beatnull.execution.progress import console
from beatnull.io.files import read_panel_files
from beatnull.session import run_pipeline

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the module `designs`
console.quiet = True

SMALL_MODELS = {"folds": 3, "repeats": 1}


def compute_verdicts(
    command, expression, response, unit, samples=None, modeling=SMALL_MODELS, **options
):
    """Return the verdicts of the pipeline ``command``. ``options`` are ingestion parameters."""
    files = read_panel_files(unit, expression=expression, response=response, samples=samples)
    settings = {"ingestion": {"controls": False, **options}, "modeling": modeling, "n_jobs": 1}
    inputs = {"panel_files": {"panel": files}}
    with tempfile.TemporaryDirectory() as workspace:
        catalog = run_pipeline(
            command, Path(workspace), settings=settings, inputs=inputs, to_outputs=["verdicts"]
        )
        return catalog.load("verdicts")
