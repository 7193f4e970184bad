"""Time commands at a usual size and at ten times each dimension, with their peak memory.

``interfaces`` times a study with a block, gene sets and a small signature by the command, by Kedro
and in Python. ``limits`` gives inputs past a limit to a process that may use 2 GB.
"""

import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import Rows, run_measurements, simulate_panel
from processes import measure_usage

FILES = "expression.csv", "response.csv"
ALL_GENES = "--params=ingestion.most_variable_genes=0"


def write_study(directory: Path, **sizes: int) -> list[str]:
    """Write a study of these ``sizes``, and return the arguments that read it."""
    directory.mkdir(parents=True)
    X, y = simulate_panel(sizes["samples"], sizes["genes"], sizes["outcomes"])
    rng, ids = np.random.default_rng(0), [f"line{index}x" for index in range(len(X))]
    tables = {"expression": X, "response": y + X[:, :1]} | {
        f"block{index}": rng.normal(8, 1, (len(X), 200)) for index in range(sizes["blocks"])
    }
    for name, values in tables.items():
        table = pd.DataFrame(values.round(3), ids).add_prefix(name[0].upper())
        table.to_csv(directory / f"{name}.csv", index_label="sample")
    sets = (rng.choice(sizes["genes"], 20, replace=False) for _ in range(sizes["sets"]))
    lines = (f"set{index}\t\tE" + "\tE".join(map(str, row)) for index, row in enumerate(sets))
    (directory / "sets.gmt").write_text("\n".join(lines), "utf-8")
    blocks = [f"--block={name}={name}.csv" for name in list(tables)[2:]]
    return [*FILES, "--unit=sensitivity", "--gene-sets=sets.gmt", *blocks]


def get_usual_sizes(size: int) -> dict[str, int]:
    """Return the sizes of a usual study, which ``size`` scales in percent."""
    return {"samples": 60, "genes": 20 * size, "outcomes": 1, "blocks": 1, "sets": size}


def measure_growth(data: Path, size: int) -> Rows:
    """Run `assess` with all genes, at the usual size and with each dimension times ten."""
    usual = get_usual_sizes(size)
    for name in ("nothing", *usual):
        arguments = write_study(data / name, **usual | {name: 10 * usual.get(name, 0)})
        usage = measure_usage(
            "beatnull", "assess", *arguments, ALL_GENES, "--out=out", cwd=data / name
        )
        yield {"times ten": name, **usage._asdict()}


def measure_interfaces(data: Path, size: int) -> Rows:
    """Run the same study with a five-gene signature through each interface."""
    code = (
        f"import beatnull; beatnull.assess(*{FILES}, unit='sensitivity', max_genes=5, "
        "blocks={'block0': 'block0.csv'}, gene_sets='sets.gmt').report"
    )
    for sample_count in (45, 4 * size):
        directory = data / f"interfaces{sample_count}"
        arguments = write_study(directory, **get_usual_sizes(size) | {"samples": sample_count})
        command = "beatnull", "assess", *arguments, "--max-genes=5", "--out=out"
        usages = {"command": measure_usage(*command, cwd=directory)}
        (directory / "out/data/cache.sqlite").unlink()
        command = "kedro", "run", "--env=assess", "--pipeline=assess"
        usages["kedro"] = measure_usage(*command, cwd=directory / "out")
        usages["python"] = measure_usage("python", "-c", code, cwd=directory)
        yield {"samples": sample_count, **usages}


def measure_limits(data: Path, size: int) -> Rows:
    """Time the refusal of too many genes, too many samples and too little memory."""

    def limit_memory() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))

    shapes = {
        "genes": (30, 3000 * size),
        "samples": (3000 * size, 30),
        "cells": (30 * size, 40_000),
    }
    for name, (row_count, column_count) in shapes.items():
        (directory := data / f"too_many_{name}").mkdir(parents=True)
        with (directory / FILES[0]).open("w", encoding="utf-8") as file:
            print("sample", *(f"G{index}" for index in range(column_count)), sep=",", file=file)
            cells = ",".join(f"{index % 7}.5" for index in range(column_count))
            file.writelines(f"line{index}x,{cells}\n" for index in range(row_count))
        rows = "".join(f"line{index}x,{index}\n" for index in range(30))
        (directory / FILES[1]).write_text(f"sample,drug\n{rows}", "utf-8")
        start, message = time.perf_counter(), "accepted"
        try:
            command = "beatnull", "assess", *FILES, "--unit=sensitivity", "--out=out"
            measure_usage(*command, cwd=directory, preexec_fn=limit_memory)
        except RuntimeError as error:
            message = str(error).strip()[-150:]
        yield {"too many": name, "seconds": time.perf_counter() - start, "message": message}


if __name__ == "__main__":
    run_measurements(__doc__, measure_growth, measure_interfaces, measure_limits)
