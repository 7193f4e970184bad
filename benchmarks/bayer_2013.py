"""Run the protocol of Bayer 2013 on NCI60, with a small part of GDSC2 as the second panel.

The paper's second panel had 21 lines, 11 of them in NCI60. So does this one.
"""

import argparse
import subprocess
from pathlib import Path

import pandas as pd
import yaml
from common import read_sample_table
from processes import get_executable_path

from beatnull.workspace import create_workspace

# The paper's second panel's drugs that GDSC2 has, under their NSC numbers where NCI60 shares them.
DRUGS = {
    "Cisplatin_1005": "119875",
    "Docetaxel_1007": "628503",
    "Paclitaxel_1080": "125973",
    "Gemcitabine_1190": "613327",
    "Erlotinib_1168": "Erlotinib",
    "Sorafenib_1085": "Sorafenib",
    "Vinorelbine_2048": "Vinorelbine",
}


def main() -> None:
    """Write the second panel and the catalog, and run ``kedro run --env paper``."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with nci60/ and gdsc2/")
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--genes", type=int, default=2000)
    parser.add_argument("--params", default="ingestion.drugs=Erlotinib;Sorafenib;Vinorelbine")
    options = parser.parse_args()
    data, workspace = options.data.resolve(), options.workspace
    create_workspace(workspace)

    lines = read_sample_table(data / "gdsc2/cell_lines.csv")
    shared = lines["nci60_name"].notna()
    lines = pd.concat(
        [lines[shared].sample(11, random_state=0), lines[~shared].sample(10, random_state=0)]
    )
    for name in ("expression", "response"):
        table = read_sample_table(data / f"gdsc2/{name}.csv.gz").loc[lines.index]
        table = table[list(DRUGS)].rename(columns=DRUGS) if name == "response" else table
        table.set_axis(lines["nci60_name"].fillna(lines["name"]).rename("cell_line")).to_csv(
            workspace / f"gdsc2_{name}.csv"
        )

    nci60 = {name: str(data / f"nci60/{name}.csv.gz") for name in ("expression", "response")}
    gdsc2 = {name: f"gdsc2_{name}.csv" for name in ("expression", "response")}
    panels = {"nci60": nci60 | {"unit": "pic50"}, "gdsc2": gdsc2 | {"unit": "pic50"}}
    catalog = {"type": "beatnull.datasets.PanelFilesDataset", "filepath": ".", "panels": panels}
    (workspace / "conf/local/catalog.yml").write_text(yaml.safe_dump({"panel_files": catalog}))
    command = [get_executable_path("kedro"), "run", "--env", "paper", "--pipeline", "assess"]
    params = f"{options.params},ingestion.most_variable_genes={options.genes}"
    subprocess.run([*command, "--params", params], cwd=workspace, check=True)


if __name__ == "__main__":
    main()
