"""The schema: how each input table is read. None marks an entry that is still to be inferred."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from beatnull.config import Scale
from beatnull.errors import InputError
from beatnull.io.readers.opening import decode_stream, open_bytes
from beatnull.io.readers.table import Axis

type Role = Literal[
    "annotation",
    "ignored",
    "feature",
    "outcome",
    "value",
    "drug",
    "drug_id",
    "condition",
    "replicate",
    "unit",
]
type Match = Literal["spelling", "part", "order"]

ROW_NUMBER = "row number"
"""The id field of a table that has none."""


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class ColumnSchema(_Entry):
    """The role and type of a column.

    Attributes
    ----------
    unit : str
        The suffix that numbers may have, as in ``63y``.
    missing : list of str
        The cells that denote a missing value, besides empty ones and ``NA``.
    levels, range, gaps
        What the column held when the schema was inferred. Loading does not use them.
    """

    role: Role | None = None
    type: Literal["number", "category"] | None = None
    unit: str | None = None
    missing: list[str] | None = None
    levels: list[str] | None = None
    range: list[float] | None = None
    gaps: int | None = None


class LinkSchema(_Entry):
    """The ids that a table's ids are matched to: ``field`` of ``table``, by default its ids."""

    table: Literal["expression", "response", "samples"] = "expression"
    field: str | None = None
    match: Match = "spelling"


class TableSchema(_Entry):
    """One table. A field is a column or a header row; ``id`` is the one that names the samples."""

    sheet: str | None = None
    layout: Literal["wide", "long", "per_sample"] | None = None
    samples_in: Axis | None = None
    id: str | None = None
    link: LinkSchema | None = None
    columns: dict[str, ColumnSchema] = {}

    def assign_default_role(self, label: str, role: Role) -> None:
        """Set the role of a column unless it has one."""
        column = self.columns.setdefault(label, ColumnSchema())
        column.role = column.role or role

    def list_columns(self, *roles: Role) -> list[str]:
        """Return the labels of the columns that have one of ``roles``."""
        return [label for label, column in self.columns.items() if column.role in roles]


class FeatureSchema(TableSchema):
    """A table of features. A numeric column that is not in ``columns`` holds measurements.

    Attributes
    ----------
    names : list of str
        The fields that name the features. The first identifies them.
    symbol : str
        The field whose names the results show. An empty string stands for the first of ``names``.
    value : str
        The quantity to read, where there are several per sample and feature.
    missing : list of str
        The cells that denote a missing value.
    codes : dict
        The number that each other string stands for.
    """

    names: list[str] | None = None
    symbol: str | None = None
    value: str | None = None
    scale: Scale | None = None
    missing: list[str] | None = None
    codes: dict[str, float] | None = None

    def describe_inputs(self) -> dict[str, Any]:
        """Return the entries that a model stores. Those of ``columns`` would show samples' data."""
        return self.model_dump(mode="json", exclude_none=True, exclude={"columns", "sheet", "link"})


class Endpoint(_Entry):
    """The columns of one survival outcome.

    Attributes
    ----------
    censored_time : str
        The column of the censored samples' times, if ``time`` holds only those of events.
    start, date_format : str
        If the times are dates: the column that they are counted from, and their `strptime` format.
    event_values, censored_values : list of str
        The cells of ``event`` with each meaning. Any other cell is a missing value.
    rows : dict
        The value that a column must have in the rows of this endpoint.
    repeats : {"equal", "follow_up"}
        Whether a sample's rows must agree, or are visits that end at its first event.
    """

    time: str
    event: str
    name: str | None = None
    censored_time: str | None = None
    start: str | None = None
    date_format: str | None = None
    event_values: list[str] | None = None
    censored_values: list[str] | None = None
    rows: dict[str, str] = {}
    repeats: Literal["equal", "follow_up"] | None = None


class ResponseSchema(TableSchema):
    """The table of outcomes. ``value`` is the measure to read, if a header row names several."""

    value: str | None = None

    endpoints: list[Endpoint] | None = None


class Schema(_Entry):
    """The tables of a dataset. The last four entries are the options of the same names."""

    format_version: int = Field(default=1, ge=1, le=1)
    expression: FeatureSchema = Field(default_factory=FeatureSchema)
    response: ResponseSchema = Field(default_factory=ResponseSchema)
    samples: TableSchema = Field(default_factory=TableSchema)
    blocks: dict[str, FeatureSchema] = {}
    classes: list[str] = []
    group: list[str] = []
    tissue: str | None = None
    adjust: list[str] = []

    def to_dict(self) -> dict[str, Any]:
        """Return the entries that are set, as plain data."""
        return self.model_dump(mode="json", exclude_none=True)


def read_schema(source: Schema | Mapping[str, Any] | str | PathLike[str] | None) -> Schema:
    """Return a new schema from a YAML file or a mapping. None gives an empty one."""
    name, entries = "schema", source.to_dict() if isinstance(source, Schema) else source
    try:
        if isinstance(source, str | PathLike):
            with open_bytes(Path(name := str(source))) as stream:
                entries = yaml.load(decode_stream(stream), _TextLoader)
        return Schema.model_validate(entries or {})
    except yaml.YAMLError as error:
        raise InputError(f"{name}: it is not valid YAML. {' '.join(str(error).split())}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{name}, entry {'.'.join(map(str, problem['loc'])) or 'at the top'}: "
            f"{problem['msg']}. Correct it; beatnull check --write-schema writes a valid schema to "
            "start from."
        ) from error


class _TextLoader(yaml.SafeLoader):
    """Resolves only null, so that ``no``, ``007`` and ``2020-01-01`` stay strings."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
