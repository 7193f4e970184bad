"""The behaviour of other operating systems, schedulers and MLflow versions, simulated."""

import errno
import itertools
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import filelock
import numpy as np
import pytest
from helpers import DATA, SCREEN, simulate_study

import beatnull
from beatnull.errors import InputError, convert_to_input_error
from beatnull.execution import dask_workers, publishing, resources, workers
from beatnull.execution.files import get_sqlite_remedy
from beatnull.io.readers import limits
from beatnull.tracking import store


def publish_files(directory, contents):
    publishing.get_staging_directory(directory).mkdir(exist_ok=True)
    for name, text in contents.items():
        (publishing.get_staging_directory(directory) / name).write_text(text)
    publishing.publish_results(directory, {"run": contents}, [])


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.is_file()}


@pytest.mark.parametrize("open_name", ["a.csv", "b.csv", "stale.csv"])
def test_a_result_that_is_open_in_excel_leaves_all_earlier_ones(tmp_path, monkeypatch, open_name):
    publish_files(tmp_path, dict.fromkeys(["a.csv", "b.csv", "stale.csv"], "old"))
    before, replace = read_files(tmp_path), Path.replace

    def replace_unless_open(source, target):
        if tmp_path / open_name in (source, target):
            raise PermissionError(errno.EACCES, "Another process is using the file")
        return replace(source, target)

    new = dict.fromkeys(["a.csv", "b.csv", "c.csv"], "new")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_open)
        with pytest.raises(InputError, match=f"{open_name}.*open in Excel"):
            publish_files(tmp_path, new)
    assert read_files(tmp_path) == before
    publish_files(tmp_path, new)
    assert read_files(tmp_path).items() > new.items()
    assert json.loads((tmp_path / "run.json").read_text())["files"] == list(new)


