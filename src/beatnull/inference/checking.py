"""How a dataset's files would be read, and which outcomes could be tested."""

from os import PathLike
from pathlib import Path

from beatnull.config import Parameters
from beatnull.data.labeling import label_outcomes, summarize_labelings
from beatnull.inference.list_bias import load_guarded_datasets
from beatnull.io.files import PanelFiles
from beatnull.io.schema_output import format_schema_table, write_schema


def describe_reading(
    files: PanelFiles, parameters: Parameters, schema_path: str | PathLike[str] | None = None
) -> list[str]:
    """Return the ingestion log and the schema of ``files``, which is saved to ``schema_path``."""
    (dataset,) = load_guarded_datasets(
        {"panel": files}, parameters.ingestion, parameters.seed
    ).values()
    if schema_path is not None:
        write_schema(dataset.schema, Path(schema_path))
    notes = summarize_labelings(label_outcomes({"panel": dataset})[1])["note"].droplevel("panel")
    is_logged = [bool(outcome.problem) for outcome in dataset.outcomes.values()]
    new = notes[(notes != "").mask(is_logged, False)]
    return [
        *dataset.notes,
        *format_schema_table(dataset.schema, dataset.covariates),
        *(f"{', '.join(rows.index)}: {note}" for note, rows in new.groupby(new, sort=False)),
        f"{(~notes.str.startswith('Skipped')).sum():,} of {len(notes):,} outcomes can be tested.",
    ]
