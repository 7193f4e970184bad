"""Serve the MLflow UI on this machine only."""

import signal
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from itertools import filterfalse
from pathlib import Path

from beatnull.errors import InputError
from beatnull.execution.progress import console
from beatnull.tracking.recorder import STORE, get_local_environment, get_store_uri

_HOST = "127.0.0.1"
_DEFAULT_PORTS = range(5000, 5050)  # on a Mac, AirPlay has the first
_SERVER_SETTINGS = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves nine processes
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "PYTHONWARNINGS": "ignore",
}


def serve_ui(workspace: Path, port: int | None, *, open_browser: bool) -> int:
    """Run the server until it is stopped, and return its exit code."""
    if not (workspace / STORE).exists():
        raise InputError(
            f"{workspace.resolve()}: there is no mlflow.db here. Run a study first, or name the "
            "folder that you gave as --out."
        )
    ports = _DEFAULT_PORTS if port is None else [port]
    if (port := next(filterfalse(_is_listening, ports), None)) is None:
        raise InputError(f"Port {ports[0]} is in use. Choose another with --port.")
    from beatnull.tracking.store import open_store

    _, experiment = open_store(workspace)
    url = f"http://{_HOST}:{port}/#/experiments/{experiment}/runs?workflowType=machine_learning"
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "ui",
        "--backend-store-uri",
        get_store_uri(workspace),
    ]
    command += ["--host", _HOST, "--port", str(port), "--workers", "1"]
    command += ["--uvicorn-opts", "--log-level warning"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so the server stops with us
    # The server's own lines advise options that we do not have, so they show only if it fails.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        environment = get_local_environment() | _SERVER_SETTINGS
        server = subprocess.Popen(command, cwd=workspace, env=environment, stdout=log, stderr=log)
        try:
            while server.poll() is None and not _is_listening(port):
                time.sleep(0.2)
            if server.poll() is None:
                console.print(f"The runs are at {url} (Ctrl-C stops the server).")
                if open_browser:
                    webbrowser.open(url)
            server.wait()
        except KeyboardInterrupt:
            server.terminate()
            server.wait()
            return 0
        log.seek(0)
        console.print(log.read())
        return server.returncode


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
