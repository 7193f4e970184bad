"""Add scikit-survival's metrics to survival.json. Run in tests/data, after the R script."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sksurv.metrics import concordance_index_ipcw, integrated_brier_score
from sksurv.util import Surv

table, path = pd.read_csv("input_survival.csv"), Path("survival.json")
y, times = Surv.from_arrays(table["event"] == 1, table["time"]), np.linspace(0.2, 2, 7)
surviving = np.exp(-np.outer(np.exp(table["g_1"]), times))
values = {
    "uno": concordance_index_ipcw(y, y, table["g_1"].round())[0],
    "integrated_brier": integrated_brier_score(y, y, surviving, times),
}
path.write_text(json.dumps(json.loads(path.read_text()) | values))
