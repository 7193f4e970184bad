"""Audit the predictable outcomes for confounders, and withdraw the verdicts that one explains."""

import math
import shlex
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from beatnull.data.dataset import CONTROL_PANEL, KEYS, Datasets
from beatnull.data.task import Task
from beatnull.execution.workers import Workers
from beatnull.inference.confounding import Action, Candidate, OutcomeAudit, encode_candidates
from beatnull.inference.screening import (
    DEFAULT_PERMUTATIONS,
    SharedTester,
    get_sample_key,
    map_task_batches,
)
from beatnull.inference.significance import ALPHA, adjust_p_values
from beatnull.inference.verdicts import Limitation

CONFOUNDER_COLUMNS = [*KEYS, *"variable source p_outcome p_features p_added action".split()]
_EXPLAINING = [Action.EXPLAINS, Action.INDISTINGUISHABLE]


def audit_verdicts(
    verdicts: pd.DataFrame,
    tasks: Sequence[Task],
    datasets: Datasets,
    workers: Workers,
    *,
    permutations: int | None,
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the verdicts after the audit, and the table of ``confounders.csv``.

    ``permutations`` is a cap. Without one, a test that has no exceedance and is not rejected is
    repeated with as many permutations as the correction across outcomes can require.
    """
    predictable = verdicts[verdicts["verdict"] == "predictable"]
    candidates = {
        name: encode_candidates(dataset.samples, dataset.audit_candidates)
        for name, dataset in datasets.items()
        if name in set(predictable["panel"])
    }

    def run_audit(rows: pd.DataFrame, count: int) -> list[dict[str, Any]]:
        keys = set(rows[KEYS].itertuples(index=False, name=None))
        selected = [task for task in tasks if task.key in keys and candidates[task.panel]]
        arguments = candidates, count, seed
        results = map_task_batches("Auditing", _audit_batch, arguments, selected, workers)
        return [row for result in results for row in result]

    rows = run_audit(predictable, permutations or DEFAULT_PERMUTATIONS)
    confounders = decide_actions(verdicts, rows)
    undecided = confounders[confounders["action"] == Action.UNDECIDED]
    if permutations is None and len(undecided):
        repeated = run_audit(undecided, math.ceil(len(verdicts) / ALPHA))
        by_key = {(row["panel"], row["drug"], row["variable"]): row for row in rows + repeated}
        confounders = decide_actions(verdicts, list(by_key.values()))
    return apply_audit(verdicts, confounders), confounders


def decide_actions(verdicts: pd.DataFrame, rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """Return the table of `OutcomeAudit` ``rows``, with Benjamini-Hochberg applied to ``p_added``.

    An outcome enters with its largest ``p_added``, so the rule is as strict as under ``--adjust``.
    """
    table = pd.DataFrame(rows, columns=[*CONFOUNDER_COLUMNS, "is_floor"])
    table = table.astype(dict.fromkeys(["p_outcome", "p_features", "p_added"], float))
    tested = verdicts[verdicts["p_value"].notna() & (verdicts["panel"] != CONTROL_PANEL)]
    largest = table.groupby(KEYS)["p_added"].max().dropna().to_dict()
    p_values = [
        largest.get((panel, drug), 0.0) if verdict == "predictable" else 1.0
        for panel, drug, verdict in tested[[*KEYS, "verdict"]].to_numpy()
    ]
    rejected_count = int(np.sum(adjust_p_values(np.array(p_values)) <= ALPHA))
    threshold = ALPHA * max(rejected_count, 1) / max(len(tested), 1)
    has_failed = (table["action"] == Action.SURVIVED) & (table["p_added"] > threshold + 1e-12)
    failures = np.where(table["is_floor"].eq(True), Action.UNDECIDED, Action.EXPLAINS)
    table["action"] = np.where(has_failed, failures, table["action"].astype(str))
    return table[CONFOUNDER_COLUMNS]


def apply_audit(verdicts: pd.DataFrame, confounders: pd.DataFrame) -> pd.DataFrame:
    """Return ``verdicts`` with the findings of ``confounders`` in its verdicts and notes."""
    table = verdicts.copy()
    indices = dict(zip(table[KEYS].itertuples(index=False, name=None), table.index, strict=True))
    is_finding = confounders["action"].isin([*_EXPLAINING, Action.RECODING, Action.UNDECIDED])
    for key, rows in confounders[is_finding].groupby(KEYS, sort=False):
        changes = _summarize_findings(rows)
        changes["note"] = f"{table.loc[indices[key], 'note']} {changes['note']}".strip()
        for column, value in changes.items():
            table.loc[indices[key], column] = value
    return table


def describe_explanation(explained_by: str, limitation: str) -> str:
    """Return the sentences that justify ``explained_by``, and the options that answer them."""
    names = shlex.quote(explained_by.replace(", ", ","))
    if limitation == Limitation.CONFOUNDED:
        return (
            f"The outcome cannot be told apart from {explained_by} in these samples. The data "
            "cannot tell a batch from a subtype, so its name or origin decided. If it is not "
            f"technical, give --ignore {names}; --adjust {names} leaves nothing to test."
        )
    return (
        f"Both the outcome and the genes follow {explained_by}, and no signal was shown beyond "
        f"that. --adjust {names} puts it in the baseline. If it is part of the biology that you "
        f"study, give --ignore {names}."
    )


def describe_recoding(determined_by: str) -> str:
    """Return the sentences on columns that give the outcome, and were taken for no batch."""
    names = shlex.quote(determined_by.replace(", ", ","))
    return (
        f"The outcome follows from {determined_by} alone. The data cannot tell a batch from a "
        "subtype or a recoding, so by its name it was taken for no batch. If it is one, the "
        f"verdict does not hold: give --adjust {names}."
    )


def _summarize_findings(rows: pd.DataFrame) -> dict[str, str]:
    """Return the changed columns of one outcome's verdict."""

    def join_names(action: Action) -> str:
        return ", ".join(rows.loc[rows["action"] == action, "variable"])

    is_confounded = bool(join_names(Action.INDISTINGUISHABLE))
    if names := join_names(Action.INDISTINGUISHABLE) or join_names(Action.EXPLAINS):
        limitation = Limitation.CONFOUNDED.value if is_confounded else ""
        return {
            "verdict": "not_beyond_covariates",
            "explained_by": names,
            "limitation": limitation,
            "note": describe_explanation(names, limitation),
        }
    if names := join_names(Action.UNDECIDED):
        return {
            "verdict": "undecided",
            "limitation": Limitation.PERMUTATION_CAP.value,
            "note": f"No shuffle did as well beyond {names}; allow more permutations to decide.",
        }
    names = join_names(Action.RECODING)
    return {"determined_by": names, "note": describe_recoding(names)}


def _audit_batch(
    candidates: dict[str, list[Candidate]], n_permutations: int, seed: int, tasks: list[Task]
) -> list[list[dict[str, Any]]]:
    results = []
    for _, group in groupby(tasks, get_sample_key):
        test_signal = SharedTester(n_permutations, seed).test_hypothesis
        results += [
            OutcomeAudit(task, candidates[task.panel], test_signal, seed).list_rows()
            for task in group
        ]
    return results
