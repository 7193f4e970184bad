"""One verdict per outcome."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from beatnull.data.dataset import CONTROL_PANEL, KEYS, NEGATIVE_CONTROL, POSITIVE_CONTROL, Datasets
from beatnull.data.task import Task
from beatnull.evaluation.metrics import METRICS
from beatnull.inference.hypothesis import get_complete_mask
from beatnull.inference.screening import FLAG_COLUMNS
from beatnull.inference.significance import ALPHA, adjust_p_values

_ORDER = ["predictable", "undecided", "not_beyond_covariates", "not_shown", "skipped"]
_Q_COLUMNS = {"p_value": "q_value", "p_within_tissue": "q_within_tissue", "p_added": "q_added"}
_LEADING_COLUMNS = (
    "panel drug n verdict p_value q_value p_within_tissue q_within_tissue n_permutations"
)
_CHANCE_LEVELS = {name: metric.chance_level for name, metric in METRICS.items()}


class Limitation(StrEnum):
    """Why no analysis under these settings could call an outcome predictable."""

    CONFOUNDED = "confounded"
    PERMUTATION_CAP = "permutation_cap"
    FEW_PERMUTATIONS = "few_permutations"


def assign_verdicts(
    outcomes: pd.DataFrame, panels: Datasets, *findings: pd.DataFrame
) -> pd.DataFrame:
    """Give each outcome its q-values, verdict and note.

    ``outcomes`` has ``n`` and a ``note`` by panel and drug. The findings are further columns: the
    tests, the performance, and a ``remark`` on other columns of the files.
    """
    table = outcomes.join([finding.set_index(KEYS) for finding in findings]).reset_index()
    table["name"] = [
        panels[panel].outcomes[drug].display_name for panel, drug in table[KEYS].to_numpy()
    ]
    table["features"] = [panels[panel].feature_noun for panel in table["panel"]]
    table = decide_verdicts(table)
    for suffix in ("", "_low", "_high") if "performance" in table else ():
        table[f"r2{suffix}"] = table[f"performance{suffix}"].where(table["metric"] == "r2")
    table["note"] = [
        " ".join(filter(None, [panels[row["panel"]].remark, *_list_notes(row)]))
        for row in table.to_dict("records")
    ]
    table = table.drop(columns=[*FLAG_COLUMNS, "remark"], errors="ignore")
    rest = table.columns.drop([*_LEADING_COLUMNS.split(), "p_added", "q_added", "note"])
    counts = [name for name in ("n_permutations", "n_added") if name in table]
    table = table.astype(dict.fromkeys(counts, "Int64"))
    return table[[*_LEADING_COLUMNS.split(), *rest, "p_added", "q_added", "note"]]


def decide_verdicts(tests: pd.DataFrame) -> pd.DataFrame:
    """Add the q-values, the ``verdict`` and its ``limitation`` to p-values and `FLAG_COLUMNS`.

    ``explained_by`` and ``determined_by`` are left empty for the confounder audit.
    """
    table = tests.assign(**{name: tests[name].astype(float) == 1 for name in FLAG_COLUMNS})
    is_control = table["panel"] == CONTROL_PANEL
    for p, q in _Q_COLUMNS.items():
        if p in table:
            table[p] = table[p].astype(float)
            table[q] = adjust_p_values(table[p].mask(is_control).to_numpy())
    beats_chance = table["q_value"].fillna(table["p_value"]) <= ALPHA
    table["verdict"] = np.select(
        [
            table["p_value"].isna(),
            beats_chance & ~(table["q_added"] > ALPHA),
            np.where(beats_chance, table["is_added_floor"], table["is_floor"]),
            beats_chance,
        ],
        ["skipped", "predictable", "undecided", "not_beyond_covariates"],
        "not_shown",
    )
    is_undecided = table["verdict"] == "undecided"
    has_ties = np.where(beats_chance, table["has_added_ties"], table["has_ties"])
    limitations = np.select(
        [is_undecided & has_ties, is_undecided, table["is_confounded"]],
        [Limitation.FEW_PERMUTATIONS, Limitation.PERMUTATION_CAP, Limitation.CONFOUNDED],
        "",
    )
    return table.assign(explained_by="", determined_by="", limitation=limitations)


def describe_strata(tasks: Sequence[Task]) -> pd.DataFrame:
    """Return a ``remark`` on how many samples' classes follow from categorical covariates alone."""
    remarks = []
    for task in tasks:
        covariates = task.design.covariates
        names = [encoder.name for encoder in covariates.encoders if encoder.levels]
        if task.outcome.classes and len(names) in (1, 2):
            rows = get_complete_mask(covariates)
            counts = pd.crosstab(covariates.stratum_codes[rows], task.outcome.values[rows])
            if (n_correct := counts.max(axis=1).sum()) - counts.sum().max() > 0.1 * rows.sum():
                remark = (
                    f"Knowing only {' and '.join(names)} gives the class of {n_correct} of the "
                    f"{rows.sum()} samples."
                )
                remarks.append((*task.key, remark))
    return pd.DataFrame(remarks, columns=[*KEYS, "remark"])


