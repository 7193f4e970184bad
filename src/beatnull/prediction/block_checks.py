"""Check new samples without reference genes: flags, a contrast or a further block."""

import numpy as np
import pandas as pd

from beatnull.data.dataset import EXPRESSION, FeatureBlock
from beatnull.errors import format_name_list
from beatnull.prediction.domain_checks import (
    MIN_WEIGHT_SHARE,
    OUTLIER_Z,
    MissingFeaturesError,
    ScaleMismatchError,
    find_incomplete,
)
from beatnull.prediction.model_artifact import ModelArtifact
from beatnull.prediction.preprocessing import MAX_DISTANCE, compute_distances
from beatnull.preprocessing.normalization import MAX_LOG_VALUE, Transform, choose_transform


def prepare_block(
    model: ModelArtifact, name: str, block: FeatureBlock, ids: pd.Index, *, harmonise: bool
) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Return the standardised features of the samples ``ids``, their refusals and their remarks.

    Raises
    ------
    MissingFeaturesError, ScaleMismatchError
        If the file lacks too many of the block's features, or is on another scale throughout.
    """
    preprocessor, source = model.blocks[name], block.source or name
    is_binary = preprocessor.input_schema.get("scale") == "binary"
    features = preprocessor.apply_to(block, source, harmonise=harmonise and not is_binary)
    scores, weights = features.scores.reindex(ids), model.compute_weights(name)
    if weights @ (is_absent := scores.isna().all()) > (1 - MIN_WEIGHT_SHARE) * weights.sum():
        raise MissingFeaturesError(
            f"{source}: it lacks {format_name_list(scores.columns[is_absent])} of the model's "
            f"block {name!r}. Name the features as the training data did."
        )
    if is_binary:
        values = scores * preprocessor.sds + preprocessor.means
        is_refused = ((values - 0.5).abs() > 0.5001).any(axis="columns").to_numpy()
    else:
        is_refused = _is_distant(scores) | (
            scores.abs().max(axis="columns").to_numpy() > 20 * OUTLIER_Z
        )
    refusal = f"its values in the block {name!r} are not on the scale of training."
    if is_refused[is_measured := scores.notna().any(axis="columns").to_numpy()].all():
        raise ScaleMismatchError(
            f"{source}, sample {ids[is_refused][0]!r}: {refusal} Process it as that was."
        )
    remark = f"It lacks the block {name!r}, which counts as average."
    return (
        scores,
        pd.Series(np.where(is_refused, refusal, ""), ids),
        pd.Series(np.where(is_measured, "", remark), ids),
    )


def prepare_contrast(
    model: ModelArtifact, block: FeatureBlock, *, harmonise: bool
) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Return a contrast's genes less each sample's level, the refusals, and who is off scale.

    Harmonising only centres each gene, so it leaves the order of the scores as it is.
    """
    genes, array = model.blocks[EXPRESSION], block.values.to_numpy()

    def standardise_values(transform: Transform) -> pd.DataFrame:
        values = genes.read_values(block, transform)
        values -= values.mean() if harmonise else genes.means
        return values.sub(values.mean(axis="columns"), axis="index") / genes.sds

    # A few genes cannot show their own scale: but for large values, they are taken to be logs.
    is_linear = np.nanmax(array, initial=0) > MAX_LOG_VALUE
    transforms: list[Transform] = [genes.transform, "log2_plus_1" if is_linear else "none"]
    if harmonise:
        transforms = [choose_transform(array, block.schema.get("scale"))]
    elif block.schema.get("scale") == "ct":
        transforms = ["ct"]
    scores, *others = map(standardise_values, transforms)
    for other in others:
        distances = compute_distances(scores)
        is_closer = (distances > MAX_DISTANCE / 2) & (compute_distances(other) < distances)
        scores[is_closer] = other[is_closer]
    refusals = find_incomplete(scores, model.compute_weights(EXPRESSION), block.source)
    is_off_scale = _is_distant(scores) | (scores.abs().max(axis="columns") > 2 * OUTLIER_Z)
    return scores, refusals, is_off_scale


def _is_distant(scores: pd.DataFrame) -> np.ndarray:
    """Flag the samples far from training. The distance over a few features is noisier."""
    counts = scores.count(axis="columns").clip(lower=1).to_numpy()
    return compute_distances(scores) > MAX_DISTANCE * (1 + 2 / counts)
