"""Time every command and its Python function, with the peak memory of all processes.

Each starts from CSV files and an empty folder, with compiled kernels, and runs at its defaults.
`screen` has 100 drugs and `assess` one. ``kedro`` repeats that `assess` with an empty cache.
"""

import argparse
import tempfile
from pathlib import Path

from processes import Usage, measure_usage, write_panel

FILES = "expression.csv", "response.csv"
PANEL = *FILES, "--unit=sensitivity"
COMMANDS = {
    "convert": ("expression.csv", "--out=converted.csv"),
    "check": PANEL,
    "screen": (*PANEL, "--out=screened"),
    "forecast": ("expression.csv", "--out=forecast"),
    "assess": (*PANEL, "--drugs=d0", "--out=study"),
    "predict": ("model.json", "new/expression.csv", "--out=predicted.csv"),
    "validate": ("model.json", *(f"new/{item}" for item in FILES), "--out=validated"),
}
FUNCTIONS = {
    "check": f"*{FILES}, unit='sensitivity'",
    "screen": f"*{FILES}, unit='sensitivity'",
    "forecast": "'expression.csv'",
    "assess": f"*{FILES}, unit='sensitivity', drugs=['d0']",
    "predict": "'model.json', 'new/expression.csv'",
    "validate": "'model.json', 'new/expression.csv', 'new/response.csv'",
}


def measure_commands(directory: Path, only: list[str], interfaces: list[str]) -> dict[str, Usage]:
    """Run each command on the files in a folder."""
    row = {}
    for name in only:
        row[name] = measure_usage("beatnull", name, *COMMANDS[name], cwd=directory)
        if name == "assess":
            (directory / "model.json").write_bytes(
                next((directory / "study/models").iterdir()).read_bytes()
            )
        if name == "assess" and "kedro" in interfaces:
            (directory / "study/data/cache.sqlite").unlink()
            row["assess by kedro"] = measure_usage(
                "kedro", "run", "--env=assess", "--pipeline=assess", cwd=directory / "study"
            )
        if name in FUNCTIONS and "python" in interfaces:
            code = f"import beatnull; beatnull.{name}({FUNCTIONS[name]})"
            row[f"{name} in Python"] = measure_usage("python", "-c", code, cwd=directory)
    return row


def main() -> None:
    """Print a line per size and command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["37x18000", "260x33000", "1700x9000"])
    parser.add_argument("--only", nargs="+", default=list(COMMANDS))
    parser.add_argument("--also", nargs="*", default=["python", "kedro"])
    options = parser.parse_args()
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as directory:
            write_panel(Path(directory), *map(int, size.split("x")), n_drugs=100, with_new=True)
            for name, usage in measure_commands(
                Path(directory), options.only, options.also
            ).items():
                print(f"{size} {name}: {usage}", flush=True)


if __name__ == "__main__":
    main()
