"""Convert the JSON of a model from a released format to the current one."""

from typing import Any, Final

import numpy as np
from scipy.special import softmax

from beatnull.data.dataset import EXPRESSION
from beatnull.data.outcomes import OUTCOME_TYPES

FORMAT_VERSION: Final = 4
_MEAN_CORRELATION = 0.04
_GENES_PER_MODULE = 5
_LOG_DISTANCE_SD = 0.25


def migrate_model(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `ModelArtifact` from those of format 1, 3 or 4."""
    if stored.get("format_version") == FORMAT_VERSION:
        return stored
    if stored.get("format_version", 1) < 3:
        stored = stored | {"performance": stored["r2"]} | _convert_class_scores(stored)
    unchanged = "beatnull_version panel drug unit classes verdict performance gain training"
    heads = {
        "predicted": stored,
        "baseline": stored.get("baseline"),
        "combined": stored.get("combined"),
    }
    block: dict[str, Any] = {
        name: stored[name] for name in ("transform", "means", "sds", "probes") if name in stored
    }
    block["features"] = stored["genes"]
    return {name: stored[name] for name in unchanged.split() if name in stored} | {
        "source_columns": stored.get("columns", []),
        "blocks": {EXPRESSION: block},
        # These formats have neither reference genes nor the spread of the samples' checks.
        "reference": {
            "genes": block,
            "offset_sd": _estimate_offset_sd(stored["sds"]),
            "log_distance_sd": _LOG_DISTANCE_SD,
        },
        "covariate_ranges": {
            term["name"]: _estimate_valid_range(term["knots"])
            for term in stored.get("covariates", [])
            if len(term["knots"]) > 1
        },
        "covariates": [
            term | _compute_knot_values(term["knots"]) for term in stored.get("covariates", [])
        ],
        "predictors": {name: _convert_head(head, stored) for name, head in heads.items() if head},
    }


def _estimate_offset_sd(sds: list[float]) -> float:
    """Return the spread of a sample's mean level, for a typical correlation between the genes."""
    return float(np.median(sds) * np.sqrt(_MEAN_CORRELATION + _GENES_PER_MODULE / len(sds)))


def _estimate_valid_range(knots: list[float]) -> tuple[float, float]:
    """Widen the outer knots, which are the 5% and 95% quantiles, by twice their distance."""
    margin = 2 * (knots[-1] - knots[0])
    return knots[0] - margin, knots[-1] + margin


def _convert_head(head: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    calibration = {"errors": head["errors"]}
    if hazard := head.get("hazard"):
        calibration = {
            "times": hazard["times"],
            "cumulative_hazard": hazard["values"],
            "horizons": stored["horizons"],
        }
    elif stored["classes"]:
        calibration |= {
            "classes": stored["classes"],
            "has_probabilities": stored.get("has_probabilities", True),
        }
    return {
        "intercepts": head["intercepts"],
        "coefficients": head["coefficients"],
        "covariate_coefficients": head.get("of_covariates", []),
        "calibration": calibration | {"outcome_type": OUTCOME_TYPES[stored["unit"]].type_name},
    }


def _convert_class_scores(stored: dict[str, Any]) -> dict[str, Any]:
    """Turn format 1's least-squares class scores into logits that rank the classes alike.

    Its errors are distances from the indicator of the true class. Each becomes the nonconformity
    of the scores at that distance in the direction of one other class, which is exact for two.
    """
    if not (n_classes := len(stored["classes"])):
        return {}
    indicators = np.eye(n_classes)
    scores = indicators[0] + np.outer(stored["errors"], indicators[1] - indicators[0]) / np.sqrt(2)
    return {
        name: (n_classes * np.array(stored[name])).tolist()
        for name in ("coefficients", "intercepts")
    } | {
        "errors": (1 - softmax(n_classes * scores, axis=1)[:, 0]).tolist(),
        "has_probabilities": False,
        "performance": None,
    }


def _compute_knot_values(knots: list[float]) -> dict[str, Any]:
    """Evaluate format 3's truncated power basis (Hastie et al. 2009, section 5.2) at its knots."""
    if not knots:
        return {}
    cubes = np.maximum(np.subtract.outer(knots, knots), 0) ** 3
    differences = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - np.array(knots[:-1]))
    return {"knot_values": (differences[:, :-1] - differences[:, -1:]).tolist()}
