"""False positives under confounded designs, the audit's cost, and the power of the statistic.

python benchmarks/confounders.py DATA [--only PART ...] [--outcomes N] [--draws N] [--library N]

DATA holds corpus/, cohorts/, gdsc2/, ccle/ and nci60/. The statistic's weights were chosen on the
even-numbered studies of the corpus and the even-numbered drugs; this script uses the odd ones.
To measure another version's power, run the parts `pilots` and `panels` with that version.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from beatnull.config import validate_parameters
from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome, Outcome
from beatnull.data.task import Task
from beatnull.errors import InputError
from beatnull.estimators.ridge import Spectrum
from beatnull.execution.workers import Workers
from beatnull.inference.hypothesis import HypothesisType, build_hypotheses
from beatnull.inference.permutation import run_permutation_test
from beatnull.inference.score_test import BayesFactorStatistic
from beatnull.inference.screening import SharedTester, screen_outcomes
from beatnull.inference.significance import ALPHA, adjust_p_values
from beatnull.io.files import read_panel_files
from beatnull.io.loading import load_dataset

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

UNITS = "sensitivity", "class", "survival"
PILOT_SIZE = 24
STUDIES_PER_DESIGN = 10
TECHNICAL_SD = 0.82  # relative to a gene's, which gives the factor 40% of the variance
PANELS = {"gdsc2": "response", "ccle": "activity_area", "nci60": "response"}


def measure_designs(options: argparse.Namespace) -> None:
    """Print the share of null outcomes that pass, each judged as if it were alone."""
    from designs import CONFOUNDED_DESIGNS, list_passes, simulate_confounded_study

    study_count = min(STUDIES_PER_DESIGN, options.outcomes)
    for design in (name for name in CONFOUNDED_DESIGNS if options.design in name):
        rng, shares = np.random.default_rng(0), []
        for unit in UNITS:
            passes = []
            for _ in range(study_count):
                X, Y, *rest = simulate_confounded_study(
                    rng, design, unit, options.outcomes // study_count
                )
                try:
                    passes += list(list_passes(X, Y, unit, *rest)[:, 1])
                except InputError:  # 12 samples can have too few of a class or of events
                    passes += [False] * Y.shape[1]
            shares.append(f"{unit} {np.mean(passes):.3f}")
        print(f"{design}: {', '.join(shares)}", flush=True)


def measure_cost(options: argparse.Namespace) -> None:
    """Print the power without and with the audit, beside 23 columns that are no confounders."""
    from designs import iter_signals_with_consequences, judge_alone

    for unit in UNITS:
        rng = np.random.default_rng(0)
        studies = iter_signals_with_consequences(rng, unit, effect=0.5, count=10 * options.draws)
        passes = [judge_alone(*study, SharedTester(199, seed=0)) for study in studies]
        before, after = np.mean(passes, axis=0)
        print(f"{unit}: power {before:.3f}, audited {after:.3f}, of {len(passes)}", flush=True)


def compare_with_ridge(X: np.ndarray, outcome: Outcome) -> list[bool]:
    """Return whether the Bayes factor, and leave-one-out ridge, reach 0.05 on one null."""
    task = Task.from_arrays("", X[:, X.std(axis=0) > 0], outcome)
    hypothesis = build_hypotheses(task)[HypothesisType.CHANCE]
    spectrum = Spectrum(task.features.standardised, hypothesis.adjustment.basis)

    def score_ridge(values: np.ndarray) -> np.ndarray:
        errors = np.square(spectrum.cross_validate(np.hstack(list(values)))[:-1]).sum(axis=1)
        return -errors.reshape(len(errors), len(values), -1).sum(axis=2).min(axis=0)

    return [
        run_permutation_test(
            hypothesis,
            statistic,
            hypothesis.tested_values,
            n_permutations=199,
            random_state=np.random.default_rng(len(X) + int(1e6 * abs(X[0, 0]))),
        ).p_value
        <= ALPHA
        for statistic in (BayesFactorStatistic(hypothesis), score_ridge)
    ]


def read_classes(path: Path, labels: pd.Series | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the 2,000 most variable genes on a log scale, and the class codes."""
    table = pd.read_csv(path, index_col=0)
    codes = pd.factorize(table.pop("type") if labels is None else labels[table.index])[0]
    X = table.fillna(table.mean()).to_numpy(float)
    X = np.log2(np.maximum(X, 1)) if X.max() > 100 else X
    return X[:, np.argsort(-X.var(axis=0))[:2000]], codes


