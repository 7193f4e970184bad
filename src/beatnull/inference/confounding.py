"""The three tests that decide whether a variable explains an outcome's signal.

It does if it is associated with the outcome, if it is associated with the features given the
outcome, and if the signal is not shown beyond it. A consequence of the outcome fails the second.
Every test also conditions on the declared covariates.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from beatnull.data.outcomes import MIN_SAMPLES, ContinuousOutcome
from beatnull.data.task import Task
from beatnull.estimators.ridge import compute_orthonormal_basis, residualize_columns
from beatnull.inference.hypothesis import (
    Adjustment,
    Hypothesis,
    encode_numbered_levels,
    get_complete_mask,
)
from beatnull.inference.permutation import PermutationResult, run_permutation_test
from beatnull.inference.score_test import BayesFactorStatistic
from beatnull.inference.significance import ALPHA
from beatnull.io.adjustment import MATRIX_SOURCE, is_technical_variable
from beatnull.preprocessing.covariates import Covariates, encode_group_codes

# Each consequence of the outcome passes this threshold by chance, and then costs a true verdict.
FEATURE_ALPHA = 0.005
_FEATURE_PERMUTATIONS = 799
_FEATURE_EXCEEDANCES_TO_STOP = 10
_MIN_TIED_SHARE = 0.8  # of the outcome's variance; what is left cannot show a link to the features
_MIN_RECODED_SHARE = 0.95  # from which a variable counts as determining the outcome
_SAMPLES_PER_BIN = 20
_MAX_BINS = 5
_MIN_SAMPLES_FOR_CUBIC = 50

type SignalTest = Callable[[Hypothesis], PermutationResult]


class Action(StrEnum):
    """What the audit made of a variable: the column ``action`` of ``confounders.csv``."""

    UNRELATED = "unrelated_to_outcome"
    CONSEQUENCE = "unrelated_to_genes"
    SURVIVED = "signal_beyond_it"
    EXPLAINS = "explains"
    INDISTINGUISHABLE = "indistinguishable"
    RECODING = "taken_for_subtype"
    UNDECIDED = "undecided"


@dataclass(frozen=True, eq=False)
class Candidate:
    """A variable that may be a confounder, encoded for all samples of its dataset."""

    name: str
    source: str
    is_technical: bool
    covariates: Covariates


def encode_candidates(samples: pd.DataFrame, sources: Mapping[str, str]) -> list[Candidate]:
    """Encode the columns of ``samples`` that ``sources`` names."""
    return [
        Candidate(
            name,
            source,
            source == MATRIX_SOURCE or is_technical_variable(name, samples[name]),
            Covariates.from_table(samples[[name]]),
        )
        for name, source in sources.items()
        if samples[name].nunique() > 1
    ]


def join_covariates(first: Covariates, second: Covariates) -> Covariates:
    """Return the covariates of both arguments, which have the same samples."""
    codes = first.stratum_codes * len(first.design) + second.stratum_codes
    return replace(
        first,
        encoders=first.encoders + second.encoders,
        design=np.hstack([first.design, second.design]),
        flexible_design=np.hstack([first.flexible_design, second.flexible_design]),
        stratum_codes=encode_group_codes(codes),
        is_complete=get_complete_mask(first) & get_complete_mask(second),
    )


class OutcomeAudit:
    """Tests the ``candidates`` against one outcome. ``test_signal`` is its verdict's test."""

    def __init__(
        self, task: Task, candidates: Sequence[Candidate], test_signal: SignalTest, seed: int
    ) -> None:
        self._task, self._candidates, self._test_signal = task, candidates, test_signal
        self._seed, self._feature_p_values = seed, dict[str, float]()
        self._encoded = {
            candidate.name: candidate.covariates[task.features.rows] for candidate in candidates
        }

    def list_rows(self) -> list[dict[str, Any]]:
        """Return a row per candidate. `Action.SURVIVED` awaits the correction across outcomes."""
        rows = [self._audit_candidate(candidate) for candidate in self._candidates]
        technical = [
            candidate
            for candidate, row in zip(self._candidates, rows, strict=True)
            if candidate.is_technical and row["action"] == Action.SURVIVED
        ]
        # The features would stand in for the second of two batches, if each were tested alone.
        if len(technical) > 1 and all(row.get("p_added", 0) <= ALPHA for row in rows):
            names = [candidate.name for candidate in technical]
            if (hypothesis := self._adjust_for(names)).has_sufficient_permutations():
                row = self._task.create_row(variable=", ".join(names), source="combination")
                rows.append(row | self._test_beyond(hypothesis))
        return rows

    def _audit_candidate(self, candidate: Candidate) -> dict[str, Any]:
        name = candidate.name
        p_outcome, explained_share = self._test_outcome(name)
        row = self._task.create_row(
            variable=name, source=candidate.source, p_outcome=p_outcome, action=Action.UNRELATED
        )
        if p_outcome > ALPHA:
            return row
        row["p_features"] = p_features = self._test_features(name)
        hypothesis = self._adjust_for([name])
        is_testable = (
            explained_share < _MIN_RECODED_SHARE and hypothesis.has_sufficient_permutations()
        )
        is_tied = not is_testable or explained_share >= _MIN_TIED_SHARE
        is_technical = candidate.source == MATRIX_SOURCE or (is_tied and candidate.is_technical)
        # Nothing is left to test beyond a depth or a quality that separates the classes.
        is_testable &= not (is_technical and self._separates_classes(name))
        if is_testable and p_features > FEATURE_ALPHA and not is_technical:
            return row | {"action": Action.CONSEQUENCE}
        if not self._is_significant(name, p_outcome):
            return row
        if is_testable:
            return row | self._test_beyond(hypothesis)
        action = Action.INDISTINGUISHABLE if is_technical else Action.RECODING
        return row | {"p_added": 1.0 if is_technical else np.nan, "action": action}

    def _is_significant(self, name: str, p_outcome: float) -> bool:
        """Correct ``p_outcome`` for the number of candidates that the features reflect.

        Counting the others would let a table of irrelevant columns hide a batch.
        """
        if p_outcome * len(self._candidates) <= ALPHA:
            return True
        others = (other for other in self._encoded if other != name)
        count = 1 + sum(self._test_features(other) <= FEATURE_ALPHA for other in others)
        return p_outcome * count <= ALPHA

    def _separates_classes(self, name: str) -> bool:
        """Return whether the classes occupy disjoint ranges of a numeric candidate."""
        (rows, columns), outcome = self._select_columns(name), self._task.outcome
        if not (outcome.classes and self._encoded[name].encoders[0].knots):
            return False
        ranges = pd.Series(columns[:, 0]).groupby(outcome.values[rows]).agg(["min", "max"])
        return bool((np.diff(ranges.sort_values("min").to_numpy().ravel())[1::2] > 0).all())

    def _adjust_for(self, names: Sequence[str]) -> Hypothesis:
        task, parts = self._task, [self._encoded[name] for name in names]
        covariates = reduce(join_covariates, parts, task.design.covariates)
        adjustment = Adjustment.from_covariates(covariates)
        return Hypothesis(task.outcome, task.features, adjustment, task.design)

    def _test_beyond(self, hypothesis: Hypothesis) -> dict[str, Any]:
        result = self._test_signal(hypothesis)
        is_floor = result.exceedance_count == 0
        return {"p_added": result.p_value, "action": Action.SURVIVED, "is_floor": is_floor}

    def _select_columns(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows in which a candidate and the covariates are known, and its columns."""
        encoded = self._encoded[name]
        is_known = get_complete_mask(encoded) & get_complete_mask(self._task.design.covariates)
        columns = encoded.design
        if encoded.encoders[0].knots:
            columns = np.hstack([columns, encode_numbered_levels(columns[:, 0], is_known)])
        return np.flatnonzero(is_known), columns[is_known]

    def _test_outcome(self, name: str) -> tuple[float, float]:
        """Return the p-value of Pillai's trace, and the share of the targets that it stands for."""
        rows, columns = self._select_columns(name)
        if len(rows) < MIN_SAMPLES:
            return 1.0, 0.0
        basis = compute_orthonormal_basis(self._task.design.covariates.design[rows])
        targets = _orthonormalize_residuals(basis, self._task.outcome.targets[rows])
        encoder, results = self._encoded[name].encoders[0], [(1.0, 0.0)]
        for part in (columns, columns[:, :1]) if encoder.knots or encoder.ranks else (columns,):
            if (products := targets.T @ _orthonormalize_residuals(basis, part)).size:
                trace = np.square(products).sum()
                p_value = chdtrc(products.size, (len(rows) - basis.shape[1]) * trace)
                results.append((float(p_value), float(trace / len(products))))
        return min(p_value for p_value, _ in results), max(share for _, share in results)

    def _test_features(self, name: str) -> float:
        """Permute the candidate's residuals among samples with similar outcomes."""
        if name in self._feature_p_values:
            return self._feature_p_values[name]
        (rows, columns), task = self._select_columns(name), self._task
        if len(rows) < MIN_SAMPLES:
            return 1.0
        design, bins = self._outcome_model
        residuals = _orthonormalize_residuals(compute_orthonormal_basis(design[rows]), columns)
        if not residuals.size:
            return 1.0
        values, strata = np.zeros((len(task), residuals.shape[1])), np.zeros(len(task), int)
        values[rows], strata[rows] = residuals, bins[rows] + 1
        levels = np.unique(self._encoded[name].design, axis=0, return_inverse=True)[1]
        adjustment = Adjustment.from_strata(encode_group_codes(strata))
        self._feature_p_values[name] = run_permutation_test(
            Hypothesis(ContinuousOutcome(1.0 * levels), task.features, adjustment, task.design),
            self._feature_statistic,
            values,
            n_permutations=_FEATURE_PERMUTATIONS,
            random_state=task.create_rng(self._seed, name),
            batch_size=100,
            stop_after=_FEATURE_EXCEEDANCES_TO_STOP,
            tolerance=1e-4,
        ).p_value
        return self._feature_p_values[name]

    @cached_property
    def _outcome_model(self) -> tuple[np.ndarray, np.ndarray]:
        """A flexible design of the outcome and the covariates, and codes of similar outcomes."""
        outcome = self._task.outcome
        ranks = pd.Series(outcome.sort_key).rank(pct=True).to_numpy()
        strata = np.unique_inverse(outcome.strata).inverse_indices
        powers = np.vander(ranks, 4 if len(outcome) >= _MIN_SAMPLES_FOR_CUBIC else 3)
        trends = [powers * (strata == code)[:, np.newaxis] for code in range(strata.max() + 1)]
        design = np.hstack([outcome.targets, *trends, self._task.design.covariates.flexible_design])
        bin_count = min(max(len(outcome) // _SAMPLES_PER_BIN, 1), _MAX_BINS)
        return design, strata * (bin_count + 1) + np.ceil(ranks * bin_count).astype(int)

    @cached_property
    def _feature_statistic(self) -> BayesFactorStatistic:
        task, adjustment = self._task, Adjustment(self._outcome_model[0])
        return BayesFactorStatistic(
            Hypothesis(task.outcome, task.features, adjustment, task.design)
        )


def _orthonormalize_residuals(basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span what ``basis`` does not explain of ``columns``."""
    vectors, norms, _ = np.linalg.svd(residualize_columns(basis, columns), full_matrices=False)
    return vectors[:, norms > 1e-7 * max(np.linalg.norm(columns), 1e-300)]
