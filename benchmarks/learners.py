"""Time each learner beside its fastest peer, on simulated expression.

Accuracy is R², the share of right classes or Harrell's C, on 200 new samples. Both sides get the
same trees, 100 penalties and 10 inner folds. For AVX2, set NUMBA_CPU_NAME=haswell and
NUMBA_CPU_FEATURES=+avx2,+fma.
"""

import argparse
from collections.abc import Iterator
from itertools import product

import numpy as np
from common import synthetic_panel
from peers import Job, find_fastest_peer, measure_beatnull, limit_to_one_core

from beatnull.estimators.folds import assign_folds
from beatnull.study.choice import ModelChoice
from beatnull.study.fold import Effort
from beatnull.study.kinds.classes import Classes
from beatnull.study.kinds.measured import MEASURED
from beatnull.study.kinds.survival import SURVIVAL

LEARNERS = ["random_forest", "elastic_net", "l1_logistic", "svm", "ridge"]
N_NEW = 200


def iter_jobs(
    n_samples: int, n_genes: int, options: argparse.Namespace
) -> Iterator[tuple[Job, np.ndarray]]:
    """Yield each learner's job, with the truth about its new samples."""
    X, responses = synthetic_panel(n_samples + N_NEW, n_genes)
    y, rng = responses[:, 0], np.random.default_rng(0)
    event, censoring = rng.exponential(np.exp(y.mean() - y)), rng.exponential(1.5, len(y))
    outcomes = {
        MEASURED: y,
        Classes(2): 1.0 * (y > np.median(y)),
        SURVIVAL: np.where(event < censoring, event, -censoring),
    }
    kinds = [kind for kind in outcomes if kind.name in options.labelings]
    for pair in ModelChoice(options.models).pairs(kinds):
        known, new = np.split(outcomes[pair.kind], [n_samples])
        folds = assign_folds(known, 10, rng, strata=pair.kind.strata(known))
        hyperparameters = Effort(options.trees, options.penalties, 10)
        yield (
            Job(pair.model, pair.kind, X[:n_samples], known, X[n_samples:], folds, hyperparameters),
            new,
        )


def format_accuracy(job: Job, truth: np.ndarray, predicted: np.ndarray) -> str:
    """Score predictions."""
    scores = job.kind.score(truth, predicted)
    metric = next(name for name in ("r2", "accuracy", "c_index") if name in scores)
    return f"{scores[metric]:.3f}"


def main() -> None:
    """Print a row of CSV for each size and learner."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=[80, 300])
    parser.add_argument("--genes", type=int, nargs="+", default=[2000, 20_000])
    parser.add_argument("--models", nargs="+", default=LEARNERS)
    parser.add_argument("--labelings", nargs="+", default=["regression", "binary", "survival"])
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--penalties", type=int, default=100)
    options = parser.parse_args()
    limit_to_one_core()
    for job, _ in iter_jobs(30, 100, options):
        measure_beatnull(job)  # compiles
    print("samples,genes,learner,seconds,accuracy,peer,peer_seconds,peer_accuracy,ratio")
    for size in product(options.samples, options.genes):
        for job, truth in iter_jobs(*size, options):
            timing, (peer, peer_timing) = measure_beatnull(job), find_fastest_peer(job)
            row = [*size, f"{job.learner}/{job.kind.name}"]
            row += [f"{timing.seconds:.3g}", format_accuracy(job, truth, timing.predicted), peer]
            row += [
                f"{peer_timing.seconds:.3g}",
                format_accuracy(job, truth, peer_timing.predicted),
            ]
            print(*row, f"{peer_timing.seconds / timing.seconds:.1f}", sep=",", flush=True)


if __name__ == "__main__":
    main()
