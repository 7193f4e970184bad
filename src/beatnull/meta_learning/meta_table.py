"""Tables of characteristics beside measured errors, for real and for simulated data sets."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import pandas as pd

from beatnull.characteristics.groups import GROUPS, characterise
from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.estimators import svm
from beatnull.estimators.forest import grow_forest
from beatnull.estimators.training import TrainingMatrix
from beatnull.execution.workers import Workers
from beatnull.meta_learning.measurement import (
    CLASSIFIERS,
    MeasurementConfig,
    draw_from_classes,
    measure_errors,
)
from beatnull.meta_learning.preparation import TwoClassDataset
from beatnull.meta_learning.simulator import Scenario, simulate_dataset

FORMAT_VERSION = 1
ERRORS = [f"error_{name}" for name in CLASSIFIERS]
_COPY_KINDS = ("subsample", "subsample", "altered", "subsample", "altered", "shuffled")
_MIN_COPY_CLASS_SIZE = 5
_MAX_COPY_SIZE = 200
_SIMULATIONS_PER_BATCH = 10


def build_characteristics_table(
    datasets: Sequence[TwoClassDataset], workers: Workers, groups: Iterable[str] = GROUPS
) -> pd.DataFrame:
    """Return a row per data set: its name, its sizes and the characteristics of ``groups``."""
    work = [(dataset.X, dataset.y, list(groups)) for dataset in datasets]
    table = pd.DataFrame(workers.map_cached("Characterising", _characterise_imputed, work))
    table.insert(0, "dataset", [dataset.name for dataset in datasets])
    return table


def join_characteristics(*tables: pd.DataFrame) -> pd.DataFrame:
    """Join tables of `build_characteristics_table` for the same data sets."""
    table = pd.concat(tables, axis="columns")
    return table.loc[:, ~table.columns.duplicated()]


def build_errors_table(
    datasets: Sequence[TwoClassDataset], config: MeasurementConfig, workers: Workers, *, seed: int
) -> pd.DataFrame:
    """Return a row per data set: its name, then each classifier's measured error."""
    once = replace(config, repeats=1)
    rows = []
    for dataset in datasets:
        work = [(dataset.X, dataset.y, once, [seed, repeat]) for repeat in range(config.repeats)]
        repeats = pd.DataFrame(workers.map_cached("Measuring errors", _measure_error_columns, work))
        rows.append({"dataset": dataset.name, **repeats.mean()})
    return pd.DataFrame(rows)


def build_training_table(
    datasets: Sequence[TwoClassDataset],
    studies: Mapping[str, str],
    config: MeasurementConfig,
    workers: Workers,
    *,
    n_copies: int,
    seed: int,
) -> pd.DataFrame:
    """Describe and measure each data set, and altered copies of it as data augmentation.

    ``kind`` is ``whole``; ``subsample``, with the classes in proportion; ``altered``, with other
    proportions and some wrong labels; or ``shuffled``, which is pure noise. Copies get a quarter
    of the repeats, since there are many.
    """
    kinds = ["whole", *islice(cycle(_COPY_KINDS), n_copies)]
    labels, work = [], []
    for dataset in datasets:
        name = dataset.name
        for number, kind in enumerate(kinds):
            copy_seed = [seed, zlib.crc32(name.encode()), number]
            labels.append({"dataset": name, "study": studies.get(name, name), "kind": kind})
            work.append((dataset.X, dataset.y, kind, config, copy_seed))
    rows = workers.map_cached("Learning from data sets", _describe_copy, work)
    return pd.DataFrame(
        {"format_version": FORMAT_VERSION, **label, **row}
        for label, row in zip(labels, rows, strict=True)
    )


def build_simulated_table(
    simulations: Mapping[str, Sequence[Scenario]],
    config: MeasurementConfig,
    workers: Workers,
    *,
    n_data_sets: int,
    seed: int,
) -> pd.DataFrame:
    """Describe and measure ``n_data_sets`` of each simulation, taking its parts in turn."""
    work = [
        (
            name,
            scenarios,
            range(start, min(start + _SIMULATIONS_PER_BATCH, n_data_sets)),
            config,
            seed,
        )
        for name, scenarios in simulations.items()
        for start in range(0, n_data_sets, _SIMULATIONS_PER_BATCH)
    ]
    workers.map_cached("Compiling", _compile_kernels, [(True,), (False,)])
    batches = workers.map_cached("Simulating", _describe_simulated, work)
    return pd.DataFrame([row for batch in batches for row in batch])


def _compile_kernels(is_forest: bool) -> None:
    """Compile the forest or the characteristics, so that two workers need not both compile both."""
    X, y = np.random.default_rng(0).normal(size=(12, 8)), np.arange(12) % 2
    if is_forest:
        grow_forest(TrainingMatrix(X, np.zeros(X.shape, np.uint16)), y, n_trees=1, seed=0)
    else:
        characterise(X, y)
        training = TrainingMatrix(X)
        svm.fit_regressor(training.radial_kernel, training.ranks[:, 0] / 12, y)


def _characterise_imputed(
    X: np.ndarray, y: np.ndarray, groups: Iterable[str] = GROUPS
) -> dict[str, float]:
    if np.isnan(X).any():
        X = FeatureMatrix.from_array(X).impute_all().X
    return characterise(X, y, groups)


def _measure_error_columns(
    X: np.ndarray, y: np.ndarray, config: MeasurementConfig, seed: list[int] | np.random.Generator
) -> dict[str, float]:
    errors = measure_errors(X, y, config, np.random.default_rng(seed))
    return dict(zip(ERRORS, errors.values(), strict=True))


def _describe_copy(
    X: np.ndarray, y: np.ndarray, kind: str, config: MeasurementConfig, seed: list[int]
) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    if kind != "whole":
        config = replace(config, repeats=math.ceil(config.repeats / 4))
        X, y = _draw_copy(X, y, kind, rng)
    row = _measure_error_columns(X, y, config, rng) | _characterise_imputed(X, y)
    return {name: float(f"{value:.4g}") for name, value in row.items()}  # keeps the file small


def _draw_copy(
    X: np.ndarray, y: np.ndarray, kind: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.bincount(y)
    smallest = min(_MIN_COPY_CLASS_SIZE / sizes.min(), 1)
    largest = max(min(0.9, _MAX_COPY_SIZE / len(y)), smallest)
    if kind == "subsample":
        fractions = np.exp(rng.uniform(np.log(smallest), np.log(largest)))
    else:
        fractions = rng.uniform(largest / 2, largest, 2)
    counts = np.maximum(np.round(sizes * fractions).astype(int), _MIN_COPY_CLASS_SIZE)
    kept = np.sort(draw_from_classes(y, counts, rng))
    X, y = X[kept], y[kept]
    uniforms = rng.random(len(y))
    shuffled_fraction = {"subsample": 0, "altered": rng.uniform(0, 0.4), "shuffled": 1}[kind]
    shuffled = np.flatnonzero(uniforms < shuffled_fraction)
    y[shuffled] = rng.permutation(y[shuffled])
    return X, y


def _describe_simulated(
    name: str, scenarios: Sequence[Scenario], numbers: range, config: MeasurementConfig, seed: int
) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for number in numbers:
        rng = np.random.default_rng([seed, zlib.crc32(name.encode()), number])
        part = number % len(scenarios)
        X, y = simulate_dataset(scenarios[part], rng)
        keys = {
            "simulation": name,
            "part": f"P{part + 1}",
            "has_signal": scenarios[part].has_signal,
        }
        rows.append({**keys, **_measure_error_columns(X, y, config, rng), **characterise(X, y)})
    return rows
