"""Determine each sample's tissue, from an annotation column or from its ids."""

import pandas as pd

from beatnull.config import NONE, Reading
from beatnull.io.identifiers import extract_tissue
from beatnull.io.samples import SampleMetadata
from beatnull.naming.columns import is_named
from beatnull.naming.roles import has_organ_names, is_tissue_name


def find_tissues(metadata: SampleMetadata, options: Reading) -> pd.Series:
    """Return each sample's tissue or NaN. The series is named after its column, if it has one."""
    name = None
    if options.tissue != NONE:
        name = options.tissue and metadata.require_column(options.tissue, "--tissue")
        name = name or _infer_tissue_column(metadata, options)
    if name:
        metadata.assign_role(name, "the tissue; --tissue names another")
        tissues = metadata.columns[name].str.casefold()
    else:
        # An alternative id may contain the tissue, as DepMap's CCLEName does.
        columns = [metadata.ids.to_series(), *metadata.columns.values()]
        extracted = (ids.map(extract_tissue, "ignore").astype("str") for ids in columns)
        tissues = max(extracted, key=pd.Series.count)
        if options.tissue == NONE or tissues.count() < len(tissues) / 2 or tissues.nunique() < 2:
            metadata.log.note("No tissues were used. If the samples have several, give --tissue.")
            return pd.Series(index=metadata.ids, dtype="str")
    metadata.log.note_routine(
        f"{tissues.count():,} of {len(tissues):,} samples have a tissue, {tissues.nunique()} in "
        f"all, from {f'the column {name!r}' if name else 'their ids'}."
    )
    return tissues.rename(name)


def _infer_tissue_column(metadata: SampleMetadata, options: Reading) -> str | None:
    declared = {name.casefold() for name in (*options.group, *options.adjust)} - {"tissue"}
    candidates = {
        name: column
        for name, column in metadata.columns.items()
        if 1 < column.nunique() < max(0.7 * column.count(), 3) and name.casefold() not in declared
    }
    # Prefer the most complete column, then the coarsest, which has the largest strata.
    ranks = {
        name: (
            not is_named(name, "tissue"),
            column.count() < 0.9 * len(column),
            not is_tissue_name(name),
            not has_organ_names(column),
            column.nunique(),
        )
        for name, column in candidates.items()
        if is_tissue_name(name) or has_organ_names(column)
    }
    return min(ranks, key=ranks.__getitem__, default=None)
