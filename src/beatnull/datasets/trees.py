"""The dataset of a regression tree, whose cells hold lists of levels."""

import json

from kedro_datasets._typing import TablePreview
from kedro_datasets.pandas import ParquetDataset


class TreeDataset(ParquetDataset):
    """A Parquet table with a row per node."""

    def preview(self, nrows: int = 5) -> TablePreview:
        """Return the first nodes as JSON values. The base class would return NumPy arrays."""
        return json.loads(self.load().head(nrows).to_json(orient="split"))
