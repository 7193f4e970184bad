"""The table of labels, which nodes read as tasks."""

from pathlib import Path
from typing import Any

from kedro_datasets.pandas import ParquetDataset

from beatnull.data.task import Task, build_tasks
from beatnull.datasets.prepared import PanelsDataset


class TasksDataset(ParquetDataset):
    """Saves the table of labels, and loads it joined with the datasets that it refers to.

    ``panels`` is the path of a `PanelsDataset`, relative to the directory of ``filepath``.
    """

    def __init__(self, *, filepath: str, panels: str, **options: Any) -> None:
        super().__init__(filepath=filepath, **options)
        self._panels = PanelsDataset(filepath=str(Path(filepath).parent / panels))

    def load(self) -> list[Task]:
        """Return a task for each outcome that has a usable labeling."""
        return build_tasks(self._panels.load(), super().load())
