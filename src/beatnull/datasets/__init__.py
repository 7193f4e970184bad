"""Kedro datasets for the types that kedro-datasets lacks. Stored catalogs name these classes."""

from beatnull.datasets.inputs import (
    CorpusDataset,
    DataSetFilesDataset,
    PanelFilesDataset,
    SavedModelsDataset,
    TableDataset,
    TrainingTableDataset,
)
from beatnull.datasets.prepared import DataSetsDataset, PanelsDataset
from beatnull.datasets.results import (
    FigureDataset,
    ImagesDataset,
    ModelsDataset,
    ReportDataset,
    ResultTableDataset,
)
from beatnull.datasets.tasks import TasksDataset

__all__ = [
    "CorpusDataset",
    "DataSetFilesDataset",
    "DataSetsDataset",
    "FigureDataset",
    "ImagesDataset",
    "ModelsDataset",
    "PanelFilesDataset",
    "PanelsDataset",
    "ReportDataset",
    "ResultTableDataset",
    "SavedModelsDataset",
    "TableDataset",
    "TasksDataset",
    "TrainingTableDataset",
]
