"""Checks that stop an implausible reading of a feature table, whatever its source."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from beatnull.errors import InputError, format_name_list
from beatnull.io.readers import limits
from beatnull.io.readers.matrix import Matrix
from beatnull.io.schema import FeatureSchema
from beatnull.naming.columns import has_gene_names

_MAX_REPLICATES = 24


def check_plausible_matrix(matrix: Matrix, schema: FeatureSchema, declared: FeatureSchema) -> None:
    """Raise if the ids, replicates or feature names are implausible and not ``declared``."""
    ids, feature_count = matrix.values.index[matrix.values.index != ""], matrix.values.shape[1]
    limits.check_counts(matrix.source, ids.nunique(), feature_count)
    repeats = np.median(ids.value_counts()) if len(ids) else 0
    if (
        declared.layout is None
        and repeats > 1
        and (repeats > _MAX_REPLICATES or repeats >= 2 * feature_count)
    ):
        raise InputError(
            f"{matrix.source}: each sample occurs about {repeats:,.0f} times, with the columns "
            f"{format_name_list(matrix.values.columns)}, like a long table. In --schema, give the "
            "expression 'layout: long' with its id, names and value, or 'layout: wide' if the rows "
            "are replicates."
        )
    numbers = pd.to_numeric(ids, errors="coerce").to_numpy(float)
    fractions = np.abs(np.modf(np.round(numbers * 10, 6))[0])  # 0 for an id such as inf
    is_measurement = np.mean(fractions > 0) > 0.5 if len(ids) else False
    if declared.id is None and is_measurement:
        raise InputError(
            f"{matrix.source}: its sample ids would be fractions, such as "
            f"{format_name_list(ids, 3)}. Add a column of sample ids, or name it with --id."
        )
    probes = matrix.values.columns.tolist()
    names = [symbol or name for symbol, name in zip(matrix.symbols or probes, probes, strict=True)]
    counts = Counter(filter(None, names))
    if (
        declared.names is None
        and counts.total() >= len(counts) * (4 if len(counts) <= 5 else 50) > 0
    ):
        raise InputError(
            f"{matrix.source}: {counts.total():,} features would collapse into {len(counts)} "
            f"genes, {format_name_list(counts)}, so {schema.symbol or (schema.names or [''])[0]!r} "
            "does not name them. Give the field that does as expression.names in --schema."
        )


def check_not_swapped(
    matrix: Matrix, source: str, outcomes: pd.Index, drugs: Sequence[str]
) -> None:
    """Raise if the expression and the response file ``source`` appear to be swapped."""
    genes = matrix.values.columns
    if drugs:
        is_swapped = not outcomes.isin(drugs).any() and bool(genes.isin(drugs).any())
    else:
        is_swapped = len(outcomes) > len(genes) and (
            len(genes) < 50 <= len(outcomes)
            or (has_gene_names(outcomes) and not has_gene_names(genes))
        )
    if is_swapped:
        raise InputError(
            f"{matrix.source} and {source} look swapped: the first would have the genes "
            f"{format_name_list(genes, 3)}. Give the expression first; if the order is right, name "
            "the drugs with --drugs."
        )
