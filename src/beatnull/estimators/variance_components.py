"""A linear mixed model with a variance per term, learnt by restricted likelihood.

The covariance of the outcome is proportional to ``I + sum(ratio * term.kernel)``. Its inverse, with
the intercept projected out, is called the precision. The cost is cubic in the smaller of the
numbers of samples and of columns, and linear in the larger.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import override

import numpy as np
import scipy
from scipy.linalg import lapack

PRIOR_SHAPE = 0.5
PRIOR_TAIL = 1.0
"""A ratio divided by its `compute_prior_scales` has a beta prime prior with these parameters."""

_LOG_RATIO_BOUNDS = (-12.0, 9.0)
_GRADIENT_TOLERANCE = 0.1  # well below PRIOR_SHAPE, which is the gradient at a negligible ratio
_MAX_FACTOR_WIDTH = 32  # a wider term is stored as its kernel


@dataclass(frozen=True, eq=False)
class Term:
    """Centred ``columns`` whose coefficients share a variance: a covariate or a feature block."""

    columns: np.ndarray
    is_block: bool = False

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.columns.shape[1]

    @cached_property
    def unit_variance(self) -> float:
        """The variance of a coefficient at which the term varies as much as the noise."""
        total = float(np.einsum("ij,ij->", self.columns, self.columns))
        return len(self.columns) / total if total > 1e-12 else 0.0

    @cached_property
    def kernel(self) -> np.ndarray:
        """The samples' inner products, scaled so that the diagonal averages 1."""
        return self.columns @ self.columns.T * self.unit_variance


class Precision(ABC):
    """The precision of ``terms``, whose columns are orthogonal to the unit vector ``intercept``.

    Attributes
    ----------
    ratios : ndarray of shape (n_terms,)
        The variance of each term over that of the noise. `fit` learns them.
    """

    def __init__(self, terms: Sequence[Term], intercept: np.ndarray) -> None:
        self.terms, self.intercept = terms, intercept
        self._prior_scales = compute_prior_scales(terms)
        self._unit_variances = np.array([term.unit_variance for term in terms])
        self._blocks: dict[bytes, np.ndarray] = {}
        self._widths = np.array([term.width for term in terms])
        self.ratios = self._prior_scales * PRIOR_SHAPE / PRIOR_TAIL

    @property
    def variances(self) -> np.ndarray:
        """The variance of each column's coefficient over that of the noise."""
        return np.repeat(self.ratios * self._unit_variances, self._widths)

    def fit(self, targets: np.ndarray) -> None:
        """Set ``ratios`` to the posterior mode of their logarithms, given centred ``targets``.

        Unlike the maximum of the likelihood, that mode is never 0 and is stable in small samples.
        """
        n_targets, count = targets.shape[1], (len(targets) - 1) * targets.shape[1]

        self._blocks.clear()

        def compute_loss(log_ratios: np.ndarray) -> tuple[float, np.ndarray]:
            self.ratios = np.exp(log_ratios)
            log_determinant, effective_widths = self._factorize()
            solved = self.multiply(targets)
            distance = max(float(np.vdot(solved, targets)), 1e-300)
            norms = self.ratios * self._compute_kernel_norms(solved)
            odds, exponent = self.ratios / self._prior_scales, PRIOR_SHAPE + PRIOR_TAIL
            loss = (n_targets * log_determinant + count * np.log(distance)) / 2
            gradient = (n_targets * effective_widths - count * norms / distance) / 2
            return (
                loss + np.sum(exponent * np.log1p(odds) - PRIOR_SHAPE * log_ratios),
                gradient + exponent * odds / (1 + odds) - PRIOR_SHAPE,
            )

        # The last evaluation leaves `ratios` and the factorisation consistent with each other.
        scipy.optimize.minimize(
            compute_loss,
            np.log(self.ratios),
            jac=True,
            method="L-BFGS-B",
            bounds=[_LOG_RATIO_BOUNDS] * len(self.terms),
            options={"gtol": _GRADIENT_TOLERANCE, "ftol": 1e-7},
        )

    def multiply(self, columns: np.ndarray) -> np.ndarray:
        """Return the product of the precision and ``columns``."""
        return self._solve(columns) - np.outer(self.intercept, self.intercept @ columns)

    def get_block(self, rows: np.ndarray) -> np.ndarray:
        """Return the square submatrix of the precision for ``rows``."""
        if (key := rows.tobytes()) not in self._blocks:
            intercept = self.intercept[rows]
            self._blocks[key] = self._get_inverse_block(rows) - np.outer(intercept, intercept)
        return self._blocks[key]

    def project(self, values: np.ndarray) -> np.ndarray:
        """Return the inner products of every term's columns with those of ``values``."""
        return np.hstack([values.T @ term.columns for term in self.terms]).T

    def _compute_kernel_norms(self, values: np.ndarray) -> np.ndarray:
        return self._sum_by_term(np.square(self.project(values)).sum(axis=1)) * self._unit_variances

    def _sum_by_term(self, by_column: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_column, np.cumsum(self._widths) - self._widths)

    @abstractmethod
    def _factorize(self) -> tuple[float, np.ndarray]:
        """Return the covariance's log determinant and each term's degrees of freedom."""

    @abstractmethod
    def _solve(self, columns: np.ndarray) -> np.ndarray:
        """Return the product of the inverse covariance and ``columns``."""

    @abstractmethod
    def _get_inverse_block(self, rows: np.ndarray) -> np.ndarray:
        """Return a square submatrix of the inverse covariance."""