def measure_pilots(options: argparse.Namespace) -> None:
    """Print the power on pilots of 24, as they are and with a technical factor.

    Split classes divide the corpus's two classes at random into 3 to 6. Real ones are subtypes.
    """
    rng, results = np.random.default_rng(1), []

    def add_pilot(kind: str, X: np.ndarray, codes: np.ndarray) -> None:
        levels, codes = np.unique(codes, return_inverse=True)
        outcome = CategoricalOutcome(1.0 * codes, classes=list(map(str, levels)))
        loadings = TECHNICAL_SD * X.std(axis=0) * rng.normal(size=X.shape[1])
        for factor in (0, 1):
            shifted = X + factor * np.outer(rng.normal(size=len(X)), loadings)
            results.append((kind, factor, *compare_with_ridge(shifted, outcome)))

    index = pd.read_csv(options.data / "corpus/index.csv")
    for name in index.loc[index["study"].isin(sorted(set(index["study"]))[1::2]), "name"]:
        X, y = read_classes(options.data / f"corpus/{name}.csv.gz")
        for _ in range(options.draws if len(y) >= PILOT_SIZE else 0):
            rows = rng.permutation(len(y))[:PILOT_SIZE]
            if np.bincount(y[rows], minlength=2).min() >= 4:
                add_pilot("2 classes", X[rows], y[rows])
                ranks = np.argsort(np.argsort(y[rows] + rng.random(PILOT_SIZE) / 2))
                add_pilot("3 to 6 split classes", X[rows], ranks * rng.integers(3, 7) // PILOT_SIZE)
    for directory in map((options.data / "cohorts").joinpath, ("leukemia_yeoh", "carcinomas_su")):
        labels = pd.read_csv(directory / "clinical.csv", index_col=0)["class"]
        X, y = read_classes(directory / "expression.csv.gz", labels)
        for _ in range(2 * options.draws):
            count = rng.integers(3, 7)
            classes = rng.permutation(np.flatnonzero(np.bincount(y) >= PILOT_SIZE // count))[:count]
            members = [rng.permutation(np.flatnonzero(y == code)) for code in classes]
            rows = np.concatenate([indices[: PILOT_SIZE // count] for indices in members])
            add_pilot("3 to 6 real classes", X[rows], y[rows])
    table = pd.DataFrame(results, columns=["kind", "technical_factor", "screen", "ridge"])
    groups = table.groupby(["kind", "technical_factor"])
    print(groups.mean().round(3).assign(n=groups.size()), flush=True)


def load_panel(data: Path, name: str) -> tuple[np.ndarray, list[Outcome]]:
    """Return a panel's genes, and its drugs with at least 30 distinct values."""
    paths = {"expression": "expression", "response": PANELS[name]}
    files = read_panel_files(
        "sensitivity", **{role: data / name / f"{stem}.csv.gz" for role, stem in paths.items()}
    )
    dataset, _ = load_dataset(name, files, validate_parameters({}).ingestion, seed=0)
    outcomes = [
        outcome
        for outcome in dataset.outcomes.values()
        if len(set(outcome.values[outcome.is_observed])) >= 30
    ]
    return dataset.expression.fillna(dataset.expression.mean()).to_numpy(), outcomes


def measure_panels(options: argparse.Namespace) -> None:
    """Print the power on pilots of 30 cell lines."""
    for name in PANELS:
        rng, (X, outcomes), results = np.random.default_rng(1), load_panel(options.data, name), []
        for index in rng.choice(range(1, len(outcomes), 2), 50 * options.draws):
            outcome = outcomes[index]
            rows = rng.permutation(np.flatnonzero(outcome.is_observed))[:30]
            results.append(compare_with_ridge(X[rows], outcome[rows]))
        screen, ridge = np.mean(results, axis=0)
        print(f"{name}: screen {screen:.3f}, ridge {ridge:.3f}, of {len(results)}", flush=True)


def find_discoveries(X: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    """Return whether each outcome beats chance after Benjamini-Hochberg."""
    template = Task.from_arrays("", X, ContinuousOutcome(columns[0]))
    tasks = [
        replace(template, labelings={"regression": ContinuousOutcome(y, name=str(index))})
        for index, y in enumerate(columns)
    ]
    table = screen_outcomes(tasks, Workers(n_jobs=1), permutations=None, seed=0, with_ridge=False)
    return adjust_p_values(table["p_value"].to_numpy()) <= ALPHA


def measure_libraries(options: argparse.Namespace) -> None:
    """Print the fate of a lone hit, and the false discoveries of half-shuffled GDSC2 libraries."""
    rng, (X, outcomes) = np.random.default_rng(0), load_panel(options.data, "gdsc2")
    genes = X[:60, :300]
    hit = genes[:, 0] / genes[:, 0].std() + 0.3 * rng.normal(size=len(genes))
    is_found = find_discoveries(genes, [hit, *rng.normal(size=(options.library - 1, len(genes)))])
    print(f"One hit among {len(is_found)}: found {is_found[0]}, with {is_found[1:].sum()} others")
    rates = []
    for _ in range(options.draws):
        rows = rng.permutation(len(X))[:60]
        table = pd.DataFrame([outcome.values[rows] for outcome in outcomes]).T
        table = table.dropna(axis="columns", thresh=50)
        columns = list(table.fillna(table.mean()).to_numpy().T)
        is_found = find_discoveries(X[rows], [*columns, *map(rng.permutation, columns)])
        rates.append(is_found[len(columns) :].sum() / max(is_found.sum(), 1))
    print(f"False discovery rate: {np.mean(rates):.3f} in {len(rates)} libraries")


PARTS = {
    "designs": measure_designs,
    "cost": measure_cost,
    "pilots": measure_pilots,
    "panels": measure_panels,
    "libraries": measure_libraries,
}


def main() -> None:
    """Run the requested parts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--design", default="", help="only the designs with this text")
    parser.add_argument("--outcomes", type=int, default=1000)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--library", type=int, default=10_000)
    options = parser.parse_args()
    for name in options.only:
        PARTS[name](options)


if __name__ == "__main__":
    main()
