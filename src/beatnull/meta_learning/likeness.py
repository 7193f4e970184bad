"""The characteristics that indicate a data set's difficulty, and its nearest neighbours."""

import numpy as np
import pandas as pd

from beatnull.meta_learning.forecaster import Forecaster
from beatnull.meta_learning.meta_table import ERRORS

_N_NEIGHBOURS = 3
_MIN_CORRELATION = 0.3
# Descriptions of one or two characteristics from each group of Netzer 2022.
_DESCRIPTIONS = {
    "tt_sd": "The spread of the genes' t statistics",
    "ig_max": "The information of the best gene about the class",
    "rf_98pc": "How well the best genes tell near neighbours apart (ReliefF)",
    "net_density": "The share of pairs of genes that correlate",
    "k2_silhouette": "How cleanly the samples fall into two clusters",
}


def describe_similarity(paper: Forecaster, characteristics: pd.DataFrame) -> pd.DataFrame:
    """Return, per data set, rows of the ``kind`` characteristic and neighbour.

    A characteristic's ``value`` is the share of known sets below it; a neighbour's is its error.
    """
    known, rows = paper.table[paper.is_whole], []
    errors = known[ERRORS].mean(axis=1)
    distances = paper.compute_distances(characteristics)[:, paper.is_whole]
    for record, row_distances in zip(characteristics.to_dict("records"), distances, strict=True):
        for name, description in _DESCRIPTIONS.items():
            values = known.get(f"feature_{name}")
            if values is not None and values.nunique() > 1 and errors.nunique() > 1:
                quantile, correlation = (
                    np.mean(values < record[name]),
                    values.rank().corr(errors.rank()),
                )
                effect = (quantile - 0.5) * correlation * (abs(correlation) >= _MIN_CORRELATION)
                direction = "harder" if effect > 0 else "easier"
                meaning = "neither easier nor harder" if abs(effect) < 0.1 else direction
                rows.append(
                    (record["dataset"], "characteristic", description, round(quantile, 2), meaning)
                )
        for index in np.argsort(row_distances)[:_N_NEIGHBOURS]:
            name, n_samples = known.iloc[index][["dataset", "n_samples"]]
            rows.append(
                (
                    record["dataset"],
                    "neighbour",
                    name,
                    round(errors.iloc[index], 4),
                    f"{n_samples:.0f} samples",
                )
            )
    return pd.DataFrame(rows, columns=["dataset", "kind", "name", "value", "meaning"])
