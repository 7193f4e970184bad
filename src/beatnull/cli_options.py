"""The options that several commands share. `beatnull.options` says what each one sets."""

import csv
import re
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from beatnull.errors import InputError
from beatnull.units import UNITS

FILE = click.Path(exists=True, path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)


def parse_names(context: click.Context, option: click.Parameter, text: str | None) -> list[str]:
    """Split an option's value at commas, except inside double quotes."""
    return [name.strip() for name in next(csv.reader([text or ""]), []) if name.strip()]


def _parse_parameters(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, Any]:
    """Parse Kedro's ``k=v,...``. A value may also be a list, as ``a,b`` or ``[a,b]``."""
    import yaml

    settings = {}
    for item in filter(None, re.split(r",(?=\s*[\w.]+\s*=)", ",".join(texts))):
        try:
            name, value = map(str.strip, item.split("=", 1))
            is_bare_list = "," in value and value[0] not in "[{"
            settings[name] = yaml.safe_load(f"[{value}]" if is_bare_list else value)
        except (ValueError, yaml.YAMLError) as error:
            raise InputError(
                f"--params: {item!r} cannot be read. Write it as name=value."
            ) from error
    return settings


def _parse_blocks(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, Path]:
    blocks = {}
    for text in texts:
        name, _, file = text.partition("=")
        if not file or name.strip() in blocks:
            raise InputError(f"--block: write {text!r} as NAME=FILE, with each name once.")
        blocks[name.strip()] = FILE.convert(file, option, context).absolute()
    return blocks


def _combine_options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda command: reduce(lambda result, add: add(result), reversed(decorators), command)


array_options = _combine_options(
    click.option("--platform", type=FILE, help="A table that maps probes to gene symbols."),
    click.option("--cdf", type=FILE, help="The chip layout, for CEL files."),
)
block_option = click.option(
    "--block",
    "blocks",
    multiple=True,
    callback=_parse_blocks,
    metavar="NAME=FILE",
    help="A further kind of data, such as mutations. Repeatable.",
)
output_file_option = click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The CSV file to write.",
)
params_option = click.option(
    "--params",
    multiple=True,
    callback=_parse_parameters,
    metavar="K=V,...",
    help="Parameters, such as seed=1,modeling.repeats=5.",
)
run_options = _combine_options(
    params_option,
    click.option("--out", type=DIRECTORY, required=True, help="The folder for the results."),
)
samples_in_option = click.option(
    "--samples-in",
    type=click.Choice(["rows", "columns"]),
    help="Where the expression's samples lie, if the files do not show it.",
)
schema_option = click.option(
    "--schema", type=FILE, help="A YAML file that says how to read the files."
)
table_options = _combine_options(
    click.option("--id", callback=parse_names, metavar="COLUMN", help="The column of sample ids."),
    click.option("--sheet", callback=parse_names, metavar="NAME", help="The sheet of a workbook."),
    samples_in_option,
)
long_options = _combine_options(
    click.option("--value", metavar="COLUMN", help="The column of a long table's responses."),
    click.option("--drug-column", metavar="COLUMN", help="The column of a long table's drugs."),
    click.option(
        "--conditions",
        callback=parse_names,
        metavar="A,B",
        help="Columns whose rows are not to be averaged, or none.",
    ),
)
sample_options = _combine_options(
    click.option("--samples", type=FILE, help="A table of tissues, patients and other facts."),
    click.option(
        "--group",
        callback=parse_names,
        metavar="COLUMN",
        help="The column of patients or replicates, or none.",
    ),
    click.option(
        "--classes",
        callback=parse_names,
        metavar="A,B+C",
        help="The classes to compare; + merges some.",
    ),
    click.option(
        "--scale",
        type=click.Choice(["log", "linear", "counts", "intensity", "ct", "binary", "mixed"]),
        help="What the expression is.",
    ),
    table_options,
)
target_option = click.option(
    "--target",
    callback=parse_names,
    metavar="r2=0.3,...",
    help="Plan for this r2, auc, c_index, error, gain, power, power_added, precision or effect.",
)
threshold_options = _combine_options(
    click.option(
        "--threshold",
        metavar="RULE",
        help="The cut-off: youden (the default), sensitivity=S, specificity=S or a risk.",
    ),
    click.option(
        "--prevalence",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        help="The share of cases where the test will be used.",
    ),
)
cohort_options = _combine_options(
    click.argument("expression", type=FILE),
    click.argument("response", type=FILE),
    click.option(
        "--drugs",
        "--outcomes",
        callback=parse_names,
        metavar="A,B",
        help="Only these drugs or outcomes. Default: all.",
    ),
    click.option("--tissue", metavar="COLUMN", help="The column of tissues, or none."),
    sample_options,
    click.option(
        "--adjust",
        callback=parse_names,
        metavar="A,B",
        help="Covariates besides tissue and batch, or none.",
    ),
    click.option(
        "--ignore", callback=parse_names, metavar="A,B", help="Columns that are no confounders."
    ),
    click.option(
        "--categorical",
        callback=parse_names,
        metavar="A,B",
        help="Columns whose numbers are labels.",
    ),
    click.option(
        "--numeric",
        callback=parse_names,
        metavar="A,B",
        help="Columns whose numbers are quantities.",
    ),
    schema_option,
    click.option(
        "--time", callback=parse_names, metavar="COLUMN", help="The times of a survival outcome."
    ),
    click.option(
        "--event",
        callback=parse_names,
        metavar="COLUMN[=VALUE]",
        help="Whether each time ended in the event.",
    ),
    long_options,
    block_option,
    click.option("--aliases", type=FILE, help="A table with the names of one sample in each row."),
    array_options,
)
panel_options = _combine_options(
    click.option("--unit", type=click.Choice(UNITS), required=True, help="What RESPONSE holds."),
    cohort_options,
    click.option("--genes", type=FILE, help="Use only this signature, with any weights it has."),
    click.option("--gene-sets", type=FILE, help="Test each gene set of this GMT file."),
    click.option(
        "--keep-genes",
        callback=parse_names,
        metavar="A,B",
        help="Keep these genes, and report on them.",
    ),
    click.option("--shared-with", type=FILE, help="Use only genes that this expression has too."),
    click.option("--drug-names", type=FILE, help="A table of the drugs' ids and names."),
    target_option,
    click.option("--quick", is_flag=True, help="A coarse first look, with small models."),
)
