"""The prediction path, which ``predict``, ``validate`` and the MLflow model share.

A sample's prediction depends only on its own values, unless the file is harmonised.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from beatnull.data.dataset import BLOCKS_MEASURED, EXPRESSION, NON_EXPRESSION_SCALES, Dataset
from beatnull.errors import InputError, format_name_list
from beatnull.io.blocks import add_blocks
from beatnull.io.new_samples import adopt_training_schema, load_new_samples
from beatnull.io.readers.table import Axis, Table
from beatnull.naming.roles import is_batch_name
from beatnull.prediction.block_checks import prepare_block, prepare_contrast
from beatnull.prediction.conformal import DEFAULT_LEVEL
from beatnull.prediction.domain_checks import check_class_mix, check_domain, describe_cohort_shift
from beatnull.prediction.model_artifact import ModelArtifact
from beatnull.prediction.preprocessing import MIN_COHORT_SIZE

_HARMONISED_NOTE = (
    "Harmonised: the predictions only rank these samples, unless their mix is that of training."
)
_OFF_SCALE_NOTE = (
    "The genes are on another scale than in training, so only the score is given: it ranks samples "
    "of one platform. beatnull validate --recalibrate saves a model for this platform."
)
_NO_SIGNAL_NOTE = "The study of this model showed no signal."


class PreparedSamples(NamedTuple):
    """A model's standardised features, and by sample why it cannot be predicted, if so.

    ``remarks`` are by sample too. ``cohort_shift`` describes a difference in scale, if the samples
    show one together.
    """

    scores: pd.DataFrame
    refusals: pd.Series
    remarks: pd.Series
    cohort_shift: str


def prepare_samples(model: ModelArtifact, dataset: Dataset, *, harmonise: bool) -> PreparedSamples:
    """Apply the model's preprocessing and domain checks to a dataset with blocks for prediction."""
    model.check_blocks(list(dataset.blocks)[1:])
    first = _prepare_first_block(model, dataset, harmonise)
    parts, (_, refusals, remarks, _) = [first.scores], first
    for name in list(model.blocks)[1:]:
        scores, block_refusals, block_remarks = prepare_block(
            model, name, dataset.blocks[name], first.scores.index, harmonise=harmonise
        )
        parts.append(scores.add_prefix(f"{name}:"))
        refusals = refusals.mask(refusals == "", block_refusals)
        remarks = _join_notes(remarks, block_remarks)
    return PreparedSamples(pd.concat(parts, axis="columns"), refusals, remarks, first.cohort_shift)


def _prepare_first_block(
    model: ModelArtifact, dataset: Dataset, harmonise: bool
) -> PreparedSamples:
    source = (block := dataset.blocks[EXPRESSION]).source or dataset.name
    if not model.genes:  # a small signature may lie wholly in the further blocks
        empty = pd.Series("", block.values.index.unique())
        return PreparedSamples(pd.DataFrame(index=empty.index), empty, empty, "")
    if model.is_contrast:
        scores, refusals, is_off_scale = prepare_contrast(
            model, replace(block, source=source), harmonise=harmonise
        )
        remarks = (
            is_off_scale.map({True: _OFF_SCALE_NOTE, False: ""}) + _HARMONISED_NOTE * harmonise
        )
        is_shifted = (
            not harmonise and len(scores) >= MIN_COHORT_SIZE and scores.mean().abs().median() > 1
        )
        return PreparedSamples(scores, refusals, remarks, _OFF_SCALE_NOTE * bool(is_shifted))
    if model.blocks[EXPRESSION].input_schema.get("scale") in NON_EXPRESSION_SCALES:
        ids, block = block.values.index.unique(), replace(block, source=source)
        scores, refusals, _ = prepare_block(model, EXPRESSION, block, ids, harmonise=harmonise)
        refusals = refusals.mask(scores.isna().all(axis="columns"), "it has no values.")
        return PreparedSamples(scores, refusals, pd.Series("", ids), "")
    features = model.blocks[EXPRESSION].apply_to(block, source, harmonise=harmonise)
    reference = model.reference.genes.apply_to(block, source, harmonise=harmonise).scores
    refusals, remarks = check_domain(model, features, reference, source)
    if harmonise:
        remarks[:] = _HARMONISED_NOTE
    cohort_shift = "" if harmonise else describe_cohort_shift(model, reference)
    return PreparedSamples(
        features.scores, refusals, _join_notes(remarks, *features.notes), cohort_shift
    )


