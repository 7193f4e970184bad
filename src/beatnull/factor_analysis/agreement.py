"""Do two panels measure the same response in the same lines? (Bayer 2013, Table 5.)"""

import numpy as np
import pandas as pd
import scipy

from beatnull.data.dataset import Datasets
from beatnull.io.pairing import iter_shared_drugs, pair_samples

_MIN_LINES = 3
_COLUMNS = ["panel", "other_panel", "drug", "other_drug", "n", "correlation", "p_value", "rmse"]


def compare_panels(panels: Datasets) -> pd.DataFrame:
    """Correlate each shared drug's responses over the shared lines."""
    rows, shared_lines = [], {}
    for first, second, drug, other_drug in iter_shared_drugs(panels):
        if (names := (first.name, second.name)) not in shared_lines:
            shared_lines[names] = dict(sorted(pair_samples(first, second).items()))
        x = first.outcomes[drug].values[first.samples.index.get_indexer(list(shared_lines[names]))]
        y = second.outcomes[other_drug].values[
            second.samples.index.get_indexer(list(shared_lines[names].values()))
        ]
        x, y = x[np.isfinite(x + y)], y[np.isfinite(x + y)]
        correlation = p_value = rmse = np.nan
        if len(x) >= _MIN_LINES and np.ptp(x) > 0 and np.ptp(y) > 0:
            correlation, p_value = scipy.stats.pearsonr(x, y)
        if len(x) and first.unit == second.unit == "pic50":
            rmse = np.sqrt(np.mean((x - y) ** 2))
        rows.append((*names, drug, other_drug, len(x), correlation, p_value, rmse))
    return pd.DataFrame(rows, columns=_COLUMNS)
