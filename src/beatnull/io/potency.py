"""Convert responses from their declared unit to a scale on which higher is more sensitive.

The functions take a table of cells: each one's ``row`` and ``column`` in the file, its ``sample``,
its ``outcome`` and its ``value``.
"""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.sentinels import MIN_SENTINEL_RATIO, SENTINELS

EXPONENT_OF_UNIT = {"ic50_molar": 0, "ic50_um": -6, "ic50_nm": -9}
_EXPONENT_OF_PREFIX = {"": 0, "m": -3, "u": -6, "µ": -6, "μ": -6, "n": -9, "p": -12}
_MOLAR = re.compile(r"([munpµμ]?)(?:m|mol/l)", re.IGNORECASE)
# No assay reaches 1 M or 1 fM, so a value beyond them comes from extrapolating a fitted curve.
_POSSIBLE_PIC50 = (0, 15)
_USUAL_PIC50 = (1, 13)
_MAX_LISTED_CELLS = 10

PositionFormatter = Callable[[int, int], str]


def parse_molar_exponent(unit: str) -> int | None:
    """Return the power of ten of a molar unit, or None for any other text.

    Examples
    --------
    >>> parse_molar_exponent("nM"), parse_molar_exponent("µmol/L"), parse_molar_exponent("ug/ml")
    (-9, -6, None)
    """
    found = _MOLAR.fullmatch(unit.strip())
    return _EXPONENT_OF_PREFIX.get(found[1].lower()) if found else None


def convert_responses(
    cells: pd.DataFrame, unit: str, format_position: PositionFormatter, log: IngestionLog
) -> tuple[pd.Series, dict[str, str]]:
    """Return the values as pIC50 or sensitivity, and the error of each unusable outcome."""

    def log_cells(mask: pd.Series, message: str) -> None:
        if mask.any():
            named = [
                f"{format_position(cell.row, cell.column)} ({cell.value:g})"
                for cell in cells[mask][:_MAX_LISTED_CELLS].itertuples()
            ]
            more = f"; and {mask.sum() - len(named):,} more" if mask.sum() > len(named) else ""
            log.note(f"{message}: {'; '.join(named)}{more}.")

    outcomes, given = cells["outcome"], cells["value"]
    is_code = _find_sentinel_cells(given, outcomes, unit)
    log_cells(is_code, "Taken as a code for a missing value")
    values = _convert_to_sensitivity(given.mask(is_code), unit)
    is_wrong = values.isna() & given.notna() & ~is_code
    too_weak, too_potent = values == -np.inf, values == np.inf
    if unit not in ("sensitivity", "resistance"):
        too_weak, too_potent = values < _POSSIBLE_PIC50[0], values > _POSSIBLE_PIC50[1]
        usual = values.mask(np.isinf(values)).groupby(outcomes).transform("median")
        # A compound may well be inactive throughout; a whole table is not.
        limits = (
            _POSSIBLE_PIC50
            if _USUAL_PIC50[0] <= usual.median() <= _USUAL_PIC50[1]
            else _USUAL_PIC50
        )
        is_wrong |= (
            ~usual.between(*limits) & ~values.between(*limits) & usual.notna() & values.notna()
        )
    problems = {
        cell.outcome: f"{format_position(cell.row, cell.column)}: {cell.value:g} is no "
        f"plausible value in {unit}. Check the cell and the unit; for other measures use "
        "sensitivity or resistance."
        for cell in cells[is_wrong].drop_duplicates("outcome").itertuples()
    }
    is_usable = ~outcomes.isin(list(problems))
    values = values.mask(too_weak | too_potent | ~is_usable)
    log_cells(too_weak & is_usable, "No effect was reached, so set to the drug's weakest response")
    log_cells(too_potent & is_usable, "More potent than can be measured, so taken as missing")
    values = values.mask(too_weak, values.groupby(outcomes).transform("min"))
    log_cells(
        _find_dominant_outliers(values, outcomes),
        "Kept, but so far from the drug's other values that it hides them",
    )
    return values, problems


def _convert_to_sensitivity(given: pd.Series, unit: str) -> pd.Series:
    if unit in ("sensitivity", "resistance"):
        return given if unit == "sensitivity" else -given
    if unit in EXPONENT_OF_UNIT:
        pic50 = -EXPONENT_OF_UNIT[unit] - np.log10(given.where(given > 0))
    else:
        pic50 = given if unit == "pic50" else 6 - given / np.log(10)
    return pic50.round(9)  # the same concentration in another unit then gives the same labels


def _find_sentinel_cells(given: pd.Series, outcomes: pd.Series, unit: str) -> pd.Series:
    could_be = given.isin(SENTINELS)
    if not could_be.any():
        return could_be
    real = given.mask(could_be | np.isinf(given)).groupby(outcomes)
    reach = (-real.transform("min")).where(given < 0, real.transform("max"))
    # Concentrations span decades, so that 99 may well lie far above the rest.
    is_plausible = (given == 99) & (unit in EXPONENT_OF_UNIT)
    return could_be & (given.abs() > MIN_SENTINEL_RATIO * reach.fillna(0)) & ~is_plausible


def _find_dominant_outliers(values: pd.Series, outcomes: pd.Series) -> pd.Series:
    """Flag values that account for over 90% of their outcome's sum of squares."""
    squares = (values - values.groupby(outcomes).transform("median")) ** 2
    by_outcome = squares.groupby(outcomes)
    varies = by_outcome.transform("median") > 0
    return (
        (squares > 0.9 * by_outcome.transform("sum"))
        & (by_outcome.transform("count") >= 10)
        & varies
    )
