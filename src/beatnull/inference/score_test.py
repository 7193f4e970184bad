"""The closed-form statistic behind every verdict.

It is a Bayes factor that averages over four kinds of signal: spread over all features, along their
leading principal axes, along the axes after those (the largest may be technical), or in one
feature. For classes, the fit of leave-one-out ridge regression is a fifth term, which depends less
on how the signal is spread. Within strata, it also asks whether what separates
the strata's mean outcomes predicts inside them. It only orders outcomes: the p-value comes from
permutations, each of which costs two matrix products.
"""

from functools import cached_property

import numpy as np

from beatnull.estimators.ridge import Spectrum, residualize_columns
from beatnull.inference.hypothesis import Hypothesis

# By model: the exponent of the eigenvalues, the heritability, the number of leading axes without
# signal, and the prior weight. benchmarks/confounders.py measures them on studies that they were
# not chosen on.
_EXPONENTS, _HERITABILITIES, _SKIPPED_AXES, _WEIGHTS = np.transpose(
    [(1, share, 0, 1 / 4) for share in (0.2, 0.4, 0.6, 0.8)]
    + [(4, share, 0, 1 / 2) for share in (0.2, 0.4)]
    + [(1, 0.95, 0, 0.35), (4, 0.4, 1, 0.3), (4, 0.4, 3, 0.1)]
)
_DOMINANT_SHARE = 0.3  # of the variance; below it, the models that skip axes lose their weight
_RIDGE_PENALTIES = np.array([0.1, 1, np.inf])  # the last is the model without features
_RIDGE_WEIGHT = 30
_MAX_NORM_RATIO = 1.4  # of a sample's profile to the median one
_MIN_FEATURES_TO_WEIGH = 30
_SINGLE_FEATURE_WEIGHT = 0.02
_SHRINKAGE = 0.95  # of a squared correlation, as under Zellner's prior with g = 19
_EXPECTED_Z = 2  # inside the strata, of a model that was fitted between them


class PartialCorrelations:
    """Correlates residuals with each column of ``features``, given the basis of ``spectrum``.

    With a ``heritability``, both are first whitened as in a mixed model of all features.
    """

    def __init__(self, spectrum: Spectrum, features: np.ndarray, heritability: float = 0) -> None:
        self.spectrum = spectrum
        self._damping = (1 + heritability / (1 - heritability) * spectrum.values) ** -0.5 - 1
        basis = spectrum.basis.astype(features.dtype)
        columns = self._whiten_rows(residualize_columns(basis, features).T).T
        norms = np.sqrt(np.einsum("ng,ng->g", columns, columns))
        self.columns = columns.astype(np.float32)
        self.columns /= np.where(norms > 1e-3, norms, np.inf).astype(np.float32)

    def normalize_draws(self, values: np.ndarray) -> np.ndarray:
        """Turn values by draw, sample and column into unit rows, one per draw and column."""
        columns = np.moveaxis(values, 1, 0).reshape(values.shape[1], -1)
        rows = self._whiten_rows(residualize_columns(self.spectrum.basis, columns).T)
        return rows / np.maximum(np.sqrt(np.einsum("dn,dn->d", rows, rows)), 1e-12)[:, np.newaxis]

    def correlate_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the correlation of each unit row with each feature."""
        return rows.astype(np.float32) @ self.columns

    def find_maximum(self, rows: np.ndarray, n_draws: int) -> np.ndarray:
        """Return each draw's largest absolute correlation."""
        correlations = self.correlate_rows(rows).reshape(n_draws, -1)
        return np.maximum(correlations.max(axis=1), -correlations.min(axis=1)).astype(float)

    def _whiten_rows(self, rows: np.ndarray) -> np.ndarray:
        if not self._damping.any():
            return rows
        update = (rows @ self.spectrum.vectors * self._damping) @ self.spectrum.vectors.T
        return np.add(rows, update, out=update)


