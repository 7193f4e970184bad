"""Record a run in MLflow from a subprocess, which imports MLflow while the pipeline runs."""

import gc
import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from beatnull.execution.progress import console

STORE = "mlflow.db"
_SERVER_VARIABLES = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")


class Record(NamedTuple):
    """One MLflow run. ``model_file`` names a file in ``models`` to log as the run's model."""

    name: str
    parameters: dict[str, Any]
    metrics: dict[str, float]
    level: str = "model"
    description: str = ""
    model_file: str = ""


class Run(NamedTuple):
    """A study, and a record for each outcome, model and forecast within it."""

    study: Record
    parts: list[Record]


class Recorder(AbstractContextManager["Recorder"]):
    """Opens or creates a workspace's store, and waits for one run. It ends with its parent."""

    def __init__(self, workspace: Path) -> None:
        command = [sys.executable, "-P", "-m", __name__, str(workspace)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=get_local_environment()
        )

    def record_run(self, run: Run, files: Sequence[Path], server: str | None) -> None:
        """Log a run with its files, of which the last is their manifest, and wait for that."""
        if server is None and os.environ.get(_SERVER_VARIABLES[0]):
            console.print(
                "MLFLOW_TRACKING_URI is ignored, since results hold data about your samples. "
                "To send them to a server, add --params tracking_uri=ADDRESS."
            )
        self._process.communicate(json.dumps([run, files, server], default=str).encode())
        if self._process.returncode:
            console.print(
                "The results are saved, but MLflow ended early. Run again to record them."
            )

    def __exit__(self, *error: object) -> None:
        self._process.terminate()
        with suppress(ValueError):  # after a run, the pipe is closed already
            self._process.communicate()


def escape_markdown(text: str) -> str:
    """Escape the Markdown syntax in a user's names, for the description of a run or model."""
    return re.sub(r"([<>\[\]`*_!#\\])", r"\\\1", text)


def get_local_environment() -> dict[str, str]:
    """Return ``os.environ`` without the variables that point MLflow to a server."""
    return {name: value for name, value in os.environ.items() if name not in _SERVER_VARIABLES}


def get_store_uri(workspace: Path) -> str:
    """Return the tracking URI of a workspace."""
    return f"sqlite:///{quote((workspace / STORE).resolve().as_posix(), safe='/: ')}"


if __name__ == "__main__":
    gc.set_threshold(200_000)
    with suppress(KeyboardInterrupt):
        from beatnull.tracking.runs import serve_recorder

        serve_recorder(Path(sys.argv[1]))
    os._exit(0)  # MLflow takes half a second to unload
