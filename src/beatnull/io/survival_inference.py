"""Infer the endpoints of a clinical table: their time columns, event codes and rows."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from beatnull.config import Reading
from beatnull.errors import InputError, format_name_list
from beatnull.io.readers.table import Table
from beatnull.io.schema import Endpoint
from beatnull.io.survival import (
    SERIAL_DATES,
    parse_dates,
    read_endpoint_rows,
    read_events,
    read_status,
)
from beatnull.naming.columns import is_named
from beatnull.naming.labels import normalize_label

_ENDPOINTS = "os|dfs|pfs|rfs|dss|css|dfi|pfi|efs|dmfs|drfs|ttp|ttf"
_TIMES = (
    rf"([\w ]+ )?time( [\w ]+)?|futime|aval"
    rf"|({_ENDPOINTS}|[\w ]*survival|follow ?up) (days|months|years)"
    r"|([\w ]+ )?(days|months|years) to (death|event)"
)
_EVENTS = (
    r"([\w ]+ )?event|status|fustat|([\w ]+ )?vital status|death|dead|died|cnsr"
    rf"|({_ENDPOINTS}|[\w ]*survival) status|{_ENDPOINTS}"
)
_FOLLOW_UP_TIMES = r"[\w ]*(follow ?up|last (contact|seen|known|visit|alive)|censor|\bfu\b)[\w ]*"
_EVENT_TIMES = r"[\w ]*(death|died|\bdod\b|event|surv)[\w ]*"
NAMES_OF_NO_EVENT = r"([\w ]+ )?(cens\w*|alive|living|free)( [\w ]+)?"
_CAUSE_SPECIFIC = r"[\w ]*\b(dss|css|bcss|specific)\b[\w ]*"
_OVERALL = r"[\w ]*\b(os|overall|vital)\b[\w ]*"
EVENT_VALUES = re.compile(
    r"1( ?:.*)?|true|yes|y|dead\b.*|deceased.*|died.*|death|event|expired"
    r"|relapsed?|recurred.*|recurrence|progress(ed|ion)"
)
_CENSORED_VALUES = re.compile(
    r"0( ?:.*)?|false|no|n|alive\b.*|living.*|censor(ed)?|lost\b.*|\w+[ -]?free"
    r"|no (event|relapse|recurrence|progression|metastas[ie]s|death|evidence .*)"
)
_UNKNOWN_VALUES = re.compile(
    r"\[.*\]|.*\bunk(nown)?|no (data|info\w*|record|status|answer)|not (known|avail\w*|\w+ed)"
    r"|unspecified|pending|missing.*|none|-?9+"
)
_OTHER_CAUSE = re.compile(r"(?!\d).*\b(other|unrelated|non[ -]?cancer)\b.*")
_DATE_FORMATS = (
    "%Y-%m-%d|%Y/%m/%d|%Y%m%d|%d.%m.%Y|%d/%m/%Y|%m/%d/%Y|%d-%m-%Y|%m-%d-%Y|%d-%b-%Y|%d%b%Y|%d.%m.%y"
    "|%d/%m/%y|%m/%d/%y|%d-%b-%y|%d %b %Y|%d %B %Y|%b %d, %Y|%B %d, %Y"
).split("|")


def suggest_columns(header: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the columns whose names denote times, and those whose names denote events."""
    times = [name for name in header if is_named(name, _TIMES)]
    return times, [name for name in header if is_named(name, _EVENTS) and name not in times]


def list_survival_columns(header: Sequence[str], options: Reading) -> list[str]:
    """Return the names that may belong to a survival outcome, and so are no features."""
    named = [
        part
        for option in (*options.time, *options.event)
        for part in (option, *re.split(r"=|\+|\.\.", option))
    ]
    suggested = [
        name
        for name in header
        if is_named(name, f"{_TIMES}|{_EVENTS}|{_FOLLOW_UP_TIMES}") and not name.isupper()
    ]
    return [*named, *suggested, *([] if options.time else chain(*suggest_columns(header)))]