class BayesFactorStatistic:
    """The log Bayes factor, for any outcome on the features and adjustment of ``hypothesis``."""

    def __init__(self, hypothesis: Hypothesis) -> None:
        self._features, self._adjustment = hypothesis.tested_features, hypothesis.adjustment
        basis, blended = self._adjustment.basis, self._features.rank_blended
        self.spectrum = self.unweighted_spectrum = Spectrum(self._features.standardised, basis)
        if (weights := _weigh_samples(self.spectrum)).min() < 1:
            self.spectrum = Spectrum(self.spectrum.residuals * weights, basis)
            blended = residualize_columns(basis.astype(blended.dtype), blended)
            blended *= weights
        self._correlations = PartialCorrelations(self.spectrum, blended)
        spectra, spans = [self.spectrum], self._features.blocks.values()
        if len(spans) > 1:  # a narrow block would vanish in the spectrum of all
            spectra += [Spectrum(self.spectrum.residuals[:, span], basis) for span in spans]
        self._vectors = [spectrum.vectors for spectrum in spectra]
        self._models = list(map(_build_models, spectra))
        # A replicate would predict its left-out partner under every permutation.
        self._has_ridge = (
            bool(hypothesis.outcome.classes) and hypothesis.sample_design.groups is None
        )
        share = self.spectrum.values.max(initial=1e-6) / max(self.spectrum.degrees_of_freedom, 1)
        dominance = min(share / _DOMINANT_SHARE, 1) ** 3
        weights = _WEIGHTS * np.where(_SKIPPED_AXES > 0, dominance, 1)
        self._log_weights = np.log(np.tile(weights, len(spectra)) / len(spectra))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the statistic of each draw in ``values``."""
        n_draws, _, n_columns = values.shape
        rows = self._correlations.normalize_draws(values)
        projections = [rows @ vectors for vectors in self._vectors]
        by_column = np.hstack(
            list(map(self._compute_evidence, projections, self._models, strict=True))
        )
        dense = by_column.reshape(n_draws, n_columns, -1).sum(axis=1) + self._log_weights
        explained = _SHRINKAGE * np.minimum(self._correlations.find_maximum(rows, n_draws) ** 2, 1)
        prior = np.log(_SINGLE_FEATURE_WEIGHT / self._features.shape[1])
        sparse = prior - self.spectrum.degrees_of_freedom / 2 * np.log1p(-explained)
        terms = np.vstack([dense.T, sparse])  # np.logaddexp.reduce is not vectorised
        within = (peaks := terms.max(axis=0)) + np.log(np.exp(terms - peaks).sum(axis=0))
        if self._has_ridge:
            ridge = self._score_ridge(rows, projections[0], n_draws)
            within = np.logaddexp(within, np.log(_RIDGE_WEIGHT) + ridge)
        if not self._adjustment.has_several_strata:
            return within
        z_scores = self._score_between_strata(values, rows)
        return within + np.logaddexp(0, _EXPECTED_Z * z_scores - _EXPECTED_Z**2 / 2)

    def _compute_evidence(
        self, projections: np.ndarray, models: tuple[np.ndarray, np.ndarray]
    ) -> np.ndarray:
        """Return the log Bayes factor of each row under each of one spectrum's ``models``."""
        precisions, log_determinants = models
        distances = np.square(projections) @ precisions + 1 / (1 - _HERITABILITIES)
        return -(log_determinants + self.spectrum.degrees_of_freedom * np.log(distances)) / 2

    def _score_ridge(self, rows: np.ndarray, projections: np.ndarray, n_draws: int) -> np.ndarray:
        """Return the log ratio of the leave-one-out likelihoods with and without the features."""
        spectrum, errors = self.spectrum, []
        for shrinkage in spectrum.values / (spectrum.values + _RIDGE_PENALTIES[:, np.newaxis]):
            complements = 1 - np.square(spectrum.basis).sum(axis=1)
            complements -= np.square(spectrum.vectors) @ shrinkage
            residuals = rows - projections * shrinkage @ spectrum.vectors.T
            squares = np.square(residuals) @ np.maximum(complements, 1e-3) ** -2
            errors.append(squares.reshape(n_draws, -1).sum(axis=1) + 1e-12)
        count = spectrum.degrees_of_freedom * len(rows) / n_draws
        return count / 2 * np.log(errors[-1] / np.min(errors[:-1], axis=0))

    def _score_between_strata(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return z-scores of how well a fit to the strata's means predicts inside the strata.

        It is fitted to each draw, since exchanging groups of unequal sizes changes those means.
        """
        n_draws, _, n_columns = values.shape
        centred = np.moveaxis(values - values.mean(axis=1, keepdims=True), 2, 1).reshape(rows.shape)
        predicted = centred @ self.spectrum.basis @ self._between_strata_map
        products = np.einsum("dn,dn->d", predicted, rows).reshape(n_draws, n_columns).sum(axis=1)
        norms = np.linalg.norm(predicted.reshape(n_draws, -1), axis=1)
        return products * np.sqrt(self.spectrum.degrees_of_freedom) / np.maximum(norms, 1e-6)

    @cached_property
    def _between_strata_map(self) -> np.ndarray:
        """By stratum and sample: what ridge regression on the strata's means predicts inside."""
        features, basis, within = (
            self._features.standardised,
            self.spectrum.basis,
            self.spectrum.residuals,
        )
        between = basis.T @ features - np.outer(basis.sum(axis=0), features.mean(axis=0))
        penalty = (np.square(between).sum() + np.vdot(within, within)) / len(within) or 1
        return np.linalg.solve(
            between @ between.T + penalty * np.eye(len(between)), between @ within.T
        )


def _build_models(spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
    """Return each model's precisions by axis, less that of the noise, and its log determinant."""
    count, noise = spectrum.degrees_of_freedom, 1 - _HERITABILITIES
    ranks = np.arange(len(spectrum.values))[::-1, np.newaxis]  # the eigenvalues ascend
    shapes = spectrum.values[:, np.newaxis] ** _EXPONENTS * (ranks >= _SKIPPED_AXES)
    variances = _HERITABILITIES * shapes * count / np.maximum(shapes.sum(axis=0), 1e-300) + noise
    log_determinants = np.log(variances).sum(axis=0) + (count - len(shapes)) * np.log(noise)
    return 1 / variances - 1 / noise, log_determinants


def _weigh_samples(spectrum: Spectrum) -> np.ndarray:
    """Return a column of weights that shrink each unusually noisy profile to the median norm.

    A batch that is noisy in both the features and the outcome would otherwise pass for a signal.
    """
    residuals, weights = spectrum.residuals, np.ones((len(spectrum.residuals), 1))
    complements = 1 - np.square(spectrum.basis).sum(axis=1)
    rows = np.flatnonzero(complements > 0.01)
    if len(rows) and residuals.shape[1] >= _MIN_FEATURES_TO_WEIGH:
        norms = np.sqrt(np.einsum("ng,ng->n", residuals, residuals)[rows] / complements[rows])
        median = np.median(norms)
        is_noisy = (norms > _MAX_NORM_RATIO * median) & (median > 1e-6)
        weights[rows[is_noisy], 0] = median / norms[is_noisy]
    return weights
