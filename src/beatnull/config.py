"""The schema of the parameters. The defaults are in ``conf/base``."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from beatnull.errors import InputError


def _parse_list(value: Any) -> Any:
    """Accept one value, or several joined by semicolons, since Kedro splits --params at commas."""
    if value is None:
        return []
    if isinstance(value, str):
        return [part.strip() for part in value.split(";") if part.strip()]
    is_scalar = (
        isinstance(value, Mapping) or hasattr(value, "fit") or not isinstance(value, Iterable)
    )
    return [value] if is_scalar else list(value)


def _parse_pairs(value: Any) -> Any:
    """Accept ``r2:0.3`` or ``r2=0.3``, alone or in a list."""
    return (
        value
        if isinstance(value, Mapping)
        else dict(re.split(r" *[:=] *", str(pair), maxsplit=1) for pair in _parse_list(value))
    )


def _reject_zero(value: int) -> int:
    if value == 0:
        raise ValueError("use a number of processes, or -1 for every core")
    return value


_PACKAGE = Path(__file__).resolve().parent
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]
"""The directory with ``conf`` and the example data: in the wheel, or the checkout."""

NONE = "none"
"""The option value that selects no column."""

Scale = Literal["log", "linear", "counts", "intensity", "ct", "binary", "mixed"]
Balancing = Literal["undersample", "rose", "none"]
Simulation = Literal["S1", "S2", "S3", "S4", "S5", "S6", "S7", "S8", "S9"]
Names = Annotated[list[str], BeforeValidator(_parse_list)]
Simulations = Annotated[list[Simulation], BeforeValidator(_parse_list), Field(min_length=1)]
Targets = Annotated[
    dict[
        Literal[
            "r2", "auc", "c_index", "error", "power", "precision", "power_added", "gain", "effect"
        ],
        Annotated[float, Field(gt=0, lt=1)],
    ],
    BeforeValidator(_parse_pairs),
]
Count = Annotated[int, Field(ge=0)]
Sizes = Annotated[list[Annotated[int, Field(ge=10, le=100_000)]], BeforeValidator(_parse_list)]
Positive = Annotated[int, Field(ge=1)]
MAX_SIGNATURE_SIZE = 500


def _check_threshold(rule: str) -> str:
    rule = rule.replace(":", "=").replace(" ", "").casefold()
    if not re.fullmatch(r"youden|((sensitivity|specificity)=)?0?\.\d*[1-9]\d*", rule):
        raise ValueError("write youden, sensitivity=S, specificity=S or a risk, between 0 and 1")
    return rule


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Reading(_Section):
    """Overrides of what is inferred from the files. A catalog entry may set them per panel."""

    id: Names
    group: Names
    tissue: str | None
    sheet: Names
    samples_in: Literal["rows", "columns"] | None
    classes: Names
    value: str | None
    drug_column: str | None
    conditions: Names
    scale: Scale | None
    adjust: Names
    ignore: Names
    time: Names
    event: Names
    keep_genes: Names
    categorical: Names
    numeric: Names
    remark: str


class Ingestion(Reading):
    """Which genes and drugs enter a study."""

    most_variable_genes: Count
    drugs: Names | None
    drugs_if_present: Names
    representatives: Count
    controls: bool


class Modeling(_Section):
    """The models and their cross-validation."""

    models: Annotated[Names, Field(min_length=1)]
    extra_models: Annotated[list[Any], BeforeValidator(_parse_list)]
    folds: int = Field(ge=3)
    repeats: Positive | None
    trees: int | None = Field(ge=1, le=10_000)
    penalties: int | None = Field(ge=2, le=1000)
    inner_folds: int | None = Field(ge=2, le=15)


class NullModel(_Section):
    """The permutation tests."""

    permutations: Positive | None
    stop_after: Count
    within_tissue: bool


class FactorAnalysis(_Section):
    """The tests of the factors that determine predictability."""

    null_studies: int = Field(ge=19)
    subsamples: int | None = Field(ge=2)


class Decisions(_Section):
    """Sample-size forecasts and their targets."""

    n_samples: Sizes
    targets: Targets
    save_model: Literal["signal", "always"]


class Assay(_Section):
    """A model of a few genes, and the cut-off that makes it a test."""

    max_genes: Annotated[int, Field(ge=1, le=MAX_SIGNATURE_SIZE)] | Literal["auto"] | None
    threshold: Annotated[str, AfterValidator(_check_threshold)] | None
    prevalence: Annotated[float, Field(gt=0, lt=1)] | None
    recalibrate: bool


class Screening(_Section):
    """The closed-form test of a whole library."""

    permutations: Positive | None


class Validating(_Section):
    """External validation of saved models."""

    harmonise: bool


class MetaLearning(_Section):
    """Forecasts of a classifier's error, and the experiments behind them."""

    most_variable_genes: float = Field(ge=0)
    balancing: Balancing
    scale: Scale | None
    outcome: str | None
    classes: Names
    n_samples: Sizes
    level: float = Field(ge=0.5, le=0.99)
    verify: bool
    repeats: Positive
    copies: int = Field(ge=6)
    simulations: Simulations
    simulated_data_sets: int = Field(ge=12)
    experiment_trees: int = Field(ge=20, le=10_000)

    @property
    def preparation(self) -> str:
        """The settings that a data set must share with those the forecaster learnt from."""
        genes = self.most_variable_genes
        number = f"{genes:.0%}" if genes < 1 else f"{genes:.0f}"
        kept = f"the {number} most variable" if genes else "all"
        return f"{kept} genes and the balancing method {self.balancing}"