def infer_endpoints(
    table: Table, ids: int, declared: list[Endpoint] | None, options: Reading
) -> list[Endpoint]:
    """Return complete endpoints: from the options, or else ``declared``, or else inferred."""
    if options.time or options.event or not declared:
        declared = [_parse_options(table, *pair) for pair in _pair_columns(table, ids, options)]
    endpoints = []
    for endpoint in declared:
        is_complete = endpoint.repeats is not None
        _infer_event_values(table, endpoint)
        name = endpoint.name or (
            "survival" if endpoint.time.casefold() == "time" else endpoint.time
        )
        if not is_complete:
            _infer_dates(table, endpoint)
            _infer_second_time(table, endpoint)
            _infer_start(table, endpoint)
        endpoint.name = endpoint.name or (
            "survival" if endpoint.censored_time and len(declared) == 1 else name
        )
        endpoints += [endpoint] if is_complete else _infer_rows(table, ids, endpoint)
    return endpoints


def _pair_columns(table: Table, ids: int, options: Reading) -> list[tuple[str, str]]:
    times, events = suggest_columns(
        [name for column, name in enumerate(table.header) if column != ids]
    )
    times, events = options.time or times, options.event or events
    if not options.time and len(events) == 1:
        times = times or _list_dates(table)[-1:]
        # Of the two columns of one outcome, either leads to the other.
        is_split = len(times) == 2 and any(is_named(name, _FOLLOW_UP_TIMES) for name in times)
        times = (
            times[:1] if is_split and any(is_named(name, _EVENT_TIMES) for name in times) else times
        )
    if len(times) != len(events) or not (len(times) == 1 or (options.time and options.event)):
        raise InputError(
            f"{table.source}: name the columns of a survival outcome with --time and --event. "
            f"It has {format_name_list(table.header, 30)}."
        )
    return list(zip(times, events, strict=True))


def _parse_options(table: Table, time: str, event: str) -> Endpoint:
    """Parse ``[START..]TIME[+CENSORED_TIME]`` and ``EVENT[=VALUE[+VALUE]]``."""
    names, labels = set(map(str.casefold, table.header)), list(table.labels)
    start, _, time = ("", "", time) if time.casefold() in names else time.rpartition("..")
    time, _, censored_time = (time, "", "") if time.casefold() in names else time.partition("+")
    event, _, values = (
        (event, "", "") if event.casefold() in names or "=" not in event else event.rpartition("=")
    )
    time_label, censored_label, start_label = (
        labels[table.require_column(name, "--time")] if name else None
        for name in (time, censored_time, start)
    )
    return Endpoint(
        time=time_label or "",
        censored_time=censored_label,
        start=start_label,
        event=labels[table.require_column(event, "--event")],
        event_values=values.split("+") if values else None,
    )


def _infer_event_values(table: Table, endpoint: Endpoint) -> None:
    if endpoint.event_values is not None and endpoint.censored_values is not None:
        return
    cells = sorted(read_status(table, table.get_index(endpoint.event)).dropna().unique())
    keys = {
        cell: key for cell in cells if not _UNKNOWN_VALUES.fullmatch(key := normalize_label(cell))
    }
    if endpoint.event_values is not None:
        declared = set(map(normalize_label, endpoint.event_values))
        is_clear = declared <= set(map(normalize_label, cells))
        events = [cell for cell in cells if normalize_label(cell) in declared]
    elif is_named(endpoint.event, "cnsr") and all(map(str.isdigit, keys.values())):
        # CDISC defines CNSR as 0 for the event, and a positive number for a reason of censoring.
        events, is_clear = [cell for cell, key in keys.items() if key == "0"], True
    else:
        events = [cell for cell, key in keys.items() if EVENT_VALUES.fullmatch(key)]
        is_coded = all(
            cell in events or _CENSORED_VALUES.fullmatch(key) for cell, key in keys.items()
        )
        is_bare = any(keys[cell] in ("1", "true", "yes", "y") for cell in events)
        is_clear = is_coded and not (is_bare and is_named(endpoint.event, NAMES_OF_NO_EVENT))
        names = f"{endpoint.time} {endpoint.event}".replace("_", " ")
        if other_causes := [cell for cell in events if _OTHER_CAUSE.fullmatch(keys[cell])]:
            if is_named(names, _CAUSE_SPECIFIC):
                events = [cell for cell in events if cell not in other_causes]
            is_clear &= is_named(names, f"{_CAUSE_SPECIFIC}|{_OVERALL}")
    if not is_clear:
        raise InputError(
            f"{table.source}, column {endpoint.event!r}: it is not clear which of "
            f"{format_name_list(dict.fromkeys(keys.values()), 8)} means that the event happened. "
            f"Say so with --event {endpoint.event}=VALUE."
        )
    endpoint.event_values = events
    endpoint.censored_values = endpoint.censored_values or [
        cell for cell in keys if cell not in events
    ]


