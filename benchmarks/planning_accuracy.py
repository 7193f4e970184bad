"""Compare the planner's statements from a pilot with what further samples then show.

Each DIRECTORY has expression.csv.gz, and response.csv.gz (a panel) or clinical.csv (a cohort with
time and event). A panel's drugs are planned as measurements, and as classes cut at their medians.
Every real outcome is joined by a shuffled copy. Powers are compared with new studies of the samples
that the pilot did not have, and intervals with a larger study that holds the pilot.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome, Outcome, SurvivalOutcome
from beatnull.data.task import SampleDesign, Task
from beatnull.execution.workers import Workers
from beatnull.inference.screening import screen_outcomes
from beatnull.inference.significance import ALPHA, adjust_p_values
from beatnull.planning.pilots import PilotResult, create_pilots
from beatnull.planning.planner import MAX_STUDY_SIZE
from beatnull.planning.sample_sizes import tabulate_outlook
from beatnull.preprocessing.covariates import Covariates

WORKERS = Workers(n_jobs=1)
NEW_SIZES = (25, 50, 100)


class Draw(NamedTuple):
    """The tasks and results of one pilot, and the screens of later studies by their size."""

    tasks: list[Task]
    results: list[PilotResult]
    new_studies: dict[int, pd.DataFrame]
    n_larger: int
    larger: pd.DataFrame


def read_outcomes(
    directory: Path, n_drugs: int, rng: np.random.Generator
) -> Iterator[tuple[pd.DataFrame, list[Outcome]]]:
    """Yield the expression with its outcomes, once per outcome type."""
    X = pd.read_csv(directory / "expression.csv.gz", index_col=0)
    X = X[X.var().nlargest(2000).index]
    if clinical := next(directory.glob("clinical.csv*"), None):
        times = pd.read_csv(clinical, index_col=0)[["time", "event"]].dropna()
        times = times[times.index.isin(X.index)]
        yield X.loc[times.index], [SurvivalOutcome(times.to_numpy(float), name="survival")]
        return
    Y = pd.read_csv(directory / "response.csv.gz", index_col=0).reindex(X.index)
    Y = Y.loc[:, (Y.count() >= 0.9 * len(Y)) & (Y.nunique() > len(Y) / 4)]
    Y = Y.sample(min(n_drugs, Y.shape[1]), axis="columns", random_state=rng)
    yield X, [ContinuousOutcome(Y[name].to_numpy(), name=name) for name in Y]
    classes = (Y.median() < Y).astype(float).where(Y.notna())
    classes = classes.loc[:, classes.mean().gt(0.25)]
    yield (
        X,
        [CategoricalOutcome(classes[n].to_numpy(), name=n, classes=["a", "b"]) for n in classes],
    )


def screen_samples(
    X: pd.DataFrame, outcomes: list[Outcome], rows: np.ndarray, tissues: pd.Series | None, **options
) -> tuple[list[Task], pd.DataFrame]:
    """Return the usable tasks of ``rows``, and their screen by outcome."""
    features, tasks = FeatureMatrix.from_array(X.to_numpy()[rows]), []
    design = SampleDesign.from_groups(len(rows))
    if tissues is not None:
        design = SampleDesign(Covariates.from_table(tissues.iloc[rows].to_frame("tissue")))
    for outcome in outcomes:
        labelings = {outcome.labeling: outcome[rows]}
        task = Task("panel", rows, features, labelings, design)
        task = task[np.flatnonzero(task.outcome.is_observed)]
        if task.outcome.derive_labelings()[outcome.labeling].outcome is not None:
            tasks.append(task)
    table = screen_outcomes(tasks, WORKERS, seed=0, **options)
    return tasks, table.set_index("drug").loc[[task.outcome.name for task in tasks]]


def draw_pilot(
    X: pd.DataFrame, real: list[Outcome], tissues: pd.Series | None, rng: np.random.Generator
) -> Draw:
    """Screen a pilot of 30 to 80 samples, new studies, and a larger study of at most 250."""
    outcomes = real + [
        replace(outcome[rng.permutation(len(X))], name=f"noise {outcome.name}") for outcome in real
    ]
    order, n_pilot = rng.permutation(len(X)), int(min(rng.integers(30, 81), len(X) // 2))
    tasks, table = screen_samples(
        X, outcomes, order[:n_pilot], tissues, permutations=199, with_ridge=True
    )
    table["q_value"], table["q_added"] = (
        adjust_p_values(table[column].to_numpy()) for column in ("p_value", "p_added")
    )
    if len(real) == 1:  # the cohort and its shuffled copy are two studies
        table["q_value"] = table["p_value"]
    new_studies = {
        size: screen_samples(
            X,
            outcomes,
            rng.choice(order[n_pilot:], size, replace=False),
            tissues,
            permutations=99,
            with_ridge=False,
        )[1]
        for size in NEW_SIZES
        if n_pilot + size <= len(X)
    }
    larger = screen_samples(X, real, order[:250], tissues, permutations=1, with_ridge=True)[1]
    results = list(map(PilotResult.from_verdict, table.itertuples()))
    return Draw(tasks, results, new_studies, len(order[:250]), larger)


def compare_plans(draw: Draw, *, as_library: bool) -> pd.DataFrame:
    """Return a row per outcome and size, with the planner's statements and the later results."""
    if not as_library:
        draw = draw._replace(tasks=[replace(task, panel=task.key[1]) for task in draw.tasks])
    sizes, tables = np.unique([*draw.new_studies, draw.n_larger, MAX_STUDY_SIZE]), []
    for pilot in create_pilots(draw.tasks, draw.results, WORKERS):
        name, table = (
            pilot.chance.outcome.name,
            tabulate_outlook(pilot, sizes, pilot.choose_effects()),
        )
        tables.append(table.assign(drug=name, measured=pilot.result.performance))
    later = pd.concat(
        {size: table[["p_value", "p_added"]] for size, table in draw.new_studies.items()}
    )
    larger = pd.concat({draw.n_larger: draw.larger[["performance", "gain"]].add_prefix("true_")})
    keys = ["n_samples", "drug"]
    return pd.concat(tables, ignore_index=True).join(later, on=keys).join(larger, on=keys)


