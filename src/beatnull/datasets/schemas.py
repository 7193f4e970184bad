"""The schemas by which a run read its files."""

from beatnull.datasets.results import ImagesDataset


class SchemasDataset(ImagesDataset):
    """A directory with one YAML file per panel, as bytes by file name."""
