"""Damage files at random, and read them as the commands do."""

import gzip
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from example_files import LAYOUTS, SCANS, TEXT_FILES
from helpers import DATA

from beatnull.config import validate_parameters
from beatnull.errors import InputError
from beatnull.inference.checking import describe_reading
from beatnull.io.conversion import convert_files
from beatnull.io.files import read_panel_files
from beatnull.prediction.model_artifact import ModelArtifact

TOKENS = b"NA|-1|0|1e999|99999999999|inf|\"|\t|,|\n|\0|\xff|=|#|'| |>1|\xc3\xa9".split(b"|")
STUDIES = [
    ("cbio_clinical_classes", "data_mrna.txt", "data_clinical_sample.txt", "class"),
    ("geo_rnaseq_classes", "raw_counts.tsv", "series_matrix.txt", "class"),
    ("long_conditions", "expr.csv", "resp.csv", "pic50"),
    ("ic50_inf", "expression.csv", "ic50.csv", "ic50_um"),
    ("featurecounts_bam_names", "counts.txt", "response.csv", "pic50"),
]


class Seed(NamedTuple):
    file: Path
    read: object


def write_seed_files(directory):
    """Write a file of each parsed format, and return each with the call that reads it."""

    def write_file(name, contents):
        (directory / name).write_bytes(contents)
        return directory / name

    def make_converter(file, **options):
        return lambda: convert_files([file], **options)

    def make_checker(expression, response, unit, **options):
        settings = validate_parameters({"ingestion": options})
        return lambda: describe_reading(
            read_panel_files(unit, expression=expression, response=response), settings
        )

    iter_texts = [write_file(name, text.encode()) for name, text in TEXT_FILES.items()]
    iter_texts.append(write_file("packed", gzip.compress(TEXT_FILES["gct"].encode(), mtime=0)))
    scans = [write_file(f"{name}.CEL", entry) for name, entry in SCANS.items()]
    layouts = [write_file(f"{name}.CDF", entry) for name, entry in LAYOUTS.items()]
    model = Path(shutil.copy(DATA / "cases/predict_probe_choice/model.json", directory))
    seeds = [Seed(entry, make_converter(entry)) for entry in iter_texts]
    seeds += [Seed(entry, make_converter(entry, cdf=layouts[0])) for entry in scans]
    seeds += [Seed(entry, make_converter(scans[0], cdf=entry)) for entry in layouts]
    seeds.append(Seed(model, lambda: ModelArtifact.read(model)))
    for case, *names, unit in STUDIES:
        files = [
            shutil.copytree(DATA / "cases" / case, directory / case, dirs_exist_ok=True) / entry
            for entry in names
        ]
        seeds += [Seed(entry, make_checker(*files, unit)) for entry in files]
    genes = directory / "long_conditions/expr.csv"
    ids = [line.split(",")[0] for line in genes.read_text().splitlines()[1:]]
    rows = [
        f"{entry},{n % 17}.5,{['1:DECEASED', '0:LIVING'][n % 2]},{40 + n},T{n % 3}"
        for n, entry in enumerate(ids)
    ]
    clinical = write_file(
        "clinical.csv", "\n".join(["id,OS_MONTHS,OS_STATUS,age,stage", *rows]).encode()
    )
    return [
        *seeds,
        Seed(clinical, make_checker(genes, clinical, "survival", adjust=["age", "stage"])),
    ]


@contextmanager
def mutate_file(seed, rng):
    """Change a few bytes, cells or lines of a file, and restore it on exit."""
    data = original = seed.file.read_bytes()
    for _ in range(rng.integers(1, 4)):
        pattern = [rb"(?s)(.)", rb"([\w.+-]+)", rb"([^\n]*\n)"][rng.integers(3)]
        pieces = re.split(pattern, data[:2000]) + [data[2000:]] * (len(data) > 2000)
        index = int(len(pieces) * rng.random() ** 2) | 1
        others = [
            TOKENS[rng.integers(len(TOKENS))],
            rng.bytes(1),
            pieces[rng.integers(len(pieces))],
            b"",
        ]
        pieces[index : None if rng.random() < 0.05 else index + 1] = [others[rng.integers(4)]]
        data = b"".join(pieces)
    seed.file.write_bytes(data)
    try:
        yield
    finally:
        seed.file.write_bytes(original)


def try_reading(seed):
    try:
        seed.read()
    except InputError:
        return "refused"
    return "read"
