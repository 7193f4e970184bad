"""The training distribution of some reference genes, against which one sample can be checked."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from beatnull.data.dataset import FeatureBlock
from beatnull.estimators.training import TrainingMatrix
from beatnull.prediction.preprocessing import BlockPreprocessor, compute_distances

_MAX_GENES = 400
_MAX_MARKER_GENES = 50
_MAX_FLOOR_SHARE = 0.2
_MAX_FLOOR_GENES = 50
_MIN_FLOOR_TIES = 3
_FLOOR_TOLERANCE = 1e-4
_MAX_FACTORS = 10
_SAMPLES_PER_FACTOR = 5
_N_FOLDS = 10
_MAX_SCORE = 3.0
_MIN_RESIDUAL_VARIANCE = 0.3
_LOG_MAD_VARIANCE = 1.36  # times 1 / n: the variance of the log MAD of n normal values


class SampleChecks(NamedTuple):
    """By sample: its log2 offset from training, and the log of its `compute_distances`.

    Each has the standard deviation that training samples with the same missing genes would have.
    """

    offsets: np.ndarray
    offset_sds: np.ndarray
    log_distances: np.ndarray
    log_distance_sds: np.ndarray


class ReferenceProfile(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A factor model of the reference ``genes``, which need not be features of the predictor.

    Attributes
    ----------
    factor_loadings : list of shape (n_factors, n_genes)
        The leading principal axes of the standardised genes.
    class_means : list of shape (n_classes, n_genes)
        The standardised genes' mean in each class. Empty for other outcome types.
    offset_sd, log_distance_mean, log_distance_sd : float
        The cross-validated distribution of `SampleChecks` among the training samples.
    floor : float or None
        The lowest value, if most training samples were truncated at it.
    linear_sd : float
        The spread of the out-of-fold linear predictor, or 0 if it is unknown.
    """

    genes: BlockPreprocessor
    factor_loadings: list[list[float]] = []
    class_means: list[list[float]] = []
    offset_sd: float = 0.0
    log_distance_mean: float = 0.0
    log_distance_sd: float = 0.0
    floor: float | None = None
    linear_sd: float = 0.0

    @classmethod
    def fit(cls, block: FeatureBlock, sample_ids: np.ndarray, indicators: np.ndarray) -> Self:
        """Learn from the features and the background of ``block`` in the training samples.

        ``indicators`` has a column per class, and none for other outcome types.
        """
        values = _select_genes(block, sample_ids, indicators)
        profile, folds = cls._fit_factors(block, values), np.arange(len(values)) % _N_FOLDS
        parts = []
        for fold in np.unique(folds):
            inner = cls._fit_factors(block, values[folds != fold])
            parts.append(inner.check_samples(inner._standardise_values(values[folds == fold])))
        offsets, _, log_distances, _ = map(np.concatenate, zip(*parts, strict=True))
        scores = np.nan_to_num(profile._standardise_values(values))
        class_means = (indicators / np.maximum(indicators.sum(axis=0), 1)).T @ scores
        floor = float(values.min(axis=None))
        has_floor = ((values == floor).sum(axis="columns") >= _MIN_FLOOR_TIES).mean() > 0.5
        return profile.model_copy(
            update={
                "floor": floor if has_floor else None,
                "class_means": class_means.round(4).tolist(),
                "offset_sd": float(np.sqrt(np.nanmean(offsets**2))),
                "log_distance_mean": float(np.nanmean(log_distances)),
                "log_distance_sd": float(np.nanstd(log_distances)),
            }
        )

    def check_samples(self, scores: np.ndarray) -> SampleChecks:
        """Compare each row of standardised ``genes`` with training, independently of the others."""
        sds, is_measured = np.array(self.genes.sds), ~np.isnan(scores)
        medians = pd.DataFrame(scores * sds).median(axis=1).to_numpy()
        # Clipping around the median keeps the estimate equivariant, and robust to single genes.
        residuals = np.clip(scores - medians[:, np.newaxis] / sds, -_MAX_SCORE, _MAX_SCORE) * sds
        offsets, variances = np.full((2, len(scores)), np.nan)
        patterns = pd.Series(map(bytes, is_measured))
        for rows in patterns.groupby(patterns).indices.values():
            if (mask := is_measured[rows[0]]).any():
                weights, variances[rows] = self._compute_offset_weights(mask)
                offsets[rows] = medians[rows] + residuals[np.ix_(rows, mask)] @ weights
        _, min_variance = self._compute_offset_weights(np.ones(len(sds), bool))
        counts = np.maximum(is_measured.sum(axis=1), 1)
        offset_sds = np.sqrt(variances + max(self.offset_sd**2 - min_variance, 0))
        floor_offsets = self._find_floor_offsets(scores * sds + self.genes.means)
        return SampleChecks(
            np.where(floor_offsets != 0, floor_offsets, offsets),
            np.where(floor_offsets != 0, 0, offset_sds),
            np.log(np.maximum(compute_distances(scores), 0.1)) - self.log_distance_mean,
            np.sqrt(
                _LOG_MAD_VARIANCE / counts
                + max(self.log_distance_sd**2 - _LOG_MAD_VARIANCE / len(sds), 0)
            ),
        )

    def _find_floor_offsets(self, values: np.ndarray) -> np.ndarray:
        """Return how far each sample's floor has moved, which is an exact offset, or else 0."""
        if self.floor is None:
            return np.zeros(len(values))
        minima = np.fmin.reduce(values, axis=1)
        is_tied = (values < minima[:, np.newaxis] + _FLOOR_TOLERANCE).sum(axis=1) >= _MIN_FLOOR_TIES
        has_old_floor = (abs(values - self.floor) < _FLOOR_TOLERANCE).sum(axis=1) >= _MIN_FLOOR_TIES
        return np.where(is_tied & ~has_old_floor, minima - self.floor, 0)

    def _compute_offset_weights(self, mask: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the generalised least-squares weights of a common offset, and its variance."""
        sds = np.array(self.genes.sds)
        loadings = np.reshape(self.factor_loadings, (-1, len(sds)))
        residual_variances = np.maximum(1 - np.square(loadings).sum(axis=0), _MIN_RESIDUAL_VARIANCE)
        # A nearly constant gene must not decide the offset alone.
        variances = (residual_variances * np.maximum(sds, np.median(sds)) ** 2)[mask]
        factors = (loadings * sds)[:, mask]
        scaled = factors / variances
        precision = np.eye(len(factors)) + scaled @ factors.T  # Woodbury's identity
        weights = 1 / variances - np.linalg.solve(precision, scaled.sum(axis=1)) @ scaled
        return weights / weights.sum(), 1 / weights.sum()

    def _standardise_values(self, values: pd.DataFrame) -> np.ndarray:
        return (values.to_numpy() - self.genes.means) / self.genes.sds

    @classmethod
    def _fit_factors(cls, block: FeatureBlock, values: pd.DataFrame) -> Self:
        sds = values.std()
        genes = BlockPreprocessor(
            transform=block.transform,
            features=list(values),
            probes={gene: block.probes[gene] for gene in values if gene in block.probes},
            means=values.mean().fillna(0).tolist(),
            sds=sds.where(sds > 0, 1).tolist(),
        )
        scores = np.nan_to_num(cls(genes=genes)._standardise_values(values))
        n_factors = min(_MAX_FACTORS, min(scores.shape) // _SAMPLES_PER_FACTOR)
        factors = TrainingMatrix(scores).project_on_components(scores[:0], _MAX_FACTORS)[0].T
        norms = np.maximum(np.linalg.norm(factors, axis=1, keepdims=True), 1e-12)
        loadings = (factors / norms)[:n_factors] @ scores / np.sqrt(len(scores))
        return cls(genes=genes, factor_loadings=loadings.round(4).tolist())


def _select_genes(block: FeatureBlock, ids: np.ndarray, indicators: np.ndarray) -> pd.DataFrame:
    """Return the genes that show the classes and the floor best, then features, then background.

    Other genes that are often missing or at their minimum come last: they follow no normal model.
    """
    features = block.values.loc[ids].sample(frac=1, axis="columns", random_state=0)
    background = block.background.drop(columns=features.columns, errors="ignore").reindex(ids)
    values = pd.concat([features, background], axis="columns").astype(float)
    values = values.loc[:, values.std() > 0]
    is_censored = (values.isna() | (values == values.min())).mean() > _MAX_FLOOR_SHARE
    priorities = is_censored.to_numpy(float)
    floor_counts = (values == values.min(axis=None)).sum().to_numpy()
    floor_columns = np.argsort(-floor_counts, kind="stable")[:_MAX_FLOOR_GENES]
    priorities[floor_columns[floor_counts[floor_columns] > 1]] = -1
    if indicators.size:
        scores = ((values - values.mean()) / values.std()).fillna(0).to_numpy()
        separation = np.linalg.norm(indicators.T @ scores, axis=0)
        priorities[np.argsort(-separation)[:_MAX_MARKER_GENES]] = -1
    return values.iloc[:, np.argsort(priorities, kind="stable")[:_MAX_GENES]]
