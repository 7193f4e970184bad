"""Statistical power on pilot studies of real drugs, and on planted signal.

python benchmarks/power.py DATA [--draws N] [--command assess] [--only WORD]

DATA holds gdsc2/, ccle/ and nci60/. A pilot has 30 lines. Its drugs are those that ridge
regression predicts with an R² of 0.15 on the whole panel or, in NCI60, every fourth compound with
30 distinct values. Planted signal lies in 50 lines of GDSC2.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import read_sample_table
from studies import SMALL_MODELS, compute_verdicts

from beatnull.config import validate_parameters
from beatnull.io.files import read_panel_files
from beatnull.io.loading import load_dataset

PILOT_SIZE = 30
DRUGS_PER_PILOT = 10
# A function of two standardised genes, and the fraction of the variance that it explains.
PLANTED_SIGNALS = {
    "one gene": (lambda first, _: first, 0.4),
    "a threshold": (lambda first, _: 1.0 * (first > np.median(first)), 0.55),
    "an interaction": (lambda first, second: first * second, 0.85),
}


def load_panel(data: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a panel's genes, and its drugs that have a signal."""
    response = "activity_area" if name == "ccle" else "response"
    files = {
        "expression": data / name / "expression.csv.gz",
        "response": data / name / f"{response}.csv.gz",
    }
    settings = validate_parameters({}).ingestion
    dataset, _ = load_dataset(name, read_panel_files("sensitivity", **files), settings, seed=0)
    ids = [f"line{index}x" for index in range(len(dataset.expression))]
    X = dataset.expression.set_axis(ids)
    Y = pd.DataFrame({drug: outcome.values for drug, outcome in dataset.outcomes.items()}, ids)
    Y = Y.loc[:, Y.count() >= PILOT_SIZE]
    if name == "nci60":
        return X, Y.loc[:, Y.nunique() >= PILOT_SIZE].iloc[:, ::4]
    return X, Y[
        compute_verdicts("screen", X, Y, "sensitivity").query("performance >= 0.15")["drug"]
    ]


def draw_pilot(X, Y, rng):
    """Sample lines that have a response to one drug, and drugs with no missing value in them."""
    lines = Y.iloc[:, rng.integers(Y.shape[1])].dropna().sample(PILOT_SIZE, random_state=rng).index
    complete = Y.loc[lines].dropna(axis="columns").sample(frac=1, axis="columns", random_state=rng)
    return X.loc[lines], complete.iloc[:, :DRUGS_PER_PILOT]


def draw_planted_study(X, signal_name, rng):
    """Draw lines, and outcomes that follow random genes."""
    X, (compute_signal, share) = X.sample(50, random_state=rng), PLANTED_SIGNALS[signal_name]
    scores, outcomes = ((X - X.mean()) / X.std()).to_numpy().T, []
    for _ in range(DRUGS_PER_PILOT):
        signal = compute_signal(*rng.choice(scores, 2, replace=False))
        outcomes.append(
            signal / signal.std() * share**0.5 + rng.normal(size=50) * (1 - share) ** 0.5
        )
    return X, pd.DataFrame(np.transpose(outcomes), X.index).add_prefix("y")


def main() -> None:
    """Print a line per design, with the standard error over the draws of lines."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--command", default="screen")
    parser.add_argument("--trees", type=int)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    modeling = SMALL_MODELS | {"trees": options.trees}
    designs = {f"pilots of {panel}": panel for panel in ("gdsc2", "ccle", "nci60")}
    designs |= {f"planted in {signal}": signal for signal in PLANTED_SIGNALS}
    for name, source in designs.items():
        if options.only not in name:
            continue
        if source in PLANTED_SIGNALS:
            expression = read_sample_table(options.data / "gdsc2/expression.csv.gz")
            draw_study = partial(draw_planted_study, expression, source)
        else:
            draw_study = partial(draw_pilot, *load_panel(options.data, source))
        rng, rejections = np.random.default_rng(0), []
        for _ in range(options.draws):
            study = draw_study(rng)
            verdicts = compute_verdicts(options.command, *study, "sensitivity", modeling=modeling)
            rejections.append(verdicts["p_value"].dropna() <= 0.05)
        error, pooled = pd.Series([draw.mean() for draw in rejections]).sem(), pd.concat(rejections)
        print(f"{name}: {pooled.mean():.3f} ± {error:.3f} of {len(pooled)}", flush=True)


if __name__ == "__main__":
    main()
