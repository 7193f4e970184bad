"""The base class of beatnull's Kedro datasets."""

from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset


class PathDataset[Data](AbstractDataset[Data, Data]):
    """A dataset at one local path."""

    def __init__(self, *, filepath: str, metadata: dict[str, Any] | None = None) -> None:
        self._filepath = Path(filepath)
        self.metadata = metadata

    def _exists(self) -> bool:
        return self._filepath.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": str(self._filepath)}
