"""How often outcomes with no link to the genes reach p <= 0.05, on observed expression.

python benchmarks/false_positives.py DATA [--outcomes N] [--command assess] [--only WORD]

DATA holds nci60/, gdsc2/ and cohorts/breast_gse25055/.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from common import read_sample_table
from studies import compute_verdicts

# isort: split
from designs import NOISES, build_survival_table, draw_from_covariates, draw_plain_noise

OUTCOMES_PER_STUDY = 100


def run_study(command, expression, response, **options) -> pd.DataFrame:
    """Run one study. `assess` keeps 500 genes, for speed."""
    if options["unit"] == "survival":
        response, columns = build_survival_table(response)
        options |= columns
    n_genes = 500 if command == "assess" else 2000
    return compute_verdicts(command, expression, response, most_variable_genes=n_genes, **options)


def iter_designs(data: Path, n_outcomes: int, rng: np.random.Generator):
    """Yield each design's name, its p-value column, and a function that draws a study."""
    lines = read_sample_table(data / "gdsc2/expression.csv.gz")
    tissues = read_sample_table(data / "gdsc2/cell_lines.csv")[["tissue"]]
    patients = read_sample_table(data / "cohorts/breast_gse25055/expression.csv.gz")
    clinical = read_sample_table(data / "cohorts/breast_gse25055/clinical.csv")

    count = min(n_outcomes, OUTCOMES_PER_STUDY)

    def draw_noise_study(distribution):
        X = lines.sample(60, random_state=rng)
        return (
            X,
            draw_plain_noise(rng, X.index, distribution, count),
            {"unit": NOISES[distribution]},
        )

    def draw_tissue_study():
        X = lines.sample(150, random_state=rng)
        codes = pd.factorize(tissues.loc[X.index, "tissue"])[0]
        means, log_variances = rng.normal(size=(2, codes.max() + 1, count))[:, codes]
        values = means + np.exp(log_variances / 2) * rng.normal(size=means.shape)
        return (
            X,
            pd.DataFrame(values, X.index).add_prefix("y"),
            {"unit": "sensitivity", "samples": tissues},
        )

    def draw_covariate_study(unit, n_samples, variant):
        covariates = clinical[["age", "er", "grade"]].sample(n_samples, random_state=rng)
        outcomes = draw_from_covariates(rng, covariates, unit, variant, count)
        return (
            patients.loc[covariates.index],
            outcomes,
            {"unit": unit, "samples": covariates, "adjust": list(covariates)},
        )

    for distribution in NOISES:
        yield f"noise, {distribution}", "p_value", partial(draw_noise_study, distribution)
    yield "tissue alone", "p_added", draw_tissue_study
    for case in product(
        ("sensitivity", "class", "survival"), (60, 200), ("plain", "unequal and curved")
    ):
        yield (
            "covariates alone, {}, n={}, {}".format(*case),
            "p_added",
            partial(draw_covariate_study, *case),
        )


def estimate_false_discovery_rate(
    command: str, data: Path, n_libraries: int, rng: np.random.Generator
) -> float:
    """Return the mean false discovery proportion of libraries with half their drugs permuted."""
    expression, drugs = (
        read_sample_table(data / f"gdsc2/{name}.csv.gz") for name in ("expression", "response")
    )
    proportions = []
    for _ in range(n_libraries):
        X = expression.sample(100, random_state=rng)
        observed = drugs.loc[X.index].dropna(axis=1, thresh=80).sample(50, axis=1, random_state=rng)
        permuted = pd.DataFrame(rng.permuted(observed, axis=0), X.index).add_prefix("null")
        discoveries = run_study(command, X, observed.join(permuted), unit="pic50").query(
            "verdict == 'predictable'"
        )
        proportions.append(
            discoveries["drug"].str.startswith("null").sum() / max(len(discoveries), 1)
        )
    return float(np.mean(proportions))


def main() -> None:
    """Print a line per design."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--outcomes", type=int, default=2000)
    parser.add_argument("--command", default="screen")
    parser.add_argument("--only", default="")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    n_studies = max(1, options.outcomes // OUTCOMES_PER_STUDY)
    for name, column, draw in iter_designs(options.data, options.outcomes, rng):
        if options.only in name:
            studies = (draw() for _ in range(n_studies))
            p_values = pd.concat(
                run_study(options.command, X, y, **study_options)[column]
                for X, y, study_options in studies
            )
            print(
                f"{name}: {(p_values.dropna() <= 0.05).mean():.3f} of {p_values.count()}",
                flush=True,
            )
    if options.only in "half-null libraries":
        rate = estimate_false_discovery_rate(options.command, options.data, n_studies, rng)
        print(f"half-null libraries: false-discovery rate {rate:.3f} over {n_studies}")


if __name__ == "__main__":
    main()
