"""How the options of a command or a Python function become input files and parameters.

An option sets the parameter ``ingestion.NAME`` unless a table here lists it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

FILE_ROLES = frozenset(
    "expression response samples platform aliases cdf genes gene_sets blocks shared_with "
    "drug_names schema".split()
)
"""The options that name an input file of a panel: keyword arguments of `read_panel_files`."""

_PARAMETERS = {
    "cache": "cache",
    "outcomes": "ingestion.drugs",
    "target": "decisions.targets",
    "harmonise": "validating.harmonise",
    "save_model": "decisions.save_model",
    **{name: f"assay.{name}" for name in ("max_genes", "threshold", "prevalence", "recalibrate")},
}
_FORECAST_PARAMETERS = _PARAMETERS | {
    name: f"meta_learning.{name}" for name in ("verify", "n_samples", "outcome", "classes", "scale")
}


def split_options(
    command: str, options: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the input files with their ``unit``, and the parameters under dotted names.

    An option that is None is omitted. Options override ``params``, which overrides ``quick``.

    Examples
    --------
    >>> split_options("screen", {"samples": "a.csv", "time": "os", "params": {"seed": 1}})
    ({'samples': 'a.csv'}, {'seed': 1, 'ingestion.time': 'os'})
    """
    from beatnull.config import flatten_settings, get_shipped_settings  # too slow for --help

    given = {name: value for name, value in options.items() if value is not None}
    files = {name: given.pop(name) for name in list(given) if name in {*FILE_ROLES, "unit"}}
    if "cache" in given:  # a relative parameter would be resolved against the workspace
        given["cache"] = Path(given["cache"]).absolute()
    settings = get_shipped_settings("quick") if given.pop("quick", False) else {}
    names = _FORECAST_PARAMETERS if command == "forecast" else _PARAMETERS
    return files, settings | flatten_settings(given.pop("params", {})) | {
        names.get(name, f"ingestion.{name}"): value for name, value in given.items()
    }
