"""One learner on one matrix, timed in beatnull and in every library that has it.

All run on one core, and those that are not installed are passed over. A peer is stopped once it
has clearly lost to another peer.
"""

import multiprocessing
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import python_peers
from threadpoolctl import threadpool_limits

from beatnull.estimators.training import TrainingMatrix
from beatnull.study.fold import Effort, Fold
from beatnull.study.kinds.kind import Kind
from beatnull.study.kinds.survival import SURVIVAL

# scikit-learn-intelex speeds up neither the paths nor a machine whose kernel is given.
PEERS = {
    "random_forest": ["sklearnex", "ranger", "randomForest", "sklearn"],
    "svm": ["sklearn", "e1071"],
    "elastic_net": ["glmnet", "celer", "skglm", "sklearn"],
    "l1_logistic": ["glmnet", "celer", "sklearn"],
    "pca": ["sklearnex", "sklearn", "stats"],
}
SURVIVAL_PEERS = {
    "random_forest": ["ranger", "sksurv"],
    "elastic_net": ["sksurv", "glmnet"],
    "ridge": ["glmnet"],
}
_IN_PYTHON = {"sklearn", "sklearnex", "celer", "skglm", "sksurv"}
_LEARNERS = {
    "random_forest": python_peers.run_forest,
    "svm": python_peers.run_svm,
    "elastic_net": python_peers.run_elastic_net,
    "l1_logistic": python_peers.run_l1_logistic,
    "pca": python_peers.run_pca,
}
MIN_TIMING_SECONDS = 0.2


@dataclass(frozen=True)
class Job:
    """What every side is asked to fit and predict."""

    learner: str
    kind: Kind
    X: np.ndarray
    y: np.ndarray
    test: np.ndarray
    inner_folds: np.ndarray
    hyperparameters: Effort


class Timing(NamedTuple):
    """CPU seconds, and the responses or classes that were predicted."""

    seconds: float
    predicted: np.ndarray


def limit_to_one_core() -> None:
    """Keep this process and its children on one core, and silence the peers' warnings."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    threadpool_limits(1)
    warnings.simplefilter("ignore")


def measure_beatnull(job: Job) -> Timing:
    """Time beatnull from the bare matrix: ranking and scaling the genes are included."""
    return _measure_best_time(partial(_predict_with_beatnull, job))


def find_fastest_peer(job: Job) -> tuple[str, Timing]:
    """Return the fastest peer and its timing. It runs first next time, to tighten timeouts."""
    peers, timings = (SURVIVAL_PEERS if job.kind == SURVIVAL else PEERS)[job.learner], {}
    for peer in filter(_is_installed, peers):
        best = min((timing.seconds for timing in timings.values()), default=3600)
        run = _measure_python_peer if peer in _IN_PYTHON else _measure_r_peer
        if timing := run(peer, job, 1.1 * best + 2 * MIN_TIMING_SECONDS):
            timings[peer] = timing
    if not timings:
        return "none installed", Timing(np.nan, np.zeros(len(job.test)))
    peers.sort(key=lambda peer: timings[peer].seconds if peer in timings else np.inf)
    return peers[0], timings[peers[0]]


def _measure_best_time(work: Callable[[], np.ndarray]) -> Timing:
    times = []
    while sum(times) < MIN_TIMING_SECONDS:
        start = time.process_time()
        predicted = work()
        times.append(time.process_time() - start)
    return Timing(min(times), predicted)


def _predict_with_beatnull(job: Job) -> np.ndarray:
    (pair,) = (pair for pair in job.kind.pairs() if pair.model == job.learner)
    fold = Fold(TrainingMatrix(job.X), job.test, job.inner_folds, job.hyperparameters, 0)
    predicted = pair.predict(fold, job.y).values
    return predicted.argmax(axis=1) if predicted.ndim == 2 else predicted


def _measure_python_peer(library: str, job: Job, timeout: float) -> Timing | None:
    warm_up_job = replace(
        job, X=job.X[:, :5].copy(), test=job.test[:, :5].copy(), hyperparameters=Effort(1, 2, 10)
    )
    _LEARNERS[job.learner](library, warm_up_job)  # imports, and compiles skglm
    with multiprocessing.get_context("fork").Pool(1, _set_worker_job, (library, job)) as pool:
        try:
            return pool.apply_async(_measure_worker_job).get(timeout)
        except multiprocessing.TimeoutError:
            return None


_worker_jobs: list[Callable[[], np.ndarray]] = []


def _set_worker_job(library: str, job: Job) -> None:
    """Store the job in the forked worker, because pickling it would outlast some fits."""
    _worker_jobs.append(partial(_LEARNERS[job.learner], library, job))


def _measure_worker_job() -> Timing:
    return _measure_best_time(_worker_jobs[0])


def _measure_r_peer(package: str, job: Job, timeout: float) -> Timing | None:
    with tempfile.TemporaryDirectory() as directory:
        for name in ("X", "y", "test", "inner_folds"):
            np.asarray(getattr(job, name), float).tofile(f"{directory}/{name}")
        sizes = [
            job.X.shape[1],
            job.hyperparameters.trees,
            job.hyperparameters.penalties,
            MIN_TIMING_SECONDS,
        ]
        script = Path(__file__).with_suffix(".R").resolve()
        command = ["Rscript", script, package, job.learner, job.kind.name, *map(str, sizes)]
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as process:
            process.stdout.readline()  # the data is loaded
            try:
                process.wait(timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                return None
        seconds, *predicted = np.fromfile(f"{directory}/result")
    return Timing(seconds, np.array(predicted))


def _is_installed(peer: str) -> bool:
    return find_spec(peer) is not None if peer in _IN_PYTHON else peer in _list_r_packages()


@cache
def _list_r_packages() -> list[str]:
    command = ["Rscript", "-e", "cat(.packages(all.available = TRUE))"]
    return subprocess.check_output(command, text=True).split() if shutil.which("Rscript") else []
