"""A progress bar on a terminal, or periodic lines in a log."""

import time
from contextlib import AbstractContextManager

from rich import progress
from rich.console import Console

from beatnull.execution.interrupts import raise_if_interrupted

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

_LOG_INTERVAL_SECONDS = 30


class Progress(AbstractContextManager["Progress"]):
    """A bar with the remaining time. It appears only once there is work that is not cached."""

    def __init__(self, description: str, total: int) -> None:
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("left:"),
            progress.TimeRemainingColumn(),
            console=console,
            speed_estimate_period=120,
        )
        self._task_id = self._bar.add_task(description, total=total)
        self._last_log_time = time.monotonic()

    def __exit__(self, *error: object) -> None:
        self._bar.live.stop()

    def show(self) -> None:
        """Start drawing the bar, if the output is a terminal or a notebook."""
        if console.is_terminal or console.is_jupyter:
            self._bar.start()

    def advance(self, steps: float = 1) -> None:
        """Add ``steps`` to the completed count."""
        raise_if_interrupted()
        self._bar.update(self._task_id, completed=round(self._bar.tasks[0].completed + steps, 9))
        self.show()
        is_due = time.monotonic() - self._last_log_time > _LOG_INTERVAL_SECONDS
        if is_due and not self._bar.live.is_started:
            self._last_log_time = time.monotonic()
            console.print(self._bar.get_renderable(), soft_wrap=False)

    def skip(self, steps: float) -> None:
        """Subtract ``steps`` from the total."""
        self._bar.update(self._task_id, total=round((self._bar.tasks[0].total or 0) - steps, 9))
