"""Parse a response table with samples in rows into one value per sample and outcome."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from beatnull.errors import InputError, format_name_list
from beatnull.io.classes import encode_classes, read_classes, select_classes
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.layout import DISPERSION_NAMES, VALUE_NAMES, Layout
from beatnull.io.potency import EXPONENT_OF_UNIT, convert_responses, parse_molar_exponent
from beatnull.io.readers.cells import parse_number
from beatnull.io.readers.matrix import describe_parse_error, parse_bound
from beatnull.io.readers.table import Table
from beatnull.io.readers.views import to_text_frame
from beatnull.io.schema import Endpoint, ResponseSchema, Role, TableSchema
from beatnull.io.survival import read_endpoint
from beatnull.io.survival_inference import EVENT_VALUES, NAMES_OF_NO_EVENT
from beatnull.naming import columns as known
from beatnull.naming.columns import is_named
from beatnull.naming.labels import normalize_label

_UNIT_IN_NAME = re.compile(r"[(\[] ?(\w?M) ?[)\]]$|[ _]([mµμunp]M)$")
_UNIT_IN_CELL = re.compile(r"(.*\d) ?([mµμunp]?M)")


@dataclass
class Responses:
    """Outcomes indexed by the ids of the response file.

    Attributes
    ----------
    events : DataFrame
        For survival outcomes, whether each time in ``values`` ended in the event.
    annotations : DataFrame
        The text of the columns that describe the samples.
    problems : dict
        Why an outcome cannot be used.
    n_censored : dict
        How many of an outcome's values were written like ``>10``.
    """

    values: pd.DataFrame
    unit: str
    annotations: pd.DataFrame
    classes: dict[str, list[str]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    n_censored: dict[str, int] = field(default_factory=dict)
    survival_columns: dict[str, list[str]] = field(default_factory=dict)
    events: pd.DataFrame = field(default_factory=pd.DataFrame)


def read_responses(
    table: Table,
    ids: int,
    unit: str,
    schema: ResponseSchema,
    classes: Sequence[str],
    log: IngestionLog,
) -> Responses:
    """Parse all outcomes of a table that has samples in rows, and their ids in column ``ids``."""
    annotations = to_text_frame(table, ids, list_annotation_columns(table, unit, schema))
    if unit == "survival":
        log.assign_role(table.title, schema.list_columns("ignored"), "not used")
        endpoints = {str(endpoint.name): endpoint for endpoint in schema.endpoints or ()}
        outcomes = {
            name: read_endpoint(table, ids, endpoint, log) for name, endpoint in endpoints.items()
        }
        both = (
            pd.concat(outcomes, axis=1)
            .swaplevel(axis=1)
            .reindex(list(dict.fromkeys(filter(None, table.text(ids)))))
        )
        columns = {name: _format_options(endpoint) for name, endpoint in endpoints.items()}
        return Responses(
            both["time"], unit, annotations, survival_columns=columns, events=both["event"]
        )
    layout = get_layout(table, ids, schema)
    cells = read_cells(table, layout, log)
    for label in schema.list_columns("outcome", "value"):
        if missing := schema.columns[label].missing:
            column = table.get_index(label)
            is_missing = np.isin(table.get_labels(column), missing)[cells["row"]]
            cells = cells[~(is_missing & (cells["column"] == column))].reset_index(drop=True)
    if unit == "class":
        return _read_classes(table, cells, annotations, classes, log)
    problems, n_censored = read_numbers(table, cells, layout, unit, log)
    cells["value"], implausible = convert_responses(cells, unit, table.format_position, log)
    problems = implausible | problems
    cells.loc[cells["outcome"].isin(list(problems)), "value"] = np.nan
    repeated = cells.groupby(["sample", "outcome"], observed=True)["value"]
    if len(repeated) < len(cells):
        log.note("Repeated measurements of a sample and drug were averaged on the log scale.")
    # Rounding hides the order in which they were summed.
    values = repeated.mean().round(10).unstack()
    values = values.set_axis(list(values.index)).set_axis(list(values.columns), axis="columns")
    log.note_routine(f"Responses were read as {unit}; in the results, higher means more sensitive.")
    converted = "sensitivity" if unit in ("sensitivity", "resistance") else "pic50"
    return Responses(values, converted, annotations, problems=problems, n_censored=n_censored)


def list_annotation_columns(table: Table, unit: str, schema: TableSchema) -> list[int]:
    """Return the columns that describe the samples. A class outcome does so for the others."""
    labels = (
        schema.list_columns("annotation", "outcome")
        if unit == "class"
        else schema.list_columns("annotation")
    )
    return sorted(table.labels[label] for label in labels if label in table.labels)


def get_layout(table: Table, ids: int, schema: ResponseSchema) -> Layout:
    """Return the column indices of each role in ``schema``."""

    def get_columns(*roles: Role) -> list[int]:
        return list(map(table.get_index, schema.list_columns(*roles)))

    drug, drug_id, unit = (
        next(iter(get_columns(role)), None) for role in ("drug", "drug_id", "unit")
    )
    if not (values := sorted(get_columns("outcome") if drug is None else get_columns("value")[:1])):
        raise InputError(
            f"{table.source}: no column has the role {'outcome' if drug is None else 'value'}. "
            "Correct --schema."
        )
    return Layout(
        ids,
        values,
        drug,
        drug_id,
        get_columns("condition"),
        get_columns("replicate"),
        unit,
        get_columns("annotation"),
    )


def _format_options(endpoint: Endpoint) -> list[str]:
    """Return the ``--time`` and ``--event`` that read an endpoint of another file alike."""
    values = [normalize_label(value) for value in endpoint.event_values or ()]
    is_plain = all(map(EVENT_VALUES.fullmatch, values)) and not any(
        map(EVENT_VALUES.fullmatch, map(normalize_label, endpoint.censored_values or ()))
    )
    is_plain &= not is_named(endpoint.event, NAMES_OF_NO_EVENT)
    return [endpoint.time, endpoint.event if is_plain else f"{endpoint.event}={'+'.join(values)}"]


def read_cells(table: Table, layout: Layout, log: IngestionLog) -> pd.DataFrame:
    """Return the ``row``, ``column``, ``sample`` and ``outcome`` of every value."""
    samples = np.array(table.text(layout.ids), object)
    table.require_row_names(layout.ids, table.numbers[:, layout.values])
    drugs = _get_drug_names(table, layout)
    conditions = build_condition_suffixes(table, layout.conditions, drugs)
    rows = np.flatnonzero((samples != "") & ((drugs != "") | (layout.drug is None)))
    kind_of_row, kinds = pd.factorize((drugs + conditions)[rows])
    titles = [table.header[column] if layout.drug is None else "" for column in layout.values]
    names = np.array([title + kind for title in titles for kind in kinds], object)
    name_codes, outcomes = pd.factorize(names)
    codes = name_codes.reshape(len(titles), -1)[:, kind_of_row].ravel()
    sample_codes, sample_names = pd.factorize(samples[rows])
    _log_column_roles(table, layout, log)
    return pd.DataFrame(
        {
            "row": np.tile(rows, len(titles)),
            "column": np.repeat(layout.values, len(rows)),
            "sample": pd.Categorical.from_codes(np.tile(sample_codes, len(titles)), sample_names),
            "outcome": pd.Categorical.from_codes(codes, outcomes),
        }
    )


def read_numbers(
    table: Table, cells: pd.DataFrame, layout: Layout, unit: str | None, log: IngestionLog
) -> tuple[dict[str, str], dict[str, int]]:
    """Add the column ``value`` to ``cells``. Return each outcome's first error and bound count."""
    rows, columns = cells["row"].to_numpy(), cells["column"].to_numpy()
    values, exponents = (
        table.numbers[rows, columns],
        _read_unit_exponents(table, cells, layout, unit),
    )
    problems: dict[str, str] = {}
    is_bound = np.zeros(len(cells), bool)
    for cell in np.flatnonzero(np.isnan(values) & np.isin(columns, list(table.strings))):
        if (strings := table.strings[columns[cell]].get(rows[cell])) is None:
            continue
        text = strings
        if unit in EXPONENT_OF_UNIT and (with_unit := _UNIT_IN_CELL.fullmatch(strings)):
            text, exponents[cell] = with_unit[1], parse_molar_exponent(with_unit[2])
        number = parse_number(text, table.decimal_mark)
        bound = parse_bound(text, table.decimal_mark)
        is_bound[cell] = bound is not None and np.isfinite(bound)
        values[cell] = next(
            (candidate for candidate in (number, bound) if candidate is not None), np.nan
        )
        if number is None and bound is None:
            message = describe_parse_error(strings, table.decimal_mark)
            position = table.format_position(rows[cell], columns[cell])
            problems.setdefault(cells["outcome"].iloc[cell], f"{position}: {message}")
    if unit in EXPONENT_OF_UNIT:
        shifts = exponents - EXPONENT_OF_UNIT[unit]
        if n_converted := np.count_nonzero(np.nan_to_num(shifts)):
            log.note(f"{n_converted:,} values state another unit than {unit}, and were converted.")
        values *= 10 ** np.nan_to_num(shifts)
    if layout.unit is not None:
        stated = np.array(table.text(layout.unit))[rows]
        is_other = np.isnan(exponents) & (stated != "")
        if is_other.any():
            log.note(
                f"{is_other.sum():,} rows in {format_name_list(sorted(set(stated[is_other])))}, "
                "which is not molar, were left out."
            )
        values[is_other] = np.nan
    if (
        unit == "pic50"
        and layout.drug is not None
        and is_named(table.header[columns[0]], "average")
    ):
        values = -values  # the NCI's current files give log10 of the concentration
    cells["value"] = values
    return problems, cells["outcome"][is_bound].astype(str).value_counts().to_dict()


