"""Read the samples that a saved model is applied to."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from beatnull.config import Reading
from beatnull.data.dataset import EXPRESSION, Dataset, FeatureBlock
from beatnull.errors import InputError, format_name_list
from beatnull.io.cleaning import is_tally
from beatnull.io.expression import get_gene_symbols, has_values, select_default_rows
from beatnull.io.feature_inference import has_cycle_range, infer_layout
from beatnull.io.feature_tables import find_quantities
from beatnull.io.files import get_sheet
from beatnull.io.identifiers import match_names
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.link_inference import choose_sample_ids
from beatnull.io.readers.matrix import Matrix, find_id_column, infer_sample_axis
from beatnull.io.readers.symbols import normalize_gene_name
from beatnull.io.readers.table import Axis, Table
from beatnull.io.readers.views import to_text_frame
from beatnull.io.samples import SampleMetadata, create_empty_structure
from beatnull.io.schema import FeatureSchema, Schema, read_schema
from beatnull.io.schema_inference import complete_features, infer_column_types
from beatnull.preprocessing.normalization import detect_scale


class ModelInputs(NamedTuple):
    """The names of a model's features, and of its numeric and categorical covariates."""

    features: Sequence[str] = ()
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()

    def declare_types[Options: Reading](self, options: Options) -> Options:
        """Return ``options`` with the types that the model's covariates had in training."""
        return options.model_copy(
            update={
                "numeric": [*self.numeric],
                "categorical": [name for name in self.categorical if name not in self.numeric],
            }
        )


def load_new_samples(
    expression: Table,
    inputs: ModelInputs,
    *,
    platform: Table | None = None,
    samples: Table | None = None,
    samples_in: Axis | None = None,
    schema: Schema | None = None,
) -> Dataset:
    """Return a dataset without outcomes, named after its file, with a block for prediction."""
    schema, log = read_schema(schema), IngestionLog()
    # A logged model has no configuration files, and every option of `Reading` is empty by default.
    options = Reading.model_validate(dict.fromkeys(Reading.model_fields) | {"remark": ""})
    options, features = inputs.declare_types(options), schema.expression
    features.samples_in = samples_in or features.samples_in
    source, declared = get_sheet(expression, features.sheet), features.model_copy(deep=True)
    table = infer_layout(source, features, None)
    features.samples_in = features.samples_in or _find_sample_axis(table, inputs.features)
    choose_sample_ids(table, features, options)
    table, matrix = complete_features(source, table, features, declared, for_training=False)
    features.scale = features.scale or detect_scale(matrix.values.to_numpy())
    block = build_prediction_block(matrix, platform, features, log)
    log.read(table.title, f"{len(block.values):,} samples in {features.samples_in}.")
    metadata = SampleMetadata(block.values.index.unique(), IngestionLog())
    if samples is not None:
        text = _match_metadata(get_sheet(samples, schema.samples.sheet), metadata.ids)
        infer_column_types(samples, text, schema.samples, options)
        metadata.add_columns(samples, text, schema.samples)
    structure = create_empty_structure(metadata.ids)
    return Dataset(
        expression.source,
        {EXPRESSION: block},
        {},
        metadata.to_frame(),
        structure,
        [],
        log.lines(),
        schema.to_dict(),
    )


def adopt_training_schema(declared: Any, trained: Mapping[str, Any], table: Table) -> Schema:
    """Return the ``declared`` schema, with the entries of a model's schema that fit ``table``.

    New samples then give the quantity that the model was trained on, if they have it.
    """
    schema, training = read_schema(declared), FeatureSchema.model_validate(trained)
    features = schema.expression
    if (
        features.layout is None
        and training.layout == "long"
        and {training.id, *(training.names or ())} <= table.labels.keys()
    ):
        features.layout, features.id, features.names = "long", training.id, training.names
    is_column = training.layout == "long" and training.value in table.labels
    if (
        features.value is None
        and training.value
        and (is_column or training.value in (table.quantities or find_quantities(table)))
    ):
        features.value = training.value
    if (
        features.scale is None
        and training.scale == "ct"
        and not is_column
        and has_cycle_range(table.numbers)
    ):
        features.scale = "ct"
    return schema


def build_prediction_block(
    matrix: Matrix, platform: Table | None, schema: FeatureSchema, log: IngestionLog
) -> FeatureBlock:
    """Return all columns of ``matrix`` without a transform or a selection."""
    matrix = select_default_rows(matrix, log)
    values = matrix.values[has_values(matrix.values) | (matrix.values.index != "")]
    numbers = np.where(is_tally(values.columns), np.nan, values)
    return FeatureBlock(
        pd.DataFrame(numbers, values.index, values.columns),
        symbols=get_gene_symbols(matrix, platform, log),
        aliases=matrix.aliases,
        schema=schema.describe_inputs(),
    )


def _find_sample_axis(table: Table, features: Sequence[str]) -> Axis:
    keys = set(map(normalize_gene_name, features))
    columns = {find_id_column(table), *filter(table.is_text_column, table.strings)}
    header_count, column_count = (
        max(len(keys.intersection(map(normalize_gene_name, names))) for names in fields)
        for fields in (table.header_rows.values(), map(table.text, columns))
    )
    if table.samples_in or header_count == column_count:
        return infer_sample_axis(table) or "rows"
    return "rows" if header_count > column_count else "columns"


def _match_metadata(samples: Table, ids: pd.Index) -> pd.DataFrame:
    id_column = max(
        range(len(samples.header)), key=lambda column: len(match_names(ids, samples.text(column)))
    )
    table = to_text_frame(samples, id_column)
    matches = match_names(ids, table.index)
    if missing := [sample for sample in ids if sample not in matches]:
        raise InputError(
            f"{samples.source}: it lacks {format_name_list(missing)}. Add that, or leave out "
            "--samples to use the genes alone."
        )
    table = table[~table.index.duplicated()]
    return table.loc[[matches[sample] for sample in ids]].set_axis(ids)
