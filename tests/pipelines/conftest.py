import os
import subprocess
import sys

import pytest
from filelock import FileLock
from helpers import TINY, simulate_study

PARAMS = ",".join(
    f"{name}={value}".replace(" ", "").replace("'", "") for name, value in TINY.items()
)
ODD_NAMES = {"planted": "<script>alert(1)</script>", "noise": "=../${oc.env:HOME}"}


class Shell:
    """Runs the installed commands, as a user does."""

    params, odd_names = PARAMS, ODD_NAMES

    def start(self, program, *arguments, **options):
        command = [sys.executable, "-m", program, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
        return subprocess.Popen(command, **pipes, **options)

    def __call__(self, *command, fails=False, **options):
        process = self.start(*command, **options)
        out, errors = process.communicate(timeout=300)
        assert bool(process.returncode) == fails, errors
        assert "Traceback" not in errors
        assert "Warning" not in errors
        return (
            "".join(line for line in errors.splitlines(True) if "Provisional" not in line)
            if fails
            else out
        )

    def assess(self, files, out, params=""):
        return (
            "beatnull",
            "assess",
            *files,
            "--unit",
            "pic50",
            "--params",
            f"{PARAMS},{params}".strip(","),
            "--out",
            out,
        )


@pytest.fixture(scope="session")
def shell():
    return Shell()


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    directory, (expression, responses) = tmp_path_factory.mktemp("files ${x} é"), simulate_study()
    expression.to_csv(directory / "panel.csv")
    responses.rename(columns=ODD_NAMES).to_csv(directory / "responses.csv")
    return directory / "panel.csv", directory / "responses.csv"


@pytest.fixture(scope="session")
def assessed(shell, files, tmp_path_factory):
    """Return the output directory of a finished study, and what the command printed."""
    out = tmp_path_factory.mktemp("out 100%")
    return out, shell(*shell.assess(files, out))


@pytest.fixture(scope="session")
def workspace(shell, tmp_path_factory):
    """Return a workspace in which everything has run on the bundled data. Workers share it."""
    root = tmp_path_factory.getbasetemp()
    directory = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "workspace"
    with FileLock(directory.with_suffix(".lock")):
        if not (directory / "data/08_reporting/report.html").exists():
            shell("beatnull", "init", directory)
            shell("kedro", "run", "--env", "quick", cwd=directory)
    return directory
