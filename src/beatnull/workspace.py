"""Kedro workspaces outside the repository. They hold only what their users change."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from beatnull.config import SHIPPED, escape_interpolations
from beatnull.execution.files import write_text
from beatnull.execution.interrupts import InterruptGuard
from beatnull.execution.publishing import MANIFEST, lock_workspace
from beatnull.migrations import migrate_workspace
from beatnull.tracking.recorder import Recorder

_PYPROJECT = """\
[tool.kedro]
package_name = "beatnull"
project_name = "beatnull"
kedro_init_version = "{kedro_version}"
source_dir = "."
"""
_README = """\
Put what you want to change in local/catalog.yml and local/parameters.yml.
All else comes from the installed beatnull, so an upgrade reaches this workspace too.
"""


def create_workspace(directory: Path) -> None:
    """Create the missing files of a workspace. Existing files are not overwritten."""
    texts = {
        "pyproject.toml": _PYPROJECT.format(kedro_version=version("kedro")),
        ".telemetry": "consent: false\n",
        "conf/README.md": _README,
        "conf/local/.gitkeep": "",
        "conf/logging.yml": (SHIPPED / "conf/logging.yml").read_text("utf-8"),
    }
    _write_files(
        {directory / name: text for name, text in texts.items() if not (directory / name).exists()}
    )
    migrate_workspace(directory / "conf")


def run_in_workspace(
    directory: Path, command: str, catalog: Mapping[str, Any], parameters: Mapping[str, Any]
) -> Any:
    """Write a Kedro environment named after the command, run that pipeline and return its catalog.

    ``kedro run --env COMMAND --pipeline COMMAND`` in ``directory`` then repeats the run.
    """
    directory = directory.resolve()
    create_workspace(directory)
    settings = {"catalog": catalog, "parameters": parameters, "globals": {"results": "."}}
    texts = {
        directory / "conf" / command / f"{name}.yml": OmegaConf.to_yaml(
            escape_interpolations(contents)
        )
        for name, contents in settings.items()
    }
    # MLflow takes seconds to start, so it does that while the pipelines are imported.
    with lock_workspace(directory), Recorder(directory) as recorder:
        with InterruptGuard():
            from beatnull.session import run_pipeline  # isort: skip  # it must import Kedro first
            from beatnull.hooks import RunHooks

        previous_texts = {path: path.read_text("utf-8") for path in texts if path.exists()}
        publication_time = _get_modification_time(directory / MANIFEST)
        try:
            _write_files(texts)
            return run_pipeline(command, directory, env=command, hooks=RunHooks(recorder))
        except BaseException:
            if _get_modification_time(directory / MANIFEST) == publication_time:
                _write_files(previous_texts)  # restore the settings of the results that remain
            raise


def _get_modification_time(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _write_files(texts: Mapping[Path, str]) -> None:
    for path, text in texts.items():
        write_text(path, text)
