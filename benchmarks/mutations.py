"""Feed the readers damaged files, and fail on a traceback, a warning of NumPy or a hang."""

import argparse
import faulthandler
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from mutating import mutate_file, try_reading, write_seed_files

TIMEOUT_SECONDS = 20

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    options, counts = parser.parse_args(), Counter()
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as directory:
        seeds = write_seed_files(Path(directory))
        for number in range(options.inputs):
            faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
            rng = np.random.default_rng([options.seed, number])
            try:
                with mutate_file(seed := seeds[number % len(seeds)], rng):
                    counts[try_reading(seed)] += 1
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                last_frame = [
                    frame for frame in frames if "beatnull" in Path(frame.filename).parts
                ][-1]
                counts[
                    f"{type(error).__name__} in "
                    f"{Path(last_frame.filename).name}:{last_frame.lineno}"
                ] += 1
                print(f"input {number}, {seed.file.name}: {error!r:.150}", flush=True)
    print(dict(counts))
    raise SystemExit(bool(counts.keys() - {"read", "refused"}))