def _list_date_formats(table: Table, column: int) -> list[str]:
    """Return the formats in which nearly all cells of a column are dates."""
    cells, numbers = list(filter(None, table.text(column))), table.numbers[:, column]
    if not cells or not re.search(
        r"\d[-/.]\w+[-/.]\d|^\d{8}$|^\d\d?[A-Za-z]{3}\d|^\d{5}$|\w \w+,? \d{4}$", cells[0]
    ):
        return []
    # No follow-up lasts 60 years, so such numbers of days are a spreadsheet's dates.
    if np.isfinite(numbers).any() and 22_000 < np.nanmin(numbers) <= np.nanmax(numbers) < 73_000:
        is_date = (
            is_named(table.header[column], r"[\w ]*(date|\bdt\b)[\w ]*")
            or np.nanmin(numbers) > 33_000
        )
        return [SERIAL_DATES] if is_date else []
    fractions = {name: np.isfinite(parse_dates(cells, name)).mean() for name in _DATE_FORMATS}
    return [
        name for name, fraction in fractions.items() if fraction == max(fractions.values()) > 0.9
    ]


def _get_days(table: Table, label: str, date_format: str | None) -> np.ndarray:
    column = table.labels[label]
    return (
        table.numbers[:, column]
        if date_format in (None, SERIAL_DATES)
        else parse_dates(table.text(column), str(date_format))
    )


def _list_dates(table: Table, date_format: str | None = None) -> list[str]:
    """Return the date columns other than births, with any that is named after follow-up last."""
    dates = [
        label
        for label, column in table.labels.items()
        if (formats := _list_date_formats(table, column))
        and date_format in (None, *formats)
        and not is_named(label, r"[\w ]*(birth|\bdob\b|brth)[\w ]*")
    ]
    if date_format is None and not any(is_named(label, _FOLLOW_UP_TIMES) for label in dates):
        return []
    return sorted(dates, key=lambda label: is_named(label, _FOLLOW_UP_TIMES))


def _infer_dates(table: Table, endpoint: Endpoint) -> None:
    formats = _list_date_formats(table, table.get_index(endpoint.time))
    if endpoint.date_format or not formats:
        return
    for column in table.labels.values() if len(formats) > 1 else ():
        formats = [name for name in formats if name in _list_date_formats(table, column)] or formats
    if len(formats) > 1:
        raise InputError(
            f"{table.source}, column {endpoint.time!r}: these dates may start with the day or with "
            "the month. Write them as YYYY-MM-DD, or give date_format in --schema."
        )
    endpoint.date_format = formats[0]


