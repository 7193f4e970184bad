"""The samples at risk at each time, with Breslow's handling of ties."""

import numpy as np
import scipy


class RiskSets:
    """Times, and whether each ended in the event. Sums run over samples, along the first axis."""

    def __init__(self, times: np.ndarray, events: np.ndarray) -> None:
        self.times, self.events = np.array(times, float), np.array(events, float)
        self.order = np.argsort(self.times, kind="stable")
        self.first_tied = np.searchsorted(self.times, self.times, "left", self.order)
        self.last_tied = np.searchsorted(self.times, self.times, "right", self.order) - 1

    def sum_at_risk(self, values: np.ndarray) -> np.ndarray:
        """Sum over the samples whose time is at least each sample's."""
        return np.cumsum(values[self.order[::-1]], axis=0)[::-1][self.first_tied]

    def sum_until(self, values: np.ndarray) -> np.ndarray:
        """Sum over the samples whose time is at most each sample's."""
        return np.cumsum(values[self.order], axis=0)[self.last_tied]

    def compute_cumulative_hazard(self, predictor: np.ndarray) -> np.ndarray:
        """Return Breslow's baseline cumulative hazard at each sample's time."""
        return self.sum_until(self.events / self.sum_at_risk(np.exp(predictor)))

    def compute_martingale_residuals(self, predictor: np.ndarray | None = None) -> np.ndarray:
        """Return observed minus expected events: without ``predictor``, the log-rank scores."""
        predictor = np.zeros(len(self.times)) if predictor is None else predictor
        return self.events - np.exp(predictor) * self.compute_cumulative_hazard(predictor)

    def estimate_censoring_survival(self, times: np.ndarray) -> np.ndarray:
        """Return the Kaplan-Meier probability of being uncensored at ``times``."""
        # At a tied time, the events precede the censoring.
        ordered = np.where(self.events > 0, self.times, np.nextafter(self.times, np.inf))
        data = scipy.stats.CensoredData.right_censored(ordered, self.events > 0)
        return scipy.stats.ecdf(data).sf.evaluate(np.nextafter(times, np.inf))
