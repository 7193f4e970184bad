"""Load datasets from their input tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from beatnull.config import Ingestion, apply_panel_options
from beatnull.data.dataset import (
    CONTROL_PANEL,
    EXPRESSION,
    GENERAL_SENSITIVITY,
    NON_EXPRESSION_SCALES,
    TISSUE,
    Dataset,
    Datasets,
    FeatureBlock,
)
from beatnull.errors import InputError, format_name_list
from beatnull.io.adjustment import (
    add_audit_candidates,
    choose_covariates,
    compute_sensitivity_totals,
)
from beatnull.io.blocks import add_blocks, adjust_for_missing_blocks, prepare_training_blocks
from beatnull.io.choice import build_display_names, check_drugs, choose_drugs
from beatnull.io.cleaning import (
    drop_features,
    find_outcome_copies,
    is_tally,
)
from beatnull.io.expression import (
    get_gene_symbols,
    has_values,
    select_default_rows,
    select_genes,
    sort_sample_ids,
    transform_expression,
)
from beatnull.io.feature_tables import read_features, reshape_features
from beatnull.io.files import PanelFiles, select_sheets
from beatnull.io.groups import find_groups
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.invariants import check_not_swapped
from beatnull.io.joining import JoinedFiles, join_files
from beatnull.io.new_samples import ModelInputs, build_prediction_block
from beatnull.io.outcomes import build_outcome
from beatnull.io.pairing import log_overlaps
from beatnull.io.readers.cells import normalize_text
from beatnull.io.readers.matrix import Matrix
from beatnull.io.readers.table import Table
from beatnull.io.readers.views import to_text_frame
from beatnull.io.responses import Responses, describe_dose_limits, merge_header_rows, read_responses
from beatnull.io.samples import RESPONSE_ID, SampleMetadata
from beatnull.io.schema import FeatureSchema, Schema, TableSchema
from beatnull.io.schema_inference import infer_schema
from beatnull.io.tissues import find_tissues
from beatnull.preprocessing.normalization import choose_transform
from beatnull.preprocessing.relatedness import Profiles
from beatnull.units import MEASURED_UNITS, UNITS

_TCGA_NORMAL = re.compile(r"(?i)TCGA[-.]\w\w[-.]\w{4}[-.]1\d")


def load_datasets(files: Mapping[str, PanelFiles], settings: Ingestion, seed: int) -> Datasets:
    """Load each dataset by name, and check that at least one requested outcome is usable."""
    datasets, available = {}, []
    for given_name, tables in files.items():
        name = normalize_text(f"{given_name} data" if given_name == CONTROL_PANEL else given_name)
        datasets[name], names = load_dataset(
            name, tables, apply_panel_options(settings, tables.options), seed
        )
        available += names
    sources = [tables.response.source for tables in files.values()]
    check_drugs(available, settings.drugs or [], sources)
    problems = [
        outcome.problem for dataset in datasets.values() for outcome in dataset.outcomes.values()
    ]
    if all(problems):
        empty = f"{', '.join(sources)}: no drug is left to assess. Check ingestion.drugs."
        raise InputError(next(iter(problems), empty))
    log_overlaps(datasets)
    return datasets


def load_dataset(
    name: str, files: PanelFiles, settings: Ingestion, seed: int, inputs: ModelInputs | None = None
) -> tuple[Dataset, list[str]]:
    """Infer the schema of ``files``, and return their dataset and the names of all outcomes.

    With a model's ``inputs``, the dataset holds a block for prediction.
    """
    if files.unit not in UNITS:
        raise InputError(
            f"Panel {name!r}: {files.unit!r} is no unit. Choose among {', '.join(UNITS)}."
        )
    options = settings if inputs is None else inputs.declare_types(settings)
    schema = infer_schema(
        files, options, _list_requested_outcomes(files, settings), for_training=inputs is None
    )
    dataset, names = build_dataset(name, files, schema, settings, seed, inputs)
    if files.blocks:
        dataset = adjust_for_missing_blocks(add_blocks(dataset, files.blocks, schema.blocks))
        if inputs is None:
            dataset = prepare_training_blocks(dataset, files, settings)
    return dataset, names


def build_dataset(
    name: str,
    files: PanelFiles,
    schema: Schema,
    settings: Ingestion,
    seed: int,
    inputs: ModelInputs | None = None,
) -> tuple[Dataset, list[str]]:
    """Read ``files`` by a complete ``schema``. ``settings`` select the genes and the outcomes."""
    log, is_categorical = IngestionLog(), files.unit == "class"
    settings = settings.model_copy(update=schema.model_dump(include={"group", "tissue", "adjust"}))
    drugs, files = _list_requested_outcomes(files, settings), select_sheets(files, schema, log)
    table = reshape_features(files.expression, schema.expression, log)
    joined = join_files(files, table, read_features(table, schema.expression, log), schema, log)
    response_table = merge_header_rows(
        joined.response.table, files.unit, schema.response.value, log
    )
    responses = read_responses(
        response_table, joined.response.ids, files.unit, schema.response, schema.classes, log
    )
    check_not_swapped(
        joined.matrix,
        files.response.source,
        responses.values.columns,
        [] if files.unit == "survival" else drugs,
    )
    # A drug's genes must not depend on which other drugs are requested.
    required = choose_drugs(responses.values, drugs, 0, seed)[0] if is_categorical else []
    matrix, values = _match_samples(joined, responses, required, log)
    events = joined.response.align_rows(responses.events).reindex(values.index)
    chosen, medoids = choose_drugs(values, drugs, settings.representatives, seed)
    if settings.representatives:
        log.note(
            f"Representatives of its {values.shape[1]:,} drugs: {', '.join(medoids) or 'none'}."
        )
    chosen = list(dict.fromkeys([*chosen, *medoids]))

    is_copy = find_outcome_copies(matrix.values, values, is_categorical=is_categorical)
    matrix = drop_features(matrix, is_copy, "of the genes, as copies of an outcome", log)
    matrix = drop_features(matrix, is_tally(matrix.values.columns), "as tallies of reads", log)
    block = _build_training_block(matrix, values.index, files, schema.expression, settings, log)

    metadata = _collect_metadata(
        files, joined, responses, matrix, schema, chosen, values.index, log
    )
    # Unrelated samples often have equal flags, so those are no evidence of replicates.
    expression = (
        block.values.iloc[:, :1]
        if schema.expression.scale in NON_EXPRESSION_SCALES
        else block.values
    )
    profiles = Profiles(expression.to_numpy())
    classes = [values[outcome] for outcome in chosen if is_categorical]
    measurements = values[[]] if is_categorical else pd.concat([values, events], axis="columns")
    tissues = find_tissues(metadata, settings)
    groups = find_groups(metadata, expression, profiles, tissues, classes, measurements, settings)
    structure = pd.DataFrame({"tissue": tissues, "group": groups}, dtype="str")
    model_covariates = [*inputs.numeric, *inputs.categorical] if inputs else []
    covariates = choose_covariates(metadata, tissues, settings, model_covariates)
    if GENERAL_SENSITIVITY in covariates:
        library = values if files.unit in MEASURED_UNITS else values[[]]
        structure = structure.assign(**compute_sensitivity_totals(library, files.response.source))
    samples = metadata.to_frame()
    for covariate in samples.columns.intersection(covariates).drop(TISSUE, errors="ignore"):
        metadata.check_covariate(covariate, samples[covariate])

    if other_count := values.shape[1] - len(chosen):
        log.note_routine(
            f"Outcomes that were not asked for: {other_count:,} of {values.shape[1]:,}."
        )
    if files.unit in MEASURED_UNITS:
        log.note(*describe_dose_limits(values[chosen], responses.n_censored))
    display_names = build_display_names(chosen, files.drug_names)
    outcomes = {
        drug: replace(
            build_outcome(responses, values[drug], events.get(drug), files.response.source, log),
            display_name=display_names.get(drug, drug),
            source_unit=files.unit,
        )
        for drug in chosen
    }
    log.note(*(outcome.problem for outcome in outcomes.values() if outcome.problem))
    log.note(
        *(
            note
            for source in (table, files.response, files.samples)
            if source
            for note in source.notes
        )
    )
    samples, candidates = add_audit_candidates(
        samples, metadata, matrix.values, block.transform, settings
    )
    if inputs is not None:
        block = build_prediction_block(
            joined.matrix, files.platform, schema.expression, IngestionLog()
        )
    dataset = Dataset(
        name,
        {EXPRESSION: block},
        outcomes,
        samples,
        structure,
        covariates,
        log.lines(),
        schema.to_dict(),
        candidates,
        remark=settings.remark,
        routine_notes=log.list_routine_lines(),
    )
    return dataset, list(values)


def _list_requested_outcomes(files: PanelFiles, settings: Ingestion) -> list[str]:
    drugs = [*(settings.drugs or []), *settings.drugs_if_present]
    return list(files.drugs) if settings.drugs is None and not drugs else drugs


def _build_training_block(
    matrix: Matrix,
    ids: pd.Index,
    files: PanelFiles,
    schema: FeatureSchema,
    settings: Ingestion,
    log: IngestionLog,
) -> FeatureBlock:
    transform = choose_transform(matrix.values.to_numpy(), schema.scale)
    expression = transform_expression(matrix, str(schema.scale), transform, log).reindex(ids)
    symbols = get_gene_symbols(matrix, files.platform, log)
    block = select_genes(expression, transform, symbols, matrix.aliases, files, settings, log)
    if block.values.columns.empty:
        raise InputError(
            f"{matrix.source}: no gene varies between the {len(ids)} matched samples. "
            "Check that this is the expression file."
        )
    return replace(block, schema=schema.describe_inputs())


def _match_samples(
    joined: JoinedFiles, responses: Responses, requested: list[str], log: IngestionLog
) -> tuple[Matrix, pd.DataFrame]:
    """Keep the samples that have expression and a response, and log all others."""
    matrix, names = select_default_rows(joined.matrix, log), joined.response.names
    ids, is_measured = matrix.values.index, has_values(matrix.values)
    if not is_measured.any():
        raise InputError(
            f"{matrix.source}: it holds no numbers. Check that it is the expression file."
        )
    outcomes = joined.response.align_rows(responses.values)
    is_normal = _find_normal_tissue(
        ids, names, outcomes[requested or outcomes.columns], responses.unit
    )
    if usable := [name for name in requested or outcomes if name not in responses.problems]:
        outcomes = outcomes.dropna(how="all", subset=usable)
    is_kept = is_measured & ~is_normal & ids.isin(outcomes.index)
    kept = pd.Index(sort_sample_ids(ids[is_kept].unique()), name="sample")
    log.note_routine(f"{len(kept):,} samples have both expression and a response.")
    measured = {names.get(sample) for sample in ids[is_measured]}
    log.record_exclusion(
        "with no expression",
        (sample for sample in responses.values.index if sample not in measured),
    )
    log.record_exclusion(
        "with no values", (sample for sample in ids[~is_measured] if sample not in names)
    )
    log.record_exclusion("as normal tissue, since the outcome is the patient's", ids[is_normal])
    log.record_exclusion("with no response", sorted(ids[is_measured & ~is_normal & ~is_kept]))
    if len(kept) < 2:
        raise InputError(
            f"{matrix.source} and {joined.response.table.source} share {len(kept)} samples with "
            "values. Use the same ids in both, or pair them in a table passed as --aliases."
        )
    return matrix.select_rows(is_kept), outcomes.reindex(kept)


def _find_normal_tissue(
    ids: pd.Index, names: dict[str, str], outcomes: pd.DataFrame, unit: str
) -> np.ndarray:
    """Flag the normal tissues among TCGA barcodes, if the outcome is their patient's."""
    is_normal = np.asarray(ids.str.match(_TCGA_NORMAL))
    if not is_normal.any() or unit == "survival":
        return is_normal
    patients = outcomes.index.str[:12]
    is_paired = patients.isin(patients[outcomes.index.isin(ids[is_normal])]) & patients.duplicated(
        keep=False
    )
    is_shared = (
        is_paired.any()
        and outcomes[is_paired].groupby(patients[is_paired]).nunique().max(axis=None) <= 1
    )
    return is_normal & (
        is_shared | np.array([len(names.get(sample, sample)) == 12 for sample in ids])
    )


