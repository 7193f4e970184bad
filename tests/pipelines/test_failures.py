import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pandas as pd
import psutil
import pytest
from helpers import runs, simulate_study, tables

from beatnull.execution.publishing import lock_workspace
from beatnull.tracking import runs as logged
from beatnull.tracking import store
from beatnull.tracking.recorder import Record, Run


def test_a_second_run_in_a_workspace_is_rejected(assessed, shell, files):
    with lock_workspace(assessed[0]):
        message = shell(*shell.assess(files, assessed[0]), fails=True)
    assert "another run is using this folder" in message


INTERRUPTED_COMMAND = """
import os, signal
from beatnull import cli, session  # session before Kedro, as in the command
from beatnull.hooks import RunHooks, hook_impl

class Finalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def after_dataset_saved(self, dataset_name):
    if dataset_name == "predictions":
        {action}

RunHooks.after_dataset_saved = hook_impl(after_dataset_saved)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
cli.main()
"""


@pytest.mark.parametrize(
    "action",
    ["signal.raise_signal(signal.SIGINT)", "Finalizer()", "os._exit(9)"],
    ids=["sigint", "sigint_in_finalizer", "kill"],
)
def test_an_interrupted_run_resumes_to_the_same_tables(assessed, shell, files, tmp_path, action):
    code, (_, *arguments) = INTERRUPTED_COMMAND.format(action=action), shell.assess(files, tmp_path)
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, errors="replace", timeout=300
    )
    assert (tmp_path / "data/07_model_output/predictions.parquet").exists(), result.stderr
    assert result.returncode != 0
    # Python prints the KeyboardInterrupt that it discards in a finalizer.
    assert ("Traceback" in result.stderr) == (action == "Finalizer()")
    assert tables(tmp_path) == {}
    assert "Provisional" in (tmp_path / "provisional/report.html").read_text("utf-8")
    early, final = (
        pd.read_csv(path / "verdicts.csv") for path in (tmp_path / "provisional", assessed[0])
    )
    assert list(early["verdict"]) == list(final["verdict"])
    assert early["performance"].notna().all()
    shell(*shell.assess(files, tmp_path))
    assert not (tmp_path / "provisional").exists()
    assert tables(tmp_path) == tables(assessed[0])
    assert {run.info.status for run in runs(tmp_path)[1]} == {"FINISHED"}


def test_dask_gives_the_same_blocks_and_signature_even_if_a_worker_is_killed(
    shell, files, tmp_path
):
    distributed = pytest.importorskip("distributed")
    simulate_study(seed=1)[0].head(25).add_prefix("P").to_csv(tmp_path / "protein.csv")
    assay = f"--block=protein={tmp_path / 'protein.csv'}", "--max-genes=3", "--save-model=always"
    shell(*shell.assess(files, local := tmp_path / "local"), *assay)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options, silence_logs=50) as cluster:
        process = shell.start(
            *shell.assess(files, tmp_path / "dask", f"scheduler={cluster.scheduler_address}"),
            *assay,
        )
        while cluster.scheduler.n_tasks < 20:
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        psutil.Process(cluster.workers[0].pid).kill()
        errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0, errors
    assert tables(tmp_path / "dask") == tables(local)
    assert all(len(pd.read_csv(local / name)) for name in ("blocks.csv", "coefficients.csv"))


def test_a_full_disk_gives_one_line_and_loses_no_finished_work(assessed, shell, files, tmp_path):
    resource = pytest.importorskip("resource")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    message = shell(*shell.assess(files, tmp_path), fails=True, preexec_fn=limit_file_size)
    assert message.count("\n") == 1
    assert "free space" in message
    with closing(sqlite3.connect(tmp_path / "data/cache.sqlite")) as cache:
        assert cache.execute("SELECT count(*) FROM results").fetchone()[0] > 5
    shell(*shell.assess(files, tmp_path))
    assert tables(tmp_path) == tables(assessed[0])


class TestLogging:
    @pytest.fixture
    def log(self, assessed, tmp_path):
        shutil.copy(assessed[0] / "mlflow.db", tmp_path)
        run = Run(Record("new study", {}, {}), [Record("new part", {}, {"p_value": 0.5})])

        def log_study():
            logged.log_run(tmp_path, run, [assessed[0] / "scores.csv", assessed[0] / "run.json"])

        return log_study

    def get_statuses(self, directory):
        return [
            item.info.status for item in runs(directory)[1] if item.info.run_name.startswith("new")
        ]

    def test_a_locked_store_is_named_and_filled_later(self, log, tmp_path, capsys):
        with closing(sqlite3.connect(tmp_path / "mlflow.db")) as other_program:
            other_program.execute("BEGIN IMMEDIATE")
            log()
        assert "Close the program that holds this file" in capsys.readouterr().err
        log()
        assert self.get_statuses(tmp_path) == ["FINISHED"] * 2

    def test_a_study_that_gains_tables_keeps_its_runs(self, assessed, log, tmp_path):
        names = "scores.csv", "p_values.csv", "run.json"
        scores, p_values, manifest = (assessed[0] / name for name in names)
        for metrics, files in (({"r2": 0.1}, [scores]), ({"p_value": 0.5}, [scores, p_values])):
            run = Run(Record("new study", {}, {}), [Record("new part", {}, metrics)])
            logged.log_run(tmp_path, run, [*files, manifest])
        client, (study, part, *_) = runs(tmp_path)
        assert self.get_statuses(tmp_path) == ["FINISHED"] * 2
        assert part.data.metrics == {"r2": 0.1, "p_value": 0.5}
        assert {item.path for item in client.list_artifacts(study.info.run_id)} == set(names)

    @pytest.mark.parametrize(("end", "n_left"), [(KeyboardInterrupt, 0), (SystemExit, 1)])
    def test_no_run_stays_running(self, log, tmp_path, monkeypatch, end, n_left):
        def raise_error(*_):
            raise end  # nothing catches SystemExit, so it stands for a kill

        with monkeypatch.context() as patch:
            patch.setattr(logged, "_log_artifacts", raise_error)
            with pytest.raises(end):
                log()
        assert self.get_statuses(tmp_path).count("RUNNING") == n_left
        log()
        assert self.get_statuses(tmp_path) == ["FINISHED"] * 2


def test_workers_end_with_a_killed_run(shell, files, tmp_path):
    process = shell.start(*shell.assess(files, tmp_path, "n_jobs=2"))
    while not (tmp_path / "data/07_model_output/predictions.parquet").exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    process.kill()
    process.communicate(timeout=30)  # the workers hold its pipes open for as long as they live
    assert process.returncode != 0


def test_a_copied_workspace_points_to_its_copies_of_runs_and_models(assessed, tmp_path):
    client, experiment = store.open_store(shutil.copytree(assessed[0], tmp_path / "copy"))
    (study,) = client.search_runs([experiment], "tags.level = 'study'")
    (model,) = client.search_logged_models([experiment])
    for uri in (study.info.artifact_uri, model.artifact_location):
        assert uri.startswith((tmp_path / "copy").as_uri())
    assert "verdicts.csv" in [item.path for item in client.list_artifacts(study.info.run_id)]
