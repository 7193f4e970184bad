"""The mixed model's fast form, whose nested cross-validation has a closed form.

Predictions are averaged over a grid of variances for the features and the covariates, and over
single features with a large effect. Each fold weights those models by their posterior probability
given its training samples alone, so no choice has seen the samples that it is scored on.
"""

from typing import NamedTuple

import numpy as np

from beatnull.estimators.ridge import Spectrum
from beatnull.estimators.sparse_effects import PRIOR_ODDS
from beatnull.estimators.variance_components import PRIOR_SHAPE, PRIOR_TAIL

_RATIOS = np.array([0, 0.02, 0.1, 0.4, 1.5, 6, 40])  # the first leaves the term out
_EFFECT_VARIANCE = 0.15
_N_CANDIDATES = 8
# Candidates are chosen on all samples. A fold uses only features that are far likelier than the
# last candidate, which it would therefore have found among all features.
_MIN_CANDIDATE_ODDS = 0.01
_MIN_FOLD_ODDS = 0.3


class _Evidence(NamedTuple):
    """Sufficient statistics, by feature variance, covariate variance and training set.

    ``xx`` and ``xy`` have a further axis for the candidates, and ``xy`` one for the targets.
    """

    log_determinants: np.ndarray
    counts: np.ndarray
    yy: np.ndarray
    xx: np.ndarray
    xy: np.ndarray


class _PrecisionGrid:
    """The precision matrices for every pair of variances, as low-rank updates of the identity."""

    def __init__(self, spectrum: Spectrum, design: np.ndarray) -> None:
        variances = _RATIOS[:, np.newaxis] * spectrum.values
        self._vectors = np.hstack([spectrum.basis, spectrum.vectors])
        self._shrinkage = np.hstack([np.ones((len(_RATIOS), 1)), variances / (1 + variances)])
        solved = self._multiply_features(design)
        values, rotations = np.linalg.eigh(design.T @ solved)
        ratios = _RATIOS[: len(_RATIOS) if design.size else 1, np.newaxis]
        self._factors = solved @ rotations
        self._weights = ratios / (1 + ratios * values[:, np.newaxis])
        self.log_determinants = np.log1p(ratios * values[:, np.newaxis]).sum(axis=2)
        self.log_determinants += np.log1p(variances).sum(axis=1, keepdims=True)

    def multiply(self, columns: np.ndarray) -> np.ndarray:
        """Return the products with ``columns``, by the two variances, sample and column."""
        loadings = self._weights[..., np.newaxis] * (self._factors.mT @ columns)[:, np.newaxis]
        update = self._factors[:, np.newaxis] @ loadings
        return self._multiply_features(columns)[:, np.newaxis] - update

    def get_diagonals(self) -> np.ndarray:
        """Return the diagonals, by the two variances and sample."""
        diagonals = 1 - self._shrinkage @ np.square(self._vectors).T
        return diagonals[:, np.newaxis] - self._weights @ np.square(self._factors).mT

    def get_blocks(self, rows: np.ndarray) -> np.ndarray:
        """Return the square submatrices for ``rows``, by the two variances."""
        vectors, factors = self._vectors[rows], self._factors[:, np.newaxis, rows]
        blocks = np.eye(len(rows)) - (vectors * self._shrinkage[:, np.newaxis]) @ vectors.T
        return blocks[:, np.newaxis] - (factors * self._weights[:, :, np.newaxis]) @ factors.mT

    def _multiply_features(self, columns: np.ndarray) -> np.ndarray:
        scaled = self._shrinkage[..., np.newaxis] * (self._vectors.T @ columns)
        return columns - self._vectors @ scaled


