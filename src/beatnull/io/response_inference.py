"""Infer the role of each column of a response table. Roles that are set already are kept."""

from collections.abc import Sequence

from beatnull.config import NONE, Reading
from beatnull.errors import InputError
from beatnull.io.layout import DISPERSION_NAMES, Layout, find_layout
from beatnull.io.readers.limits import MAX_NARROW_COLUMNS
from beatnull.io.readers.table import Table
from beatnull.io.schema import ColumnSchema, ResponseSchema, Role
from beatnull.io.survival_inference import infer_endpoints, suggest_columns
from beatnull.naming import columns as known
from beatnull.naming.columns import is_named
from beatnull.naming.labels import normalize_label
from beatnull.naming.roles import is_batch_name, is_group_name, is_tissue_name

_MAX_NUMBERED_CLASSES = 10
_MAX_ANNOTATION_COLUMNS = 500


def infer_response_roles(
    table: Table,
    ids: int,
    unit: str,
    drugs: Sequence[str],
    schema: ResponseSchema,
    options: Reading,
) -> None:
    """Complete ``schema`` for a table with samples in rows. ``drugs`` are outcomes by any name."""
    labels = list(table.labels)
    columns = [column for column, name in enumerate(table.header) if name and column != ids]
    roles: dict[Role, Sequence[int | None]] = {}
    if options.value or options.drug_column or options.conditions or options.time or options.event:
        schema.layout = None
        schema.columns = {
            label: column
            for label, column in schema.columns.items()
            if column.role in ("annotation", None)
            or (
                column.role == "ignored"
                and label not in {options.value, options.drug_column, *options.conditions}
            )
        }
        for label in {
            options.value,
            options.drug_column,
            *options.conditions,
        } & schema.columns.keys():
            schema.columns[str(label)].role = None
    if unit == "survival":
        schema.endpoints = infer_endpoints(table, ids, schema.endpoints, options)
        schema.layout = "long" if any(endpoint.rows for endpoint in schema.endpoints) else "wide"
        for endpoint in schema.endpoints:
            for label in filter(
                None,
                (
                    endpoint.time,
                    endpoint.censored_time,
                    endpoint.start,
                    endpoint.event,
                    *endpoint.rows,
                ),
            ):
                schema.columns[labels[table.get_index(label)]] = ColumnSchema(role="outcome")
        roles["annotation"] = columns
    elif schema.layout is None or not schema.list_columns("outcome", "value"):
        layout = _infer_layout(table, ids, unit, drugs, schema, options)
        schema.layout = "wide" if layout.drug is None else "long"
        roles = {
            "outcome" if layout.drug is None else "value": layout.values,
            "drug": [layout.drug],
            "drug_id": [layout.drug_id],
            "condition": layout.conditions,
            "replicate": layout.replicates,
            "unit": [layout.unit],
            "annotation": layout.annotations,
        }
    # In a very wide table, the other numbers are genes unless an option names them.
    declared = set(map(str.casefold, (*options.adjust, *options.numeric, *options.categorical)))
    if len(candidates := roles.get("annotation", ())) >= _MAX_ANNOTATION_COLUMNS + len(
        roles.get("outcome", ())
    ):
        roles["annotation"] = [
            column
            for column in columns
            if column in candidates
            and (column in table.strings or labels[column].casefold() in declared)
        ]
    roles["ignored"] = columns
    for role, indices in roles.items():
        for index in indices:
            if index is not None:
                schema.assign_default_role(labels[index], role)
    for label in (
        schema.columns.keys() & drugs if schema.layout == "wide" and unit != "survival" else ()
    ):
        schema.columns[label].role = "outcome"


def _infer_layout(
    table: Table,
    ids: int,
    unit: str,
    drugs: Sequence[str],
    schema: ResponseSchema,
    options: Reading,
) -> Layout:
    drug = next(iter(schema.list_columns("drug")), NONE if schema.layout == "wide" else None)
    options = options.model_copy(
        update={
            "value": options.value or next(iter(schema.list_columns("value")), None),
            "drug_column": options.drug_column or drug,
            "conditions": options.conditions or schema.list_columns("condition"),
        }
    )
    excluded = {table.labels.get(label) for label in schema.list_columns("ignored", "replicate")}
    named = [column for column, name in enumerate(table.header) if name in drugs and column != ids]
    layout = find_layout(table, ids, unit, options, excluded=excluded, outcomes=named)
    if layout.drug is None:
        layout.values = _select_outcome_columns(table, layout.values, unit, drugs, options)
    _check_not_survival(table, layout, unit, drugs)
    return layout


def _check_not_survival(table: Table, layout: Layout, unit: str, drugs: Sequence[str]) -> None:
    times, events = suggest_columns(table.header)
    outcomes = set(drugs) or {table.header[column] for column in layout.values}
    if layout.drug is not None or not (times and events and outcomes & {*times, *events}):
        return
    message = (
        f"{table.source}: {times[0]!r} and {events[0]!r} look like one survival outcome, which "
        f"--unit {unit} would take apart. Use --unit survival --time {times[0]} --event {events[0]}"
    )
    if drugs or unit == "class":
        table.notes.append(f"{message} to allow for the censored times.")
    else:
        raise InputError(f"{message}, or name other outcomes with --drugs.")


def _select_outcome_columns(
    table: Table, candidates: list[int], unit: str, drugs: Sequence[str], options: Reading
) -> list[int]:
    """Return the ``candidates`` of a wide table that are outcomes and not sample annotations."""
    given = {name.casefold() for name in (*options.group, *options.adjust, options.tissue or "")}
    named = [column for column, name in enumerate(table.header) if name in drugs]
    if unit == "class":
        coded = [column for column in candidates if _is_class_candidate(table, column)]
        is_expression = len(candidates) > MAX_NARROW_COLUMNS and len(coded) < len(candidates) / 2
        usable = [column for column in coded if column in table.strings or not is_expression]
    else:
        not_responses = f"{known.SAMPLE_ANNOTATIONS}|{known.SUMMARIES}|{DISPERSION_NAMES}"
        usable = [index for index in candidates if not is_named(table.header[index], not_responses)]
    usable = [column for column in usable if table.header[column].casefold() not in given]
    plain = [column for column in usable if not _is_design_column(table, column)]
    fallback = [column for column in candidates if len(candidates) == 1 or column in table.strings]
    chosen = sorted({*named, *(plain or ([] if named else usable or fallback))})
    if not chosen:
        kind = "classes" if unit == "class" else "numbers; for classes, use --unit class"
        raise InputError(
            f"{table.source}: no column holds {kind}. Check that this is the right file."
        )
    return chosen


def _is_class_candidate(table: Table, column: int) -> bool:
    if table.has_fractions(column):
        return False
    n_classes = len({normalize_label(label) for label in set(table.get_labels(column)) if label})
    max_class_count = max(3, len(table.lines) / 5)
    return (
        2
        <= n_classes
        <= (
            max_class_count
            if column in table.strings
            else min(max_class_count, _MAX_NUMBERED_CLASSES)
        )
    )


def _is_design_column(table: Table, column: int) -> bool:
    name = table.header[column]
    if table.has_fractions(column):
        return False
    is_arm = is_named(name, "group") and len(set(table.text(column))) <= 4
    is_group = is_group_name(name) and not is_arm
    return is_group or known.is_id_name(name) or is_batch_name(name) or is_tissue_name(name)
