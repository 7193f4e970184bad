"""Nodes of the ingestion pipeline."""

from beatnull.config import Ingestion
from beatnull.data.controls import simulate_control_dataset
from beatnull.data.dataset import CONTROL_PANEL, Datasets
from beatnull.evaluation.memory import check_memory
from beatnull.execution.files import sanitize_filename
from beatnull.inference.list_bias import load_guarded_datasets
from beatnull.io.files import PanelFiles
from beatnull.io.schema_output import format_schema


def assemble_panels(
    panel_files: dict[str, PanelFiles], ingestion: Ingestion, seed: int
) -> tuple[Datasets, dict[str, bytes]]:
    """Match samples, convert units, choose genes and drugs, and add the controls.

    Also returns the schema of each panel, as the contents of a YAML file by its name.
    """
    panels = load_guarded_datasets(panel_files, ingestion, seed)
    check_memory(panels)
    schemas = {
        f"{sanitize_filename(name)}{f'-{number}' if number else ''}.yml": format_schema(
            panel.schema
        ).encode()
        for number, (name, panel) in enumerate(panels.items())
    }
    controls = {CONTROL_PANEL: simulate_control_dataset(seed)} if ingestion.controls else {}
    return panels | controls, schemas
