"""Publish a study's verdicts while its slower analyses still run."""

from pathlib import Path

import pandas as pd

from beatnull.data.dataset import Datasets
from beatnull.errors import strip_control_characters
from beatnull.execution.progress import console
from beatnull.execution.publishing import publish_provisional_files
from beatnull.io.readers.writing import format_csv
from beatnull.reporting.page import render_template
from beatnull.reporting.sections import SECTIONS

PROGRESS_NOTES = {
    "provisional_verdicts": "The study has not finished. These verdicts are those of the first "
    "test, which the models may still strengthen, and the performance is a fast estimate.",
    "verdicts": "The study has not finished. These verdicts and performances are final; the "
    "genes, plans, saved models and figures follow.",
}
"""What remains to be done, by the dataset of verdicts that has been saved."""


def publish_provisional_report(
    name: str, verdicts: pd.DataFrame, panels: Datasets, directory: Path
) -> None:
    """Write a report and a table of the dataset ``name``, and print its summary."""
    section = SECTIONS["screen"]
    context = section.build_context(verdicts=verdicts, panels=panels, progress=PROGRESS_NOTES[name])
    html = render_template(
        section.name, **context, images={}, confounders=[], blocks=[], gene_sets=[]
    )
    page = render_template("page", sections=[html])
    path = publish_provisional_files(directory, page, format_csv(verdicts))
    if name == "provisional_verdicts":
        console.print(strip_control_characters(f"Provisional: {context['summary']}"))
        console.print(f"Provisional report, until the study ends: {path}")
