"""False positives and power under replicates, and the groups found in real data.

python benchmarks/groups.py [--studies N] [--command assess] [--data DIRECTORY]
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from studies import compute_verdicts

import beatnull

# isort: split
from designs import simulate_triplicates, simulate_unequal_groups


def compute_p_values(command: str, expression, response, **options) -> np.ndarray:
    """Return the p-value of each outcome."""
    return compute_verdicts(command, expression, response, **options)["p_value"].to_numpy()


def simulate_designs(command: str, n_studies: int) -> None:
    """Print the share of outcomes with p <= 0.05 under each design."""
    rng = np.random.default_rng(0)
    for has_informative_ids, noise, jitter in product((True, False), (0.3, 1.0), (0, 0.3)):
        studies = (
            simulate_triplicates(rng, 10, ids_tell=has_informative_ids, noise=noise, jitter=jitter)
            for _ in range(max(1, n_studies // 10))
        )
        pooled = np.concatenate(
            [compute_p_values(command, *study, unit="sensitivity") for study in studies]
        )
        print(
            f"triplicates, {has_informative_ids=} {noise=} {jitter=}: {np.mean(pooled <= 0.05):.3f}"
        )
    for measured, size_follows, effect in product((False, True), (False, True), (0, 3)):
        rejections = []
        for _ in range(max(1, n_studies // (5 if effect else 1))):
            *tables, samples = simulate_unequal_groups(
                rng, effect=effect, size_follows=size_follows, measured=measured
            )
            unit = "sensitivity" if measured else "class"
            rejections.append(
                compute_p_values(command, *tables, unit=unit, samples=samples)[0] <= 0.05
            )
        print(
            f"groups of 2 to 40, {measured=} {size_follows=} {effect=}: {np.mean(rejections):.3f}"
        )


def print_detected_groups(directory: Path) -> None:
    """Print the groups that are found in the panels and in the corpus."""
    studies = {
        f"{path.parent.name}{' with its table' if has_table else ''}": {
            "expression": path.with_name("expression.csv.gz"),
            "response": path.with_name("response.csv.gz"),
            "samples": path if has_table else None,
            "unit": "pic50",
        }
        for path, has_table in product(sorted(directory.glob("*/cell_lines.csv")), (False, True))
    }
    for path in sorted(directory.glob("corpus/*.csv.gz")):
        studies[path.name] = {"expression": path, "response": path, "unit": "class"}
    for name, files in studies.items():
        for note in beatnull.check(**files):
            if note.startswith("Grouped") or "the group," in note:
                print(f"{name}: {note}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument("--command", default="screen")
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    if options.data:
        print_detected_groups(options.data)
    else:
        simulate_designs(options.command, options.studies)