def _infer_second_time(table: Table, endpoint: Endpoint) -> None:
    """Find the other column if the times of events and of censoring are in separate ones."""
    events, date_format = read_events(table, endpoint), endpoint.date_format
    has_event, is_censored = events == 1, events == 0
    if endpoint.censored_time or not (has_event.any() and is_censored.any()):
        return
    times = _get_days(table, list(table.labels)[table.get_index(endpoint.time)], date_format)
    labels = (
        _list_dates(table, date_format)
        if date_format
        else [label for label, column in table.labels.items() if not table.is_text_column(column)]
    )
    others = {
        label: _get_days(table, label, date_format)
        for label in labels
        if label not in (endpoint.time, endpoint.start)
    }
    if np.isfinite(times[is_censored]).mean() <= 0.1:
        found = [
            label
            for label, values in others.items()
            if is_named(label, _FOLLOW_UP_TIMES) and np.isfinite(values[is_censored]).mean() > 0.5
        ]
        endpoint.censored_time = found[0] if len(found) == 1 else None
    elif is_named(endpoint.time, _FOLLOW_UP_TIMES):
        found = [
            label
            for label, values in others.items()
            if is_named(label, _EVENT_TIMES)
            and np.isfinite(values[is_censored]).mean()
            <= 0.1
            < np.isfinite(values[has_event]).mean()
            and np.mean(values[has_event] < times[has_event]) < 0.1
        ]
        is_death = any(
            re.search("(?i)dead|deceased|died|death|vital", text)
            for text in (endpoint.event, *(endpoint.event_values or ()))
        )
        if len(found) == 1 and (is_death or np.isnan(times[has_event]).any()):
            endpoint.time, endpoint.censored_time = found[0], endpoint.time


def _infer_start(table: Table, endpoint: Endpoint) -> None:
    if endpoint.date_format is None or endpoint.start:
        return
    ends = np.fmin(
        *(
            _get_days(table, label or endpoint.time, endpoint.date_format)
            for label in (endpoint.time, endpoint.censored_time)
        )
    )
    starts = [
        label
        for label in _list_dates(table, endpoint.date_format)
        if label not in (endpoint.time, endpoint.censored_time)
        and np.sum(_get_days(table, label, endpoint.date_format) <= ends)
        > 0.8 * np.isfinite(ends).sum()
    ]
    if len(starts) != 1:
        candidates = f", one of {format_name_list(starts)}," if starts else ""
        raise InputError(
            f"{table.source}, column {endpoint.time!r}: it holds dates, and a duration is needed. "
            f"Name the start date{candidates} with --time START..{endpoint.time}, or give a column "
            "of durations."
        )
    endpoint.start = starts[0]


def _infer_rows(table: Table, ids: int, endpoint: Endpoint) -> list[Endpoint]:
    """Resolve several rows per sample into endpoints, or into the visits of one follow-up."""
    endpoint.repeats = "equal"
    rows = read_endpoint_rows(table, ids, endpoint).dropna()
    differs = rows.groupby(level=0).nunique().max(axis="columns") > 1
    if endpoint.rows or differs.mean() <= 0.2 or not differs.any():  # a few are errors
        return [endpoint]
    samples, separators = pd.Series(table.text(ids)), []
    for label, column in table.labels.items():
        cells = pd.Series(table.text(column))
        is_separating = (
            not pd.DataFrame({"id": samples, "level": cells})[samples != ""].duplicated().any()
        )
        if (
            is_separating
            and label != endpoint.event
            and 1 < cells.nunique() <= min(20, len(cells) / 5)
        ):
            is_hinted = is_named(label, r"[\w ]*(param|end ?point|outcome|etype)[\w ]*") or any(
                is_named(cell, _ENDPOINTS) for cell in cells.unique()
            )
            separators.append((not is_hinted, cells.str.len().max(), label))
    event_times = rows["time"].where(rows["event"] == 1).groupby(level=0)
    is_trajectory = (event_times.transform("min").fillna(np.inf) >= rows["time"]).all()
    if is_trajectory and all(is_unnamed for is_unnamed, *_ in separators):
        return [endpoint.model_copy(update={"repeats": "follow_up"})]
    if not separators:
        return [endpoint]
    label = min(separators)[2]
    levels = filter(None, dict.fromkeys(table.text(table.labels[label])))
    return [
        endpoint.model_copy(
            update={
                "name": f"{label} {level}" if level.isdigit() else level,
                "rows": {label: level},
            }
        )
        for level in levels
    ]
