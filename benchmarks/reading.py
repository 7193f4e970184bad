"""Load a wide or a long CSV file with beatnull and with pandas, and print CPU time and memory."""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import get_peak_megabytes

from beatnull.config import validate_parameters
from beatnull.io.files import read_panel_files
from beatnull.io.loading import load_dataset
from beatnull.io.readers.matrix import read_matrix
from beatnull.io.readers.reading import read_table

GENES = [f"gene{index}" for index in range(20_000)]


def write_table(path: Path, sample_count: int, layout: str) -> None:
    """Write a table with a row per sample, or a row per sample and gene."""
    with path.open("w") as file:
        print("sample", *(GENES if layout == "wide" else ("gene", "value")), sep=",", file=file)
        for number in range(sample_count):
            values = np.random.default_rng(number).normal(8, 2, len(GENES)).round(3).tolist()
            if layout == "wide":
                print(f"line{number}", ",".join(map(str, values)), sep=",", file=file)
            else:
                file.writelines(
                    f"line{number},{gene},{value}\n"
                    for gene, value in zip(GENES, values, strict=True)
                )


def measure_reader(reader: str, path: Path, sample_count: int, layout: str) -> None:
    """Print one reader's CPU time and the peak memory of its process."""
    ids = [f"line{number}" for number in range(sample_count)]
    response = pd.Series(np.random.default_rng(0).normal(6, 1, sample_count), ids)
    settings, start = validate_parameters({}).ingestion, time.process_time()
    if reader == "pandas" and layout == "long":
        pd.read_csv(path).pivot(index="sample", columns="gene", values="value")
    elif reader == "pandas":
        pd.read_csv(path, index_col=0)
    elif layout == "long":
        load_dataset(
            "long", read_panel_files("pic50", expression=path, response=response), settings, 0
        )
    else:
        read_matrix(read_table(path), "rows")
    print(
        f"{reader:9} {time.process_time() - start:.1f} s, {get_peak_megabytes():.0f} MB", flush=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--layout", choices=["wide", "long"], default="wide")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        write_table(file := Path(directory) / "expression.csv", options.samples, options.layout)
        for name in ("pandas", "beatnull"):
            # A process each, so that neither inherits the other's peak.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(measure_reader, (name, file, options.samples, options.layout))
