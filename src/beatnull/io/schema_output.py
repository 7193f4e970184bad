"""Write a schema as YAML, or as a table for the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from beatnull.errors import InputError
from beatnull.execution.files import write_text

_MAX_ROWS_PER_ROLE = 30
_MAX_CELL_WIDTH = 48


def format_schema(entries: Mapping[str, Any]) -> str:
    """Return the result of `Schema.to_dict` as YAML."""
    return yaml.safe_dump(
        dict(entries), sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )


def write_schema(entries: Mapping[str, Any], path: Path) -> None:
    """Write a schema. It replaces another schema, but never a file of another kind."""
    if path.exists():
        with path.open("rb") as file:
            if not file.read(100).startswith(b"format_version:") and path.stat().st_size:
                raise InputError(
                    f"{path}: the schema would replace this file. Choose another name for "
                    "--write-schema."
                )
    write_text(path, format_schema(entries))


def format_schema_table(entries: Mapping[str, Any], covariates: Sequence[str]) -> list[str]:
    """Return aligned lines with each table's layout, and each column's role, type and values."""
    rows = [["table", "column", "role", "type", "values", "gaps"]]
    for name in ("expression", "response", "samples"):
        if not (table := entries[name]).get("id"):
            continue
        layout = f"{table.get('layout', 'wide')}, samples in {table.get('samples_in', 'rows')}"
        rows.append([name, table["id"], "id", "", layout, ""])
        rows += [[name, field, "gene name", "", "", ""] for field in table.get("names", ())]
        if "scale" in table:
            rows.append([name, table.get("value") or "all others", "value", table["scale"], "", ""])
        by_role: dict[str, list[list[str]]] = {}
        for label, column in table["columns"].items():
            role = "covariate" if label in covariates else column["role"]
            values = " to ".join(f"{number:g}" for number in column.get("range", ()))
            values = f"{values} {column.get('unit', '')}".strip() or ", ".join(
                column.get("levels", ())
            )
            by_role.setdefault(role, []).append(
                [name, label, role, column.get("type", ""), values, str(column.get("gaps", ""))]
            )
        for role, members in by_role.items():
            is_listed = len(members) <= (_MAX_ROWS_PER_ROLE if members[0][3] else 3)
            rows += (
                members if is_listed else [[name, f"{len(members):,} columns", role, "", "", ""]]
            )
    rows = [
        [
            cell if len(cell) <= _MAX_CELL_WIDTH else f"{cell[: _MAX_CELL_WIDTH - 3]}..."
            for cell in row
        ]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
