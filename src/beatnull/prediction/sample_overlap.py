"""Recognise a model's training samples by name or by profile, without storing either."""

import hashlib
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from beatnull.data.dataset import EXPRESSION, Dataset
from beatnull.io.identifiers import list_spellings
from beatnull.io.pairing import list_sample_names
from beatnull.prediction.model_artifact import ModelArtifact

_PATTERN_LENGTH = 256
_MIN_PATTERN_LENGTH = 24
_MIN_NAME_MATCHES_TO_VERIFY = 5
_CHUNK_SIZE = 500
_MIN_AGREEMENT = 0.9
_MIN_MEAN_RANK = 0.7  # of a name's match among all training samples; chance gives 0.5


def hash_sample_names(dataset: Dataset) -> dict[str, list[str]]:
    """Return, by sample, a hash of every spelling of each of its names."""
    hashes: dict[str, set[str]] = defaultdict(set)
    for names in list_sample_names(dataset):
        for name, sample in names.items():
            hashes[sample] |= {
                hashlib.sha256(key.encode()).hexdigest()[:10] for key in list_spellings(name)
            }
    return {sample: sorted(hashes[sample]) for sample in dataset.samples.index}


def describe_training_samples(names: list[list[str]], scores: np.ndarray) -> list[dict[str, Any]]:
    """Return the fields of each `TrainingSample`, from hashed names and standardised features."""
    masks = np.packbits(scores[:, :_PATTERN_LENGTH] > 0, axis=1)
    return [
        {"names": keys, "pattern": bytes(mask).hex()}
        for keys, mask in zip(names, masks, strict=True)
    ]


def find_training_samples(model: ModelArtifact, cohort: Dataset, scores: pd.DataFrame) -> pd.Index:
    """Return the cohort's samples that were in training, and all that share a group with one."""
    if not model.training:
        return scores.index[:0]
    values = scores.to_numpy()[:, :_PATTERN_LENGTH]
    is_measured = ~np.isnan(values).all(axis=0)
    packed = np.array([list(bytes.fromhex(sample.pattern)) for sample in model.training], np.uint8)
    bits = np.unpackbits(packed, axis=1)[:, : values.shape[1]]
    stored, new = (
        np.where(part[:, is_measured] > 0, 1, -1).astype(np.float32) for part in (bits, values)
    )
    is_seen = _match_names(model, cohort, scores.index, new, stored)
    has_flags = model.blocks[EXPRESSION].input_schema.get("scale") == "binary"
    if is_measured.sum() >= _MIN_PATTERN_LENGTH and not has_flags:  # strangers share flags
        # A match must be closer than the training samples of one subtype are to each other.
        nearest = np.sort(_compute_agreement(stored[:_CHUNK_SIZE], stored), axis=1)[:, -2]
        chunks = np.array_split(new, len(new) // _CHUNK_SIZE + 1)
        closest = np.concatenate(
            [_compute_agreement(chunk, stored).max(axis=1) for chunk in chunks]
        )
        is_seen |= closest >= max(_MIN_AGREEMENT, (1 + np.quantile(nearest, 0.9)) / 2)
    groups = cohort.structure["group"].reindex(scores.index)
    return scores.index[is_seen | groups.isin(groups[is_seen].dropna())]


def _compute_agreement(signs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return, for each pair of samples, the share of features with the same sign."""
    return (1 + signs @ others.T / signs.shape[1]) / 2


def _match_names(
    model: ModelArtifact, cohort: Dataset, ids: pd.Index, new: np.ndarray, stored: np.ndarray
) -> np.ndarray:
    """Return which samples share a name with one of training, unless the names are row numbers."""
    indices = {key: index for index, sample in enumerate(model.training) for key in sample.names}
    hashes = hash_sample_names(cohort)
    matches = np.array(
        [max((indices.get(key, -1) for key in hashes[name]), default=-1) for name in ids]
    )
    rows = np.flatnonzero(matches >= 0)[:_CHUNK_SIZE]
    if len(rows) >= _MIN_NAME_MATCHES_TO_VERIFY:
        agreement = _compute_agreement(new[rows], stored)
        if (
            np.mean(agreement <= agreement[np.arange(len(rows)), matches[rows], np.newaxis])
            < _MIN_MEAN_RANK
        ):
            return np.zeros(len(ids), bool)
    return matches >= 0
