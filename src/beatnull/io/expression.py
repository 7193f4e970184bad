"""Build a log-scale feature block with one row per sample and one column per gene."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from beatnull.config import Ingestion
from beatnull.data.dataset import FeatureBlock
from beatnull.errors import format_name_list
from beatnull.io.files import PanelFiles
from beatnull.io.gene_lists import index_genes, match_gene_sets, require_genes
from beatnull.io.identifiers import normalize_sample_id
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.platforms import map_probes_to_symbols
from beatnull.io.readers.matrix import Matrix
from beatnull.io.readers.symbols import (
    normalize_gene_name,
    restore_symbols,
    strip_gene_id,
)
from beatnull.io.readers.table import Table, number_repeated_names
from beatnull.preprocessing.feature_selection import (
    compute_gene_moments,
    rank_by_variance,
    select_best_probes,
)
from beatnull.preprocessing.normalization import DESCRIPTIONS, Transform, apply_transform

_PREFERRED = re.compile("default|primary|preferred|representative", re.IGNORECASE)

_BACKGROUND_GENES = 5000
_UNTRANSFORMED = {
    "binary": "The features were taken to be flags of 0 and 1, and left as they are.",
    "mixed": "The features were taken to be of several types, and left as they are.",
}


def select_default_rows(matrix: Matrix, log: IngestionLog) -> Matrix:
    """Of the rows of one sample, keep the row that an annotation marks as the default."""
    for name, cells in matrix.annotations.items() if matrix.values.index.has_duplicates else ():
        is_marked = cells.str.lower().isin(["yes", "true", "y", "1"])
        if _PREFERRED.search(name) and is_marked.groupby(level=0).sum().max() == 1:
            kept = (is_marked | ~is_marked.groupby(level=0).transform("any")).to_numpy()
            log.record_exclusion(
                f"as further profiles that {name!r} does not mark", cells.index[~kept]
            )
            return matrix.select_rows(kept)
    return matrix


def transform_expression(
    matrix: Matrix, scale: str, transform: Transform, log: IngestionLog
) -> pd.DataFrame:
    """Apply ``transform``, and average the rows that share a sample id."""
    expression = matrix.values
    values = apply_transform(expression.to_numpy(), transform)
    record = log.note_routine if scale == "log" else log.note
    record(_UNTRANSFORMED.get(scale, DESCRIPTIONS[transform]))
    expression = pd.DataFrame(values, expression.index, expression.columns, copy=False)
    if expression.index.has_duplicates:
        repeated = expression.index[expression.index.duplicated()].unique()
        log.note(
            "Repeated in the expression and averaged as replicates: "
            f"{format_name_list(repeated, 20)}."
        )
        expression = average_replicates(expression)
    return expression


def has_values(expression: pd.DataFrame) -> np.ndarray:
    """Return whether each row has a finite value."""
    return np.array([np.isfinite(row).any() for row in expression.to_numpy()])


def average_replicates(table: pd.DataFrame) -> pd.DataFrame:
    """Average the rows that share a label. Rounding hides the order in which they were summed."""
    return table.groupby(level=0, sort=False).mean().round(10)


def sort_sample_ids(ids: pd.Index) -> list[str]:
    """Sort ids by a key that is independent of their order and spelling in a file."""
    return sorted(ids, key=lambda name: (normalize_sample_id(name), name))


def get_gene_symbols(matrix: Matrix, platform: Table | None, log: IngestionLog) -> list[str]:
    """Return each column's symbol: from the platform, from beside the probe ids, or its name."""
    probes = matrix.values.columns.tolist()
    if platform is not None:
        return map_probes_to_symbols(platform, restore_symbols(probes), matrix.aliases, log)
    beside = matrix.symbols or probes
    return restore_symbols(
        [strip_gene_id(symbol or probe) for symbol, probe in zip(beside, probes, strict=True)]
    )


