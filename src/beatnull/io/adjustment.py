"""Choose the covariates that a dataset's outcomes are adjusted for, and the variables to audit."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from beatnull.config import NONE, Reading
from beatnull.data.dataset import GENERAL_SENSITIVITY, TISSUE
from beatnull.errors import InputError, format_name_list
from beatnull.io.samples import SampleMetadata
from beatnull.io.survival_inference import suggest_columns
from beatnull.naming.columns import is_named
from beatnull.naming.roles import is_batch_name
from beatnull.preprocessing.normalization import Transform

COLUMN_SOURCE, ID_SOURCE, MATRIX_SOURCE = "column", "sample_id", "matrix"

_MIN_LIBRARY_DRUGS = 5
_MIN_KNOWN_SHARE = 0.8
_MIN_FEATURES = 200  # with fewer, a sample's totals are the signal of a few features
_MIN_SAMPLES_PER_DATE = 4
_MATRIX_VARIABLES = "library_size", "detected_features", "missing_share"
_DERIVED_NAME = re.compile("|".join([*_MATRIX_VARIABLES, r"id_part_(\d+|last)"]))
_ID_PART = r"[^\W\d_]*\d+|[^\W\d_]+"
_DATE = r"\d{4}[-/]\d\d[-/]\d\d([ T].*)?|\d\d?[./-]\d\d?[./-]\d{2,4}"
_RESPONSE_MEASURES = (
    r"auc|aac|z ?score|rmse|((ln|log ?(10)?) ?|p)?(ic|ec|gi|lc) ?50.*|[ae]max|act ?area"
)
_ABSENCE = r"(?i)(no|none|not)\b.*"
_TECHNICAL_WORDS = re.compile(
    r"batch|plate(?!let)|flow ?cell|sequenc|librar|hybridi|extract|process|hospital|platform"
    r"|operator|technician|instrument|machine|scanner|quality|cohort|dataset|laborator|cent(er|re)\b"
    r"|ischa?emi|storage|fixation"
    r"|\b(run|lane|chip|slide|array|seq|scan|date|site|lab|study|kit|lot|pool|rin|rqn|dv|pmi|qc"
    r"|depth|reads|cage|litter|tank)(id)?\b"
)
_CLINICAL_WORDS = re.compile(
    r"relaps|recurr|metasta|\bmets?\b|progress|death|diagnos|tumou?r|disease|lesion|primary|failure"
    r"|infection|anatom|follow"
)


def choose_covariates(
    metadata: SampleMetadata,
    tissues: pd.Series,
    options: Reading,
    model_covariates: Sequence[str] = (),
) -> list[str]:
    """Return the tissue, the batches and the columns of ``--adjust``. ``none`` drops the former.

    In a second cohort, the columns that ``model_covariates`` names are covariates too.
    """
    chosen = [TISSUE] if tissues.nunique() > 1 else []
    chosen += [
        name
        for name, column in metadata.columns.items()
        # A batch with a level per sample is an id, and the group needs no adjustment. One with many
        # gaps may be filled in only after the outcome, and is left to the audit.
        if is_batch_name(name)
        and is_technical_variable(name, column)
        and 1 < column.nunique() <= column.count() / 2
        and column.count() >= _MIN_KNOWN_SHARE * len(column)
        and name not in metadata.roles
    ]
    ignored = _resolve_names(metadata, tissues, options.ignore, "--ignore")
    chosen = [name for name in chosen if name not in ignored and NONE not in options.adjust]
    chosen += _resolve_names(metadata, tissues, options.adjust, "--adjust")
    expected = {name.casefold() for name in model_covariates} - {TISSUE}
    chosen += [name for name in metadata.columns if name.casefold() in expected]
    if chosen := list(dict.fromkeys(chosen)):
        metadata.log.note_routine(
            f"The genes are tested beyond {', '.join(chosen)}; --adjust adds covariates, and "
            f"--adjust {NONE} drops those that were not named."
        )
    for name in ignored:
        if name != TISSUE and name not in metadata.roles:
            metadata.assign_role(name, "no confounder, by --ignore")
    for name in chosen:
        if name != TISSUE:
            metadata.assign_role(name, "a covariate")
        if name in metadata.columns and (missing_count := metadata.columns[name].isna().sum()):
            metadata.log.note(
                f"{missing_count:,} samples have no {name!r}. They are kept, except in the test "
                "beyond the covariates."
            )
    return chosen


def add_audit_candidates(
    samples: pd.DataFrame,
    metadata: SampleMetadata,
    values: pd.DataFrame,
    transform: Transform,
    options: Reading,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return ``samples`` with the derived variables, and the source of each variable to audit.

    ``values`` are all features as they were read, and ``transform`` is what will be applied.
    """
    derived = split_sample_ids(samples.index) | _summarize_matrix(values, transform, samples.index)
    for name in filter(_DERIVED_NAME.fullmatch, options.adjust):
        if name not in derived and name not in samples:
            raise InputError(
                f"--adjust: these samples give no {name!r}. They give "
                f"{format_name_list(derived, 10) or 'no such variable'}."
            )
    sources = dict.fromkeys(derived, ID_SOURCE) | dict.fromkeys(_MATRIX_VARIABLES, MATRIX_SOURCE)
    table = samples.assign(**{name: derived[name] for name in derived if name not in samples})
    # A time beside an event is another outcome. A doubling time or a storage time is not.
    times, events = suggest_columns(list(samples))
    endpoints = [name for name in times + events if not is_technical_variable(name, samples[name])]
    excluded = {*metadata.roles, *(endpoints if times and events else ())}
    excluded |= {name for name in samples if is_named(name, _RESPONSE_MEASURES)}
    partitions = {_encode_partition(table[name]) for name in metadata.roles if name in table}
    candidates = {}
    for name in (
        () if NONE in options.adjust else table.columns.drop(list(excluded), errors="ignore")
    ):
        column = _convert_dates(table[name])
        if pd.api.types.is_float_dtype(column):
            is_usable = column.nunique() > 1
        else:
            is_usable = 1 < column.nunique() <= column.count() / 2
            is_usable &= name in samples or _encode_partition(column) not in partitions
            partitions.add(_encode_partition(column))
        if is_usable:
            table[name], candidates[name] = (
                column,
                COLUMN_SOURCE if name in samples else sources[name],
            )
            metadata.assign_role(name, "not used in models, but audited as a possible confounder")
    if names := [name for name in candidates if name not in samples]:
        metadata.log.note_routine(
            f"Also audited, from the ids and the expression: {', '.join(names)}."
        )
    unused = [name for name in table if name not in samples and name not in metadata.roles]
    return table.drop(columns=unused), candidates


