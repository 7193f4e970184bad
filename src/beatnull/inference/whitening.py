"""Remove from an outcome the covariance that a mixed model attributes to other features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beatnull.data.task import SampleDesign
from beatnull.estimators.mixed_model import MixedModel, create_terms
from beatnull.estimators.ridge import Spectrum, compute_orthonormal_basis


class Whitening(NamedTuple):
    """The inverse square root of the covariance ``I + vectors @ diag(variances) @ vectors.T``."""

    vectors: np.ndarray
    variances: np.ndarray

    def transform(self, columns: np.ndarray) -> np.ndarray:
        """Whiten an array of shape (n_samples, n_columns)."""
        damping = (1 + self.variances[:, np.newaxis]) ** -0.5 - 1
        return columns + self.vectors @ (damping * (self.vectors.T @ columns))


def fit_whitening(
    blocks: Sequence[np.ndarray], design: SampleDesign, targets: np.ndarray
) -> Whitening:
    """Fit a variance to each of the standardised ``blocks``, each covariate and the groups."""
    factors = [design.covariates.design[:, span] for _, span in design.covariates.spans]
    if design.groups is not None:
        factors.append(np.eye(design.n_groups)[design.groups])
    terms = create_terms(
        *([part - part.mean(axis=0) for part in parts] for parts in (blocks, factors))
    )
    ratios = MixedModel(terms, targets).fit_ratios()
    weighted = np.hstack(
        [
            term.columns * np.sqrt(ratio * term.unit_variance)
            for term, ratio in zip(terms, ratios, strict=True)
        ]
    )
    spectrum = Spectrum(weighted, compute_orthonormal_basis(weighted[:, :0]))
    return Whitening(
        spectrum.vectors,
        spectrum.values * np.vdot(weighted, weighted) / spectrum.degrees_of_freedom,
    )
