"""Remove the columns and codes of a feature matrix that are not measurements."""

from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd

from beatnull.data.outcomes import MIN_CLASS_SIZE
from beatnull.errors import InputError
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.readers.cells import DecimalMark, format_number
from beatnull.io.readers.matrix import Matrix
from beatnull.io.sentinels import find_sentinels
from beatnull.preprocessing.normalization import MAX_LOG_VALUE

_READ_TALLIES = r"__\w+|N_(?:unmapped|multimapping|noFeature|ambiguous)"  # from HTSeq and STAR
_MIN_COPY_CORRELATION = 0.9995  # Spearman
_MIN_SAME_NAME_CORRELATION = 0.99
_SCREENED_SAMPLES = 16
_MIN_COMPARED_SAMPLES = 10


def is_tally(columns: pd.Index) -> np.ndarray:
    """Return whether each column counts the reads that were assigned to no gene."""
    return np.asarray(columns.str.fullmatch(_READ_TALLIES))


def drop_features(matrix: Matrix, mask: np.ndarray, reason: str, log: IngestionLog) -> Matrix:
    """Remove the columns in ``mask``, and log them with ``reason``."""
    log.record_exclusion(reason, matrix.values.columns[mask])
    return matrix.select_columns(np.flatnonzero(~mask))


def drop_non_features(matrix: Matrix, mark: DecimalMark, log: IngestionLog) -> Matrix:
    """Drop read tallies, and move columns such as ages or library sizes to the annotations."""
    if matrix.values.shape[1] == 1 and matrix.values.index.has_duplicates:
        raise InputError(
            f"{matrix.source}: it has one column of values and repeats its ids, like a long table. "
            "Spread it into one column per gene."
        )
    values, is_tally_column = matrix.values.to_numpy(), is_tally(matrix.values.columns)
    mask = (_find_large_columns(values) | _find_integer_columns(values))[~is_tally_column]
    matrix = drop_features(matrix, is_tally_column, "as tallies of reads", log)
    text = matrix.values.loc[:, mask].map(format_number, "ignore", mark=mark)
    annotations = pd.concat([matrix.annotations, text.astype("str").fillna("")], axis="columns")
    reason = "of the genes, as numbers of another kind"
    return drop_features(replace(matrix, annotations=annotations), mask, reason, log)


def mask_sentinels(matrix: Matrix, log: IngestionLog) -> Matrix:
    """Replace missing-value codes such as -999 with NaN."""
    if not (codes := find_sentinels(matrix.values.to_numpy())).size:
        return matrix
    is_code = np.isin(matrix.values.to_numpy(), codes)
    row, column = np.argwhere(is_code)[0]
    log.note(
        f"{is_code.sum():,} expression values of {codes[0]} were taken as missing, the first in "
        f"sample {matrix.values.index[row]!r}, gene {matrix.values.columns[column]!r}."
    )
    return replace(matrix, values=matrix.values.mask(is_code))


def find_outcome_copies(
    features: pd.DataFrame, outcomes: pd.DataFrame, *, is_categorical: bool
) -> np.ndarray:
    """Return whether each feature is a monotone function of an outcome, and so would leak it."""
    genes, keys = features.to_numpy(), features.columns.str.casefold()

    @lru_cache(4096)  # the drugs of a library share their pairs of samples
    def compare_samples(lower: int, higher: int) -> np.ndarray:
        change = genes[higher] - genes[lower]
        return ~np.packbits([change < 0, change > 0], axis=1)

    is_copy, shared_names = (
        np.zeros(len(keys), bool),
        set(keys[keys.isin(outcomes.columns.str.casefold())]),
    )
    for name, y in zip(outcomes, outcomes.reindex(features.index).to_numpy().T, strict=True):
        known = np.flatnonzero(np.isfinite(y))
        ascending = known[np.unique(y[known], return_index=True)[1]]
        if len(known) < _MIN_COMPARED_SAMPLES or len(ascending) < 2:
            continue
        candidates = np.zeros(0, int)
        if is_categorical or len(ascending) < _MIN_COMPARED_SAMPLES:
            is_copy[_find_class_codes(genes, y, known)] = True
        else:
            # Only a gene that is monotone and not constant over a few samples can be a copy.
            rows = ascending[np.linspace(0, len(ascending) - 1, _SCREENED_SAMPLES).astype(int)]
            steps = np.bitwise_and.reduce(
                [compare_samples(*pair) for pair in pairwise(rows.tolist())]
            )
            candidates = np.flatnonzero(
                np.unpackbits(steps[0] ^ steps[1], count=len(keys)).view(bool)
            )
            signs = np.sign(np.diff(genes[np.ix_(ascending, candidates)], axis=0))
            candidates = candidates[np.abs(np.nansum(signs, axis=0)) > len(signs) / 4]
        thresholds = dict.fromkeys(candidates, _MIN_COPY_CORRELATION)
        if name.casefold() in shared_names:
            same_name = np.flatnonzero(keys == name.casefold())
            thresholds |= dict.fromkeys(same_name, _MIN_SAME_NAME_CORRELATION)
        for column, threshold in thresholds.items():
            pair = pd.DataFrame({"gene": genes[:, column], "outcome": y})
            is_copy[column] |= (
                abs(pair.corr("spearman", _MIN_COMPARED_SAMPLES).iloc[0, 1]) > threshold
            )
    return is_copy


def _find_class_codes(genes: np.ndarray, y: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the columns that take exactly one value in each class of ``y``."""
    _, firsts, classes = np.unique(y[known], return_index=True, return_inverse=True)
    codes = genes[known[firsts]]
    columns = np.flatnonzero(np.ptp(codes, axis=0) > 0)
    for row, code in zip(known, classes, strict=True):
        columns = columns[
            (genes[row, columns] == codes[code, columns]) | np.isnan(genes[row, columns])
        ]
    # A gene that exceeds its floor in only one sample matches many outcomes by chance.
    values = genes[np.ix_(known, columns)]
    minority_count = np.minimum(
        (values > np.fmin.reduce(values)).sum(axis=0), (values < np.fmax.reduce(values)).sum(axis=0)
    )
    return columns[(minority_count >= MIN_CLASS_SIZE) & (len(firsts) <= len(known) / 2)]


def _find_large_columns(values: np.ndarray) -> np.ndarray:
    """Flag up to three columns, such as read counts, that exceed a matrix of log values."""
    large_count = np.sum(np.fmax.reduce(values) > MAX_LOG_VALUE)
    return (np.fmin.reduce(values) > MAX_LOG_VALUE) & (large_count <= min(3, values.shape[1] / 20))


def _find_integer_columns(values: np.ndarray) -> np.ndarray:
    """Flag a few integer columns, such as ages or ids, in a matrix of fractions."""
    mask, columns = np.zeros(values.shape[1], bool), np.arange(values.shape[1])
    for row in values:
        columns = columns[~(row[columns] % 1 > 0)]
    # A gene that is nearly always at a floor is an integer too.
    integers = values[:, columns]
    varying = columns[(integers > np.fmin.reduce(integers)).sum(axis=0) > len(values) / 5]
    if len(values) >= _MIN_COMPARED_SAMPLES and len(varying) <= min(values.shape[1] / 10, 20):
        # So is the largest gene, if values are rounded to a few significant digits.
        others = np.delete(values[:_MIN_COMPARED_SAMPLES], columns, axis=1)
        for column in varying:
            as_large = others[others >= np.nanmedian(values[:, column])]
            mask[column] = np.sum(as_large % 1 == 0) <= len(as_large) / 2
    return mask