def split_sample_ids(ids: pd.Index) -> dict[str, pd.Series]:
    """Return the parts of the ids that several samples share, such as the plate of ``P1_A01``."""
    parts, columns = ids.to_series().astype("str").str.findall(_ID_PART), {}
    positions = {str(index + 1): index for index in range(int(parts.str.len().median()))}
    for label, index in (positions | {"last": -1}).items():
        column = parts.str.get(index).astype("str")
        if column.nunique() > len(ids) / 3:
            column = column.str.rstrip("0123456789")
        if 1 < column.nunique() <= len(ids) / 3:
            columns[f"id_part_{label}"] = column.mask(column == "", "number")
    return columns


def is_technical_variable(name: str, column: pd.Series) -> bool:
    """Return whether the name or the levels suggest a batch, and no subtype or consequence.

    Examples
    --------
    >>> levels = pd.Series(["a", "b"])
    >>> [is_technical_variable(name, levels) for name in ("SeqBatch", "relapse_site", "subtype")]
    [True, False, False]
    """
    levels = pd.Series(column.dropna().unique()).astype("str")
    words = _split_words(name)
    if _CLINICAL_WORDS.search(words) or levels.str.fullmatch(_ABSENCE).any():
        return False
    if is_batch_name(name) or _TECHNICAL_WORDS.search(words):
        return True
    return all(
        re.fullmatch(_DATE, level) or _TECHNICAL_WORDS.search(_split_words(level))
        for level in levels
    )


def _split_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", name).casefold()


def _resolve_names(
    metadata: SampleMetadata, tissues: pd.Series, names: list[str], option: str
) -> list[str]:
    """Return the columns and the derived variables that the ``names`` of ``option`` refer to."""
    resolved = []
    for name in names:
        if name.casefold() == TISSUE and tissues.notna().any():
            resolved.append(TISSUE)
        elif name == GENERAL_SENSITIVITY or _DERIVED_NAME.fullmatch(name):
            resolved.append(name)
        elif name != NONE:
            resolved.append(metadata.require_column(name, option))
    return resolved


def _summarize_matrix(
    values: pd.DataFrame, transform: Transform, ids: pd.Index
) -> dict[str, pd.Series]:
    """Return those of `_MATRIX_VARIABLES` that these values define."""
    matrix, columns = values.to_numpy(), {}
    if matrix.shape[1] < _MIN_FEATURES:
        return {}
    if transform == "log2_cpm":
        columns["library_size"] = np.log2(1 + np.abs(values.sum(axis="columns").to_numpy()))
    if np.nanmin(matrix) == 0 and np.nanmax(matrix) > 2 and np.mean(matrix == 0) > 0.01:
        columns["detected_features"] = np.count_nonzero(matrix > 0, axis=1)
    if (
        np.median(missing_shares := np.isnan(matrix).mean(axis=1)) > 0
        or missing_shares.mean() > 0.01
    ):
        columns["missing_share"] = missing_shares
    return dict(
        pd.DataFrame(columns, values.index, dtype=float).groupby(level=0).mean().reindex(ids)
    )


def _convert_dates(column: pd.Series) -> pd.Series:
    """Return dates as days if most have too few samples to be a batch, and else ``column``."""
    if (
        pd.api.types.is_float_dtype(column)
        or column.count() >= _MIN_SAMPLES_PER_DATE * column.nunique()
    ):
        return column
    if not column.dropna().str.fullmatch(_DATE).all():
        return column
    is_day_first = bool(column.str.match(r"(1[3-9]|[23]\d)[./-]").any())
    dates = pd.to_datetime(column, errors="coerce", format="mixed", dayfirst=is_day_first, utc=True)
    return (dates - dates.min()).dt.days.astype(float)


def _encode_partition(column: pd.Series) -> bytes:
    return pd.factorize(column)[0].tobytes()


def compute_sensitivity_totals(library: pd.DataFrame, source: str) -> dict[str, pd.Series]:
    """Return each sample's sum and count of standardised responses, over all drugs of a file."""
    if library.shape[1] < _MIN_LIBRARY_DRUGS:
        raise InputError(
            f"{source}: {GENERAL_SENSITIVITY} takes at least {_MIN_LIBRARY_DRUGS} measured "
            "drugs. Take it out of --adjust."
        )
    scores = (library - library.mean()) / library.std()
    return {"sensitivity_sum": scores.sum(axis=1), "sensitivity_count": scores.count(axis=1)}
