"""Print the summary of a run to the terminal."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from beatnull.data.dataset import CONTROL_PANEL
from beatnull.errors import strip_control_characters
from beatnull.evaluation.metrics import METRIC_NAMES
from beatnull.inference.verdicts import describe_control_failures
from beatnull.meta_learning.answers import summarise_forecast
from beatnull.meta_learning.measurement import CLASSIFIERS
from beatnull.reporting import answers, formatting, wording
from beatnull.reporting.answer_cases import Finding

_MAX_ROWS = 20
_MAX_NOTE_LENGTH = 300
_NUMBERS = {  # by column: the heading and the formatter
    "performance": ("alone", formatting.format_number),
    "baseline": ("baseline", formatting.format_number),
    "gain": ("gain", formatting.format_number),
    "q_value": ("q", formatting.format_p_value),
    "q_added": ("q added", formatting.format_p_value),
}
_MAX_NOTES = 5
_COLOURS = {"predictable": "green", "undecided": "yellow"}


def show_results(results: Mapping[str, Any], files: Sequence[Path], workspace: Path) -> None:
    """Print the findings, what was unusual in the inputs, and the paths of ``files``."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 160
    datasets = [
        dataset
        for dataset in results.get("cohort" if "validation" in results else "panels", {}).values()
        if dataset.name != CONTROL_PANEL
    ]
    if "verdicts" in results:
        rows = answers.answer_outcomes(
            results["verdicts"], results.get("plans"), results.get("models", ())
        )
        noun = wording.OUTCOME_NOUNS.get(datasets[0].unit if datasets else "", "outcome")
        _print_verdicts(console, rows, noun)
        for problem in describe_control_failures(results["verdicts"]):
            console.print(f"CONTROL FAILED. {problem}", style="bold red")
    if len(results.get("blocks", ())):
        _print_text(console, wording.describe_blocks(results["blocks"].to_dict("records")))
    if "validation" in results:
        for row in answers.answer_validation(results["validation"]):
            answer = row["answer"]
            _print_text(console, f"{row['name']}: {answer.reply}. {answer.signal}", style="bold")
            _print_text(console, f"  {answer.numbers} {answer.caveat}".rstrip())
            _print_text(console, f"  Next: {answer.next_step} {answer.command}".rstrip())
    if "forecast" in results:
        _print_forecasts(console, results["forecast"])
    for dataset in datasets or results.get("data_sets", []):
        _print_unusual_notes(console, dataset)
    if files:
        _print_files(console, files, workspace)


def _print_text(console: Console, text: str, style: str | None = None) -> None:
    console.print(strip_control_characters(text), style=style)


def _print_files(console: Console, files: Sequence[Path], workspace: Path) -> None:
    """Print the paths of the report, of the tables' directory and of the first models."""
    directory = files[-1].parent  # the last file is the manifest
    models = [file for file in files if file.parent == directory / "models"]
    console.print("\nResults", style="bold")
    for file in [*(file for file in files if file.suffix == ".html"), *models[:_MAX_NOTES]]:
        console.print(f"  {_format_path(file)}")
    console.print(f"  {_format_path(directory / '*.csv')}  (the tables)")
    console.print(f"  beatnull ui {_format_path(workspace)}  (the runs, in MLflow)")


def _print_unusual_notes(console: Console, dataset: Any) -> None:
    """Print the ingestion notes that may need attention. The report has all."""
    remark = getattr(dataset, "remark", "")
    notes = [note for note in dataset.notes if note not in dataset.routine_notes]
    if notes := [*filter(None, [remark]), *(note for note in notes if note not in remark)]:
        console.print()
        _print_text(console, f"Notes on {dataset.name}", style="bold")
    for note in notes:
        suffix = "... (the report has the rest)" if len(note) > _MAX_NOTE_LENGTH else ""
        _print_text(console, f"  {note[:_MAX_NOTE_LENGTH]}{suffix}")


def _print_verdicts(console: Console, outcomes: list[dict[str, Any]], noun: str) -> None:
    _print_text(console, answers.summarize_answers(outcomes, noun), style="bold")
    rows = pd.DataFrame(outcomes[:_MAX_ROWS])
    names = rows["name"].map(strip_control_characters)
    if rows["panel"].nunique() > 1:
        names += " (" + rows["panel"].map(strip_control_characters) + ")"
    console.print(_build_verdict_table(rows, names), soft_wrap=False)
    if metrics := [METRIC_NAMES[name] for name in rows["metric"].dropna().unique() if name]:
        adjusted = next(filter(None, rows["adjusted_for"].dropna()), "")
        baseline = f" baseline: {adjusted} alone." if adjusted else ""
        _print_text(console, f"  alone: held-out {' or '.join(metrics)}.{baseline}")
    if len(outcomes) > 1:
        counts = Counter(row["verdict"] for row in outcomes).items()
        shown = f" The table shows the first {_MAX_ROWS}." if len(outcomes) > _MAX_ROWS else ""
        console.print(f"  Verdicts: {', '.join(f'{n} {name}' for name, n in counts)}.{shown}")
    cautions = pd.Series(
        answer.signal if answer.finding == Finding.SKIPPED else answer.caveat
        for answer in rows["answer"]
    )
    for caution, group in list(names[cautions != ""].groupby(cautions, sort=False))[:_MAX_NOTES]:
        _print_text(console, f"  {', '.join(group)}: {caution}")
    best, subject = outcomes[0]["answer"], f", for {names[0]}" if len(outcomes) > 1 else ""
    console.print()
    _print_text(console, f"Next{subject}: {best.next_step} {best.command}".rstrip())


def _build_verdict_table(rows: pd.DataFrame, names: pd.Series) -> Table:
    numbers = {name: shown for name, shown in _NUMBERS.items() if rows[name].notna().any()}
    table = Table(Column("outcome", overflow="fold"), box=box.SIMPLE_HEAD, collapse_padding=True)
    for title in ("n", "verdict", *(title for title, _ in numbers.values())):
        table.add_column(title, no_wrap=True)
    for name, row in zip(names, rows.to_dict("records"), strict=True):
        table.add_row(
            Text(name),
            str(row["n"]),
            Text(row["verdict"], _COLOURS.get(row["verdict"], "")),
            *(formatter(row[column]) for column, (_, formatter) in numbers.items()),
        )
    return table


def _print_forecasts(console: Console, forecasts: pd.DataFrame) -> None:
    for name, forecast in forecasts.groupby("dataset", sort=False):
        console.print(
            f"\nBalanced error of {strip_control_characters(name)}, with intervals", style="bold"
        )
        table = Table("samples", *map(str.upper, CLASSIFIERS), box=box.SIMPLE_HEAD)
        for size, rows in forecast.groupby("n_samples", sort=False):
            table.add_row(
                str(size),
                *(f"{row.error:.2f} ({row.low:.2f}-{row.high:.2f})" for row in rows.itertuples()),
            )
            if "measured_error" in rows and rows["measured_error"].notna().all():
                table.add_row(
                    "measured",
                    *(formatting.format_number(error) for error in rows["measured_error"]),
                )
        console.print(table, soft_wrap=False)
        console.print(summarise_forecast(forecast))


def _format_path(path: Path) -> Path:
    path = path.resolve()
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
