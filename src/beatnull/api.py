"""The Python API. It runs the Kedro pipelines in a temporary workspace."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from beatnull.config import validate_parameters
from beatnull.data.dataset import Datasets
from beatnull.errors import InputError
from beatnull.inference.checking import describe_reading
from beatnull.io.files import read_block_tables, read_panel_files
from beatnull.io.readers.reading import load_table
from beatnull.io.readers.table import Axis
from beatnull.io.schema import read_schema
from beatnull.meta_learning.corpus import read_data_sets, read_training_table
from beatnull.meta_learning.preparation import TwoClassFiles
from beatnull.options import split_options
from beatnull.prediction.missing_models import SAVE_MODEL_ADVICE, require_models
from beatnull.prediction.model_artifact import ModelArtifact
from beatnull.prediction.predicting import predict_samples

type Source = pd.DataFrame | pd.Series | str | PathLike[str]

_SCREEN_TABLES = "confounders", "blocks", "gene_sets"


@dataclass(frozen=True)
class Study:
    """The results of `assess`. The tables are those of the CSV files of the same names.

    ``models`` has one for each outcome that beats chance, the predictable ones first, for `predict`
    and `validate`. ``panels`` holds the data as it was analysed, with notes on what was done to it.
    """

    verdicts: pd.DataFrame
    confounders: pd.DataFrame
    p_values: pd.DataFrame
    scores: pd.DataFrame
    predictions: pd.DataFrame
    factor_importance: pd.DataFrame
    hypotheses: pd.DataFrame
    tissue_baselines: pd.DataFrame
    sample_sizes: pd.DataFrame
    plans: pd.DataFrame
    genes: pd.DataFrame
    held_out: pd.DataFrame
    across_studies: pd.DataFrame
    signature: pd.DataFrame
    blocks: pd.DataFrame
    gene_sets: pd.DataFrame
    coefficients: pd.DataFrame
    signature_sizes: pd.DataFrame
    thresholds: pd.DataFrame
    decision_curves: pd.DataFrame
    models: list[ModelArtifact]
    panels: Datasets
    _render_report: Callable[[], dict[str, Any]]

    @cached_property
    def report(self) -> str:
        """The page of HTML. Its figures are drawn on first use."""
        return self._render_report()["report"]

    @property
    def notes(self) -> list[str]:
        """How the data was read, and what was left out."""
        return self.panels["panel"].notes

    def __repr__(self) -> str:
        return repr(self.verdicts)


def check(
    expression: Source,
    response: Source,
    *,
    unit: str,
    samples: Source | None = None,
    params: Mapping[str, Any] | None = None,
    **options: Any,
) -> list[str]:
    """Describe how the data would be read. Takes the arguments of `assess`, and fits nothing.

    ``write_schema=PATH`` saves the schema as YAML.
    """
    arguments = _flatten_arguments(locals())
    schema_path = arguments.pop("write_schema", None)
    files, settings = split_options("check", arguments)
    return describe_reading(read_panel_files(**files), validate_parameters(settings), schema_path)


def assess(
    expression: Source,
    response: Source,
    *,
    unit: str,
    samples: Source | None = None,
    drugs: Sequence[str] | None = None,
    params: Mapping[str, Any] | None = None,
    cache: str | PathLike[str] | None = None,
    **options: Any,
) -> Study:
    """Test whether expression predicts each response better than it predicts shuffles.

    Parameters
    ----------
    expression, response : DataFrame, AnnData or path
        Samples by genes and samples by drugs, indexed by sample id; or files.
    unit : str
        ``pic50``, ``ic50_molar``, ``ic50_um``, ``ic50_nm``, ``ln_ic50_um``, ``sensitivity``,
        ``resistance``, ``class`` or ``survival``.
    samples : DataFrame or path, optional
        Tissues, groups and covariates by sample id.
    drugs : sequence of str, optional
        By default, every column of ``response``.
    params : mapping, optional
        Any parameters, nested or dotted: ``{"seed": 1, "modeling.repeats": 5}``.
    cache : path, optional
        A file in which to keep finished work. By default nothing is kept.
    **options
        The command's other options: ``adjust``, ``time``, ``event``, ``quick`` and so on.
        ``blocks`` has a data frame or a path by name.

    Raises
    ------
    InputError
        If the data or the parameters cannot be used.
    """
    files, settings = split_options("assess", _flatten_arguments(locals()))
    inputs, names = {"panel_files": {"panel": read_panel_files(**files)}}, _list_report_inputs()
    tables = [field.name for field in fields(Study)[:-1]]
    results = _run_in_temporary_workspace("assess", inputs, settings, sorted({*tables, *names}))
    results["models"].sort(key=lambda model: model.verdict != "predictable")
    # The caller may change the tables before the report is read.
    inputs = {name: copy(results[name]) for name in names}
    render = partial(
        _run_in_temporary_workspace, "assess", inputs, settings, ["report"], "reporting"
    )
    return Study(**{name: results[name] for name in tables}, _render_report=render)


def screen(
    expression: Source,
    response: Source,
    *,
    unit: str,
    samples: Source | None = None,
    drugs: Sequence[str] | None = None,
    params: Mapping[str, Any] | None = None,
    cache: str | PathLike[str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Test a whole library in closed form, as a shortlist for `assess`.

    Takes the arguments of `assess`, and returns the table of verdicts. Its ``attrs["notes"]``
    say how the data was read, and ``pd.DataFrame(attrs["confounders"])`` is the audit's table.
    ``attrs["blocks"]`` and ``attrs["gene_sets"]`` hold those tables in the same way.
    """
    results = _run_on_panel("screen", locals(), ["verdicts", "panels", *_SCREEN_TABLES])
    results["verdicts"].attrs |= {name: results[name].to_dict("list") for name in _SCREEN_TABLES}
    return _attach_notes(results["verdicts"], results["panels"]["panel"].notes)


