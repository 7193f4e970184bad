"""Render the report's Jinja templates, with autoescaping of all user text."""

import zlib
from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from beatnull.evaluation.metrics import METRIC_NAMES
from beatnull.execution.provenance import get_versions
from beatnull.reporting import formatting, wording


def render_template(name: str, **context: Any) -> str:
    """Render the template ``name``.html. DataFrames in ``context`` become lists of records."""
    context |= {
        key: value.to_dict("records")
        for key, value in context.items()
        if isinstance(value, pd.DataFrame)
    }
    return (
        _create_environment().get_template(f"{name}.html").render(context, versions=get_versions())
    )


def _group_rows(rows: Iterable[formatting.Row], *names: str) -> list[tuple[Any, list[Any]]]:
    key = itemgetter(*names)
    return [(values, list(group)) for values, group in groupby(sorted(rows, key=key), key)]


def _format_range(counts: Iterable[float]) -> str:
    known = sorted(filter(pd.notna, counts)) or [0]
    return " to ".join(dict.fromkeys(formatting.format_number(known[end], 0) for end in (0, -1)))


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("beatnull.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": formatting.format_number,
        "p": formatting.format_p_value,
        "percent": lambda share: "–" if pd.isna(share) else f"{share:.0%}",
        "count": lambda value: formatting.format_number(value, 0),
        "metric": lambda name: METRIC_NAMES.get(name, ""),
        "action": wording.ACTION_WORDS.get,
        "model": lambda name: wording.MODEL_WORDS.get(name, name),
        "base64": lambda data: b64encode(data).decode(),
        "deflate": lambda data: zlib.compress(data, 3),
        "range": _format_range,
        "group_by": _group_rows,
        "series": lambda names: " and ".join(", ".join(names).rsplit(", ", 1)),
    }
    environment.tests["known"] = pd.notna
    environment.globals["describe_blocks"] = wording.describe_blocks
    return environment
