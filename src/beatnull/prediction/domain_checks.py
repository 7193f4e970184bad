"""Find the samples about which a model can say nothing.

`check_domain` judges each sample by its own values. The checks of a whole cohort never change a
sample's prediction: they decide whether a cohort must be harmonised, and whether it can be.
"""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from beatnull.data.dataset import EXPRESSION
from beatnull.errors import InputError, format_name_list
from beatnull.prediction.model_artifact import ModelArtifact
from beatnull.prediction.preprocessing import MIN_COHORT_SIZE, StandardisedFeatures
from beatnull.prediction.reference_profile import SampleChecks

MIN_WEIGHT_SHARE = 0.8
_MAX_BIAS = 0.5  # of an interval's half-width: more takes its 90% coverage below 80%
_OFFSET_QUANTILE = 0.9985
_DISTANCE_QUANTILE = 0.9995
_MIN_DISTANCE_RATIO = 1.75
_MAX_HARMLESS_OFFSET = 0.5  # in log2
_MAX_DETECTION_LIMIT = 1.0  # in log2
_MAX_SHARE_CHANGE = 0.2
_MIN_SPREAD_RATIO = 0.55
# In training standard deviations.
OUTLIER_Z = 5.0
_OUTLIER_Z_FOR_ZERO = 3.0
_MAX_COHORT_OFFSET = 1.0

_SCALE_ADVICE = (
    f"Process the samples as the training data was, or, with {MIN_COHORT_SIZE} or more samples of "
    "a similar mix, pass --harmonise."
)


class MissingFeaturesError(InputError):
    """A file lacks too many of a model's features."""


class ScaleMismatchError(InputError):
    """A file's values are not on the scale of training."""


def check_domain(
    model: ModelArtifact, features: StandardisedFeatures, reference: pd.DataFrame, source: str
) -> tuple[pd.Series, pd.Series]:
    """Return, by sample, why it cannot be predicted and what could not be checked, or "".

    ``reference`` has the standardised reference genes.

    Raises
    ------
    MissingFeaturesError, ScaleMismatchError
        If the cause applies to every sample.
    """
    weights = model.compute_weights(EXPRESSION)
    refusals = find_incomplete(features.scores, weights, source)
    checks = model.reference.check_samples(reference.to_numpy())
    off_scale = pd.Series(_find_off_scale(model, checks), refusals.index).where(refusals == "", "")
    refusals = refusals + off_scale
    if (refusals != "").all():
        sample = off_scale.index[off_scale != ""][0]
        raise ScaleMismatchError(
            f"{source}, sample {sample!r}: {off_scale[sample]} {_SCALE_ADVICE}"
        )
    limits = _compute_offset_limits(model, checks)
    remarks = [
        f"With {count} reference genes, a shift of less than {limit:.1f} (log2) would go unnoticed."
        if limit > _MAX_DETECTION_LIMIT
        else ""
        for count, limit in zip(reference.count(axis="columns"), limits, strict=True)
    ]
    outliers = _find_outliers(features, weights, _get_max_bias(model))
    return refusals.mask(refusals == "", outliers), pd.Series(remarks, refusals.index)


def describe_cohort_shift(model: ModelArtifact, reference: pd.DataFrame) -> str:
    """Describe a difference in scale that the samples show together, or return ""."""
    checks = model.reference.check_samples(reference.to_numpy())
    if (n_samples := np.isfinite(checks.offsets).sum()) < MIN_COHORT_SIZE:
        return ""
    shift = np.nanmedian(checks.offsets)
    error = np.nanmedian(checks.offset_sds) * np.sqrt(1.6 / n_samples + 1 / model.n_training)
    typical_score = reference.median().abs().median()
    if typical_score <= _MAX_COHORT_OFFSET and not (
        abs(shift) > 3 * error and _is_harmful(model, shift)
    ):
        return ""
    return (
        "Taken together, these samples are not on the scale that the model learnt from: they are "
        f"shifted by {shift:+.2f} (log2), and a typical gene lies {typical_score:.1f} standard "
        f"deviations from its mean. {_SCALE_ADVICE}"
    )


def check_class_mix(
    model: ModelArtifact, linear: np.ndarray, reference: pd.DataFrame, source: str
) -> None:
    """Raise if a cohort's classes are mixed unlike those of training.

    ``linear`` is the harmonised linear predictor, whose spread collapses where one class prevails.
    ``reference`` has the reference genes before harmonising, whose means move with the mix.
    """
    if not model.reference.class_means:
        return
    spread = np.sqrt(linear.var(axis=0).mean())
    if spread < _MIN_SPREAD_RATIO * model.reference.linear_sd or _has_other_means(model, reference):
        raise InputError(
            f"{source}: these samples seem to have another mix of "
            f"{format_name_list(model.classes)} than the training samples, so --harmonise would "
            "give them wrong classes. Process them as the training data was, and leave it out."
        )


