"""The ``beatnull`` command. Slow imports are deferred, so that ``--help`` starts quickly."""

import atexit
import gc
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

import beatnull
from beatnull.cli_options import (
    DIRECTORY,
    FILE,
    array_options,
    block_option,
    cohort_options,
    long_options,
    output_file_option,
    panel_options,
    params_option,
    parse_names,
    run_options,
    sample_options,
    samples_in_option,
    schema_option,
    table_options,
    target_option,
    threshold_options,
)
from beatnull.errors import (
    InputError,
    configure_output_encoding,
    strip_control_characters,
    translate_errors,
)
from beatnull.options import split_options
from beatnull.units import MEASURED_UNITS, UNITS

cli = click.Group("beatnull")
"""The commands added to ``kedro``: none. Kedro requires this name in a project's module ``cli``."""


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with translate_errors():
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(beatnull.__version__)
def main() -> None:
    """Can gene expression predict this outcome, beyond chance?"""
    # Searching the libraries' objects for garbage, as they load and at exit, would take a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    configure_output_encoding()


@main.command()
@panel_options
@params_option
@click.option("--out", type=DIRECTORY, hidden=True, expose_value=False)  # so assess's line works
@click.option(
    "--write-schema",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the schema as YAML, to edit and pass as --schema.",
)
def check(**options: Any) -> None:
    """Show how the files would be read. Nothing is fitted."""
    _print_lines(beatnull.check(**_drop_unset(options)))


@main.command()
@panel_options
@click.option(
    "--save-model",
    type=click.Choice(["signal", "always"]),
    help="Which outcomes get a saved model. Default: those with a signal.",
)
@click.option("--max-genes", metavar="K|auto", help="Limit the saved model to this many genes.")
@threshold_options
@run_options
def assess(**options: Any) -> None:
    """Test each drug or outcome, and build its model, gene list and plan."""
    _run_on_panel("assess", options)


@main.command()
@panel_options
@run_options
def screen(**options: Any) -> None:
    """Test a whole library in seconds, without the 17 models."""
    _run_on_panel("screen", options)


@main.command()
@click.argument("model", type=click.Path(path_type=Path))
@cohort_options
@click.option(
    "--unit", type=click.Choice(UNITS), help="What RESPONSE holds. Default: as the model."
)
@click.option("--harmonise", is_flag=True, help="Standardise the genes even if their scale fits.")
@click.option(
    "--recalibrate", is_flag=True, help="Save each small signature anew for this platform."
)
@threshold_options
@run_options
def validate(model: Path, **options: Any) -> None:
    """Judge a saved MODEL, or a folder of them, on a second cohort with known outcomes."""
    from beatnull.prediction.missing_models import require_models

    require_models(model)
    saved_models = _build_entry("SavedModelsDataset", model)
    _run_on_panel("validate", options, "cohort_files", saved_models=saved_models)


@main.command()
@click.argument("datasets", type=FILE, nargs=-1, required=True)
@click.option("--verify", is_flag=True, help="Measure the errors too.")
@click.option("--n-samples", callback=parse_names, metavar="N,N", help="Forecast these sizes too.")
@click.option("--outcome", help="The column of classes, if there are several.")
@target_option
@click.option("--table", type=FILE, help="Learn from this table of `beatnull learn`.")
@sample_options
@schema_option
@run_options
def forecast(
    datasets: tuple[Path, ...],
    samples: Path | None,
    schema: Path | None,
    table: Path | None,
    out: Path,
    **options: Any,
) -> None:
    """Forecast the error of four classifiers on two-class DATASETS."""
    paths: dict[str, Any] = {
        "files": [path.absolute() for path in datasets],
        "samples": samples and samples.absolute(),
        "schema": schema and schema.absolute(),
    }
    catalog = {"data_set_files": _build_entry("DataSetFilesDataset", **paths)}
    if table is not None:
        catalog["known_table"] = _build_entry("TrainingTableDataset", table)
    _run_command("forecast", out, catalog, split_options("forecast", _drop_unset(options))[1])


