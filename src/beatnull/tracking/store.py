"""The tracking store: a workspace's ``mlflow.db`` with artifacts in ``mlruns``, or a server."""

import logging
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from alembic.script import ScriptDirectory
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store import db_migrations
from sqlalchemy.exc import SQLAlchemyError

from beatnull.errors import InputError
from beatnull.execution.files import get_sqlite_remedy, write_atomically
from beatnull.execution.progress import console
from beatnull.tracking.recorder import STORE, get_store_uri

EXPERIMENT = "beatnull"
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
_RECREATE_REMEDY = "Move it away and run again: a new one is made, and nothing is recomputed."
_ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)

for _name in ("mlflow", "alembic", "urllib3"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


@contextmanager
def translate_store_errors(location: Path | str) -> Iterator[None]:
    """Convert MLflow's errors to an `InputError` that names their root cause."""
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        cause: BaseException = error
        while not isinstance(cause, sqlite3.Error) and (
            inner := cause.__cause__ or cause.__context__
        ):
            cause = inner
        if isinstance(cause, sqlite3.Error):
            remedy = get_sqlite_remedy(cause, _RECREATE_REMEDY)
        elif isinstance(location, Path):
            remedy = "Fix that and run again; nothing is recomputed."
        else:
            remedy = "Check the address and your credentials, and run again; nothing is recomputed."
        raise InputError(
            f"{location}: {str(cause).splitlines()[0].rstrip('.')}. {remedy}"
        ) from error


def open_store(workspace: Path) -> tuple[MlflowClient, str]:
    """Return a client and the experiment's id, creating both on first use."""
    artifacts = (workspace / "mlruns").resolve().as_uri()
    with translate_store_errors(workspace / STORE):
        client = _create_client(workspace)
        experiment, location = _ensure_experiment(client, artifacts)
        if location != artifacts:
            _update_artifact_uris(workspace, location, artifacts)
    return client, experiment


def open_server(address: str) -> tuple[MlflowClient, str]:
    """Return a client and the experiment's id on a server, which locates the artifacts."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # or a typo costs minutes
    client = MlflowClient(address, address)
    return client, _ensure_experiment(client, None)[0]


def _ensure_experiment(client: MlflowClient, artifacts: str | None) -> tuple[str, str]:
    if (experiment := client.get_experiment_by_name(EXPERIMENT)) is None:
        experiment = client.get_experiment(
            client.create_experiment(EXPERIMENT, artifacts, _EXPERIMENT_TAGS)
        )
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id, experiment.artifact_location


def _create_client(workspace: Path) -> MlflowClient:
    store, uri = workspace / STORE, get_store_uri(workspace)
    if not store.exists() or store.stat().st_size == 0:
        with _stage_store(store) as directory:
            MlflowClient(get_store_uri(directory)).search_experiments()
    # MLflow would try a damaged file for minutes, and convert some older ones without a backup.
    with closing(sqlite3.connect(store)) as database:
        revisions = database.execute("SELECT version_num FROM alembic_version").fetchall()
    if revisions != [(ScriptDirectory(db_migrations.__path__[0]).get_current_head(),)]:
        _migrate_store(store)
    return MlflowClient(uri, uri)


@contextmanager
def _stage_store(store: Path) -> Iterator[Path]:
    """Yield a temporary directory whose store then replaces ``store`` atomically."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        yield Path(directory)
        with write_atomically(store) as temporary:  # Windows cannot rename what MLflow holds open
            shutil.copyfile(Path(directory) / STORE, temporary)


def _migrate_store(store: Path) -> None:
    backup = store.with_name(f"mlflow.before-{time.strftime('%Y-%m-%d-%H%M%S')}.db")
    with _stage_store(store) as directory:
        shutil.copyfile(store, directory / STORE)
        command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", get_store_uri(directory)]
        if subprocess.run(command, capture_output=True).returncode:
            raise InputError(
                f"{store}: another version of MLflow wrote it, and this one cannot convert it. "
                f"Upgrade MLflow. Or: {_RECREATE_REMEDY}"
            )
        shutil.copyfile(store, backup)
    console.print(f"{store} was converted for this version of MLflow. {backup.name} is as it was.")


def _update_artifact_uris(workspace: Path, old: str, new: str) -> None:
    """Rewrite the artifact URIs of a moved or copied workspace. MLflow has no API for that."""
    with closing(sqlite3.connect(workspace / STORE)) as store, store:
        for table, column in _ARTIFACT_COLUMNS:
            store.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))