def print_comparison(table: pd.DataFrame) -> None:
    """Print the calibration by fifth of the stated chance, and the coverage of the intervals."""
    for column in table.columns.intersection(
        ["power", "assurance", "power_added", "assurance_added"]
    ):
        p_column = "p_added" if column.endswith("added") else "p_value"
        rows = table.dropna(subset=[column, p_column])
        fifths = rows.assign(found=rows[p_column] <= ALPHA).groupby(
            np.minimum(rows[column] * 5 // 1, 4)
        )
        cells = (
            f"{part[column].mean():.2f}/{part['found'].mean():.2f} ({len(part)})"
            for _, part in fifths
        )
        print(f"  {column}, stated/found (n): {'  '.join(cells)}")
    for column, prefix in (("performance", ""), ("gain", "gain_")):
        if len(rows := table.dropna(subset=f"true_{column}")):
            truth = rows[f"true_{column}"].astype(float)
            errors = rows[column] - truth
            coverage = truth.between(rows[f"{prefix}low"], rows[f"{prefix}high"]).mean()
            print(
                f"  {column}: RMSE {np.sqrt(np.mean(errors**2)):.3f}, bias {errors.mean():+.3f}; "
                f"80% intervals cover {coverage:.0%} of {len(rows)}"
            )
    unchanged = np.sqrt(np.mean((table["measured"] - table["true_performance"]) ** 2))
    noise = table[table["drug"].str.startswith("noise") & (table["n_samples"] == MAX_STUDY_SIZE)]
    promised = (noise.reindex(columns=["power"])["power"] >= 0.8).mean()
    print(
        f"  no change: RMSE {unchanged:.3f}. "
        f"Noise with a power of 0.8: {promised:.1%} of {len(noise)}"
    )


def draw_pilots(arguments: argparse.Namespace) -> Iterator[tuple[str, Draw]]:
    """Yield each pilot with the label under which it is reported."""
    rng = np.random.default_rng(arguments.seed)
    for directory in arguments.directories:
        for _ in range(arguments.draws):
            for X, outcomes in read_outcomes(directory, arguments.drugs, rng):
                tissues, type_name = None, outcomes[0].type_name
                if arguments.tissue:
                    lines = pd.read_csv(directory / "cell_lines.csv", index_col=0)
                    tissues = lines["tissue"].reindex(X.index)
                is_panel = len(outcomes) > 1
                for _ in range(1 if is_panel else arguments.drugs // 4):
                    label = f"{directory.name if is_panel else 'cohorts'}, {type_name}"
                    if (draw := draw_pilot(X, outcomes, tissues, rng)).tasks:
                        yield label, draw


def parse_arguments(argv: list[str] | None = None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+", metavar="DIRECTORY")
    parser.add_argument("--draws", type=int, default=12)
    parser.add_argument(
        "--drugs", type=int, default=12, help="per draw; a cohort gets a quarter as many pilots"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--tissue", action="store_true", help="adjust for the tissue of cell_lines.csv"
    )
    parser.add_argument("--alone", action="store_true", help="plan each drug without the others")
    return parser.parse_args(argv)


def main() -> None:
    """Print one comparison per panel and outcome type."""
    arguments = parse_arguments()
    table = pd.concat(
        compare_plans(draw, as_library=not arguments.alone and len(draw.tasks) > 2).assign(
            label=label
        )
        for label, draw in draw_pilots(arguments)
    )
    for label, part in table.groupby("label", sort=False):
        print(label)
        print_comparison(part)


if __name__ == "__main__":
    main()