def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch):
    def raise_no_locks(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", raise_no_locks)
    with pytest.raises(InputError, match="has no locks"), publishing.lock_workspace(tmp_path):
        pass
    error = sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorname = "SQLITE_IOERR_LOCK"
    assert "no working locks" in get_sqlite_remedy(error, "")


def test_a_study_names_every_encoding_and_prints_to_a_narrow_one(tmp_path):
    expression, responses = simulate_study()
    expression.to_csv(tmp_path / "x.csv")
    responses.add_suffix(" β").to_csv(tmp_path / "y.csv")
    command = [
        sys.executable,
        "-X",
        "warn_default_encoding",
        "-W",
        "always::EncodingWarning",
        "-m",
        "beatnull",
    ]
    command += ["screen", "x.csv", "y.csv", "--unit=pic50", "--out=out"]
    variables = {
        "PYTHONIOENCODING": "cp1252",
        "MLFLOW_TRACKING_URI": (tmp_path / "elsewhere").as_uri(),
    }
    ended = subprocess.run(
        command, cwd=tmp_path, env=os.environ | variables, capture_output=True, check=True
    )
    assert b"planted \\u03b2" in ended.stdout
    assert str(Path(beatnull.__file__).parent).encode() not in ended.stderr
    assert ended.stderr.count(b"MLFLOW_TRACKING_URI is ignored") == 1
    assert not (tmp_path / "elsewhere").exists()


class TestMemory:
    @pytest.fixture(autouse=True)
    def fresh_limit(self):
        resources.get_memory_limit.cache_clear()
        yield
        resources.get_memory_limit.cache_clear()

    @pytest.mark.parametrize(
        ("line", "file"),
        [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
    )
    def test_the_limit_of_a_control_group_holds(self, tmp_path, monkeypatch, line, file):
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).write_text("900000000\n")
        (tmp_path / "memory.max").write_text("max\n")
        (tmp_path / "cgroup").write_text(line)
        monkeypatch.setattr(resources, "_PROCESS_CGROUPS", tmp_path / "cgroup")
        monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
        assert resources.get_memory_limit() == 900_000_000

    def test_a_slurm_job_gets_its_cores_and_refuses_what_cannot_fit(self, monkeypatch):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
        monkeypatch.setenv("SLURM_MEM_PER_CPU", "390")
        assert workers.Workers(n_jobs=-1).count == 1
        with pytest.raises(
            InputError, match=r"100 samples by 2,000 genes would take about 0\.4 GB"
        ):
            beatnull.screen(*simulate_study(100, 2000), unit="pic50", params=SCREEN)
        with pytest.raises(InputError, match="reading at least 1,000 rows"):
            limits.check_shape("x.csv", 1000, 20_000)

    def test_slurm_memory_per_cpu_counts_every_allocated_cpu(self, monkeypatch):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
        monkeypatch.setenv("SLURM_CPUS_ON_NODE", "8")
        monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
        assert resources.get_memory_limit() == 800 * 2**20

    def test_pool_size_is_limited_by_calls_and_memory(self, monkeypatch):
        monkeypatch.setattr(workers, "get_free_memory", lambda: 4_000_000_000)
        small, large = ((np.empty(size),) for size in (10, 20_000_000))
        assert workers._Pool().choose_size([small] * 2, 64) == 2
        assert workers._Pool().choose_size([small] * 100, 64) == 9
        assert workers._Pool().choose_size([large] * 100, 64) == 2

    def test_running_out_gives_one_line(self):
        assert "memory ran out" in convert_to_input_error(MemoryError()).message


class TestDask:
    @pytest.fixture
    def start_cluster(self):
        distributed = pytest.importorskip("distributed")
        return partial(
            distributed.LocalCluster,
            n_workers=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=50,
        )

    def run_sum(self, cluster):
        pool = workers.Workers(n_jobs=1, scheduler=cluster.scheduler_address)
        return list(pool.map(np.sum, [(np.ones(10_000),)] * 2))

    def test_a_worker_of_another_version_is_rejected(self, start_cluster, monkeypatch):
        versions = itertools.chain(["client"], itertools.repeat("worker"))
        monkeypatch.setattr(dask_workers, "get_code_version", versions.__next__)
        with start_cluster() as cluster, pytest.raises(InputError, match="another beatnull"):
            self.run_sum(cluster)

    def test_a_restarted_cluster_is_used(self, start_cluster):
        with start_cluster() as cluster:
            port = cluster.scheduler.port
            assert self.run_sum(cluster) == [10_000] * 2
        with start_cluster(scheduler_port=port) as cluster:
            assert self.run_sum(cluster) == [10_000] * 2

    def test_no_array_stays_on_the_cluster(self, start_cluster):
        with start_cluster() as cluster:
            self.run_sum(cluster)
            deadline = time.monotonic() + 10
            while cluster.scheduler.tasks and time.monotonic() < deadline:
                time.sleep(0.01)
            assert not cluster.scheduler.tasks


class TestStore:
    @pytest.fixture
    def old_workspace(self, tmp_path):
        shutil.unpack_archive(DATA / "workspace_0.2.0.tar.xz", tmp_path, filter="data")
        return tmp_path

    def test_a_damaged_one_is_called_damaged(self, tmp_path):
        (tmp_path / "mlflow.db").write_bytes(b"not a database" * 100)
        with pytest.raises(InputError, match=r"damaged\. Move it away"):
            store.open_store(tmp_path)

    def test_an_older_one_is_converted_after_a_backup(self, old_workspace):
        from alembic import command, config
        from mlflow.store import db_migrations

        settings = config.Config()
        settings.set_main_option("script_location", str(Path(db_migrations.__file__).parent))
        settings.set_main_option("sqlalchemy.url", store.get_store_uri(old_workspace))
        command.downgrade(settings, "-1")
        before = (old_workspace / "mlflow.db").read_bytes()
        client, experiment = store.open_store(old_workspace)
        assert client.search_runs([experiment])
        assert [path.read_bytes() for path in old_workspace.glob("mlflow.before-*.db")] == [before]

    def test_a_newer_one_is_left_alone(self, old_workspace):
        with closing(sqlite3.connect(old_workspace / "mlflow.db")) as database, database:
            database.execute("UPDATE alembic_version SET version_num = 'from_the_future'")
        before = (old_workspace / "mlflow.db").read_bytes()
        with pytest.raises(InputError, match="another version of MLflow"):
            store.open_store(old_workspace)
        assert (old_workspace / "mlflow.db").read_bytes() == before