def predict_samples(
    model: ModelArtifact,
    table: Table,
    *,
    platform: Table | None = None,
    samples: Table | None = None,
    level: float = DEFAULT_LEVEL,
    times: Sequence[float] = (),
    harmonise: bool = False,
    samples_in: Axis | None = None,
    blocks: Mapping[str, Table] | None = None,
    schema: Any = None,
) -> pd.DataFrame:
    """Predict each sample of ``table``, with an interval or a set of classes at ``level``.

    With a table of ``samples``, the predictor that has the covariates too is used. With
    ``harmonise``, each gene is standardised within the new samples. That bridges platforms, but
    predicts only how they differ from each other, as if they were a panel like the model's.
    """
    if samples is not None and not model.covariates:
        raise InputError(f"{samples.source}: this model has no covariates. Leave out --samples.")
    schema = adopt_training_schema(schema, model.blocks[EXPRESSION].input_schema, table)
    dataset = load_new_samples(
        table,
        model.inputs,
        platform=platform,
        samples=samples,
        samples_in=samples_in,
        schema=schema,
    )
    dataset = add_blocks(dataset, blocks or {}, schema.blocks)
    scores, refusals, remarks, cohort_shift = prepare_samples(model, dataset, harmonise=harmonise)
    covariates = model.select_covariates(dataset.samples)
    required = [
        encoder.name
        for encoder in model.covariates
        if not is_batch_name(encoder.name) and encoder.name != BLOCKS_MEASURED
    ]
    if samples is not None and (missing := [name for name in required if name not in covariates]):
        raise InputError(
            f"{samples.source}: it lacks {format_name_list(missing)}. Add that, or leave out "
            "--samples to use the genes alone."
        )
    if samples is not None:
        invalid, missing_values = _check_covariates(model, dataset.samples.loc[scores.index])
        refusals, remarks = (
            refusals.mask(refusals == "", invalid),
            _join_notes(remarks, missing_values),
        )
    name = "predicted" if samples is None else "combined"
    predictor = model.predictors[name]
    # A feature that is imputed with its mean adds its own variance to the error.
    extra_sd = np.sqrt(scores.isna().to_numpy() @ np.square(predictor.coefficients[0]))
    linear = model.predict_linear(scores, covariates)
    columns = _tabulate_linear(model, linear, name, level=level, times=[*times], extra_sd=extra_sd)
    if harmonise and model.classes:
        block = dataset.blocks[EXPRESSION]
        reference = model.reference.genes.apply_to(block, dataset.name, harmonise=False).scores
        check_class_mix(model, linear["predicted"], reference, dataset.name)
        # No check can prove that the mix is the same, and the sets' coverage depends on it.
        columns["plausible"] = np.full(len(scores), "; ".join(model.classes), object)
    signal_note = _NO_SIGNAL_NOTE if model.verdict in {"not_shown", "undecided"} else ""
    remarks = _join_notes(remarks, columns.pop("note", ""), signal_note)
    notes = remarks.mask(refusals != "", "Not predicted: " + refusals).to_numpy()
    result = pd.DataFrame(
        {"sample": scores.index, "drug": model.drug, **columns, "unit": model.unit, "note": notes}
    )
    if model.signature:
        is_off_scale = remarks.str.contains(_OFF_SCALE_NOTE, regex=False).to_numpy()
        is_risk = model.unit == "survival"  # that prediction is the score itself
        masked = [column for column in list(columns)[int(is_risk) :] if column != "score"]
        result.loc[is_off_scale, masked] = np.nan
    result.loc[(refusals != "").to_numpy(), list(columns)] = np.nan
    coverage = f"It has {scores.notna().any().sum():,} of the model's {scores.shape[1]:,} genes."
    cautions = [cohort_shift, _HARMONISED_NOTE if harmonise else "", signal_note]
    result.attrs["notes"] = [*dataset.notes, coverage, *filter(None, cautions)]
    return result


def list_output_types(model: ModelArtifact) -> dict[str, type]:
    """Return `float` or `str` for each column that `predict_samples` gives by default."""
    linear = {"predicted": np.array([model.predictors["predicted"].intercepts])}
    options = {"level": DEFAULT_LEVEL, "times": [], "extra_sd": np.zeros(1)}
    columns = _tabulate_linear(model, linear, "predicted", **options)
    columns.pop("note", None)
    types = {
        name: float if np.asarray(values).dtype.kind == "f" else str
        for name, values in columns.items()
    }
    return {"sample": str, "drug": str, **types, "unit": str, "note": str}


def _tabulate_linear(
    model: ModelArtifact, linear: dict[str, np.ndarray], predictor: str, **options: Any
) -> dict[str, Any]:
    """Return the columns of the predictions, given the output of each predictor before the link."""
    calibration = model.predictors[predictor].calibration
    columns: dict[str, Any] = calibration.tabulate_predictions(linear[predictor], **options)
    if model.cutoff:
        calls = np.array(model.classes or ["low risk", "high risk"], object)
        columns["call"] = calls[1 * (model.predict_risks(linear)["risk"] >= model.cutoff.value)]
    if model.signature and len(model.classes) <= 2:
        scores = np.diff(linear["predicted"]) if model.classes else linear["predicted"]
        columns["score"] = scores[:, 0]
    return columns


def _check_covariates(model: ModelArtifact, samples: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return, by sample, the refusal of a value unlike training, and the note on missing ones."""
    given, valid = (model.select_covariates(samples, mask_invalid=mask) for mask in (False, True))
    refusals, notes = pd.Series("", samples.index), pd.Series("", samples.index)
    for encoder in model.covariates:
        if (name := encoder.name) not in given or is_batch_name(name):
            continue  # a new sample is expected to come from a new batch
        if limits := model.covariate_ranges.get(name):
            expected = f"is outside {limits[0]:.4g} to {limits[1]:.4g}: check its unit"
        else:
            expected = f"is none of {format_name_list(filter(None, encoder.levels), 10)}"
        is_unknown, is_missing = ~encoder.is_known(valid[name]), given[name].isna()
        refusals = refusals.mask(
            is_unknown & ~is_missing,
            [f"its {name}, {value!r}, {expected}." for value in given[name].tolist()],
        )
        note = f"Its {name} is missing, and counts as average."
        notes = _join_notes(notes, np.where(is_unknown & is_missing, note, ""))
    return refusals, notes


def _join_notes(notes: pd.Series, *additions: str | np.ndarray | pd.Series) -> pd.Series:
    """Append to each sample's note. An addition is one string, or one per sample."""
    for addition in additions:
        notes = (notes + " " + addition).str.strip()
    return notes