def number_probe_names(columns: pd.Index) -> pd.Index:
    """Make column names unique: the second occurrence becomes ``name #2``."""
    return pd.Index(number_repeated_names(columns.tolist()))


def select_genes(
    expression: pd.DataFrame,
    transform: Transform,
    symbols: list[str],
    aliases: list[list[str]],
    files: PanelFiles,
    settings: Ingestion,
    log: IngestionLog,
) -> FeatureBlock:
    """Keep the probe with the largest mean for each symbol, then the most variable genes.

    Genes that the user names are kept however little they vary.
    """
    n_genes: float = settings.most_variable_genes
    if 0 < n_genes < 1:
        n_genes = max(round(n_genes * expression.shape[1]), 3)
    values, fields = expression.to_numpy(), [symbols, expression.columns.tolist(), *aliases]
    means, variances = compute_gene_moments(values)
    # A probe that is mostly missing must not stand for a gene that has a complete one.
    is_sparse = np.isnan(values).mean(axis=0) > 0.5
    probes = select_best_probes(symbols, np.where(is_sparse, means - 1e6, means))
    if len(probes) < len(symbols):
        log.note_routine(
            f"{len(symbols):,} probes became {len(probes):,} genes, each by the probe with the "
            "largest mean."
        )
    variances[np.setdiff1d(np.arange(len(symbols)), probes)] = 0
    if files.shared_with:
        is_shared, _ = require_genes(fields, files.shared_with, "--shared-with", log)
        probes, variances = probes[is_shared[probes]], variances * is_shared
        log.note(f"Only the {len(probes):,} genes that the other cohort has too are considered.")
    ranking = rank_by_variance(values, variances, 0)
    is_named, absent = require_genes(fields, files.genes, "--genes", log)
    is_named |= require_genes(fields, settings.keep_genes, "--keep-genes", log)[0]
    is_variable = np.arange(len(ranking)) < (0 if files.genes else n_genes or len(ranking))
    kept = ranking[is_variable | is_named[ranking]]
    chosen = (
        "All"
        if len(kept) == len(probes)
        else f"The {len(kept):,} {'named' if files.genes else 'most variable'} of"
    )
    log.note_routine(f"{chosen} {len(probes):,} genes were kept.")
    others = np.random.default_rng(0).permutation(ranking)[: _BACKGROUND_GENES * bool(files.genes)]
    selected = np.take(values, kept, axis=1)
    if n_missing := np.isnan(selected).sum():
        log.note(f"{n_missing:,} missing values among them are imputed in each training fold.")
    genes, names = pd.Index(symbols), number_probe_names(expression.columns)
    is_chosen = genes.duplicated(keep=False) | (genes != names)
    stored = np.concatenate([kept, others])
    chosen_probes = {genes[column]: names[column] for column in stored[is_chosen[stored]]}
    block = FeatureBlock(
        pd.DataFrame(selected, expression.index, genes[kept], copy=False),
        transform,
        chosen_probes,
        [],
        list(genes[kept[is_named[kept]]]),
        pd.DataFrame(values[:, others], expression.index, genes[others])
        if len(others)
        else pd.DataFrame(),
        missing_features=absent,
    )
    if files.gene_weights:
        columns, weights = index_genes(fields, kept), dict.fromkeys(genes[kept], 0.0)
        for name, weight in files.gene_weights.items():
            if (column := columns.get(normalize_gene_name(name))) is not None:
                weights[genes[column]] += weight
        block = replace(block, weights=weights)
        log.note("The signature is scored with its own weights; only that score is fitted.")
    if files.gene_sets:
        sets = match_gene_sets(files.gene_sets, index_genes(fields, ranking), log)
        block = replace(
            block,
            gene_sets={name: list(genes[columns]) for name, columns in sets.items()},
            all_genes=pd.DataFrame(values[:, ranking], expression.index, genes[ranking]),
        )
    return block
