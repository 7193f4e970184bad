"""The sources of each stored dataset, by which a run detects stale datasets."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from beatnull.errors import InputError
from beatnull.execution.files import write_text

Sources = dict[str, str]
"""The fingerprint of each parameter, input and node that a dataset depends on."""

_FORMAT_VERSION = 1


class Lineage:
    """The lineage file of a workspace. It lists only the datasets of successful runs."""

    def __init__(self, workspace: Path) -> None:
        self._path = workspace / "data" / "lineage.json"
        try:
            self.sources: dict[str, Sources] = json.loads(self._path.read_bytes())["sources"]
        except OSError, ValueError, KeyError:
            self.sources = {}

    def find_changed_sources(self, dataset: str, current: Mapping[str, str]) -> list[str]:
        """Return the sources of a recorded dataset whose fingerprints differ in ``current``."""
        return [
            name
            for name, digest in self.sources[dataset].items()
            if current.get(name, digest) != digest
        ]

    def check_reusable(self, datasets: Iterable[str], current: Mapping[str, str]) -> None:
        """Raise `InputError` if one of ``datasets`` is unrecorded or stale."""
        for dataset in sorted(datasets):
            if dataset not in self.sources:
                problem = "no finished run has made it here"
            elif changes := self.find_changed_sources(dataset, current):
                problem = f"it was made with another {changes[0].removeprefix('params:')}"
            else:
                continue
            raise InputError(
                f"This run would reuse {dataset!r}, but {problem}. Run the whole pipeline; "
                "finished work that still holds is not repeated."
            )

    def update_sources(
        self, created: Mapping[str, Sources], *, removed: Iterable[str] = ()
    ) -> None:
        """Record the datasets in ``created``, and remove those in ``removed``."""
        self.sources = {name: self.sources[name] for name in self.sources.keys() - set(removed)}
        self.sources |= created
        record = {"format_version": _FORMAT_VERSION, "sources": self.sources}
        write_text(self._path, json.dumps(record, sort_keys=True))
