"""Stop a survival study at random moments, run it again, and compare it with one left alone.

It takes turns between Ctrl-C, a kill of every process, and a kill of the main process only.
"""

import argparse
import contextlib
import os
import signal
import sqlite3
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from processes import installed, measure_usage, write_panel

COMMAND = ["assess", "expression.csv", "clinical.csv", "--unit=survival", "--adjust=age"]
COMMAND += ["--quick", "--params=ingestion.controls=false"]
STOPS = {
    "Ctrl-C": (os.killpg, signal.SIGINT),
    "kill all": (os.killpg, signal.SIGKILL),
    "kill main": (os.kill, signal.SIGKILL),
}


def describe_outcome(workspace: Path) -> tuple[dict[str, bytes], list[tuple[str, str]]]:
    """Return the result files, and the name and status of each MLflow run that can be seen."""
    files = [
        *workspace.glob("*.csv"),
        *workspace.glob("models/*"),
        *workspace.glob("images/*"),
        workspace / "report.html",
    ]
    query = "SELECT name, status FROM runs WHERE lifecycle_stage = 'active' OR status = 'RUNNING'"
    with contextlib.closing(sqlite3.connect(workspace / "mlflow.db")) as store:
        return {file.name: file.read_bytes() for file in files}, sorted(store.execute(query))


def stop_after(seconds: float, how: str, directory: Path, out: str) -> tuple[str, list]:
    """Start a study and stop it. Return what it printed, and the processes that it had started."""
    with tempfile.TemporaryFile("w+") as output:
        command = [installed("beatnull"), *COMMAND, "--out", out]
        process = psutil.Popen(
            command, cwd=directory, stdout=output, stderr=output, start_new_session=True
        )
        time.sleep(seconds)
        children, (send, number) = process.children(recursive=True), STOPS[how]
        send(process.pid, number)
        process.wait()
        output.seek(0)
        return output.read(), children


def is_alive(process: psutil.Process) -> bool:
    """Tell whether a process still holds its memory."""
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def main() -> None:
    """Print a line per crash, and fail if any rerun differs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crashes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options, n_different = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_panel(directory, 80, 200, n_drugs=2)
        whole = measure_usage("beatnull", *COMMAND, "--out", "whole", cwd=directory).seconds
        moments = np.random.default_rng(options.seed).uniform(0, whole, options.crashes)
        for number, moment in enumerate(moments):
            how, out = list(STOPS)[number % len(STOPS)], f"run{number}"
            printed, children = stop_after(moment, how, directory, out)
            measure_usage("beatnull", *COMMAND, "--out", out, cwd=directory)
            is_same = describe_outcome(directory / out) == describe_outcome(directory / "whole")
            n_different += not is_same or any(map(is_alive, children))
            print(
                f"{how} at {moment:.1f} of {whole:.1f} s: {'same' if is_same else 'DIFFERENT'}, "
                f"{printed.count('Traceback')} tracebacks, {sum(map(is_alive, children))} orphans",
                flush=True,
            )
    raise SystemExit(n_different > 0)


if __name__ == "__main__":
    main()
