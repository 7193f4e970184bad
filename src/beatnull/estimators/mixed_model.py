"""The final model's least-squares fit: a penalty per term, and a few large effects per block.

This is the Bayesian sparse linear mixed model (Zhou 2013) with several variance components.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import ndtr

from beatnull.estimators.sparse_effects import PRIOR_ODDS, CrossProducts, fit_sparse_effects
from beatnull.estimators.variance_components import Precision, Term, fit_precision

_CANDIDATES_PER_BLOCK = 50
_MIN_SPARSE_INCLUSION = 0.5
_MAX_GROUP_CORRELATION = 0.7  # above it, the samples of a group are replicates and are averaged


class MixedFit(NamedTuple):
    """A fitted mixed model.

    Attributes
    ----------
    coefficients : ndarray of shape (n_columns, n_targets)
        For the columns of all terms, in order.
    intercepts : ndarray of shape (n_targets,)
    scores : ndarray of shape (n_samples, n_targets)
        Out-of-fold predictions without the intercepts.
    ratios : ndarray of shape (n_terms,)
        The variance of each term's small effects over that of the noise.
    is_sparse : ndarray of shape (n_terms,)
        Whether a term probably has large effects too.
    fold_coefficients : ndarray of shape (n_folds, n_columns, n_targets)
        Those behind ``scores``.
    """

    coefficients: np.ndarray
    intercepts: np.ndarray
    scores: np.ndarray
    ratios: np.ndarray
    is_sparse: np.ndarray
    fold_coefficients: np.ndarray


class MixedModel:
    """Fits ``targets`` of shape (n_samples, n_targets) to any subset of ``terms``.

    The subsets share their kernels. The samples of a group count for less than independent ones,
    so that recognising a patient is not taken for signal.
    """

    def __init__(
        self, terms: Sequence[Term], targets: np.ndarray, groups: np.ndarray | None = None
    ) -> None:
        self._original_terms, self._means = terms, targets.mean(axis=0)
        self._centred = targets - self._means
        self._groups = np.arange(len(targets)) if groups is None else groups
        # Class indicators sum to 1, so they have one dimension fewer than columns.
        _, lengths, directions = np.linalg.svd(self._centred, full_matrices=False)
        self._directions = directions[: max(1, np.sum(lengths > 1e-8 * lengths[0]))]
        self._scale = lengths[0] / np.sqrt(len(targets)) or 1.0
        self._terms, self._rows = terms, np.arange(len(targets))
        self._targets = self._centred @ self._directions.T / self._scale
        self._intercept = np.full(len(targets), len(targets) ** -0.5)
        if groups is not None and 1 < groups.max() + 1 < len(groups):
            self._decorrelate_groups(groups)

    def fit_ratios(self) -> np.ndarray:
        """Return the variance ratios of all terms, in a model without large effects."""
        return fit_precision(self._terms, self._intercept, self._targets).ratios

    def fit(self, folds: np.ndarray, subset: slice = slice(None)) -> MixedFit:
        """Fit a ``subset`` of the terms to all samples, and without each of ``folds``."""
        terms, targets = self._terms[subset], self._targets
        tests = [np.flatnonzero(folds[self._rows] == fold) for fold in range(folds.max() + 1)]
        precision = fit_precision(terms, self._intercept, targets)
        dense, _, _ = _fit_folds(precision, targets, [np.arange(0)] * len(terms), tests)
        fit = self._create_fit(dense, precision.ratios, folds, subset)
        candidates = _select_candidates(precision, targets)
        _, inclusions, remainder = _fit_folds(precision, targets, candidates, tests)
        if inclusions.sum() < _MIN_SPARSE_INCLUSION:
            return fit
        # The first variances had to account for the large effects too.
        precision.fit(remainder)
        candidates = list(
            map(np.union1d, candidates, _select_candidates(precision, remainder), strict=True)
        )
        coefficients, inclusions, _ = _fit_folds(precision, targets, candidates, tests)
        sparse = self._create_fit(coefficients, precision.ratios, folds, subset)
        weight = self._compute_sparse_weight(fit.scores, sparse.scores)
        return fit._replace(
            coefficients=(1 - weight) * fit.coefficients + weight * sparse.coefficients,
            fold_coefficients=(1 - weight) * fit.fold_coefficients
            + weight * sparse.fold_coefficients,
            scores=(1 - weight) * fit.scores + weight * sparse.scores,
            ratios=(1 - weight) * fit.ratios + weight * sparse.ratios,
            is_sparse=weight * inclusions.clip(max=1) > _MIN_SPARSE_INCLUSION,
        )

    def _create_fit(
        self, coefficients: np.ndarray, ratios: np.ndarray, folds: np.ndarray, subset: slice
    ) -> MixedFit:
        """Return the last of the fits in ``coefficients``, with scores from the others."""
        coefficients = coefficients @ self._directions * self._scale
        scores = np.zeros(self._centred.shape)
        for fold, by_column in enumerate(coefficients[:-1]):
            test = folds == fold
            columns = np.hstack([term.columns[test] for term in self._original_terms[subset]])
            scores[test] = columns @ by_column
        is_sparse = np.zeros(len(ratios), bool)
        return MixedFit(coefficients[-1], self._means, scores, ratios, is_sparse, coefficients[:-1])

    def _compute_sparse_weight(self, dense: np.ndarray, sparse: np.ndarray) -> float:
        """Weight the model with large effects by the evidence of its out-of-fold scores.

        The likelihood alone takes a few outliers in a skewed feature for a large effect.
        """
        errors = np.square(self._centred - [dense, sparse]).sum(axis=2)
        gains = np.bincount(self._groups, errors[0] - errors[1])
        return float(ndtr(gains.mean() * np.sqrt(len(gains)) / (gains.std() or 1)))

    def _decorrelate_groups(self, groups: np.ndarray) -> None:
        """Whiten the rows for the targets' intraclass correlation, or average replicates."""
        sizes, n_samples = np.bincount(groups), len(groups)
        averaging = scipy.sparse.csr_array((1 / sizes[groups], (groups, self._rows)))
        within = np.square(self._targets - (averaging @ self._targets)[groups]).sum()
        total = max(np.square(self._targets).sum(), 1e-300)
        correlation = max(0, 1 - within / (n_samples - len(sizes)) / total * (n_samples - 1))
        are_replicates = correlation > _MAX_GROUP_CORRELATION

        def transform_rows(values: np.ndarray) -> np.ndarray:
            if are_replicates:
                return averaging @ values
            damping = 1 - (1 + sizes * correlation / (1 - correlation)) ** -0.5
            return values - (damping[:, np.newaxis] * (averaging @ values))[groups]

        intercept = transform_rows(np.ones((n_samples, 1)))[:, 0]
        self._intercept = intercept = intercept / np.linalg.norm(intercept)
        self._targets, *columns = (
            values - np.outer(intercept, intercept @ values)
            for values in map(
                transform_rows, [self._targets, *(term.columns for term in self._terms)]
            )
        )
        self._terms = [
            replace(term, columns=values) for term, values in zip(self._terms, columns, strict=True)
        ]
        if are_replicates:
            self._rows = np.unique_all(groups).indices


