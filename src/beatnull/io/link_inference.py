"""Infer which fields hold the sample ids of each table, and how the tables are linked."""

from dataclasses import replace
from functools import cache

from beatnull.config import Reading
from beatnull.errors import InputError, format_name_list
from beatnull.io.feature_inference import has_sample_ids
from beatnull.io.files import PanelFiles
from beatnull.io.joining import get_annotation_table
from beatnull.io.links import (
    IdList,
    Link,
    find_link,
    get_id_list,
    list_id_candidates,
    make_link_error,
    match_ids,
)
from beatnull.io.long_tables import IdScorer
from beatnull.io.readers import limits
from beatnull.io.readers.matrix import find_id_column, infer_sample_axis
from beatnull.io.readers.table import Table
from beatnull.io.schema import ROW_NUMBER, FeatureSchema, LinkSchema, Schema, TableSchema


def build_id_scorer(files: PanelFiles, schema: Schema, options: Reading) -> IdScorer | None:
    """Return a function that rates ids by their overlap with those of the other tables."""
    if files.response is files.expression or not files.response.has_ids:
        return None

    @cache
    def list_other_ids() -> list[IdList]:
        sources = (files.response, schema.response), (files.samples, schema.samples)
        return [
            ids
            for table, entry in sources
            if table
            for ids in _list_candidates(
                get_annotation_table(table), entry, options, may_repeat=True
            )
            if not ids.is_row_number
        ]

    def score_ids(ids: list[str]) -> float:
        scores = [0.0]
        for other in list_other_ids() if ids else ():
            matches = match_ids(ids, other.distinct, files.aliases, "spelling") or match_ids(
                ids, other.distinct, None, "part"
            )
            # A few shared labels, such as the names of conditions, are no samples.
            scores.append(
                len(matches)
                / len(ids)
                * min(1, len(set(matches.values())) / min(len(other.ids), 20))
            )
        return max(scores)

    return score_ids


def infer_response_link(files: PanelFiles, table: Table, schema: Schema, options: Reading) -> None:
    """Set the sample axis and the ids of the feature ``table``, and link the response to them."""
    features, entry = schema.expression, schema.response
    is_positional = files.response is files.expression or not files.response.has_ids
    if is_positional or (entry.link and entry.id and features.id and features.samples_in):
        choose_sample_ids(table, features, options)
        entry.link = LinkSchema(match="order") if is_positional else entry.link
        return
    candidates = _list_feature_candidates(table, features, options)
    response = get_annotation_table(files.response)
    response_lists = _list_candidates(response, entry, options, may_repeat=True)
    found = find_link(candidates, response_lists, files.aliases)
    ids, link = (found.first, LinkSchema(match=found.match)) if found else (None, None)
    # A sample table that pairs the ids outranks a guess from their parts.
    if files.samples and (found is None or found.overlap < 0.5 or found.match == "part"):
        sample_table = get_annotation_table(files.samples)
        columns = list_id_candidates(sample_table, axis="rows")
        declared = (
            _list_candidates(sample_table, schema.samples, options)
            if schema.samples.id
            else columns
        )
        bridge = find_link(candidates, declared, files.aliases)
        bridged = bridge and _link_through(bridge, columns, response_lists, files)
        min_count = (
            0 if found is None else len(found.partners) * (0.9 if found.match == "part" else 1)
        )
        if bridge and bridged and sum(map(bool, bridged.by_position)) > min_count:
            _record_link(
                schema.samples,
                bridge.second,
                LinkSchema(match=bridge.match),
                bridge.first,
                features,
            )
            found, ids = bridged, bridge.first
            link = LinkSchema(table="samples", field=bridged.first.name, match=bridged.match)
    if found is None or ids is None or link is None:
        if table.has_ids or len(response.lines) != len(table.lines):
            raise _explain_missing_link(table, response)
        choose_sample_ids(table, features, options)
        entry.id, entry.link = (
            list(response.labels)[find_id_column(response)],
            LinkSchema(match="order"),
        )
        table.notes.append(
            f"{table.title} has no sample ids, so its samples take the rows of {response.title} in "
            "order."
        )
        return
    features.samples_in, features.id = ids.axis, features.id or ids.label
    _record_link(entry, found.second, link, ids, features)