@main.command()
@click.argument(
    "directory", metavar="FOLDER", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@params_option
@output_file_option
@click.option("--workspace", type=DIRECTORY, help="Where it is tracked. Default: OUT.workspace.")
def learn(directory: Path, params: dict[str, Any], out: Path, workspace: Path | None) -> None:
    """Build the forecaster's table from a FOLDER of two-class data sets."""
    from beatnull.io.readers.writing import write_csv

    _check_output(out, directory.iterdir())
    workspace = workspace or out.with_name(f"{out.name}.workspace")
    corpus = {"corpus": _build_entry("CorpusDataset", directory)}
    table = _run_command("learn", workspace, corpus, params).load("training_table")
    write_csv(table, out)
    usage = f"forecast --table {out}{', with the same --params' if params else ''}"
    click.echo(f"Learnt from {table['dataset'].nunique()} data sets. Use: {usage}")


@main.command()
@click.argument("model", type=FILE)
@click.argument("expression", type=FILE)
@click.option(
    "--level",
    type=click.FloatRange(0.5, 0.999),
    default=0.9,
    show_default=True,
    help="The coverage of the intervals.",
)
@click.option("--harmonise", is_flag=True, help="Standardise the genes within the new samples.")
@click.option("--samples", type=FILE, help="The samples' covariates, to use those too.")
@click.option(
    "--times", callback=parse_names, metavar="T,T", help="The times at which to predict survival."
)
@samples_in_option
@block_option
@schema_option
@array_options
@output_file_option
def predict(out: Path, times: list[str], **options: Any) -> None:
    """Predict new samples with a saved MODEL."""
    from beatnull.io.readers.writing import write_csv

    _check_output(out, [*options.values(), *options["blocks"].values()])
    predictions = beatnull.predict(times=list(map(click.FloatRange(0), times)), **options)
    write_csv(predictions, out)
    _print_lines([*predictions.attrs["notes"], *filter(None, predictions["note"].unique()[:10])])
    click.echo(
        f"Predicted {predictions['prediction'].count()} of {len(predictions)} samples: {out}"
    )


@main.command()
@click.argument("files", type=FILE, nargs=-1, required=True)
@click.option(
    "--unit", type=click.Choice(MEASURED_UNITS), help="Picks the column of a long response table."
)
@table_options
@schema_option
@long_options
@array_options
@output_file_option
@click.option(
    "--samples-out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The CSV file for what FILES say about the samples. Default: OUT.samples.csv.",
)
def convert(files: tuple[Path, ...], out: Path, samples_out: Path | None, **options: Any) -> None:
    """Write FILES as one CSV file with samples in rows."""
    from beatnull.io.conversion import convert_files
    from beatnull.io.readers.opening import get_file_stem
    from beatnull.io.readers.writing import contains_table, write_csv

    metadata_path = samples_out or out.with_name(f"{get_file_stem(out)}.samples.csv")
    _check_output(out, [*files, options["platform"]])
    values, metadata, notes = convert_files(files, **_drop_unset(options))
    if metadata is not None:
        _check_output(metadata_path, [*files, options["platform"]])
        has_conflict = (
            samples_out is None
            and metadata_path.exists()
            and not contains_table(metadata_path, metadata)
        )
        if has_conflict or metadata_path.resolve() == out.resolve():
            raise InputError(
                f"{metadata_path}: the sample metadata would replace this file. Move it, or name "
                "a file for it with --samples-out."
            )
    _print_lines(notes)
    write_csv(values, out)
    click.echo(f"Wrote {len(values):,} samples and {values.shape[1] - 1:,} columns: {out}")
    if metadata is not None:
        write_csv(metadata, metadata_path)
        click.echo(f"Wrote what the files say about the samples: {metadata_path}")


@main.command()
@click.argument("directory", metavar="FOLDER", type=DIRECTORY)
def init(directory: Path) -> None:
    """Create a Kedro workspace in FOLDER."""
    from beatnull.workspace import create_workspace

    create_workspace(directory)
    click.echo(f"The workspace is ready. In {directory}, try: kedro run --env quick")


@main.command()
@click.argument("directory", metavar="[FOLDER]", type=DIRECTORY, default=".")
@click.option("--clear", is_flag=True, help="Delete it. Results and MLflow runs stay.")
def cache(directory: Path, clear: bool) -> None:
    """Show the size of the finished work that the workspace FOLDER keeps."""
    from beatnull.execution.publishing import lock_workspace

    path = directory / "data" / "cache.sqlite"
    if not path.exists():
        click.echo(f"{path}: there is no cache.")
        return
    megabytes = path.stat().st_size / 1e6
    if clear:
        with lock_workspace(directory):
            path.unlink()
    click.echo(f"{path}: {megabytes:,.1f} MB{' cleared' if clear else ''}.")


@main.command()
@click.argument("directory", metavar="[FOLDER]", type=DIRECTORY, default=".")
@click.option(
    "--port", type=click.IntRange(1, 65535), help="Default: the first free one from 5000."
)
@click.option("--browser/--no-browser", default=True, help="Whether to open a browser.")
def ui(directory: Path, port: int | None, browser: bool) -> None:
    """Open the runs of the workspace FOLDER in MLflow."""
    from beatnull.tracking.ui import serve_ui

    raise SystemExit(serve_ui(directory, port, open_browser=browser))


def _check_output(out: Path, inputs: Iterable[object]) -> None:
    if out.suffix.lower() in (".xls", ".xlsx", ".parquet", ".h5ad"):
        raise InputError(f"{out}: the output is CSV. End the name in .csv or .csv.gz.")
    if out.exists() and any(isinstance(path, Path) and out.samefile(path) for path in inputs):
        raise InputError(f"{out}: this is one of the inputs. Choose another name for --out.")


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(strip_control_characters(line))


def _drop_unset(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}


def _run_on_panel(
    command: str, options: dict[str, Any], dataset_name: str = "panel_files", **catalog: Any
) -> None:
    """Run ``command`` with the files among ``options`` as the catalog entry ``dataset_name``."""
    from beatnull.io.readers.opening import get_file_stem

    out = options.pop("out")
    files, settings = split_options(command, _drop_unset(options))
    panel: dict[str, Any] = {"unit": ""} | {
        key: value.absolute() if isinstance(value, Path) else value for key, value in files.items()
    }
    entry = _build_entry("PanelFilesDataset", panels={get_file_stem(panel["expression"]): panel})
    _run_command(command, out, {dataset_name: entry, **catalog}, settings)


def _build_entry(class_name: str, path: Path | None = None, **arguments: Any) -> dict[str, Any]:
    """Return the catalog entry of an input dataset."""
    return {
        "type": f"beatnull.datasets.{class_name}",
        "filepath": path.absolute() if path else ".",
        **arguments,
        "metadata": {"kedro-viz": {"layer": "raw"}},
    }


def _run_command(command: str, out: Path, catalog: dict[str, Any], settings: dict[str, Any]) -> Any:
    from beatnull.config import merge_settings, validate_parameters
    from beatnull.workspace import run_in_workspace

    validate_parameters(settings)
    return run_in_workspace(out, command, catalog, merge_settings(settings))
