"""Read the feature blocks of ``--block``, and join them to a dataset by sample."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from beatnull.config import Ingestion
from beatnull.data.dataset import BLOCKS_MEASURED, EXPRESSION, Dataset, FeatureBlock
from beatnull.errors import InputError, format_name_list
from beatnull.io.cleaning import find_outcome_copies
from beatnull.io.expression import average_replicates, has_values, select_genes
from beatnull.io.files import PanelFiles
from beatnull.io.identifiers import match_names
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.new_samples import ModelInputs, load_new_samples
from beatnull.io.pairing import list_sample_names
from beatnull.io.readers.table import Table
from beatnull.io.schema import FeatureSchema, Schema
from beatnull.preprocessing.normalization import DESCRIPTIONS, apply_transform, choose_transform

_MIN_INCOMPLETE_SAMPLES = 3
_DEFAULT_FEATURE_COUNT = 2000


def add_blocks(
    dataset: Dataset, tables: Mapping[str, Table], schemas: Mapping[str, FeatureSchema]
) -> Dataset:
    """Return ``dataset`` with a block for prediction from each of ``tables``."""
    if not tables:
        return dataset
    if invalid := [name for name in tables if not name.strip() or name == EXPRESSION]:
        raise InputError(
            f"--block: {invalid[0]!r} cannot be a name. {EXPRESSION!r} is that of the first file."
        )
    blocks, entries, log = dict(dataset.blocks), {}, IngestionLog()
    for name, table in tables.items():
        block, entries[name] = _read_block(table, dataset, schemas.get(name, FeatureSchema()))
        blocks[name] = block
        log.read(
            table.title,
            f"the block {name!r}, with {block.values.index.nunique():,} of the samples in "
            f"{block.schema['samples_in']}.",
        )
        log.record_exclusion(
            f"of the block {name!r} only, which lacks them",
            dataset.samples.index.difference(block.values.index),
        )
    schema = dataset.schema | {"blocks": entries}
    notes, routine = dataset.notes + log.lines(), dataset.routine_notes + log.list_routine_lines()
    return replace(dataset, blocks=blocks, notes=notes, routine_notes=routine, schema=schema)


def adjust_for_missing_blocks(dataset: Dataset) -> Dataset:
    """Add the covariate `BLOCKS_MEASURED` if the samples differ in which blocks they have."""
    ids, names = dataset.samples.index, list(dataset.blocks)
    is_measured = np.column_stack([ids.isin(b.values.index) for b in dataset.blocks.values()])
    patterns = pd.Series(["+".join(compress(names, row)) for row in is_measured], ids, dtype="str")
    if len(ids) - patterns.value_counts().max() < _MIN_INCOMPLETE_SAMPLES:
        return dataset
    note = (
        f"Which blocks a sample has could reveal its outcome, so {BLOCKS_MEASURED} is a covariate."
    )
    return replace(
        dataset,
        samples=dataset.samples.assign(**{BLOCKS_MEASURED: patterns}),
        covariates=[*dataset.covariates, BLOCKS_MEASURED],
        notes=[*dataset.notes, note],
    )


def prepare_training_blocks(dataset: Dataset, files: PanelFiles, settings: Ingestion) -> Dataset:
    """Transform the blocks that `add_blocks` added, and select their most variable features."""
    count = settings.most_variable_genes
    settings = settings.model_copy(
        update={
            "keep_genes": [],
            "most_variable_genes": _DEFAULT_FEATURE_COUNT if 0 < count < 1 else count,
        }
    )
    files = replace(files, genes=(), gene_weights={}, gene_sets={}, shared_with=())
    blocks, notes = dict(dataset.blocks), list(dataset.notes)
    for name in files.blocks:
        block, log = blocks[name], IngestionLog()
        is_kept = ~_find_known_columns(block.values, dataset)
        log.record_exclusion("as outcomes or covariates", block.values.columns[~is_kept])
        values = block.values.loc[:, is_kept]
        if not (values.nunique() > 1).any():
            raise InputError(
                f"{block.source}: no feature varies between the {len(values)} matched samples. "
                f"Check the file of --block {name}."
            )
        transform = choose_transform(values.to_numpy(), scale := block.schema["scale"])
        log.note(f"Its type is {scale}.", *([DESCRIPTIONS[transform]] * (transform != "none")))
        transformed = apply_transform(values.to_numpy(), transform)
        values = average_replicates(pd.DataFrame(transformed, values.index, values.columns))
        symbols = list(compress(block.symbols, is_kept))
        selected = select_genes(values, transform, symbols, [], files, settings, log)
        blocks[name] = replace(
            selected, values=selected.values.reindex(dataset.samples.index), schema=block.schema
        )
        notes.append(f"Block {name!r}: {' '.join(log.lines()).replace(' genes', ' features')}")
    return replace(dataset, blocks=blocks, notes=notes)


def _read_block(
    table: Table, dataset: Dataset, declared: FeatureSchema
) -> tuple[FeatureBlock, dict[str, object]]:
    """Return the block under the dataset's sample ids, and its schema.

    Unless it is declared, the axis of the samples is the one on which more of the ids match.
    """
    readings, errors = [], []
    for axis in [declared.samples_in] if declared.samples_in else ("rows", "columns"):
        schema = Schema(expression=declared.model_copy(update={"samples_in": axis}))
        try:
            reading = load_new_samples(table, ModelInputs(), schema=schema)
        except InputError as error:
            errors.append(error)
            continue
        readings.append((reading, _match_ids(reading.samples.index, dataset)))
        if len(readings[-1][1]) >= 0.9 * len(dataset.samples):
            break
    if errors and not any(matches for _, matches in readings):
        raise errors[0]
    reading, matches = max(readings, key=lambda pair: len(pair[1]))
    block = reading.blocks[EXPRESSION]
    values = block.values[block.values.index.isin(matches) & has_values(block.values)]
    if values.empty:
        raise InputError(
            f"{table.source}: it has values for none of {format_name_list(dataset.samples.index)}. "
            "Use the ids of the expression or of the sample table in every --block."
        )
    block = replace(block, values=values.rename(index=matches), source=table.source)
    return block, reading.schema["expression"]


def _match_ids(ids: Sequence[str], dataset: Dataset) -> dict[str, str]:
    """Map ``ids`` to sample ids, through whichever of the samples' names matches the most."""
    return max(
        (
            {name: samples[match] for name, match in match_names(ids, samples.index).items()}
            for samples in list_sample_names(dataset)
        ),
        key=len,
    )


def _find_known_columns(values: pd.DataFrame, dataset: Dataset) -> np.ndarray:
    """Flag the columns that repeat an outcome, and those that have a covariate's name."""
    outcomes = dataset.outcomes.values()
    names = [
        *dataset.covariates,
        *(name.partition("=")[0] for outcome in outcomes for name in outcome.source_columns),
    ]
    columns = np.column_stack([outcome.values for outcome in outcomes])
    targets = pd.DataFrame(columns, dataset.samples.index).rename(columns=str)
    is_copy = find_outcome_copies(values, targets, is_categorical=dataset.unit == "class")
    return is_copy | values.columns.str.casefold().isin(list(map(str.casefold, names)))
