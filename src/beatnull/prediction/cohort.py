"""Read a second cohort as saved models need it: with their outcomes, under their names."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from beatnull.config import Ingestion, apply_panel_options
from beatnull.data.dataset import EXPRESSION, Dataset
from beatnull.data.outcomes import Outcome
from beatnull.errors import InputError, format_name_list
from beatnull.io.files import PanelFiles
from beatnull.io.loading import load_dataset
from beatnull.io.new_samples import ModelInputs, adopt_training_schema
from beatnull.io.pairing import pair_drugs
from beatnull.naming.labels import normalize_label
from beatnull.prediction.model_artifact import ModelArtifact

_GENES_TO_FIND_GROUPS = 2000


def load_cohort(
    name: str, files: PanelFiles, models: Sequence[ModelArtifact], settings: Ingestion
) -> Dataset:
    """Return a dataset with an outcome for each model that the files have one for.

    Without a unit, the responses are read in the unit of the models' training file. If the models
    do not record that either, the outcomes' ``source_unit`` is empty.
    """
    unit = files.unit or models[0].source_unit
    settings = _choose_settings(apply_panel_options(settings, files.options), files, models)
    inputs = ModelInputs(
        *(list(chain(*names)) for names in zip(*(model.inputs for model in models), strict=True))
    )
    schema = adopt_training_schema(
        files.schema, models[0].blocks[EXPRESSION].input_schema, files.expression
    )
    files = replace(files, unit=unit or models[0].unit, schema=schema)
    dataset, _ = load_dataset(name, files, settings, 0, inputs)
    outcomes = {}
    for model in models:
        if not all(
            isinstance(outcome, model.outcome_type) for outcome in dataset.outcomes.values()
        ):
            raise InputError(
                f"--unit: the model of {model.drug!r} predicts {model.unit}, not {unit}."
            )
        if (outcome := _find_outcome(model, dataset, is_only_model=len(models) == 1)) is None:
            continue
        if outcome.problem:
            raise InputError(outcome.problem)
        if outcome.name != model.drug:
            dataset.notes.append(f"The model of {model.drug!r} is compared with {outcome.name!r}.")
        if model.classes:
            outcome = _recode_classes(
                outcome, model.classes, settings.classes, files.response.source, dataset.notes
            )
        outcomes[model.drug] = replace(outcome, name=model.drug, source_unit=unit)
    if not outcomes:
        raise InputError(
            f"{files.response.source}: it is not clear which column holds "
            f"{format_name_list(model.drug for model in models)}. Name one of "
            f"{format_name_list(dataset.outcomes, 10)} with --drugs."
        )
    block = replace(dataset.blocks[EXPRESSION], source=files.expression.source)
    return replace(dataset, blocks=dataset.blocks | {EXPRESSION: block}, outcomes=outcomes)


def _choose_settings(
    settings: Ingestion, files: PanelFiles, models: Sequence[ModelArtifact]
) -> Ingestion:
    """Default to the columns that the models were trained on, where the cohort has them."""
    header = {column.casefold(): column for column in files.response.header}
    changes = {
        "most_variable_genes": _GENES_TO_FIND_GROUPS,
        "drugs_if_present": [],
        "representatives": 0,
        "drugs": settings.drugs or [],
    }
    endpoints = dict.fromkeys(
        tuple(model.source_columns)
        for model in models
        if model.source_columns
        and all(option.partition("=")[0].casefold() in header for option in model.source_columns)
    )
    if endpoints and not (settings.time or (files.schema and files.schema.response.endpoints)):
        changes["time"], changes["event"] = map(list, zip(*endpoints, strict=True))
    if (
        len(models) == 1
        and not (models[0].source_columns or settings.drugs)
        and models[0].drug.casefold() in header
    ):
        changes["drugs"] = [header[models[0].drug.casefold()]]
    return settings.model_copy(update=changes)


def _find_outcome(model: ModelArtifact, dataset: Dataset, *, is_only_model: bool) -> Outcome | None:
    outcomes, parts = dataset.outcomes, _index_classes(model.classes).keys()
    names = (
        [name for _, name in pair_drugs([model.drug], outcomes)]
        or [
            name
            for name in outcomes
            if len(parts & _index_classes(outcomes[name].classes).keys()) > 1
        ]
        or (list(outcomes) if is_only_model else [])
    )
    return outcomes[names[0]] if len(names) == 1 else None


def _index_classes(classes: Sequence[str]) -> dict[str, int]:
    """Return each class's code under its normalised name, and under those merged into it."""
    names = list(enumerate(map(normalize_label, classes)))
    return {key: code for code, name in names for key in name.split("+")} | {
        name: code for code, name in names
    }


def _recode_classes(
    outcome: Outcome, classes: list[str], requested: Sequence[str], source: str, notes: list[str]
) -> Outcome:
    """Match classes by name. The rest match in the order of ``--classes``, or if one is left."""
    known, order = _index_classes(classes), _index_classes(requested)
    codes = {
        name: known[key]
        for name in outcome.classes
        for key in _index_classes([name])
        if key in known
    }
    unmatched = sorted(
        set(outcome.classes) - set(codes),
        key=lambda name: (order.get(normalize_label(name), 0), name),
    )
    unused = sorted(set(known.values()) - set(codes.values()))
    if len(unmatched) == len(unused) and (requested or len(unused) == 1):
        codes |= zip(unmatched, unused, strict=True)
        notes += [
            f"{name!r} is taken for the model's {classes[codes[name]]!r}." for name in unmatched
        ]
    elif unmatched and (unused or len(set(codes.values())) < 2):
        raise InputError(
            f"{source}, column {outcome.name!r}: its classes "
            f"{format_name_list(outcome.classes, 10)} do not match the model's "
            f"{format_name_list(classes, 10)}. Give yours in that order with --classes; + merges "
            "some."
        )
    elif unmatched:
        notes.append(
            f"Left out, as classes that the model does not know: {format_name_list(unmatched, 20)}."
        )
    lookup = np.array([*(codes.get(name, np.nan) for name in outcome.classes), np.nan])
    return replace(
        outcome, values=lookup[np.nan_to_num(outcome.values, nan=-1).astype(int)], classes=classes
    )
