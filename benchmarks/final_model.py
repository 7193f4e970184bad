"""The final model on samples that it never saw, beside scikit-learn, and its intervals' coverage.

Usage: python benchmarks/final_model.py {pilots,peers,cohorts,blocks,coverage} [DATA] [--size N]

DATA holds the directories gdsc2, ccle, corpus, cohorts and blocks. ``coverage`` needs none.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome, Outcome, SurvivalOutcome
from beatnull.data.task import SampleDesign, Task
from beatnull.estimators.ridge import Spectrum, compute_orthonormal_basis
from beatnull.evaluation.cross_validation import iter_splits
from beatnull.evaluation.fast_model import score_fast_model
from beatnull.evaluation.metrics import METRICS
from beatnull.evaluation.performance import Predictions, summarize_performance
from beatnull.prediction.domain_checks import OUTLIER_Z
from beatnull.prediction.fitting import fit_final_models
from beatnull.preprocessing.covariates import Covariates

type Rows = Iterator[dict]


def create_task(
    blocks: list, outcome: Outcome, covariates: pd.DataFrame | None = None, groups=None
) -> Task:
    """Return a task of the samples that have ``outcome``."""
    bounds = np.cumsum([0, *(block.shape[1] for block in blocks)])
    spans = {str(index): slice(*bounds[index : index + 2]) for index in range(len(blocks))}
    features = FeatureMatrix.from_array(np.hstack(blocks), spans)
    design = SampleDesign.from_groups(len(outcome), groups)
    if covariates is not None:
        design = replace(design, covariates=Covariates.from_table(covariates))
    task = Task("", features.rows, features, {outcome.labeling: outcome}, design)
    return task[np.flatnonzero(outcome.is_observed)]


def predict_split(task: Task, train: np.ndarray, test: np.ndarray) -> dict[str, np.ndarray]:
    """Return the final models' predictions for ``test``."""
    training, new = task.features.split(train, test)
    features, design = training.scaling.apply(new), task.design.covariates.design[test]
    known = training.standardised
    features = np.where(
        abs(features) > OUTLIER_Z, features.clip(known.min(0), known.max(0)), features
    )
    return {
        name: task.outcome.apply_inverse_link(model.predict_linear(features, design))
        for name, model in fit_final_models(task[train], training, np.random.default_rng(0)).items()
    }


def score_split(task: Task, train: np.ndarray, test: np.ndarray) -> dict[str, float]:
    """Return the final models' metrics on ``test``."""
    metric, outcome = METRICS[task.outcome.metric], task.outcome[test]
    models = predict_split(task, train, test)
    return {name: metric.score(outcome, values) for name, values in models.items()}


def assess_task(task: Task, n_repeats: int = 1, n_folds: int = 10) -> dict[str, float]:
    """Return the performance as ``assess`` computes it."""
    repeats = []
    for seed in range(n_repeats):
        folds, models = task.assign_folds(n_folds, np.random.default_rng(seed)), {}
        for train, test in iter_splits(folds):
            for name, values in predict_split(task, train, test).items():
                models.setdefault(name, np.zeros((len(task), values.shape[1])))[test] = values
        repeats.append(Predictions(models, folds))
    return summarize_performance(task.outcome, repeats, task.design.groups)


def screen_task(task: Task) -> dict[str, float]:
    """Return the performance as ``screen`` computes it."""
    basis = compute_orthonormal_basis(np.zeros((len(task), 0)))
    return score_fast_model(task, Spectrum(task.features.standardised, basis))


