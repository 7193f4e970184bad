"""95% intervals for a cross-validated metric, as an estimate for the model of all samples.

A standard error from each group's influence treats the predictions as fixed. In cross-validation
every sample also trains the models of the others, which adds variance (Bates 2024) that has no
unbiased estimator (Bengio 2004). It is approximated here, with constants that were fitted to
pilots of 30 to 200 samples. ``benchmarks/final_model.py`` measures the coverage.
"""

import numpy as np
from scipy.special import stdtrit

from beatnull.evaluation.metrics import Estimate, Metric

_ERROR_INFLATION = 1.3
_R2_VARIANCE_TERMS = (0.3, 9.0)  # of 1 / n and 1 / n², relative to the unexplained share squared


def widen_interval(metric: Metric, estimate: Estimate, score: float, n_groups: int) -> Estimate:
    """Add the variation of training to an interval for fixed predictions.

    ``estimate`` is of a performance or a gain, and ``score`` is the metric of the model behind it.
    """
    variance = (_ERROR_INFLATION * estimate.standard_error) ** 2
    if metric.is_pairwise:
        # The second term remains where every pair is concordant, and the influences are all 0.
        variance += n_groups**-2.0
    else:
        # Samples that understate the signal shrink the predictions, and with them the influences.
        first, second = _R2_VARIANCE_TERMS
        variance += (1 - score) ** 2 * (first / n_groups + second / n_groups**2)
    margin = float(stdtrit(max(n_groups - 1, 1), 0.975) * np.sqrt(variance))
    return Estimate(estimate.value, estimate.value - margin, estimate.value + margin)
