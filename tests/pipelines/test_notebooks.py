import nbformat
import pytest
from helpers import ROOT
from nbclient import NotebookClient

FINDINGS = {
    "1_drug_study": "predictable",
    "2_error_forecast": "measured_error",
    "3_your_own_data": "prediction",
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_without_warnings_after_a_quick_run(path, workspace):
    notebook, directory = nbformat.read(path, as_version=4), workspace / "notebooks"
    directory.mkdir(exist_ok=True)
    NotebookClient(notebook).execute(cwd=directory)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output["text"] for output in outputs if output.get("name") == "stderr"] == []
    assert FINDINGS[path.stem] in str(outputs)