def compare_intervals(task: Task, n_samples: int, seed: int, **labels: object) -> Rows:
    """Yield a pilot's estimates beside its model's metrics on all other samples."""
    train, test = np.split(np.random.default_rng(seed).permutation(len(task)), [n_samples])
    scores, pilot = score_split(task, train, test), task[train]
    truths = {"performance": scores["predicted"], "gain": scores["combined"] - scores["baseline"]}
    rows = {"screen": screen_task(pilot), "assess": assess_task(pilot)}
    for (command, row), (name, truth) in product(rows.items(), truths.items()):
        low, value, high = row[f"{name}_low"], row[name], row[f"{name}_high"]
        yield labels | {
            "n": str(n_samples),
            "command": command,
            "quantity": name,
            "bias": value - truth,
            "coverage": float(low <= truth <= high),
            "width": high - low,
            **scores,
        }


def read_table(path: Path) -> pd.DataFrame:
    """Read a table that is indexed by its first column."""
    return pd.read_csv(path, index_col=0)


def iter_drugs(directory: Path, size: int, *, with_tissue: bool, start: int = 1) -> Iterator[Task]:
    """Yield about ``size`` evenly spaced drugs of a panel."""
    expression = read_table(directory / "expression.csv.gz")
    responses = read_table(directory / "response.csv.gz").reindex(expression.index)
    responses = responses.loc[:, responses.count() > 0.75 * len(responses)]
    tissues = read_table(directory / "cell_lines.csv").reindex(expression.index)[["tissue"]]
    for drug in responses.columns[start :: max(1, responses.shape[1] // size)]:
        outcome = ContinuousOutcome(responses[drug].to_numpy())
        yield create_task([expression], outcome, tissues if with_tissue else None)


def measure_pilots(data: Path, size: int) -> Rows:
    """Train on pilots of GDSC2, and score on the other lines."""
    for seed, task in enumerate(iter_drugs(data / "gdsc2", size, with_tissue=True)):
        for n_samples in (30, 60, 200):
            yield from compare_intervals(task, n_samples, seed)


def simulate_task(type_name: str, rng: np.random.Generator, n_samples: int = 1500) -> Task:
    """Draw a population with no signal, or with one that is dense or sparse and of any strength."""
    tissues = rng.integers(6, size=n_samples)
    factors = rng.normal(size=(n_samples, 10)) + rng.normal(0, 0.5, (6, 10))[tissues]
    X = factors @ (rng.normal(size=(10, 200)) / np.arange(2, 12)[:, np.newaxis] * 1.5)
    X += rng.normal(size=X.shape)
    parts = (
        X @ (rng.normal(size=200) * (np.arange(200) < rng.choice([3, 200]))),
        rng.normal(size=6)[tissues],
        rng.normal(size=n_samples),
    )
    shares = [rng.choice([0, 0.2, 0.4, 0.6]), rng.choice([0, 0.2])]
    y = np.sqrt([*shares, 1 - sum(shares)]) @ [part / part.std() for part in parts]
    times, ends = np.exp(-y), rng.exponential(3, n_samples)
    outcome = {
        "continuous": ContinuousOutcome(y),
        "categorical": CategoricalOutcome(1.0 * (y > np.quantile(y, 0.55)), classes=["a", "b"]),
        "survival": SurvivalOutcome(np.column_stack([np.minimum(times, ends), times < ends])),
    }[type_name]
    return create_task([X], outcome, pd.DataFrame({"tissue": tissues.astype(str)}))


def measure_coverage(_: Path, size: int) -> Rows:
    """Compare simulated pilots' intervals with their models' metrics in the population."""
    for seed, type_name in product(range(size), ["continuous", "categorical", "survival"]):
        task = simulate_task(type_name, np.random.default_rng([1, seed]))
        for n_samples in (30, 60, 200):
            yield from compare_intervals(task, n_samples, seed, outcome=type_name)


def score_peers(task: Task, train: np.ndarray, test: np.ndarray) -> dict[str, float]:
    """Return the metrics of the final model and of tuned ridge, elastic net and random forest."""
    from sklearn import ensemble, linear_model

    import beatnull

    (training, new), outcome = task.features.split(train, test), task.outcome
    X, new, y = training.standardised, training.scaling.apply(new), outcome.values[train]
    alphas = np.geomspace(1e-3, 100, 16) * X.shape[1]
    # scikit-learn has no survival models, and its logistic path is slow. beatnull's match glmnet.
    peers = {
        "r2": lambda: (
            linear_model.RidgeCV(alphas),
            linear_model.ElasticNetCV(alphas=20, eps=0.03, cv=5, tol=1e-3),
            ensemble.RandomForestRegressor(100, max_features="sqrt", min_samples_leaf=3),
        ),
        "auc": lambda: (
            linear_model.RidgeClassifierCV(alphas),
            linear_model.ElasticNetCV(alphas=20, eps=0.03, cv=5, tol=1e-3),
            ensemble.RandomForestClassifier(200),
        ),
        "c_index": lambda: (
            beatnull.CoxRidgeCV(),
            beatnull.CoxElasticNetCV(),
            beatnull.WideForestSurvival(),
        ),
    }[outcome.metric]()
    row = {"final": score_split(task, train, test)["predicted"]}
    for name, peer in zip(["ridge", "elastic_net", "forest"], peers, strict=True):
        if "random_state" in peer.get_params():
            peer.set_params(random_state=0)
        peer.fit(X, y)
        method = next(
            m for m in ("predict_proba", "decision_function", "predict") if hasattr(peer, m)
        )
        values = getattr(peer, method)(new).reshape(len(test), -1)[:, -1:]
        values = values * [-1, 1] if outcome.classes else values
        row[name] = METRICS[outcome.metric].score(outcome[test], values)
    return row


def read_cohorts(data: Path, names: list[str], column: str, covariates: list[str]) -> Task:
    """Return a task of the joined cohorts, whose sample ids are the cohorts' indices."""
    tables = [read_table(data / "cohorts" / name / "expression.csv.gz") for name in names]
    clinical = pd.concat(
        read_table(data / "cohorts" / name / "clinical.csv").reindex(table.index).assign(cohort=i)
        for i, (name, table) in enumerate(zip(names, tables, strict=True))
    )
    outcome = create_outcome(clinical, column)
    expression = pd.concat((table - table.mean()) / table.std() for table in tables)
    table = clinical[covariates].astype({"age": float}) if covariates else None
    ids = pd.factorize(clinical["study" if len(names) == 1 else "cohort"])[0]
    return replace(create_task([expression], outcome, table), sample_ids=ids[outcome.is_observed])


def create_outcome(clinical: pd.DataFrame, column: str) -> Outcome:
    """Return survival if ``column`` is ``time``, and otherwise classes."""
    if column == "time":
        return SurvivalOutcome(clinical[["time", "event"]].to_numpy(float))
    codes, classes = pd.factorize(clinical[column])
    return CategoricalOutcome(np.where(codes < 0, np.nan, codes), classes=list(classes))


_BREAST = ["breast_gse25055", "breast_gse25065"], ["age", "er", "grade", "t_stage", "n_stage"]
COHORTS = {
    "breast relapse": (_BREAST[0], "time", _BREAST[1]),
    "breast response": (_BREAST[0], "response", _BREAST[1]),
    "glioma": (["glioma_freije", "glioma_phillips"], "time", ["age", "grade"]),
    "lymphoma": (["lymphoma_chop", "lymphoma_rchop"], "time", []),
    "ovary": (["ovary_13_studies"], "time", ["age", "stage", "debulking"]),
}


def measure_cohorts(data: Path, _: int) -> Rows:
    """Train on a first cohort and score on a second, or leave out each study."""
    for name, arguments in COHORTS.items():
        task = read_cohorts(data, *arguments)
        for train, test in list(iter_splits(task.sample_ids))[len(arguments[0]) - 1 :]:
            yield {"cohort": name} | score_split(task, train, test)


def measure_peers(data: Path, size: int) -> Rows:
    """Score the final model and its peers on the same held-out samples."""
    rng = np.random.default_rng(0)
    for panel in ("gdsc2", "ccle"):
        for task in iter_drugs(data / panel, size, with_tissue=False):
            for n_samples in (60, 160):
                split = np.split(rng.permutation(len(task)), [n_samples])
                yield {"data": f"{panel}, {n_samples} lines"} | score_peers(task, *split)
    for name in read_table(data / "corpus" / "index.csv").index[1 :: max(1, 30 // size)]:
        table = read_table(data / "corpus" / f"{name}.csv.gz")
        outcome, values = create_outcome(table, "type"), table.drop(columns="type").to_numpy()
        values = np.log2(values.clip(1)) if values.max() > 100 else values
        task = create_task([values[:, np.argsort(-values.var(axis=0))[:2000]]], outcome)
        for split in iter_splits(task.assign_folds(2, rng)):
            yield {"data": "corpus"} | score_peers(task, *split)
    for names, column, _ in COHORTS.values():
        if column == "time":
            task = read_cohorts(data, names, column, [])
            for split in iter_splits(task.assign_folds(2, rng)):
                yield {"data": "survival"} | score_peers(task, *split)


def measure_blocks(data: Path, size: int) -> Rows:
    """Cross-validate GDSC2's mutations, a block of noise, and the blocks of other studies."""
    expression = read_table(data / "gdsc2" / "expression.csv.gz")
    mutations, responses, lines = (
        read_table(data / "gdsc2" / name).reindex(expression.index)
        for name in ("mutations.csv.gz", "response.csv.gz", "cell_lines.csv")
    )
    for drug in responses.filter(regex="Nutlin|Dabrafenib"):
        task = create_task(
            [mutations], ContinuousOutcome(responses[drug].to_numpy()), lines[["tissue"]]
        )
        for command, row in (("assess", assess_task(task)), ("screen", screen_task(task))):
            yield {"case": f"{drug} {command}", "all": row["performance"], "gain": row["gain"]}
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(len(expression), 5000))
    for drug, n_samples in product(responses.dropna(axis=1, thresh=350).columns[:size], (60, 200)):
        outcome = ContinuousOutcome(responses[drug].to_numpy())
        split = np.split(rng.permutation(outcome.is_observed.sum()), [n_samples])
        single, both = (
            score_split(create_task(blocks, outcome), *split)["predicted"]
            for blocks in ([expression], [expression, noise])
        )
        yield {"case": f"noise, {n_samples} lines", "all": both, "best_single": single}
    for study, names, columns in (
        ("labor_train", ["cytof", "protein"], ["days_to_labor"]),
        ("cll", ["viability", "genetics"], None),
    ):
        clinical = read_table(data / "blocks" / study / "clinical.csv.gz")
        blocks = [
            read_table(data / "blocks" / study / f"{name}.csv.gz").reindex(clinical.index)
            for name in names
        ]
        groups = pd.factorize(clinical["patient"])[0] if columns else None
        outcome = (
            ContinuousOutcome(clinical[columns[0]].to_numpy(float))
            if columns
            else SurvivalOutcome(clinical.filter(regex="time|event").iloc[:, :2].to_numpy(float))
        )
        both, *singles = (
            assess_task(create_task(subset, outcome, None, groups), 3)["performance"]
            for subset in (blocks, blocks[:1], blocks[1:])
        )
        yield {"case": study, "all": both, "best_single": max(singles)}


def main() -> None:
    """Print the means of one measurement."""
    measurements = {
        "pilots": measure_pilots,
        "peers": measure_peers,
        "cohorts": measure_cohorts,
        "blocks": measure_blocks,
        "coverage": measure_coverage,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--size", type=int, default=200, help="drugs or simulated populations")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Objective did not converge")
    table = pd.DataFrame(measurements[arguments.measurement](arguments.data, arguments.size))
    groups = table.groupby(list(table.select_dtypes(exclude="number")))
    print(groups.mean().assign(count=groups.size()).round(3).to_string())
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
