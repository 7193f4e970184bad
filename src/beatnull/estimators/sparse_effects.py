"""A few large effects, each averaged over the features that could carry it (Wang 2020, SuSiE)."""

from typing import NamedTuple

import numpy as np

EFFECT_VARIANCES = np.array([0.03, 0.3, 3.0])
"""Equally likely prior variances of a standardised feature's effect, over that of the noise."""
PRIOR_ODDS = 0.5
"""The prior odds that one more feature has a large effect."""

_MAX_EFFECTS = 20
_MIN_INCLUSION = 0.5  # of an effect, for another to be tried
_N_SWEEPS = 2


class CrossProducts(NamedTuple):
    """Products of features ``x`` and targets ``y`` under a precision, for several training sets.

    Attributes
    ----------
    xx : ndarray of shape (n_sets, n_features, n_features)
    xy : ndarray of shape (n_sets, n_features, n_targets)
    yy, degrees_of_freedom : ndarray of shape (n_sets,)
    """

    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray
    degrees_of_freedom: np.ndarray


def fit_sparse_effects(
    products: CrossProducts, log_prior_odds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return posterior means in the shape of ``xy``, and the last set's inclusion probabilities."""
    xx, xy, yy, degrees_of_freedom = products
    n_targets, variances = xy.shape[2], EFFECT_VARIANCES[:, np.newaxis, np.newaxis]
    precisions = np.einsum("sjj->sj", xx) + 1 / variances
    offsets = log_prior_odds - np.log(len(variances) * (precisions * variances) ** (n_targets / 2))
    exponents = n_targets * degrees_of_freedom[:, np.newaxis] / 2

    def fit_single_effect(others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = xy - xx @ others
        distances = np.maximum(yy - np.einsum("sjk,sjk->s", others, xy + scores), 1e-12)
        explained = np.square(scores).sum(axis=2) / precisions / distances[:, np.newaxis]
        log_odds = offsets - exponents * np.log(np.maximum(1 - explained, 1e-12))
        peaks = np.maximum(log_odds.max(axis=(0, 2)), 0)[:, np.newaxis]
        weights = np.exp(log_odds - peaks)
        weights /= weights.sum(axis=(0, 2))[:, np.newaxis] + np.exp(-peaks)
        means = (weights / precisions).sum(axis=0)[..., np.newaxis] * scores
        return means, weights[:, -1].sum(axis=0)

    total, effects = np.zeros(xy.shape), list[tuple[np.ndarray, np.ndarray]]()
    while len(effects) < _MAX_EFFECTS and (not effects or effects[-1][1].sum() > _MIN_INCLUSION):
        effects.append(fit_single_effect(total))
        total += effects[-1][0]
    for _ in range(_N_SWEEPS if len(effects) > 1 else 0):
        for index, (means, _) in enumerate(effects):
            effects[index] = fit_single_effect(total - means)
            total += effects[index][0] - means
    return total, np.sum([inclusion for _, inclusion in effects], axis=0)
