"""Measure small signatures: against other ways to select, for honesty, across platforms, in time.

``selection`` also runs abess if that is installed.
"""

import importlib.util
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import Rows, measure_cpu_time, read_sample_table, run_measurements, simulate_panel
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import RidgeCV, lars_path
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline

import beatnull
from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome, SurvivalOutcome
from beatnull.data.task import AssayDesign, Task
from beatnull.evaluation.cross_validation import iter_splits
from beatnull.evaluation.metrics import METRICS
from beatnull.execution.workers import Workers
from beatnull.prediction import signature_selection
from beatnull.prediction.fitting import fit_final_models
from beatnull.prediction.held_out import predict_out_of_fold

PARAMS = {"n_jobs": 1, "ingestion.controls": False, "modeling.models": ["elastic_net"]}
WORKERS = Workers(n_jobs=1)
PENALTIES = np.logspace(-1, 4, 11)


def iter_tasks(data: Path, size: int, min_samples: int) -> Iterator[tuple[str, int, Task]]:
    """Yield the kind, the half of the studies and the task of corpus sets and of drugs."""
    index = read_sample_table(data / "corpus/index.csv")
    studies = pd.factorize(index["study"])[0]
    for name, study in list(zip(index.index, studies, strict=True))[:size]:
        table = read_sample_table(data / "corpus" / f"{name}.csv.gz")
        codes, classes = pd.factorize(table.pop("type"))
        values = np.log2(table.clip(1)) if table.max(axis=None) > 100 else table
        X = values[values.var().nlargest(2000).index].to_numpy()
        if len(X) >= min_samples:
            outcome = CategoricalOutcome(codes.astype(float), classes=list(classes))
            yield "corpus", study % 2, Task.from_arrays(name, X, outcome)
    for panel in ("gdsc2", "ccle"):
        expression = read_sample_table(data / panel / "expression.csv.gz")[:200]
        responses = read_sample_table(data / panel / "response.csv.gz").reindex(expression.index)
        for number, name in enumerate(
            responses.columns[:: 4 if panel == "gdsc2" else 1][: size // 4]
        ):
            y = responses[name].dropna()
            if len(y) >= 100:
                X, outcome = expression.loc[y.index].to_numpy(), ContinuousOutcome(y.to_numpy())
                yield "drugs", number % 2, Task.from_arrays(panel, X, outcome)


def select_weights(task: Task, size: int, coefficients: np.ndarray) -> dict[str, np.ndarray]:
    """Return each method's weights of the standardised genes, for the last target."""
    training, y = task.features.impute_all(), task.outcome.targets[:, -1]
    X, y, levels = training.standardised, y - y.mean(), training.scaling.inverse_sd
    ridge = RidgeCV(PENALTIES * X.shape[1] / 100).fit(X, y).coef_[:, np.newaxis]
    weights = {
        "top, then ridge": np.zeros(X.shape[1]),
        "least-angle": lars_path(X, y, max_iter=size)[2][:, -1],
    }
    top = np.argsort(-np.abs(y @ X))[:size]
    weights["top, then ridge"][top] = RidgeCV(PENALTIES).fit(X[:, top], y).coef_
    for name, reference, constraint, shrinkage in (
        ("projection", ridge, 0, 1e-3),
        ("ours", coefficients, 1, signature_selection.SHRINKAGE),
        ("ours, no contrast", coefficients, 0, signature_selection.SHRINKAGE),
        *((f"shrinkage {value}", coefficients, 1, value) for value in (0.1, 0.3, 0.7)),
    ):
        with patch.object(signature_selection, "SHRINKAGE", shrinkage):
            path = signature_selection.trace_path(X, reference, constraint * levels, [size])
        weights[name] = path.expand_weights(size, X.shape[1])[:, -1]
    if importlib.util.find_spec("abess"):
        model = importlib.import_module("abess").LinearRegression(support_size=size)
        weights["abess"], is_varying = np.zeros(X.shape[1]), levels > 0
        weights["abess"][is_varying] = model.fit(X[:, is_varying], y).coef_
    return weights


def measure_selection(data: Path, size: int) -> Rows:
    """Score each method on the same five folds. The constants were chosen on half 0."""
    rows, rng = [], np.random.default_rng(0)
    for kind, half, task in iter_tasks(data, size, 30):
        folds, targets = task.assign_folds(5, rng), task.outcome.targets
        predictions: dict[tuple[int, str], np.ndarray] = {}
        for train, test in iter_splits(folds):
            training, new = task.features.split(train, test)
            coefficients = fit_final_models(task[train], training, rng)["predicted"].coefficients
            for count in (5, 20):
                for name, weights in select_weights(
                    task[train], count, coefficients[:, -1:]
                ).items():
                    scores = training.scaling.apply(new).clip(-5, 5) @ weights
                    values = predictions.setdefault((count, name), np.zeros(targets.shape))
                    values[test, 0] = -scores
                    values[test, -1] = scores + targets[train, -1].mean()
        for (count, name), values in predictions.items():
            score = METRICS[task.outcome.metric].score(task.outcome, values, folds)
            rows.append(
                {"data": kind, "half": half, "genes": count, "method": name, "score": score}
            )
    table = pd.DataFrame(rows).pivot_table("score", ["half", "data", "genes"], "method")
    yield from table.reset_index().to_dict("records")


def score_signature(task: Task, folds: np.ndarray, max_genes: int) -> pd.Series:
    """Return the out-of-fold metric, and for classes the sensitivity and specificity."""
    task = replace(task, assay=AssayDesign(max_genes, True))
    ((predictions, extras),) = predict_out_of_fold("", [(task, folds)], WORKERS, 0)
    rows = np.flatnonzero(folds >= 0)
    outcome, predicted = task.outcome[rows], predictions.models["predicted"][rows]
    scores = {"performance": METRICS[outcome.metric].score(outcome, predicted, folds[rows])}
    if outcome.classes:
        is_called, is_case = (extras["risk"] >= extras["threshold"])[rows], outcome.values == 1
        scores["sensitivity"] = is_called[is_case].mean()
        scores["specificity"] = 1 - is_called[~is_case].mean()
    return pd.Series(scores)


def measure_noise(data: Path, size: int) -> Rows:
    """Report the AUC of 20 genes for outcomes that are noise."""
    rng, X, scores = np.random.default_rng(0), simulate_panel(40, 500)[0], []
    for _ in range(2 * size):
        outcome = CategoricalOutcome(rng.permutation(40) % 2 * 1.0, classes=["a", "b"])
        task = Task.from_arrays("", X, outcome)
        scores.append(score_signature(task, task.assign_folds(5, rng), 20)["performance"])
    yield {"outcomes": len(scores), "mean AUC": np.mean(scores)}


def measure_halves(data: Path, size: int) -> Rows:
    """Compare what half of a data set reports for 20 genes with what the other half gives."""
    rng, differences = np.random.default_rng(0), []
    for kind, _, task in iter_tasks(data, size, 50):
        if kind == "corpus":
            halves = task.assign_folds(2, rng) - 1
            first = task[np.flatnonzero(halves < 0)]
            reported = score_signature(first, first.assign_folds(10, rng), 20)
            differences.append(reported - score_signature(task, halves, 20))
    table = pd.DataFrame(differences)
    yield {"sets": len(table), **table.mean(), **table.sem().add_suffix(" SE")}


def measure_labor(data: Path, size: int) -> Rows:
    """Compare ``auto`` with the full model of both blocks, in training and in the test set."""
    train, test = (
        {
            name: data / "blocks" / directory / f"{name}.csv.gz"
            for name in ("protein", "clinical", "cytof")
        }
        for directory in ("labor_train", "labor_test")
    )
    for max_genes in (None, "auto"):
        study = beatnull.assess(
            train["protein"],
            train["clinical"],
            unit="sensitivity",
            drugs=["days_to_labor"],
            blocks={"cytof": train["cytof"]},
            max_genes=max_genes,
            params=PARAMS | {"modeling.repeats": 1, "factor_analysis.subsamples": 2},
        )
        blocks = {"cytof": test["cytof"]} if "cytof" in study.models[0].blocks else {}
        row = beatnull.validate(
            study.models, test["protein"], test["clinical"], blocks=blocks
        ).iloc[0]
        yield {
            "features": len(study.coefficients),
            "cross-validated": study.verdicts.loc[0, "performance"],
            **row[["n", "performance", "correlation"]],
        }


def measure_platforms(data: Path, size: int) -> Rows:
    """Train on arrays, and score each sample of another platform by the printed formula."""
    for names, count in (
        (("pancreas_array", "pancreas_rnaseq"), 10),
        (("lung_array", "lung_qpcr"), 10),
    ):
        first, second = (data / "platforms" / name for name in names)
        study = beatnull.assess(
            first / "expression.csv.gz",
            first / "clinical.csv.gz",
            unit="survival",
            shared_with=second / "expression.csv.gz",
            max_genes=count,
            save_model="always",
            params=PARAMS | {"modeling.repeats": 1},
        )
        scores = beatnull.predict(study.models[0], second / "expression.csv.gz").set_index("sample")
        clinical = read_sample_table(second / "clinical.csv.gz").join(scores["score"])
        row = {"platform": names[1]}
        if "patient" in clinical:
            trained = read_sample_table(first / "clinical.csv.gz")
            weights = study.coefficients.set_index("gene")["coefficient"]
            arrays = read_sample_table(first / "expression.csv.gz")[weights.index] @ weights
            twice = clinical["patient"].map(arrays.groupby(trained["patient"]).mean())
            row |= {"measured twice": twice.count(), "agreement": twice.corr(clinical["score"])}
            clinical = clinical[twice.isna()]
        values = clinical[["time", "event", "score"]].dropna().to_numpy(float)
        c_index = METRICS["c_index"].score(SurvivalOutcome(values[:, :2]), values[:, 2:])
        yield row | {"n": len(values), "c_index": c_index}


def measure_speed(data: Path, size: int) -> Rows:
    """Time a cross-validation with ``auto`` in CPU seconds, beside scikit-learn's nested search."""
    (X, y), seconds = simulate_panel(3 * size, 20 * size), dict[str, float]()
    task = Task.from_arrays("", X, ContinuousOutcome(y[:, 0]))
    folds = task.assign_folds(10, np.random.default_rng(0))
    for name, assay in {
        "warm-up": AssayDesign(),
        "all": AssayDesign(),
        "auto": AssayDesign(0, True),
    }.items():
        with measure_cpu_time(seconds, name):
            list(predict_out_of_fold("", [(replace(task, assay=assay), folds)], WORKERS, 0))
    grid = {"selectkbest__k": signature_selection.AUTO_SIZES}
    search = GridSearchCV(make_pipeline(SelectKBest(f_regression), RidgeCV(PENALTIES)), grid, cv=10)
    with measure_cpu_time(seconds, "scikit-learn"):
        cross_val_predict(search, X, y[:, 0], cv=list(iter_splits(folds)))
    yield seconds


if __name__ == "__main__":
    run_measurements(
        __doc__,
        measure_selection,
        measure_noise,
        measure_halves,
        measure_labor,
        measure_platforms,
        measure_speed,
    )
