"""Find the samples that are not independent: replicates, and the samples of one individual."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from beatnull.config import NONE, Reading
from beatnull.errors import format_name_list
from beatnull.io.adjustment import split_sample_ids
from beatnull.io.samples import RESPONSE_ID, SampleMetadata
from beatnull.naming.columns import is_named
from beatnull.naming.roles import has_organ_names, is_batch_name, is_group_name, is_tissue_name
from beatnull.preprocessing.relatedness import MAX_CLUSTER_SIZE, Profiles

type Blocks = list[np.ndarray]  # each block holds the row indices of related samples

_MIN_BLOCKS = 5
_MAX_SMALL_BLOCK_SIZE = 6
_MAX_EXAMINED_BLOCKS = 60
_MAX_ARMS = 3
_MIN_GENES = 30
# Relatedness. Cell lines of one tissue reach 0.1 to 0.3, and a few close relatives 0.8.
_RELATED = 0.2
_CLOSE = 0.5
_SAME_ORIGIN = 0.85
_MIN_ISOLATION = 0.15
_REPLICATE_DESIGNS = ((0.6, 0.2), (0.3, 0.7))  # a relatedness, and the fraction that must reach it
# A study of a few lines has no outsiders to adjust for, so its clusters need plain correlations.
_MAX_FEW_LINES = 7
_MAX_FEW_LINES_SIZE = 8
_MIN_FEW_LINES_CORRELATION = 0.35  # after centring, which takes half of what two lines share
_MIN_FEW_LINES_ISOLATION = 0.4
_MIN_CAGES = 6
_MAX_CAGE_OUTCOMES = 20  # that are examined, in a library
_MIN_COVERAGE = 0.8  # of the samples, for blocks to be the design of a study
_CAGE_ALPHA = 0.1
_SAMPLES_PER_REMOVED_AXIS = 15
_MAX_REMOVED_AXES = 12
_MIN_DUPLICATE_ISOLATION = 0.25

_IDENTICAL = "their profiles are identical"
_REPLICATE_SUFFIX = re.compile(r"(?i)[-_. ]?(rep(licate)?|dup|tech)[-_. ]?\d*$")
_LAST_TOKEN = re.compile(r"[-_. ]+[^-_. ]*$|(?<=\d)[A-Za-z]+\d*$")


def find_groups(
    metadata: SampleMetadata,
    expression: pd.DataFrame,
    profiles: Profiles,
    tissues: pd.Series,
    classes: list[pd.Series],
    measurements: pd.DataFrame,
    options: Reading,
) -> pd.Series:
    """Return each sample's group name, or NaN if it is independent of all others.

    Parameters
    ----------
    tissues : Series
        Named after its column in ``metadata``, if it has one.
    classes : list of Series
        The categorical outcomes.
    measurements : DataFrame
        The continuous outcomes, or the time and event columns.
    """
    ids, blocks, individuals = metadata.ids, [], []
    outcomes = [
        *classes,
        *(column for _, column in measurements.iloc[:, :_MAX_CAGE_OUTCOMES].items()),
    ]
    if options.group != [NONE]:
        declared = [metadata.require_column(name, "--group") for name in options.group]
        for name in declared or _infer_group_columns(
            metadata, tissues.name, profiles, outcomes, options
        ):
            metadata.assign_role(
                name, "the group, whose samples stay together; --group names another"
            )
            blocks += _find_blocks(metadata.columns[name])
            if is_group_name(name):
                individuals.append(metadata.columns[name].rename(name))
    detected = _detect_blocks(expression, measurements, [tissues, *classes], outcomes, profiles)
    for reason, candidates in () if options.group else detected:
        codes = _merge_blocks(blocks, len(ids))
        new_blocks = [block for block in candidates if np.ptp(codes[block]) > 0]
        if reason != _IDENTICAL:
            conflicts = [block for block in new_blocks if _joins_individuals(block, individuals)]
            new_blocks = [
                block for block in new_blocks if not _joins_individuals(block, individuals)
            ]
            if conflicts:
                names = format_name_list(str(column.name) for column in individuals)
                metadata.log.note(
                    f"Not grouped, since {names} "
                    f"tells them apart, although {reason} {_list_blocks(conflicts, ids)}. If they "
                    "are one individual, correct that column."
                )
        if new_blocks:
            metadata.log.note(
                f"Grouped, since {reason} {_list_blocks(new_blocks, ids)}. "
                f"--group {NONE} treats them as independent."
            )
            blocks += new_blocks
    groups = pd.Series(_merge_blocks(blocks, len(ids)), ids)
    if blocks:
        sizes = groups.value_counts()
        metadata.log.note(
            f"The {len(ids):,} samples form {len(sizes):,} independent groups of "
            f"{' to '.join(map(str, sorted({sizes.min(), sizes.max()})))}, which stay together in "
            "every fold and shuffle."
        )
    return groups.map("group{}".format).where(groups.duplicated(keep=False))


def _joins_individuals(block: np.ndarray, individuals: list[pd.Series]) -> bool:
    return any(column.iloc[block].nunique() > 1 for column in individuals)


def _list_blocks(blocks: Blocks, ids: pd.Index) -> str:
    merged = _find_blocks(pd.Series(_merge_blocks(blocks, len(ids))))
    listed = format_name_list((" = ".join(ids[block]) for block in merged), len(merged))
    return f"({len(merged):,}): {listed}"


def _infer_group_columns(
    metadata: SampleMetadata,
    tissue: object,
    profiles: Profiles,
    outcomes: list[pd.Series],
    options: Reading,
) -> list[str]:
    """Return the columns of related profiles, of cages, or whose names denote individuals."""
    declared = {name.casefold() for name in (*options.adjust, *options.ignore)}
    selected, ambiguous = [], []
    for name, column in metadata.columns.items():
        if name == tissue or not 2 <= column.nunique() < column.count():
            continue
        is_stratum = is_tissue_name(name) or is_batch_name(name) or has_organ_names(column)
        if (not is_stratum and _has_related_profiles(_find_blocks(column), profiles)) or (
            name.casefold() not in declared and _is_cage(column, outcomes, profiles)
        ):
            selected.append(name)
        elif is_named(name, "group|case"):
            ambiguous.append(name)
        elif is_group_name(name) or name == RESPONSE_ID:
            selected.append(name)
    # A column called group that has few levels, or crosses individuals, is a treatment arm.
    individuals = [block for name in selected for block in _find_blocks(metadata.columns[name])]
    return selected + [
        name
        for name in ambiguous
        if metadata.columns[name].nunique() > _MAX_ARMS
        and all(metadata.columns[name].iloc[block].nunique() <= 1 for block in individuals)
    ]


def _is_cage(column: pd.Series, outcomes: list[pd.Series], profiles: Profiles) -> bool:
    """Return whether ``column`` has many small levels, each with one outcome and alike profiles."""
    sizes = column.value_counts()
    if (
        len(sizes) < _MIN_CAGES
        or sizes.max() > 2 * max(_MAX_SMALL_BLOCK_SIZE, len(sizes))
        or sizes.median() > max(_MAX_SMALL_BLOCK_SIZE, len(sizes))
        or sizes[sizes > 1].sum() < _MIN_COVERAGE * len(column)
    ):
        return False
    codes = pd.factorize(column)[0]
    for outcome in outcomes:
        known = np.where(outcome.notna(), codes, -1)
        value_counts = outcome[known >= 0].groupby(known[known >= 0]).nunique()
        if outcome.nunique() > 1 and len(value_counts) >= _MIN_CAGES and value_counts.max() == 1:
            # A measurement differs between all cages, and so gives no strata to compare within.
            has_strata = 2 * outcome.nunique() <= len(value_counts)
            strata = pd.factorize(outcome)[0] if has_strata else np.zeros(len(codes), int)
            if profiles.compute_clustering_p_value(known, strata) <= _CAGE_ALPHA:
                return True
    return False


def _find_blocks(column: pd.Series) -> Blocks:
    """Return the row indices of each value that occurs more than once."""
    indices = column.groupby(pd.factorize(column)[0]).indices
    return [rows for code, rows in indices.items() if code >= 0 and len(rows) > 1]


def _merge_blocks(blocks: Blocks, sample_count: int) -> np.ndarray:
    """Return for each sample the lowest row index of its connected component."""
    edges = np.array([(block[0], row) for block in blocks for row in block], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), (sample_count, sample_count))
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def _has_related_profiles(blocks: Blocks, profiles: Profiles, *, any_size: bool = False) -> bool:
    """Return whether ``blocks`` are related. Large ones must be closer than a subtype would be."""
    if len(blocks) < _MIN_BLOCKS or profiles.n_genes < _MIN_GENES:
        return False
    examined = blocks[:: 1 + len(blocks) // _MAX_EXAMINED_BLOCKS]
    means = np.array([profiles.compute_relatedness(block).mean() for block in examined])
    is_small = any_size or np.median([len(block) for block in blocks]) <= _MAX_SMALL_BLOCK_SIZE
    is_significant = means.mean() > 4 * means.std(ddof=1) / np.sqrt(len(means))
    return bool(is_significant and np.median(means) >= (_RELATED if is_small else _CLOSE))


def _detect_blocks(
    expression: pd.DataFrame,
    measurements: pd.DataFrame,
    strata: list[pd.Series],
    outcomes: list[pd.Series],
    profiles: Profiles,
) -> Iterator[tuple[str, Blocks]]:
    """Yield undeclared blocks by reason. A whole tissue or class in ``strata`` is no block."""
    ids = expression.index.to_series()
    patients = ids.str.upper().str.extract(r"^(TCGA[-.]\w\w[-.]\w{4})", expand=False)
    yield "their TCGA barcodes name one patient", _find_blocks(patients)
    if expression.shape[1] > 5:
        hashes = pd.util.hash_pandas_object(expression, index=False)
        yield _IDENTICAL, _find_blocks(hashes)
    if profiles.n_genes < _MIN_GENES:
        return
    levels = {
        block.tobytes() for column in strata for block in _find_blocks(column) if len(block) > 3
    }
    for reason, blocks in {
        "their ids differ only at the end and their profiles are alike": _group_by_ids(
            ids, profiles
        ),
        "they have the same responses and alike profiles": _group_by_responses(
            measurements, profiles
        ),
        "their profiles are far more alike than others": _group_by_profiles(profiles),
        "the profiles form a few tight clusters": _group_few_lines(profiles, strata[1:]),
        "their profiles are alike once the main differences between studies are removed": (
            _group_duplicates(profiles)
        ),
        "they share a part of their ids and one outcome, and their profiles are alike": [
            block
            for column in split_sample_ids(expression.index).values()
            if _is_cage(column, outcomes, profiles)
            for block in _find_blocks(column)
        ],
    }.items():
        yield reason, [block for block in blocks if block.tobytes() not in levels]


def _is_close(relatedness: np.ndarray, threshold: float, profiles: Profiles) -> bool:
    # With few genes, some of all the pairs correlate by chance.
    effective_count = (0.8 * profiles.n_genes - 3) * np.sqrt(len(relatedness))
    null_maximum = np.tanh(np.sqrt(4 * np.log(profiles.n_samples) / effective_count))
    return bool(
        relatedness.mean() >= max(threshold, null_maximum) and relatedness.min() >= 0.75 * threshold
    )


def _group_by_ids(ids: pd.Series, profiles: Profiles) -> Blocks:
    stems = _find_blocks(ids.str.replace(_LAST_TOKEN, "", regex=True).replace("", None))
    # Unrelated cell lines share stems too (SK-MEL-2, SK-MEL-5), but never most of a panel.
    if sum(map(len, stems)) >= len(ids) / 2 and _has_related_profiles(stems, profiles):
        # A block far larger than the others shares only a prefix, unless it is related too.
        max_size = max(_MAX_SMALL_BLOCK_SIZE, 2 * np.median([len(block) for block in stems]))
        return [
            block
            for block in stems
            if len(block) <= max_size or profiles.compute_relatedness(block).mean() >= _RELATED
        ]
    marked = _find_blocks(ids.str.replace(_REPLICATE_SUFFIX, "", regex=True))
    return _select_related(
        [block for block in marked if len(block) <= _MAX_SMALL_BLOCK_SIZE], profiles
    )


def _group_by_responses(measurements: pd.DataFrame, profiles: Profiles) -> Blocks:
    values = measurements.to_numpy(float)
    # Unrelated samples share the ends of the dose range.
    is_interior = (values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))
    rows = pd.Series([row.tobytes() for row in values + 0.0]).where(np.isfinite(values).any(axis=1))
    blocks = [block for block in _find_blocks(rows) if len(block) <= MAX_CLUSTER_SIZE]
    interior = [block for block in blocks if is_interior[block[0]].any()]
    if _has_related_profiles(interior, profiles, any_size=True):
        return blocks
    return _select_related(interior, profiles)


def _select_related(blocks: Blocks, profiles: Profiles) -> Blocks:
    if _has_related_profiles(blocks, profiles):
        return blocks
    return [
        block
        for block in blocks
        if _is_close(profiles.compute_relatedness(block), _CLOSE, profiles)
    ]


def _group_few_lines(profiles: Profiles, classes: list[pd.Series]) -> Blocks:
    """Return the clusters of a study that consists of a few lines in replicate."""
    if profiles.n_samples > _MAX_FEW_LINES * _MAX_FEW_LINES_SIZE:
        return []
    blocks = [
        block
        for block in profiles.iter_clusters(_RELATED)
        if len(block) <= _MAX_FEW_LINES_SIZE
        and _is_close(profiles.compute_correlations(block), _MIN_FEW_LINES_CORRELATION, profiles)
        and profiles.compute_isolation(block) >= _MIN_FEW_LINES_ISOLATION
    ]
    sample_count = len({sample for block in blocks for sample in block})
    is_design = sample_count >= _MIN_COVERAGE * profiles.n_samples
    if classes:  # clusters that mix the classes may be a strong signal with some wrong labels
        is_design &= any(
            all(column.iloc[block].nunique() <= 1 for block in blocks) for column in classes
        )
    return blocks if is_design and 2 <= len(blocks) <= _MAX_FEW_LINES else []


def _group_duplicates(profiles: Profiles) -> Blocks:
    """Return the pairs and triples that an offset between studies or batches hides."""
    axis_count = min(profiles.n_samples, profiles.n_genes) // _SAMPLES_PER_REMOVED_AXIS
    if axis_count < 1:
        return []
    residuals = profiles.remove_leading_axes(min(axis_count, _MAX_REMOVED_AXES))
    blocks = [
        block
        for block in residuals.iter_clusters(_RELATED)
        if len(block) <= 3
        and residuals.compute_isolation(block) >= _MIN_DUPLICATE_ISOLATION
        and _is_close(residuals.compute_correlations(block), _CLOSE, residuals)
    ]
    # Any large panel has a few close relatives.
    return blocks if len(blocks) >= max(_MIN_BLOCKS, profiles.n_samples / 50) else []


def _group_by_profiles(profiles: Profiles) -> Blocks:
    """Return tight clusters. The more samples lie in small clusters, the lower the threshold."""
    clusters = [
        (block, profiles.compute_relatedness(block)) for block in profiles.iter_clusters(_RELATED)
    ]
    small = [(block, values) for block, values in clusters if len(block) <= _MAX_SMALL_BLOCK_SIZE]
    tight = [block for block, values in clusters if _is_close(values, _SAME_ORIGIN, profiles)]
    for threshold, min_fraction in _REPLICATE_DESIGNS:
        close = [
            block
            for block, values in small
            if _is_close(values, threshold, profiles)
            and profiles.compute_isolation(block) >= _MIN_ISOLATION
        ]
        sample_count = len({sample for block in close for sample in block})
        if len(close) >= _MIN_BLOCKS and sample_count >= min_fraction * profiles.n_samples:
            # In a replicated design, the looser clusters are replicates too.
            return tight + [block for block, values in small if values.min() >= threshold * 0.7]
    return tight