def describe_dose_limits(responses: pd.DataFrame, n_censored: dict[str, int]) -> list[str]:
    """Return notes on the censored values and on ties at the ends of the dose range."""
    values = responses.to_numpy()
    ends = np.fmin.reduce(values), np.fmax.reduce(values)
    at_limit = np.max([(values == end).sum(axis=0) for end in ends], axis=0)
    n_known = responses.count()
    parts = [
        f"{drug}, {count} of {known} ({count / known:.0%})"
        for drug, count, known in zip(responses, at_limit, n_known, strict=True)
        if count > 1
    ]
    censored = [f"{drug}, {n_censored[drug]}" for drug in responses if drug in n_censored]
    return [
        f"{title}: {'; '.join(items)}."
        for title, items in (
            ("Values written with < or >, read as that bound", censored),
            ("Values tied at an end of the range, as at a dose limit", parts),
        )
        if items
    ]


def merge_header_rows(table: Table, unit: str, value: str | None, log: IngestionLog) -> Table:
    """Merge a header row of drugs and a header row of measures into one name per column."""
    if not table.extra_headers or unit == "survival":
        return table
    requested = re.escape(value.lower()) if value else VALUE_NAMES[unit]
    measures = rf"{requested}|mean|({known.REPLICATES}|r|n)? ?\d"
    names = list(table.header)
    for column, parts in enumerate(zip(table.header, *table.extra_headers, strict=True)):
        if table.is_text_column(column) and unit != "class":
            continue
        drug = [part for part in dict.fromkeys(parts) if part and not is_named(part, measures)]
        drug.sort(
            key=lambda part: (
                is_named(part, DISPERSION_NAMES)
                or parse_molar_exponent(part.strip("()")) is not None
            )
        )
        names[column] = " ".join(drug) or names[column]
    log.note(
        f"{table.title}: its {len(table.extra_headers) + 1} header rows were joined into names."
    )
    return replace(table, header=names)


