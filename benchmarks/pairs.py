"""Time the 17 pairs on the bundled lines, beside the fastest peer for each pair.

Both sides get the same folds. The peers have the paper's trees, penalties and inner folds, and
beatnull is timed with those and at its defaults. The peers fit PCA only once per fold, and their
time excludes the gene selection of the two-stage forest.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from itertools import starmap

import pandas as pd
from common import create_tasks, load_example_dataset, measure_cpu_time
from peers import Job, find_fastest_peer, limit_to_one_core

from beatnull.data.task import Task
from beatnull.estimators.fold_models import N_SECOND_STAGE_GENES, Fold, Hyperparameters
from beatnull.estimators.registry import PAPER_SPECS
from beatnull.evaluation.runs import CrossValidationConfig, CrossValidationRun, Scheme

DRUGS = ["170984", "123127", "119875", "125973", "180973"]
REPEAT_COUNT = 3  # the fastest counts, as for the peers; the first loads the compiled kernels


def create_fold(task: Task, index: int, hyperparameters: Hyperparameters) -> tuple[Task, Fold]:
    """Return the training task and the data of fold ``index``. Odd indices are permuted."""
    config = CrossValidationConfig(0, 10, hyperparameters)
    run = CrossValidationRun(task, config, Scheme.PERMUTED if index % 2 else Scheme.OBSERVED, 0)
    ((training_task, _, fold),) = run.iter_folds(range(index, index + 1))
    return training_task, fold


def iter_peer_jobs(task: Task, fold: Fold) -> Iterator[tuple[str, Job]]:
    """Yield each model's name with the equivalent jobs for single learners."""
    all_genes = fold.training.X, fold.test
    components = fold.components.training.X, fold.components.test
    selected = tuple(X[:, :N_SECOND_STAGE_GENES].copy() for X in all_genes)
    reduced = {
        "pca_forest": ("random_forest", components),
        "pca_svm": ("svm", components),
        "two_stage_forest": ("random_forest", selected),
    }
    pairs = [(spec.model, spec.labeling) for spec in PAPER_SPECS]
    for model, labeling in [*pairs, ("pca", "regression")]:
        learner, (X, test) = reduced.get(model, (model, all_genes))
        job = Job(
            learner, X, task.labelings[labeling], test, fold.inner_folds, fold.hyperparameters
        )
        yield "pca_forest" if model == "pca" else model, job


def measure_pairs(task: Task, fold: Fold) -> dict[str, float]:
    """Return each model's CPU seconds in beatnull."""
    seconds = {}
    for spec in PAPER_SPECS:
        outcome = task.labelings[spec.labeling]
        with measure_cpu_time(seconds, spec.model):
            spec.predict(fold, outcome.values, len(outcome.classes))
    return seconds


def compare_cpu_times(n_genes: int, n_drugs: int, hyperparameters: Hyperparameters) -> pd.DataFrame:
    """Return each model's CPU seconds per fold in beatnull and in its fastest peers.

    The two sides take turns, fold by fold, since the speed of a shared machine drifts.
    """
    tasks = create_tasks(load_example_dataset(n_genes, DRUGS[:n_drugs]))
    settings = {"defaults": Hyperparameters(None, None, None), "same settings": hyperparameters}
    seconds, peer_seconds, peers = defaultdict(float), defaultdict(float), defaultdict(set)
    for index, task in enumerate(tasks):
        for name, setting in settings.items():
            folds = (create_fold(task, index, setting) for _ in range(REPEAT_COUNT))
            seconds[name] += pd.DataFrame(starmap(measure_pairs, folds)).min()
        for model, job in iter_peer_jobs(*create_fold(task, index, hyperparameters)):
            peer, timing = find_fastest_peer(job)
            peers[model].add(peer)
            peer_seconds[model] += timing.seconds
    table = pd.DataFrame({**seconds, "fastest_peers": pd.Series(peer_seconds)}) / n_drugs
    table.loc["all"] = table.sum()
    for name in settings:
        table[f"ratio, {name}"] = table["fastest_peers"] / table[name]
    table["peers"] = pd.Series({model: " ".join(sorted(names)) for model, names in peers.items()})
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--genes", type=int, nargs="+", default=[2000, 10_846])
    parser.add_argument("--drugs", type=int, default=len(DRUGS))
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--penalties", type=int, default=100)
    options = parser.parse_args()
    limit_to_one_core()
    for size in options.genes:
        timings = compare_cpu_times(
            size, options.drugs, Hyperparameters(options.trees, options.penalties, 10)
        )
        print(f"{size} genes", timings.round(4).to_string(), sep="\n", flush=True)