def create_terms(blocks: Sequence[np.ndarray], covariates: Sequence[np.ndarray]) -> list[Term]:
    """Return the terms of standardised ``blocks``, and then those of centred ``covariates``."""
    return [Term(columns, is_block=True) for columns in blocks] + list(map(Term, covariates))


def _select_candidates(precision: Precision, targets: np.ndarray) -> list[np.ndarray]:
    """Return the columns of each term that are the most likely to have a large effect."""
    solved = precision.multiply(targets)
    return [
        np.argsort(-np.square(solved.T @ term.columns).sum(axis=0))[:_CANDIDATES_PER_BLOCK]
        if term.is_block
        else np.arange(0)
        for term in precision.terms
    ]


def _fit_folds(
    precision: Precision,
    targets: np.ndarray,
    candidates: Sequence[np.ndarray],
    tests: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit without each of ``tests``, and last to all samples.

    Returns the coefficients by fit, column and target; each term's expected number of large
    effects; and the targets minus those effects.
    """
    terms, n_targets = precision.terms, targets.shape[1]
    widths = np.array([term.width for term in terms])
    owners = np.repeat(np.arange(len(terms)), list(map(len, candidates)))
    features = [term.columns[:, indices] for term, indices in zip(terms, candidates, strict=True)]
    data = np.hstack([targets, *features])
    solved = precision.multiply(data)
    # Leaving out samples subtracts a product of their residuals from every cross product.
    residuals = [
        np.linalg.solve(precision.get_block(test) + 1e-10 * np.eye(len(test)), solved[test])
        for test in tests
    ]
    removed = [solved[test].T @ part for test, part in zip(tests, residuals, strict=True)]
    products = data.T @ solved - np.array([*removed, 0 * removed[0]])
    effects, inclusions = np.zeros((len(products), 0, n_targets)), np.zeros(0)
    if len(owners):
        effects, inclusions = fit_sparse_effects(
            CrossProducts(
                np.ascontiguousarray(products[:, n_targets:, n_targets:]),
                products[:, n_targets:, :n_targets],
                np.einsum("skk->s", products[:, :n_targets, :n_targets]),
                len(targets) - 1 - np.array([*map(len, tests), 0]),
            ),
            np.log(PRIOR_ODDS / len(set(owners)) / widths[owners]),
        )
    remainders = targets - data[:, n_targets:] @ effects
    remainder = remainders[-1].copy()
    for fit, (test, part) in enumerate(zip(tests, residuals, strict=True)):
        # With test values replaced by their predictions, the full fit equals the training fit.
        remainders[fit, test] -= part[:, :n_targets] - part[:, n_targets:] @ effects[fit]
    dense = precision.project(precision.multiply(np.hstack(list(remainders))))
    dense *= precision.variances[:, np.newaxis]
    coefficients = dense.reshape(len(dense), -1, n_targets).swapaxes(0, 1)
    coefficients[:, np.concatenate(candidates) + (np.cumsum(widths) - widths)[owners]] += effects
    return coefficients, np.bincount(owners, inclusions, len(terms)), remainder