def _get_drug_names(table: Table, layout: Layout) -> pd.Series:
    if layout.drug is None:
        return pd.Series("", range(len(table.lines)))
    names = pd.Series(table.text(layout.drug))
    names = names.groupby(
        names.map({name: normalize_label(name) for name in names.unique()})
    ).transform("first")
    if layout.drug_id is not None:
        # GDSC screened some drugs twice under separate ids and dose ranges.
        ids = pd.Series(table.text(layout.drug_id))
        names = names.mask(ids.groupby(names).transform("nunique") > 1, names + "_" + ids)
    return names


def build_condition_suffixes(table: Table, columns: list[int], drugs: pd.Series) -> pd.Series:
    """Return the suffix of each row's outcome name; empty for drugs with a single condition."""
    names = pd.Series("", drugs.index)
    for column in columns:
        levels = pd.Series(table.text(column))
        differs = levels.groupby(drugs).transform("nunique") > 1
        names = names.mask(differs, names + f" ({table.header[column]} " + levels + ")")
    return names


def _read_unit_exponents(
    table: Table, cells: pd.DataFrame, layout: Layout, unit: str | None
) -> np.ndarray:
    """Return each cell's molar exponent, from the unit column or the header."""
    if layout.unit is not None:
        stated = pd.Series(table.text(layout.unit))
        exponents = stated.map(
            {text: parse_molar_exponent(text) for text in stated.unique()}
        ).astype(float)
        is_one_other = exponents.nunique() == 1 and exponents.max() != EXPONENT_OF_UNIT.get(
            str(unit)
        )
        if unit in EXPONENT_OF_UNIT and is_one_other:
            row = int(exponents.idxmax())
            raise table.make_cell_error(
                row, layout.unit, f"it says {stated[row]}, and --unit says {unit}. Correct one."
            )
        return exponents.to_numpy(copy=True)[cells["row"]]
    by_column = np.full(len(table.header), np.nan)
    for column in layout.values:
        if found := _UNIT_IN_NAME.search(table.header[column]):
            by_column[column] = parse_molar_exponent(found[1] or found[2])
    return by_column[cells["column"]]