def infer_samples_link(
    files: PanelFiles, table: Table, response_ids: dict[str, str], schema: Schema, options: Reading
) -> None:
    """Link the sample table to an id field of the feature ``table``, or to the response's ids."""
    entry, features = schema.samples, schema.expression
    if files.samples is None or (entry.link and entry.id):
        return
    ids = get_id_list(table, features.samples_in, features.id)
    translated = replace(ids, index=-1, ids=[response_ids.get(name, "") for name in ids.ids])
    candidates = list_id_candidates(table, named=options.id, axis=ids.axis) or [ids]
    sample_table = get_annotation_table(files.samples)
    lists = _list_candidates(sample_table, entry, options)
    found = find_link(
        candidates if translated.ids == ids.ids else [*candidates, translated], lists, files.aliases
    )
    if found is None:
        raise _explain_missing_link(table, sample_table)
    link = LinkSchema(
        table="response" if found.first is translated else "expression", match=found.match
    )
    _record_link(entry, found.second, link, found.first, features)


def choose_sample_ids(table: Table, schema: FeatureSchema, options: Reading) -> None:
    """Set the sample axis and the ids of a table that no other table shares ids with."""
    if schema.id and schema.samples_in:
        return
    candidates = _list_feature_candidates(table, schema, options)
    axis = schema.samples_in or infer_sample_axis(table) or "rows"
    index = find_id_column(table) if axis == "rows" else 0
    chosen = min(candidates, key=lambda ids: (ids.axis, ids.index) != (axis, index), default=None)
    is_declared = schema.id or (chosen and chosen.name.casefold() in map(str.casefold, options.id))
    if chosen is None or (not is_declared and axis == "rows" and not has_sample_ids(table)):
        schema.samples_in, schema.id = "rows", ROW_NUMBER
    else:
        schema.samples_in, schema.id = chosen.axis, chosen.label


def check_id_option(files: PanelFiles, options: Reading) -> None:
    """Raise if ``options.id`` names a field that no table has."""
    tables = [table for table in (files.expression, files.response, files.samples) if table]
    names = {
        name.casefold()
        for table in tables
        for name in (
            *table.header,
            *table.header_rows,
            *(() if table.annotations is None else ("sample", *table.annotations)),
        )
    }
    if absent := [name for name in options.id if name.casefold() not in names]:
        raise InputError(
            f"{files.response.source}: no file has the column {format_name_list(absent)}. "
            f"This one has {format_name_list(files.response.header, 10)}. Correct --id."
        )


def _list_feature_candidates(table: Table, schema: FeatureSchema, options: Reading) -> list[IdList]:
    # The first column of a pivoted table names its rows, but another may link it.
    entry = TableSchema(samples_in="rows") if schema.layout == "long" else schema
    return _list_candidates(table, entry, options)


def _list_candidates(
    table: Table, entry: TableSchema, options: Reading, *, may_repeat: bool = False
) -> list[IdList]:
    if entry.id is None:
        return list_id_candidates(
            table, named=options.id, axis=entry.samples_in, may_repeat=may_repeat
        )
    is_row = entry.id not in table.labels and entry.id in table.header_rows
    return [get_id_list(table, entry.samples_in or ("columns" if is_row else "rows"), entry.id)]


def _link_through(
    bridge: Link, columns: list[IdList], response_lists: list[IdList], files: PanelFiles
) -> Link | None:
    """Link the response to a column of the sample table, reordered as the feature table."""
    reordered = []
    for column in columns:
        cells = dict(zip(bridge.second.ids, column.ids, strict=True)) | {"": ""}
        ids = [cells[name] for name in bridge.by_position]
        reordered.append(
            replace(bridge.first, name=column.label, ids=ids, is_row_number=column.is_row_number)
        )
    return find_link([ids for ids in reordered if ids.distinct], response_lists, files.aliases)


def _record_link(
    entry: TableSchema, ids: IdList, link: LinkSchema, target: IdList, features: FeatureSchema
) -> None:
    if link.table == "expression" and features.id not in (None, target.label):
        link.field = target.label
    entry.samples_in, entry.id, entry.link = ids.axis, ids.label, link


def _explain_missing_link(table: Table, other: Table) -> InputError:
    """Raise if the tables link but for the limit on samples, or else return the link error."""
    if (
        max(len(table.lines), len(other.lines), len(table.header), len(other.header))
        > limits.MAX_SAMPLES
    ):
        found = find_link(*(list_id_candidates(source, max_ids=None) for source in (table, other)))  # type: ignore[arg-type]
        for ids in (found.first, found.second) if found else ():
            limits.check_counts(ids.table.source, len(ids.distinct), 0)
    return make_link_error(table, other)