class _DualPrecision(Precision):
    """Inverts the covariance of the samples."""

    @override
    def _factorize(self) -> tuple[float, np.ndarray]:
        covariance = np.eye(len(self.intercept))
        for ratio, term in zip(self.ratios, self.terms, strict=True):
            if term.width > _MAX_FACTOR_WIDTH:
                covariance += ratio * term.kernel
            else:
                covariance += (ratio * term.unit_variance * term.columns) @ term.columns.T
        self._inverse, log_determinant = _invert_with_determinant(covariance)
        traces = [
            np.vdot(self._inverse, term.kernel)
            if term.width > _MAX_FACTOR_WIDTH
            else np.vdot(self._inverse @ term.columns, term.columns) * term.unit_variance
            for term in self.terms
        ]
        return log_determinant, self.ratios * traces

    @override
    def _solve(self, columns: np.ndarray) -> np.ndarray:
        return self._inverse @ columns

    @override
    def _get_inverse_block(self, rows: np.ndarray) -> np.ndarray:
        return self._inverse[np.ix_(rows, rows)]


class _PrimalPrecision(Precision):
    """Inverts the posterior precision of the coefficients, and applies Woodbury's identity."""

    def __init__(self, terms: Sequence[Term], intercept: np.ndarray) -> None:
        super().__init__(terms, intercept)
        parts = [term.columns for term in terms]
        self._columns = np.hstack(parts) if len(parts) > 1 else parts[0]
        self._gram = self._columns.T @ self._columns

    @override
    def _factorize(self) -> tuple[float, np.ndarray]:
        scales = np.outer(sds := np.sqrt(self.variances), sds)
        inverse, log_determinant = _invert_with_determinant(np.eye(len(sds)) + self._gram * scales)
        self._posterior = inverse * scales
        return log_determinant, self._sum_by_term(1 - inverse.diagonal())

    @override
    def _solve(self, columns: np.ndarray) -> np.ndarray:
        return columns - self._columns @ (self._posterior @ (self._columns.T @ columns))

    @override
    def _get_inverse_block(self, rows: np.ndarray) -> np.ndarray:
        return np.eye(len(rows)) - self._columns[rows] @ self._posterior @ self._columns[rows].T


def compute_prior_scales(terms: Sequence[Term]) -> np.ndarray:
    """Return the typical ratio of each term. The blocks share 1, and so do the covariates.

    Beside a block, a covariate of many columns gets less: features mostly reflect a category such
    as tissue already, and each level adds estimation error.
    """
    n_blocks = sum(term.is_block for term in terms)
    n_covariates = len(terms) - n_blocks
    divisors = [
        n_blocks if term.is_block else max(n_covariates, term.width if n_blocks else 1)
        for term in terms
    ]
    return 1 / np.array(divisors)


def fit_precision(terms: Sequence[Term], intercept: np.ndarray, targets: np.ndarray) -> Precision:
    """Learn the variances of ``terms``, in the space of the samples or of the columns."""
    is_wide = sum(term.width for term in terms) >= len(targets)
    precision = (_DualPrecision if is_wide else _PrimalPrecision)(terms, intercept)
    precision.fit(targets)
    return precision


def _invert_with_determinant(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the inverse and the log determinant of a positive definite matrix, overwriting it."""
    factor, _ = lapack.dpotrf(matrix.T, overwrite_a=True)
    log_determinant = 2 * float(np.log(factor.diagonal()).sum())
    triangle, _ = lapack.dpotri(factor, overwrite_c=True)
    inverse = np.add(triangle, triangle.T, order="C")
    np.fill_diagonal(inverse, triangle.diagonal())
    return inverse, log_determinant
