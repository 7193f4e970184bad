"""Convert what earlier releases stored to the current formats."""

import hashlib
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from beatnull.config import SHIPPED, flatten_settings, merge_settings
from beatnull.errors import InputError
from beatnull.execution.files import write_text

if TYPE_CHECKING:  # `beatnull init` imports this module, and needs no pandas
    import pandas as pd

    from beatnull.data.dataset import Dataset

FORMAT_VERSION = 2
VERSION_FILE = "format_version"
_REMOVED_DATASETS = ("cache", "tasks", "workers")
_MAX_NUMBERED_LEVELS = 5
_RENAMED_DATASETS = {"training_table": "known_table"}


def migrate_workspace(conf: Path) -> None:
    """Reduce a workspace of format 1, which copied the shipped files, to the user's changes.

    The original files are copied to ``conf/format_1``.
    """
    if (conf / VERSION_FILE).exists():
        if (conf / VERSION_FILE).read_text("utf-8").strip() != str(FORMAT_VERSION):
            raise InputError(f"{conf.parent}: a newer beatnull wrote this workspace. Upgrade.")
        return
    shipped = set((SHIPPED / "conf" / "format_1.txt").read_text("utf-8").split())
    for path in sorted(conf.glob("*/*.yml")):
        if path.name.startswith(("catalog", "parameters", "globals")):
            _remove_shipped_entries(path, shipped)
    write_text(conf / VERSION_FILE, f"{FORMAT_VERSION}\n")


def migrate_panel(
    stem: Path, entry: dict[str, Any], version: int, read_matrix: Callable[[Path], pd.DataFrame]
) -> Dataset:
    """Return the dataset of a panel of format 1 or 2, whose file names start with ``stem``.

    Format 1 has transposed Parquet files and no sample metadata. Format 2 has survival as a time
    that is negative if censored, and sample metadata as text. Neither has the declared unit.
    """
    import numpy as np
    import pandas as pd

    from beatnull.data.dataset import EXPRESSION, Dataset, FeatureBlock
    from beatnull.data.outcomes import OUTCOME_TYPES

    if version == 1:
        expression, responses, structure = (
            pd.read_parquet(f"{stem}_{name}.parquet").T
            for name in ("expression", "responses", "samples")
        )
        background, metadata = pd.DataFrame(), pd.DataFrame(index=expression.index)
    else:
        expression, responses, background = (
            read_matrix(Path(f"{stem}_{name}.npy"))
            for name in ("expression", "responses", "background")
        )
        structure, metadata = (
            pd.read_parquet(f"{stem}_{name}.parquet") for name in ("samples", "facts")
        )
    unit, outcomes = entry["unit"], {}
    for name in responses:
        values = responses[name].to_numpy(float, copy=True)
        if unit == "survival":
            values = np.column_stack([np.abs(values), np.heaviside(values, 0)])
        outcomes[name] = OUTCOME_TYPES[unit](
            values,
            name=name,
            display_name=entry.get("names", {}).get(name, name),
            unit=unit,
            source_unit=unit,
            source_columns=entry.get("survival_columns", {}).get(name, []),
            classes=entry["classes"].get(name, []),
            problem=entry.get("problems", {}).get(name, ""),
        )
    block = FeatureBlock(
        expression,
        entry["transform"],
        probes=entry.get("probes", {}),
        requested_features=entry.get("named_genes", []),
        background=background,
    )
    return Dataset(
        name=entry["name"],
        blocks={EXPRESSION: block},
        outcomes=outcomes,
        samples=metadata.reindex(expression.index).apply(_infer_column_type),
        structure=structure,
        covariates=entry.get("covariates", []),
        notes=entry["notes"],
    )


def _infer_column_type(cells: pd.Series) -> pd.Series:
    """Return a text column as float if release 0.3.0 took its values for quantities."""
    import pandas as pd

    text = cells.astype("str").str.lstrip("<>=≤≥ ").str.replace(",", ".")
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    is_numeric = numbers.count() > 0.8 * cells.count() and numbers.nunique() > _MAX_NUMBERED_LEVELS
    return numbers if is_numeric else cells


def _hash_entry(env: str, name: str, value: Any) -> str:
    """Return the hash by which ``format_1.txt`` lists a shipped dataset or parameter."""
    text = json.dumps([env, name, value], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _remove_shipped_entries(path: Path, shipped: set[str]) -> None:
    try:
        entries = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError:
        return  # the configuration loader reports the error
    is_catalog, env = path.name.startswith("catalog"), path.parent.name
    entries = entries if is_catalog else flatten_settings(entries)
    changes = {
        _RENAMED_DATASETS.get(name, name): value
        for name, value in entries.items()
        if _hash_entry(env, name, value) not in shipped
        and not (is_catalog and name in _REMOVED_DATASETS)
    }
    if changes.keys() != entries.keys():
        (backup := path.parents[1] / "format_1" / env).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, backup)
        if changes:
            write_text(
                path,
                yaml.safe_dump(changes if is_catalog else merge_settings(changes), sort_keys=False),
            )
        else:
            path.unlink()
