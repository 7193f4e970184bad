"""The dataset that holds rendered figures until they are published in ``images``."""

from zipfile import ZipFile, ZipInfo

from beatnull.datasets.base import PathDataset


class ArchiveDataset(PathDataset[dict[str, bytes]]):
    """A ZIP file, as the bytes of its members by name."""

    def load(self) -> dict[str, bytes]:
        """Read all members."""
        with ZipFile(self._filepath) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    def save(self, data: dict[str, bytes]) -> None:
        """Write the members with a fixed timestamp, so that a rerun gives identical bytes."""
        self._filepath.parent.mkdir(parents=True, exist_ok=True)
        with ZipFile(self._filepath, "w") as archive:
            for name, contents in data.items():
                archive.writestr(ZipInfo(name), contents)