def forecast(
    expression: Source,
    classes: pd.Series | Sequence[Any] | None = None,
    *,
    verify: bool = False,
    n_samples: Sequence[int] = (),
    params: Mapping[str, Any] | None = None,
    table: str | PathLike[str] | None = None,
    samples: Source | None = None,
    outcome: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Forecast the balanced error of four classifiers on a two-class data set.

    Parameters
    ----------
    expression : DataFrame or path
        Samples by genes, with a column ``type`` unless ``classes`` is given.
    classes : Series or sequence, optional
        Each sample's class: a series by sample id, or else in the order of the rows.
    verify : bool, default False
        Measure the errors too.
    n_samples : sequence of int
        Further sizes to forecast.
    table : path, optional
        What to learn from, as written by ``beatnull learn``.
    samples : DataFrame or path, optional
        Groups by sample id.
    outcome : str, optional
        The column of classes, if there are several.
    **options
        ``id``, ``group``, ``sheet``, ``samples_in``, ``scale`` and ``schema``.

    Returns
    -------
    DataFrame
        The table of ``forecast.csv``.
    """
    sample_table = None if samples is None else load_table("samples", samples)
    if classes is not None:
        expression, outcome = _attach_classes(expression, classes), "type"
    if isinstance(expression, str | PathLike):
        files = read_data_sets([Path(expression)], sample_table)
    else:
        files = {"data": TwoClassFiles(load_table("data", expression), samples=sample_table)}
    schema = read_schema(options.pop("schema", None))
    files = {name: replace(entry, schema=schema) for name, entry in files.items()}
    options |= {"verify": verify or None, "n_samples": list(n_samples) or None, "outcome": outcome}
    _, settings = split_options("forecast", options | {"params": params})
    inputs = {"data_set_files": files}
    if table is not None:
        inputs["known_table"] = read_training_table(Path(table))
    results = _run_in_temporary_workspace("forecast", inputs, settings, ["forecast", "data_sets"])
    return _attach_notes(results["forecast"], results["data_sets"][0].notes)


def validate(
    model: ModelArtifact | Sequence[ModelArtifact] | str | PathLike[str],
    expression: Source,
    response: Source,
    *,
    samples: Source | None = None,
    unit: str | None = None,
    harmonise: bool = False,
    params: Mapping[str, Any] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Judge models on a second cohort with known outcomes. Takes the options of `assess`.

    Returns the table of ``validation.csv``. Samples that were in training are left out. Its
    ``attrs`` have ``notes``, ``confounders``, ``thresholds`` and ``decision_curves`` as in
    `screen`, and with ``recalibrate=True`` the new ``models``.
    """
    if isinstance(model, str | PathLike):
        model = require_models(Path(model))
    if not (models := [model] if isinstance(model, ModelArtifact) else list(model)):
        raise InputError(
            f"model: there is none. Only outcomes with a signal get a model. {SAVE_MODEL_ADVICE}"
        )
    options |= {"expression": expression, "response": response, "samples": samples}
    options |= {"unit": unit or "", "harmonise": harmonise or None, "params": params}
    files, settings = split_options("validate", options)
    inputs = {"cohort_files": {"cohort": read_panel_files(**files)}, "saved_models": models}
    tables = ["confounders", "thresholds", "decision_curves"]
    outputs = ["validation", "cohort", "recalibrated_models", *tables]
    results = _run_in_temporary_workspace("validate", inputs, settings, outputs)
    results["validation"].attrs |= {name: results[name].to_dict("list") for name in tables}
    results["validation"].attrs["models"] = results["recalibrated_models"]
    return _attach_notes(results["validation"], results["cohort"]["cohort"].notes)


def predict(
    model: ModelArtifact | str | PathLike[str],
    expression: Source,
    *,
    level: float = 0.9,
    harmonise: bool = False,
    samples: Source | None = None,
    times: Sequence[float] = (),
    platform: Source | None = None,
    cdf: Path | None = None,
    samples_in: Axis | None = None,
    blocks: Mapping[str, Source] | None = None,
    schema: Mapping[str, Any] | str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """Predict new samples with one of a study's models, or with a saved one.

    Parameters
    ----------
    level : float, default 0.9
        The share of samples whose true value should lie between ``low`` and ``high``.
    harmonise : bool, default False
        Standardise each gene within the new samples, to bridge platforms.
    samples : DataFrame or path, optional
        The covariates by sample id, to use the model that has them too.
    times : sequence of float
        At which to predict survival.
    cdf : Path, optional
        The chip layout, if ``expression`` is a directory of CEL files.
    blocks : mapping, optional
        A data frame or a path for each further block that the model was trained on.
    schema : mapping or path, optional
        How to read the files, where that differs from the training files.

    Raises
    ------
    InputError
        If the genes or the scale are not those that the model learnt from.
    """
    model = model if isinstance(model, ModelArtifact) else ModelArtifact.read(Path(model))
    return predict_samples(
        model,
        load_table("expression", expression, cdf=cdf),
        platform=None if platform is None else load_table("platform", platform),
        samples=None if samples is None else load_table("samples", samples),
        times=times,
        level=level,
        harmonise=harmonise,
        samples_in=samples_in,
        blocks=read_block_tables(blocks),
        schema=schema,
    )


def _attach_classes(expression: Any, classes: pd.Series | Sequence[Any]) -> pd.DataFrame:
    expression = expression.to_df() if hasattr(expression, "obs") else expression
    if not isinstance(expression, pd.DataFrame | np.ndarray) or len(classes) != len(expression):
        raise InputError("classes: give a data frame of expression, and one class for each row.")
    expression = pd.DataFrame(expression)
    ids = classes.index if isinstance(classes, pd.Series) else expression.index
    can_be_matched = ids.is_unique and ids.isin(expression.index).any()
    if not (can_be_matched or ids.equals(expression.index)):
        raise InputError(
            "classes: index the series by the expression's ids, each once, or pass a list."
        )
    return expression.copy().assign(type=classes)  # the copy joins pandas' blocks, or it warns


def _flatten_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return all arguments by name, from the ``locals()`` of a function with ``**options``."""
    return arguments.pop("options") | arguments


def _run_on_panel(command: str, arguments: dict[str, Any], outputs: list[str]) -> dict[str, Any]:
    files, settings = split_options(command, _flatten_arguments(arguments))
    return _run_in_temporary_workspace(
        command, {"panel_files": {"panel": read_panel_files(**files)}}, settings, outputs
    )


def _list_report_inputs() -> set[str]:
    """Return the datasets that the report of a study is drawn from."""
    import_module("beatnull.session")  # it sets up Kedro's logging, so it must import Kedro first
    pipeline = import_module("beatnull.pipeline_registry").register_pipelines()["assess"]
    names = pipeline.only_nodes_with_namespaces(["reporting"]).inputs()
    return {name for name in names if not name.startswith("params:")}


def _attach_notes(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    table.attrs["notes"] = notes
    return table


def _run_in_temporary_workspace(
    pipeline: str,
    inputs: Mapping[str, Any],
    settings: Mapping[str, Any],
    outputs: Sequence[str],
    namespace: str | None = None,
) -> dict[str, Any]:
    from beatnull.session import run_pipeline  # `check` and `predict` need no Kedro

    with TemporaryDirectory(prefix="beatnull") as workspace:
        catalog = run_pipeline(
            pipeline,
            Path(workspace),
            settings=settings,
            inputs=inputs,
            to_outputs=outputs,
            namespace=namespace,
        )
        return {name: catalog.load(name) for name in outputs}