def _collect_metadata(
    files: PanelFiles,
    joined: JoinedFiles,
    responses: Responses,
    matrix: Matrix,
    schema: Schema,
    outcomes: Sequence[str],
    ids: pd.Index,
    log: IngestionLog,
) -> SampleMetadata:
    metadata = SampleMetadata(ids, log)
    sources: list[tuple[Table, pd.DataFrame, TableSchema]] = [
        (files.response, joined.response.align_rows(responses.annotations), schema.response),
        (files.expression, matrix.annotations, schema.expression),
    ]
    if (samples := joined.samples) is not None:
        sources.insert(
            0,
            (
                samples.table,
                samples.align_rows(to_text_frame(samples.table, samples.ids)),
                schema.samples,
            ),
        )
        if absent := [sample for sample in ids if sample not in samples.names]:
            log.note(f"Kept, but not in the sample table: {format_name_list(absent, len(absent))}.")
    for table, text, entry in sources:
        metadata.add_columns(
            table,
            text.loc[:, ~text.columns.isin([*outcomes, *entry.list_columns("ignored")])],
            entry,
        )
    # These ids link datasets, and group the samples that share one patient's outcome.
    for name, linked in {RESPONSE_ID: joined.response, "id in the sample table": samples}.items():
        other_ids = pd.Series(linked.names if linked else {}, dtype="str").reindex(ids)
        if (other_ids.dropna() != other_ids.dropna().index).any():
            metadata.columns[name] = other_ids
    return metadata
