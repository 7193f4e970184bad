"""Choose genes without looking at any outcome."""

import numpy as np
import pandas as pd

_MAX_VALUES_PER_CHUNK = 2_000_000


def compute_gene_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance; a gap counts as the mean, as it will when imputed."""
    means, variances = np.zeros((2, values.shape[1]))
    step = 1 + _MAX_VALUES_PER_CHUNK // len(values)
    for start in range(0, values.shape[1], step):
        chunk = slice(start, start + step)
        table = pd.DataFrame(values[:, chunk], copy=False)
        means[chunk] = table.mean().fillna(-np.inf)
        variances[chunk] = (table.var(ddof=0) * table.count() / len(table)).where(
            table.max() > table.min(), 0
        )
    return means, variances


def select_best_probes(symbols: list[str], means: np.ndarray) -> np.ndarray:
    """Return the column with the largest mean for each symbol, dropping those without one."""
    by_mean = np.argsort(-means, kind="stable")
    ordered = pd.Index(symbols)[by_mean]
    return np.sort(by_mean[~ordered.duplicated() & (ordered != "")])


def collapse_probes(
    table: pd.DataFrame, symbols: list[str], log_values: np.ndarray
) -> pd.DataFrame:
    """Keep each symbol's best probe, under the symbol's name."""
    probes = select_best_probes(symbols, compute_gene_moments(log_values)[0])
    return table.iloc[:, probes].set_axis([symbols[probe] for probe in probes], axis="columns")


def rank_by_variance(values: np.ndarray, variances: np.ndarray, n_genes: int) -> np.ndarray:
    """Return the varying columns by falling variance, at most ``n_genes`` unless that is 0.

    The order comes from the values alone, so neither the names nor the order of the genes in a
    file can change a result.
    """
    tie_break = np.sqrt(np.arange(1, len(values) + 1))
    tied = pd.Series(variances).duplicated(keep=False).to_numpy() & (variances > 0)
    second = np.zeros(len(variances))
    second[tied] = np.nansum(values[:, tied] * tie_break[:, np.newaxis], axis=0)
    order = np.lexsort((second, -variances))
    return order[variances[order] > 0][: n_genes or None]
