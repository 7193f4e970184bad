"""Time the characteristics, the four classifiers and MAS5 beside R, in CPU seconds on one thread.

R needs igraph, psych, randomForest, e1071, MASS, class, affy and makecdfenv. Debian has no
FSelector or clusterCrit, so R is spared information gain, ReliefF and the 42 cluster indices, which
beatnull's time includes.
"""

import argparse
import gzip
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from common import cpu_clock
from threadpoolctl import threadpool_limits

from beatnull.characteristics import characterise
from beatnull.config import validate_parameters
from beatnull.io.readers.chips import read_chips
from beatnull.meta_learning.corpus import read_data_sets
from beatnull.meta_learning.measurement import MeasurementConfig, measure_errors
from beatnull.meta_learning.preparation import prepare_dataset


def main() -> None:
    """Print both sides' times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_set", type=Path)
    parser.add_argument("cel", type=Path, help="a gzipped CEL file")
    parser.add_argument("cdf", type=Path, help="its gzipped CDF file")
    parser.add_argument("--alone", action="store_true", help="leave out R")
    options = parser.parse_args()
    threadpool_limits(1)
    ((name, files),) = read_data_sets([options.data_set]).items()
    settings, rng = (
        validate_parameters({"meta_learning.most_variable_genes": 0}),
        np.random.default_rng(0),
    )
    data = prepare_dataset(name, files, settings.meta_learning, settings.ingestion)
    for _ in ("to load the kernels", "to time"):
        beatnull_seconds = {}
        with cpu_clock(beatnull_seconds, "characteristics"):
            characterise(data.X, data.y)
        with cpu_clock(beatnull_seconds, "classifiers"):
            measure_errors(data.X, data.y, MeasurementConfig(1, "none"), rng)
        with cpu_clock(beatnull_seconds, "mas5"):
            read_chips([options.cel], options.cdf)
    if options.alone:
        return print(beatnull_seconds)
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(f"{directory}/data.txt", np.column_stack([data.y, data.X]))
        for source, target in ((options.cel, "chip.CEL"), (options.cdf, "chip.cdf")):
            (Path(directory) / target).write_bytes(gzip.decompress(source.read_bytes()))
        command = ["Rscript", Path(__file__).with_suffix(".R").resolve()]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        printed = subprocess.check_output(command, cwd=directory, env=environment, text=True)
    print(f"{name}: {data.X.shape[0]} samples by {data.X.shape[1]} genes")
    for _, task, seconds in (
        line.split() for line in printed.splitlines() if line.startswith("time")
    ):
        print(
            f"{task:16} beatnull {beatnull_seconds[task]:.3f}  R {float(seconds):.3f}  "
            f"ratio {float(seconds) / beatnull_seconds[task]:.1f}"
        )


if __name__ == "__main__":
    main()
