"""Performance and calibration on patient cohorts, at the defaults.

python benchmarks/cohorts.py DATA [--only WORD]

DATA holds cohorts/ and corpus/.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
from common import read_sample_table
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from studies import SMALL_MODELS

import beatnull

FILES = "expression.csv.gz", "clinical.csv"
BREAST = "breast_gse25055", "breast_gse25065"
STAGING = "age;er;grade;t_stage;n_stage"
STUDIES = {
    "breast relapse": (*BREAST, {"unit": "survival", "adjust": STAGING}),
    "breast response": (*BREAST, {"unit": "class", "drugs": ["response"], "adjust": STAGING}),
    "glioma": ("glioma_freije", "glioma_phillips", {"unit": "survival", "adjust": "age;grade"}),
    "lymphoma": ("lymphoma_chop", "lymphoma_rchop", {"unit": "survival"}),
    "ovary": ("ovary_13_studies", None, {"unit": "survival", "adjust": "age;stage;debulking"}),
    "leukemia subtypes": ("leukemia_yeoh", None, {"unit": "class"}),
    "carcinoma sites": ("carcinomas_su", None, {"unit": "class"}),
}


def format_scores(table: pd.DataFrame) -> str:
    """Format the mean performance of the covariates, the genes and both."""
    baseline, genes, gain = table[["baseline", "performance", "gain"]].astype(float).mean()
    return f"{baseline:.3f} / {genes:.3f} / {baseline + gain:.3f}"


def assess_and_validate(directory: Path, name: str) -> None:
    """Print one study's scores, and those of its model on the second cohort."""
    *cohorts, options = STUDIES[name]
    first, second = (cohort and [directory / cohort / file for file in FILES] for cohort in cohorts)
    start = time.perf_counter()
    study = beatnull.assess(*first, **options)
    print(f"{name}: {study.verdicts['verdict'][0]} in {time.perf_counter() - start:.0f} s")
    print("  cross-validated, covariates / genes / both:", format_scores(study.verdicts[:1]))
    print("  significant genes:", study.genes.groupby("class")["stands_out"].sum().to_dict())
    if len(study.across_studies):
        print("  each study left out:", format_scores(study.across_studies))
    if second and study.models:
        print(
            "  second cohort:", format_scores(beatnull.validate(study.models, *second)), flush=True
        )


def build_minimal_parameters(model: str) -> dict[str, object]:
    """Return parameters that cross-validate only ``model``. The final model is unaffected."""
    modeling = SMALL_MODELS | {"models": model, "folds": 10}
    return {"ingestion.controls": False, "modeling": modeling, "n_jobs": 1}


def evaluate_planning(directory: Path, n_draws: int = 3) -> None:
    """Forecast each survival cohort's C-index from a random half of it."""
    rows, params = [], build_minimal_parameters("ridge")
    for path in sorted(directory.glob("*/clinical.csv")):
        X, clinical = (read_sample_table(path.with_name(name)) for name in FILES)
        if "time" not in clinical or "study" in clinical:
            continue
        times = clinical[["time", "event"]].dropna()
        full_cohort = beatnull.assess(X, times, unit="survival", params=params).sample_sizes.iloc[0]
        sizes = params | {"decisions.n_samples": [int(full_cohort["n_samples"])]}
        for draw in range(n_draws):
            half = times.sample(frac=0.5, random_state=draw)
            plan = beatnull.assess(X, half, unit="survival", params=sizes).sample_sizes
            (current, forecast), truth = plan["performance"], full_cohort["performance"]
            is_covered = plan["low"].iloc[-1] <= truth <= plan["high"].iloc[-1]
            rows.append((forecast - truth, current - truth, is_covered))
    table = pd.DataFrame(rows, columns=["planner", "no-change baseline", "covered"])
    print(
        f"C-index from half, RMSE of {len(table)}:",
        (table.iloc[:, :2] ** 2).mean() ** 0.5,
        sep="\n",
    )
    print(f"The 80% intervals cover {table['covered'].mean():.0%}.")


def evaluate_calibration(corpus: Path) -> None:
    """Print the slopes of the final model's cross-validated probabilities, by scikit-learn."""
    slopes = []
    for path in sorted(corpus.glob("*.csv.gz")):
        study = beatnull.assess(path, path, unit="class", params=build_minimal_parameters("svm"))
        one_class = study.held_out[study.held_out["class"] == study.held_out["class"].iloc[0]]
        log_odds = logit(one_class[["predicted"]].clip(1e-9, 1 - 1e-9))
        fitted = LogisticRegression(C=1e4).fit(log_odds, one_class["observed"] > 0)
        auc = roc_auc_score(one_class["observed"] > 0, log_odds)
        slopes.append((fitted.coef_[0, 0], auc < 1, bool(study.models)))
    table = pd.DataFrame(slopes, columns=["slope", "overlaps", "is_offered"])
    for condition in ("slope.notna()", "is_offered", "is_offered and overlaps"):
        quartiles = (selected := table.query(condition)["slope"]).quantile([0.25, 0.5, 0.75])
        print(f"calibration slopes, {condition}, {len(selected)} data sets:", *quartiles.round(2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    for study_name in (name for name in STUDIES if arguments.only in name):
        assess_and_validate(arguments.data / "cohorts", study_name)
    if arguments.only in "planning":
        evaluate_planning(arguments.data / "cohorts")
    if arguments.only in "calibration":
        evaluate_calibration(arguments.data / "corpus")