def cross_validate_average(
    spectrum: Spectrum,
    features: np.ndarray,
    log_priors: np.ndarray,
    design: np.ndarray,
    targets: np.ndarray,
    folds: np.ndarray | None,
    *,
    information: float = 1.0,
    covariate_scale: float = 1.0,
) -> dict[str, np.ndarray]:
    """Return out-of-fold ``predicted`` and, with a ``design``, ``baseline`` and ``combined``.

    Parameters
    ----------
    spectrum : Spectrum
        Of the features, with the intercept as its basis.
    features : ndarray of shape (n_samples, n_features)
        The centred and standardised features that may have a large effect.
    log_priors : ndarray of shape (n_features,)
        The log probability of each, given that one has.
    design : ndarray of shape (n_samples, n_columns)
        Centred covariates whose variances sum to 1.
    folds : ndarray of shape (n_samples,) or None
        Without them, each sample is left out alone.
    information : float, default 1
        The number of independent samples over the number of samples.
    covariate_scale : float, default 1
        The prior scale of the covariates' variance in a model that has the features too.
    """
    grid, n_targets = _PrecisionGrid(spectrum, design), targets.shape[1]
    rank, centred = max(1, n_targets - 1), targets - targets.mean(axis=0)
    subsets: dict[str, tuple[slice, slice]] = {"predicted": np.s_[1:, :1]}
    if design.size:
        subsets |= {"baseline": np.s_[:1, 1:], "combined": np.s_[1:, 1:]}
    scales = np.where(_RATIOS > 0, covariate_scale, 1)[:, np.newaxis]
    priors = _compute_log_priors(_RATIOS)[:, np.newaxis] + _compute_log_priors(_RATIOS / scales)
    priors = priors[:, : grid.log_determinants.shape[1]]

    def compute_log_posteriors(
        evidence: _Evidence, indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return those of the dense models and of each with a candidate, and its effects."""
        log_determinants, counts, yy, xx, xy = evidence
        yy, precisions = np.maximum(yy, 1e-300), xx + 1 / _EFFECT_VARIANCE
        weight = information * rank / 2
        dense = priors[..., np.newaxis] - weight * (log_determinants + counts * np.log(yy))
        explained = np.square(xy).sum(axis=-1) / precisions / yy[..., np.newaxis]
        deviances = counts[:, np.newaxis] * np.log(np.maximum(1 - explained, 1e-12))
        log_factors = -weight * (deviances + np.log(precisions * _EFFECT_VARIANCE))
        sparse = dense[..., np.newaxis] + log_factors + np.log(PRIOR_ODDS) + log_priors[indices]
        return dense, sparse, xy / precisions[..., np.newaxis]

    # The candidates are the best features alone, and the best beyond the covariates.
    probes = grid.multiply(centred)[2, :: len(_RATIOS) - 1]
    strengths = np.square(probes.mT @ features).sum(axis=1)
    noise = np.square(probes).sum(axis=(1, 2))[:, np.newaxis] / rank
    ranking = strengths * information + 2 * noise * log_priors
    count = min(_N_CANDIDATES, len(log_priors))
    indices = np.unique(np.argpartition(-ranking, count - 1)[:, :count])
    data = np.hstack([centred, features[:, indices]])
    solved = grid.multiply(data)
    totals = [part.sum(axis=2, keepdims=True) for part in _multiply_pairs(data, solved, n_targets)]
    whole = _Evidence(grid.log_determinants[..., np.newaxis], np.array([len(data) - 1]), *totals)
    dense, sparse, _ = compute_log_posteriors(whole, indices)
    is_kept = np.zeros(len(indices), bool)
    for name in subsets.keys() - {"baseline"}:
        _, weights = _compute_odds(dense[subsets[name]], sparse[subsets[name]])
        is_kept |= weights.sum(axis=(0, 1, 2)) > _MIN_CANDIDATE_ODDS
    solved = solved[..., np.append(np.ones(n_targets, bool), is_kept)]

    residuals, log_determinants, sizes, removed = _leave_out(grid, solved, folds, n_targets)
    evidence = _Evidence(
        whole.log_determinants + log_determinants,
        whole.counts - sizes,
        whole.yy - removed[0],
        whole.xx[..., is_kept] - removed[1],
        whole.xy[..., is_kept, :] - removed[2],
    )
    dense, sparse, effects = compute_log_posteriors(evidence, indices[is_kept])
    errors = residuals[..., :n_targets]
    if folds is not None and information < 1:
        # The likelihood rewards recognising a group, so the other folds' errors replace it.
        by_fold = np.zeros((folds.max() + 1, *priors.shape))
        np.add.at(by_fold, folds, np.moveaxis(np.square(errors).sum(axis=-1), 2, 0))
        others = np.moveaxis((by_fold.sum(axis=0) - by_fold)[folds], 0, 2)
        deviances = information * rank * evidence.counts * np.log(np.maximum(others, 1e-300))
        shift = priors[..., np.newaxis] - deviances / 2 - dense
        dense, sparse = dense + shift, sparse + shift[..., np.newaxis]
    corrections = effects * residuals[..., n_targets:, np.newaxis]
    predictions = {}
    for name, subset in subsets.items():
        weights, odds = _compute_odds(dense[subset], sparse[subset])
        odds *= (odds.sum(axis=(0, 1)) > _MIN_FOLD_ODDS) & (name != "baseline")
        weights += odds.sum(axis=-1)
        error = np.einsum("ghn,ghnk->nk", weights, errors[subset])
        error -= np.einsum("ghnj,ghnjk->nk", odds, corrections[subset])
        predictions[name] = targets - error / weights.sum(axis=(0, 1))[:, np.newaxis]
    return predictions


def _compute_log_priors(ratios: np.ndarray) -> np.ndarray:
    """Return the log prior density of log ``ratios``. That of a ratio of 0 is arbitrary."""
    positive = np.where(ratios > 0, ratios, 1)
    return PRIOR_SHAPE * np.log(positive) - (PRIOR_SHAPE + PRIOR_TAIL) * np.log1p(positive)


def _compute_odds(dense: np.ndarray, sparse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn log posteriors into odds against all dense models together."""
    peaks = dense.max(axis=(0, 1))
    totals = peaks + np.log(np.exp(dense - peaks).sum(axis=(0, 1)))
    log_odds = sparse - totals[:, np.newaxis]
    excess = log_odds.max(axis=(0, 1, 3), initial=100, keepdims=True) - 100  # avoids overflow
    return np.exp(dense - totals), np.exp(log_odds - excess)


def _multiply_pairs(left: np.ndarray, right: np.ndarray, n_targets: int) -> list[np.ndarray]:
    """Return each row's terms of ``yy``, ``xx`` and ``xy``. The first columns are targets."""
    return [
        (left[..., :n_targets] * right[..., :n_targets]).sum(axis=-1),
        left[..., n_targets:] * right[..., n_targets:],
        left[..., n_targets:, np.newaxis] * right[..., np.newaxis, :n_targets],
    ]


def _leave_out(
    grid: _PrecisionGrid, solved: np.ndarray, folds: np.ndarray | None, n_targets: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return out-of-fold residuals, and the log determinant, size and products of their folds."""
    diagonals = np.maximum(grid.get_diagonals(), 1e-12)
    residuals, log_determinants = solved / diagonals[..., np.newaxis], np.log(diagonals)
    sizes = np.ones(solved.shape[2]) if folds is None else np.bincount(folds)[folds]
    tests = [] if folds is None else [np.flatnonzero(folds == f) for f in set(folds[sizes > 1])]
    for test in tests:
        blocks = grid.get_blocks(test) + 1e-10 * np.eye(len(test))
        residuals[:, :, test] = np.linalg.solve(blocks, solved[:, :, test])
        log_determinants[:, :, test] = np.linalg.slogdet(blocks).logabsdet[..., np.newaxis]
    products = _multiply_pairs(solved, residuals, n_targets)
    for test in tests:
        for part in products:
            part[:, :, test] = part[:, :, test].sum(axis=2, keepdims=True)
    return residuals, log_determinants, sizes, products