def _has_other_means(model: ModelArtifact, reference: pd.DataFrame) -> bool:
    """Regress the genes' means on each class's contrast, beside an affine change of scale."""
    genes, is_measured = model.reference.genes, reference.notna().any().to_numpy()
    sds, means = np.array(genes.sds), reference.mean().to_numpy()[is_measured]
    class_means = np.array(model.reference.class_means)
    for index, class_mean in enumerate(class_means):
        contrast = class_mean - np.delete(class_means, index, axis=0).mean(axis=0)
        design = np.column_stack([contrast, 1 / sds, genes.means / sds])[is_measured]
        if (degrees_of_freedom := len(design) - design.shape[1]) < 1:
            return False
        inverse = np.linalg.pinv(design)
        coefficients = inverse @ means
        variance = np.square(means - design @ coefficients).sum() / degrees_of_freedom
        error = np.sqrt(variance * np.square(inverse[0]).sum())
        if abs(coefficients[0]) - 2 * error > _MAX_SHARE_CHANGE:
            return True
    return False


def _get_max_bias(model: ModelArtifact) -> float:
    return _MAX_BIAS * model.predictors["predicted"].calibration.tolerance


def _is_harmful(model: ModelArtifact, offsets: np.ndarray) -> np.ndarray:
    """Return whether each log2 offset suggests other processing, or would bias the prediction."""
    slopes = np.array(model.predictors["predicted"].coefficients)[:, : len(model.genes)]
    slope = np.linalg.norm((slopes / model.blocks[EXPRESSION].sds).sum(axis=1))
    return (abs(offsets) > _MAX_HARMLESS_OFFSET) | (abs(offsets) * slope > _get_max_bias(model))


def _compute_offset_limits(model: ModelArtifact, checks: SampleChecks) -> np.ndarray:
    return stdtrit(model.n_training - 1, _OFFSET_QUANTILE) * checks.offset_sds


def _find_off_scale(model: ModelArtifact, checks: SampleChecks) -> list[str]:
    is_shifted = abs(checks.offsets) > _compute_offset_limits(model, checks)
    is_shifted &= _is_harmful(model, checks.offsets)
    is_distant = checks.log_distances > np.maximum(
        stdtrit(model.n_training - 1, _DISTANCE_QUANTILE) * checks.log_distance_sds,
        np.log(_MIN_DISTANCE_RATIO),
    )
    return [
        f"its values are not on the scale that the model learnt from: they are shifted by "
        f"{offset:+.2f} (log2), and lie {np.exp(log_distance):.1f} times as far from the genes' "
        "means as those of training."
        if is_refused
        else ""
        for is_refused, offset, log_distance in zip(
            is_shifted | is_distant, checks.offsets, checks.log_distances, strict=True
        )
    ]


def find_incomplete(scores: pd.DataFrame, weights: np.ndarray, source: str) -> pd.Series:
    """Return why each sample has too few features, or "". Raise if that holds for all."""
    shares = scores.notna().to_numpy() @ weights / max(weights.sum(), 1e-300)
    refusals, by_weight = pd.Series("", scores.index), scores.iloc[:, np.argsort(-weights)]
    for row in np.flatnonzero((shares < MIN_WEIGHT_SHARE) & (weights.sum() > 0)):
        refusals.iloc[row] = (
            f"it has values for only {shares[row]:.0%} of the model, by weight, and "
            f"{MIN_WEIGHT_SHARE:.0%} is needed. It lacks "
            f"{format_name_list(by_weight.columns[by_weight.iloc[row].isna()])}."
        )
    if (refusals != "").all():
        raise MissingFeaturesError(
            f"{source}, sample {scores.index[0]!r}: {refusals.iloc[0]} Name the genes as the "
            "training data did; --platform turns probes into symbols."
        )
    return refusals


def _find_outliers(
    features: StandardisedFeatures, weights: np.ndarray, max_bias: float
) -> list[str]:
    """Name the features far outside the training range, where they would bias a prediction."""
    distances, refusals = features.scores.abs().fillna(0).to_numpy(), []
    is_outlier = (distances > OUTLIER_Z) | (features.is_zero & (distances > _OUTLIER_Z_FOR_ZERO))
    for row, mask in zip(distances, is_outlier, strict=True):
        biases = (row * weights)[mask]
        # A value outside any biological range discredits the sample, whatever its weight.
        is_refused = biases.sum() > max_bias or row.max() > 20 * OUTLIER_Z
        names = format_name_list(features.scores.columns[mask][np.argsort(-biases, kind="stable")])
        refusals.append(f"{names} lie far outside the training range." if is_refused else "")
    return refusals
