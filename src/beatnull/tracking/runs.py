"""Log a study and its parts as MLflow runs."""

import json
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.entities import Run as StoredRun

from beatnull.errors import InputError
from beatnull.execution.cache import compute_fingerprint
from beatnull.execution.progress import Progress, console
from beatnull.execution.publishing import FORMAT_VERSION
from beatnull.tracking.recorder import STORE, Record, Run
from beatnull.tracking.store import open_server, open_store, translate_store_errors

_MAX_VALUE_LENGTH = 6000
_MAX_NAME_LENGTH = 250
_MAX_RUNS = 50_000
_NOTE = "mlflow.note.content"
_CONTENTS = "contents"
_FINISHED = "attributes.status = 'FINISHED'"


class _Target(NamedTuple):
    """Where the runs of one study are logged, and the tags that they share."""

    client: MlflowClient
    experiment: str
    server: str | None
    tags: dict[str, str]


def log_run(workspace: Path, run: Run, files: Sequence[Path], server: str | None = None) -> None:
    """Log a study and its parts, or add what is missing to the runs that it already has."""
    settings = {
        name: value for name, value in run.study.parameters.items() if not name.startswith("data.")
    }
    tags = {"settings": _shorten_hash(settings), "format_version": str(FORMAT_VERSION)}
    try:
        with translate_store_errors(server or workspace / STORE):
            client, experiment = open_server(server) if server else open_store(workspace)
            contents = _hash_contents(run.study, files)
            tags["study"] = _identify_study(client, experiment, tags["settings"], contents)
            # The workspace's lock says that none of its runs is alive. On a server, others may be.
            run_filter = f"tags.study = '{tags['study']}'" if server else "tags.study != ''"
            try:
                _remove_unfinished_runs(client, experiment, run_filter)
                _log_records(_Target(client, experiment, server, tags), run, files, contents)
            except KeyboardInterrupt, OSError:
                _remove_unfinished_runs(client, experiment, run_filter)
                raise
    except InputError as error:
        console.print(f"The results are saved, but MLflow could not record them. {error.message}")


def _remove_unfinished_runs(client: MlflowClient, experiment: str, condition: str) -> None:
    """Terminate and delete the runs whose logging was interrupted."""
    for run in client.search_runs([experiment], f"attributes.status = 'RUNNING' and {condition}"):
        client.set_terminated(run.info.run_id, "KILLED")
        client.delete_run(run.info.run_id)


def _shorten_hash(*parts: object) -> str:
    return compute_fingerprint(*parts)[:12]


def _hash_contents(study: Record, files: Sequence[Path]) -> set[str]:
    """Return a hash for each input of a study, and for each of its tables and its report."""
    *results, manifest = files
    inputs = [item for item in study.parameters.items() if item[0].startswith("data.")]
    tables = [(file.name, file.read_bytes()) for file in results if file.parent == manifest.parent]
    return {_shorten_hash(*item) for item in (*inputs, *tables)}


def _identify_study(
    client: MlflowClient, experiment: str, settings: str, contents: set[str]
) -> str:
    """Return the id of a logged study that ``contents`` repeat or extend, or else a new one."""
    condition = f"tags.level = 'study' and tags.settings = '{settings}' and {_FINISHED}"
    for stored in client.search_runs([experiment], condition):
        logged = set(stored.data.tags.get(_CONTENTS, "").split())
        if logged and (logged <= contents or contents <= logged):
            return stored.data.tags["study"]
    return _shorten_hash(settings, sorted(contents))


def _log_records(target: _Target, run: Run, files: Sequence[Path], contents: set[str]) -> None:
    client, condition = target.client, f"tags.study = '{target.tags['study']}' and {_FINISHED}"
    stored_runs = {
        _get_key(stored.data.tags["level"], stored.info.run_name): stored
        for stored in client.search_runs([target.experiment], condition, max_results=_MAX_RUNS)
    }
    # The study goes last, which puts it at the top of the list and marks the set as complete.
    records = [*run.parts, run.study._replace(level="study")]
    with Progress("Logging to MLflow", len(records)) as progress:
        for record in records:
            stored = stored_runs.get(_get_key(record.level, record.name)) or client.create_run(
                target.experiment,
                tags=target.tags | {"level": record.level, _NOTE: record.description},
                run_name=record.name[:_MAX_NAME_LENGTH],
            )
            run_id, tags = stored.info.run_id, stored.data.tags
            _log_missing_values(client, stored, record)
            if record.model_file and "model_id" not in tags:
                from beatnull.tracking.packaging import log_model  # slow, and unused by a screen

                file = files[-1].parent / "models" / record.model_file
                model_id = log_model(
                    client, target.experiment, run_id, file, record.name, target.server
                )
                client.set_tag(run_id, "model_id", model_id)
            if record.level == "study" and (
                _CONTENTS not in tags or not contents <= set(tags[_CONTENTS].split())
            ):
                _log_artifacts(client, run_id, files)
                client.update_run(run_id, name=record.name[:_MAX_NAME_LENGTH])
                client.set_tag(run_id, _NOTE, record.description)
                client.set_tag(run_id, _CONTENTS, " ".join(sorted(contents)))
            if stored.info.status != "FINISHED":
                client.set_terminated(run_id)
                progress.advance()


def _get_key(level: str, name: str) -> tuple[str, str]:
    """Identify a run within its study. The study's own name grows with its inputs."""
    return level, "" if level == "study" else name[:_MAX_NAME_LENGTH]


def _log_missing_values(client: MlflowClient, stored: StoredRun, record: Record) -> None:
    now = int(time.time() * 1000)
    metrics = [
        Metric(name, float(value), now, 0)
        for name, value in record.metrics.items()
        if name not in stored.data.metrics
    ]
    parameters = [
        Param(name, str(value)[:_MAX_VALUE_LENGTH])
        for name, value in record.parameters.items()
        if name not in stored.data.params
    ]
    client.log_batch(stored.info.run_id, metrics, parameters)


def _log_artifacts(client: MlflowClient, run_id: str, files: Sequence[Path]) -> None:
    output_directory = files[-1].parent  # the manifest's
    with tempfile.TemporaryDirectory() as copies:
        for file in files:
            (target := Path(copies) / file.relative_to(output_directory)).parent.mkdir(
                exist_ok=True
            )
            shutil.copyfile(file, target)
        client.log_artifacts(run_id, copies)


def serve_recorder(workspace: Path) -> None:
    """Open the store, and log the run that a `Recorder` sends."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that unfinished runs are deleted
    with suppress(InputError):  # logging will meet the same cause, and report it
        open_store(workspace)
    if message := sys.stdin.buffer.read():
        (study, parts), files, server = json.loads(message)
        run = Run(Record(*study), [Record(*part) for part in parts])
        log_run(workspace, run, list(map(Path, files)), server)