def _log_column_roles(table: Table, layout: Layout, log: IngestionLog) -> None:
    roles = {
        "not used": range(len(table.header)),
        "the values" if layout.drug is not None else "outcomes": layout.values,
        "the drug; --drug-column names another": [layout.drug, layout.drug_id],
        "a condition, which makes separate outcomes; --conditions names others": layout.conditions,
        "replicates, which are averaged": layout.replicates,
        "the unit of each value": [layout.unit],
    }
    by_column = {column: role for role, columns in roles.items() for column in columns}
    elsewhere = {*layout.annotations, layout.ids} - {*layout.values}
    for column, name in enumerate(table.header):
        if column not in elsewhere:
            log.assign_role(table.title, [name], by_column[column])


def _read_classes(
    table: Table,
    cells: pd.DataFrame,
    annotations: pd.DataFrame,
    requested: Sequence[str],
    log: IngestionLog,
) -> Responses:
    texts = {
        column: np.array(table.get_labels(column), object) for column in cells["column"].unique()
    }
    numbers, classes, problems, has_requested = {}, {}, {}, False
    for outcome, group in cells.groupby("outcome", observed=True):
        labels = [
            texts[column][row] for row, column in zip(group["row"], group["column"], strict=True)
        ]
        column = pd.Series(labels, list(group["sample"]), name=outcome)
        has_requested |= bool(
            select_classes(requested, {normalize_label(label): label for label in set(labels)})
        )
        try:
            read = read_classes(column, requested, log)
            numbers[outcome], classes[outcome] = encode_classes(table.source, read)
        except InputError as error:
            numbers[outcome], classes[outcome], problems[outcome] = pd.Series(), [], str(error)
    if requested and not has_requested:
        found = "; ".join(
            f"{name!r} has {format_name_list(group, 10)}"
            for name, group in list(classes.items())[:5]
        )
        raise InputError(
            f"{table.source}: no outcome has the classes {format_name_list(requested)}: "
            f"{found}. Correct --classes."
        )
    values = pd.DataFrame(numbers, dtype=float).reindex(list(cells["sample"].cat.categories))
    return Responses(values, "class", annotations, classes, problems)
