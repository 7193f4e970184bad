"""Read survival outcomes as the endpoints of the schema say."""

import numpy as np
import pandas as pd

from beatnull.errors import InputError, format_name_list
from beatnull.io.classes import find_conflicting_ids
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.readers.matrix import describe_parse_error
from beatnull.io.readers.table import Table
from beatnull.io.schema import Endpoint
from beatnull.naming.labels import normalize_label

SERIAL_DATES = "serial"
"""The `Endpoint.date_format` of dates that are day numbers, as in spreadsheets."""
_MAX_TIME = 1e7


def read_endpoint(table: Table, ids: int, endpoint: Endpoint, log: IngestionLog) -> pd.DataFrame:
    """Return the ``time`` and ``event`` of each sample that has both."""
    rows = read_endpoint_rows(table, ids, endpoint)
    for label, role in (
        (endpoint.time, "the time"),
        (endpoint.censored_time, "the time of censored samples"),
        (endpoint.start, "the date from which days are counted"),
        (endpoint.event, "the event"),
        *((label, "the endpoint of each row") for label in endpoint.rows),
    ):
        log.assign_role(table.title, [label or ""], role)
    cells = read_status(table, table.get_index(endpoint.event))
    known = {
        normalize_label(cell)
        for cell in (*(endpoint.event_values or ()), *(endpoint.censored_values or ()))
    }
    unknown = [cell for cell in cells.dropna().unique() if normalize_label(cell) not in known]
    log.note(
        f"In {endpoint.event!r}, {format_name_list(endpoint.event_values or (), 10) or 'nothing'} "
        f"is the event, and {format_name_list(endpoint.censored_values or (), 10) or 'nothing'} is "
        "censored" + (f"; {format_name_list(unknown, 10)} is unknown." if unknown else ".")
    )
    for status, kind in (0, "censored samples"), (1, "events"):
        times = rows["time"][rows["event"] == status]
        if len(times) >= 3 and times.isna().mean() > 0.9:
            raise InputError(
                f"{table.source}: {times.isna().sum():,} of the {len(times):,} {kind} have no "
                f"{endpoint.time!r}, and would be dropped. Name the times of events and of "
                f"censoring with --time A+B. The columns are {format_name_list(table.header, 30)}."
            )
        log.record_exclusion(
            f"as {kind} of {endpoint.name!r} without a time",
            times.index.difference(times.dropna().index),
        )
    rows = rows.dropna()
    if endpoint.repeats == "follow_up":
        log.note(
            f"For {endpoint.name!r}, a sample's rows end at its first event or its last follow-up."
        )
        rows = rows.iloc[
            np.lexsort((np.where(rows["event"], rows["time"], -rows["time"]), -rows["event"]))
        ]
    elif conflicts := find_conflicting_ids(rows["time"]) or find_conflicting_ids(rows["event"]):
        raise InputError(
            f"{table.source}, column {endpoint.time!r}: {format_name_list(conflicts)} appears with "
            "different outcomes. Keep one row for each sample."
        )
    return rows[~rows.index.duplicated()]


def read_endpoint_rows(table: Table, ids: int, endpoint: Endpoint) -> pd.DataFrame:
    """Return the ``time`` and ``event`` of each row of ``endpoint`` by id, with NaN if unknown."""
    events = read_events(table, endpoint)
    time_column = table.get_index(endpoint.time)
    censored_column = table.get_index(endpoint.censored_time or endpoint.time)
    event_times, censored_times = (
        read_times(table, column, endpoint.date_format) for column in (time_column, censored_column)
    )
    times = np.where(events == 0, censored_times, event_times)
    if endpoint.start:
        times = times - read_times(table, table.get_index(endpoint.start), endpoint.date_format)
    for row in np.flatnonzero((times < 0) | (times > _MAX_TIME)).tolist():
        problem = (
            f"a time cannot be {times[row]:,.10g}. It must be a duration; correct or empty it."
        )
        raise table.make_cell_error(
            row, censored_column if events[row] == 0 else time_column, problem
        )
    samples = pd.Index(table.text(ids))
    is_used = samples != ""
    for label, level in endpoint.rows.items():
        is_used &= np.array(table.text(table.get_index(label))) == level
    return pd.DataFrame({"time": times, "event": events}, samples)[is_used]


def read_status(table: Table, column: int) -> pd.Series:
    """Return the cells of an event column, with NaN for missing ones."""
    cells = pd.Series(table.text(column), dtype="str").replace("", None)
    numbers = pd.Series(table.numbers[:, column]).map("{:g}".format, "ignore")
    is_string = cells.index.isin(table.strings.get(column, {})) | (
        column == 0 and numbers.isna().all()
    )
    return cells.where(is_string, numbers).astype("str")


def read_events(table: Table, endpoint: Endpoint) -> np.ndarray:
    """Return 1 for an event, 0 for a censored time and NaN for any other status."""
    codes = dict.fromkeys(map(normalize_label, endpoint.censored_values or ()), 0.0)
    codes |= dict.fromkeys(map(normalize_label, endpoint.event_values or ()), 1.0)
    cells = read_status(table, table.get_index(endpoint.event))
    return cells.map(normalize_label, "ignore").map(codes).to_numpy(float)


def read_times(table: Table, column: int, date_format: str | None) -> np.ndarray:
    """Return durations, or the day numbers of dates in ``date_format``."""
    if date_format not in (None, SERIAL_DATES):
        days = parse_dates(table.text(column), str(date_format))
        for row in np.flatnonzero(np.isnan(days) & (np.array(table.text(column)) != "")).tolist():
            raise table.make_cell_error(
                row,
                column,
                f"{table.text(column)[row]!r} is no date like the others. Correct or empty it.",
            )
        return days
    for row, cell in table.strings.get(column, {}).items():
        raise table.make_cell_error(row, column, describe_parse_error(cell, table.decimal_mark))
    return table.numbers[:, column]


def parse_dates(cells: list[str], date_format: str) -> np.ndarray:
    """Return day numbers, with NaN for cells that are not in ``date_format``."""
    texts = pd.Series(cells, dtype="str").str.replace(r"[ T]\d\d?:\d\d.*", "", regex=True)
    dates = pd.to_datetime(texts, format=date_format, errors="coerce")
    days = (dates - pd.Timestamp(0)).dt.days.astype(float)
    return days.where(dates.dt.year.between(1900, 2100)).to_numpy(float)