class Parameters(_Section):
    """All settings of a run."""

    seed: Count
    n_jobs: Annotated[int, AfterValidator(_reject_zero)]
    scheduler: str | None
    cache: Path
    tracking_uri: Annotated[str, Field(pattern="^https?://")] | None
    ingestion: Ingestion
    modeling: Modeling
    null_model: NullModel
    factor_analysis: FactorAnalysis
    decisions: Decisions
    assay: Assay
    screening: Screening
    validating: Validating
    meta_learning: MetaLearning


@cache
def get_shipped_settings(env: str = "base") -> dict[str, Any]:
    """Return the parameters of a shipped environment under dotted names."""
    files = sorted((SHIPPED / "conf" / env).glob("parameters*.yml"))
    return flatten_settings(yaml.safe_load(b"".join(file.read_bytes() for file in files)))


def validate_parameters(*layers: Mapping[str, Any]) -> Parameters:
    """Merge ``layers`` over the defaults, as `merge_settings` does, and validate the result."""
    try:
        return Parameters.model_validate(merge_settings(get_shipped_settings(), *layers))
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            section = re.sub(r"[^.]*$", "", name)
            siblings = dict.fromkeys(
                key.removeprefix(section).split(".")[0]
                for key in get_shipped_settings()
                if key.startswith(section)
            )
            raise InputError(
                f"Parameter {name} does not exist. Choose among {', '.join(siblings)}."
            ) from error
        raise InputError(f"Parameter {name} = {problem['input']!r}: {problem['msg']}.") from error


def apply_panel_options(settings: Ingestion, options: Mapping[str, Any]) -> Ingestion:
    """Return ``settings`` overridden by the ``options`` of one panel."""
    return validate_parameters({"ingestion": settings.model_dump() | dict(options)}).ingestion


def flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings under dotted names.

    Examples
    --------
    >>> flatten_settings({"seed": 1, "modeling": {"folds": 5}})
    {'seed': 1, 'modeling.folds': 5}
    """
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        is_section = isinstance(value, Mapping) and name != "targets"
        flat |= (
            flatten_settings(value, f"{prefix}{name}.")
            if is_section
            else {f"{prefix}{name}": value}
        )
    return flat


def merge_settings(*layers: Mapping[str, Any]) -> Any:
    """Return nested sections from layers with nested or dotted names. A later layer overrides.

    Examples
    --------
    >>> merge_settings({"modeling": {"folds": 5, "trees": 9}}, {"modeling.folds": 3})
    {'modeling': {'folds': 3, 'trees': 9}}
    """
    from omegaconf import OmegaConf  # a logged MLflow model imports this module without it
    from omegaconf.errors import OmegaConfBaseException

    merged = OmegaConf.create(flags={"allow_objects": True})
    for name, value in (item for layer in layers for item in flatten_settings(layer).items()):
        try:
            OmegaConf.update(merged, name, escape_interpolations(value), merge=False)
        except (OmegaConfBaseException, TypeError, ValueError) as error:
            raise InputError(f"Parameter {name} does not exist, or cannot be {value!r}.") from error
    return OmegaConf.to_container(merged, resolve=True)


def escape_interpolations(value: Any) -> Any:
    """Return ``value`` with paths as text, and with ``${`` escaped so that OmegaConf keeps it."""
    if isinstance(value, Mapping):
        return {key: escape_interpolations(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(escape_interpolations, value))
    if isinstance(value, str | Path):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", str(value))
    return value
