"""Collect the annotation columns of all files by sample, with their types and roles."""

from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from beatnull.errors import InputError, format_name_list
from beatnull.io.classes import find_conflicting_ids
from beatnull.io.column_types import describe_values, parse_quantity
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.readers.cells import AMBIGUOUS_TOKENS, DecimalMark
from beatnull.io.readers.matrix import describe_parse_error
from beatnull.io.readers.table import Table, is_number_like
from beatnull.io.schema import ColumnSchema, TableSchema
from beatnull.naming.labels import normalize_label
from beatnull.naming.roles import is_group_name, is_tissue_name

RESPONSE_ID = "id in the response"


@dataclass
class SampleMetadata:
    """The annotation columns of a dataset's samples.

    Attributes
    ----------
    columns : dict of Series
        The text of each column, indexed by ``ids``.
    roles : dict of str
        The role of each column that has been assigned one.
    """

    ids: pd.Index
    log: IngestionLog
    columns: dict[str, pd.Series] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    _origins: dict[str, tuple[Table, str, ColumnSchema]] = field(default_factory=dict)

    def add_columns(self, table: Table, text: pd.DataFrame, schema: TableSchema) -> None:
        """Add the ``text`` of ``table``, indexed by expression id. Repeated names get a suffix."""
        for title, cells in text[text.index.isin(self.ids)].items():
            entry = schema.columns.get(title, ColumnSchema())
            ambiguous = () if "+" in cells.to_numpy() else AMBIGUOUS_TOKENS
            cells = cells[~cells.isin(["", *ambiguous, *(entry.missing or ())])]
            keys = cells.map({cell: normalize_label(cell) for cell in cells.unique()})
            conflicts = find_conflicting_ids(keys)
            if conflicts and (is_tissue_name(title) or is_group_name(title)):
                raise InputError(
                    f"{table.title}, column {title!r}: {format_name_list(conflicts)} appears with "
                    "different values. Give different samples different ids."
                )
            cells = cells.groupby(keys.to_numpy()).transform("min").drop(conflicts)
            column = cells[~cells.index.duplicated()].reindex(self.ids).astype("str")
            self.log.assign_role(table.title, [title], "not used")
            if column.notna().any() and not column.equals(self.columns.get(title)):
                name = f"{title} ({table.title})" if title in self.columns else title
                self.columns[name], self._origins[name] = column, (table, title, entry)

    def assign_role(self, name: str, role: str) -> None:
        """Record the role of a column."""
        if name in self._origins:
            table, title, _ = self._origins[name]
            self.log.assign_role(table.title, [title], role)
        self.roles[name] = role

    def require_column(self, name: str, option: str) -> str:
        """Return the name of the column that ``option`` refers to, ignoring case."""
        if matches := [title for title in self.columns if title.casefold() == name.casefold()]:
            return matches[0]
        raise InputError(
            f"{option}: no file has a column {name!r} with values for these samples. They have "
            f"{format_name_list(self.columns, 20) or 'none'}. Correct the name, or add a table "
            "with --samples."
        )

    def to_frame(self) -> pd.DataFrame:
        """Return all columns, as float or str by their type in the schema."""
        frame = pd.DataFrame(self.columns, self.ids, dtype="str")
        for name, (table, _, entry) in self._origins.items():
            if entry.type == "number":
                parse = partial(parse_quantity, mark=table.decimal_mark, unit=entry.unit)
                frame[name] = frame[name].map(parse, "ignore").astype(float)
        return frame

    def check_covariate(self, name: str, values: pd.Series) -> None:
        """Log the type of the covariate ``name``, and raise if its ``values`` are unusable."""
        if name not in self._origins:
            return
        table, title, entry = self._origins[name]
        position = f"{table.title}, column {title!r}"
        if table.decimal_mark is DecimalMark.UNCLEAR:
            for cell in filter(
                is_number_like, [*self.columns[name].dropna(), *(entry.missing or ())]
            ):
                if parse_quantity(cell, table.decimal_mark, None) is None:
                    raise InputError(
                        f"{position}: {describe_parse_error(cell, table.decimal_mark)}"
                    )
        if entry.type == "number" and values.isna().all():
            raise InputError(f"{position}: it holds no numbers. Take it out of --numeric.")
        other = "--categorical" if entry.type == "number" else "--numeric"
        self.log.note_routine(
            f"The covariate {name!r} is {describe_values(values)}; {other} decides otherwise."
        )
        suffixed = self.columns[name].dropna()
        if entry.unit and len(suffixed := suffixed[suffixed.str.contains(r"[^\W\d]$|%$")]):
            self.log.note(
                f"{position}: {len(suffixed):,} values such as {suffixed.iloc[0]!r} were read as "
                "numbers."
            )
        if entry.missing:
            self.log.note(
                f"{position}: {format_name_list(entry.missing, 10)} cannot be such a value, and is "
                "missing."
            )


def create_empty_structure(ids: pd.Index) -> pd.DataFrame:
    """Return a `Dataset.structure` in which every tissue and group is missing."""
    return pd.DataFrame(index=ids, columns=["tissue", "group"], dtype="str")