def describe_gaps(row: Mapping[str, Any]) -> str:
    """Say how many samples the test beyond the covariates used, if that is not all."""
    if pd.isna(row.get("n_added")) or row["n_added"] == row["n"]:
        return ""
    return (
        f"The test beyond {row['adjusted_for']} used the {row['n_added']:.0f} samples without a "
        f"gap there; the test against chance and the model used all {row['n']}."
    )


def select_significant_tasks(tasks: Sequence[Task], verdicts: pd.DataFrame) -> list[Task]:
    """Return the tasks that beat chance, the clearest first, without the controls."""
    significant = verdicts[(verdicts["q_value"] <= ALPHA)]
    by_key = {task.key: task for task in tasks}
    return [by_key[row.panel, row.drug] for row in sort_verdicts(significant).itertuples()]


def select_tested_tasks(tasks: Sequence[Task], verdicts: pd.DataFrame) -> list[Task]:
    """Return the tasks that got a verdict, without the controls."""
    keys = set(verdicts.loc[verdicts["q_value"].notna(), KEYS].itertuples(index=False, name=None))
    return [task for task in tasks if task.key in keys]


def sort_verdicts(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Sort by verdict, and then by the lower limit of the gain over the covariates or guessing.

    The estimates themselves would put the outcomes with the fewest samples first.
    """
    chance_levels = verdicts["metric"].map(_CHANCE_LEVELS).astype(float)
    gains = verdicts["gain_low"].fillna(verdicts["performance_low"] - chance_levels)
    keys = -gains, verdicts["verdict"].map(_ORDER.index)
    return verdicts.iloc[np.lexsort(np.array(keys, float))]


def describe_control_failures(verdicts: pd.DataFrame) -> list[str]:
    """Describe each control that came out wrong."""
    controls = verdicts[verdicts["panel"] == CONTROL_PANEL].set_index("drug")["verdict"]
    problems = []
    if controls.get(POSITIVE_CONTROL) == "undecided":
        problems.append(
            "The positive control beat every shuffle, but there were too few to reach p = 0.05. "
            "No drug can be called predictable with these settings."
        )
    elif controls.get(POSITIVE_CONTROL) == "not_shown":
        problems.append(
            "The positive control was not found. These settings miss even a strong signal, "
            "so a verdict of not_shown means little."
        )
    if controls.get(NEGATIVE_CONTROL) == "predictable":
        problems.append(
            "The negative control came out predictable. Chance does that in one run of twenty: "
            "run again with another seed, and trust no verdict if it keeps happening."
        )
    return problems


def _list_notes(row: dict) -> list[str]:
    notes = [row["note"]]
    if row["panel"] == CONTROL_PANEL:
        notes.append(
            "Positive control." if row["drug"] == POSITIVE_CONTROL else "Negative control."
        )
    if row["limitation"] == Limitation.PERMUTATION_CAP:
        notes.append("No shuffle did as well; allow more permutations to decide.")
    if row["limitation"] == Limitation.FEW_PERMUTATIONS:
        notes.append("No shuffle did better, but these samples allow too few distinct ones.")
    if row["is_confounded"]:
        notes.append(
            f"This outcome cannot be told apart from {row['adjusted_for']} in these samples, so "
            "no analysis can show that the genes reflect the one and not the other."
        )
    elif row["verdict"] == "not_beyond_covariates":
        notes.append(f"Signal beyond {row['adjusted_for']} was not shown.")
    if (
        row["verdict"] == "predictable"
        and row.get("performance", 1) <= _CHANCE_LEVELS[row["metric"]]
    ):
        notes.append(
            "Beats shuffles, but a linear model of these samples predicts no better than guessing."
        )
    return [*notes, describe_gaps(row), row["remark"] if pd.notna(row.get("remark")) else ""]
