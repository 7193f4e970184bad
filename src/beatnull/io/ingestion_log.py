"""The ingestion log: the role of every column, and every exclusion with its reason."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from beatnull.errors import format_name_list

_MAX_LISTED_COLUMNS = 60


@dataclass
class IngestionLog:
    """Collects notes, and the layout and column roles of each file."""

    _notes: list[str] = field(default_factory=list)
    _routine: set[str] = field(default_factory=set)
    _readings: dict[str, str] = field(default_factory=dict)
    _roles: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))

    def note(self, *sentences: str) -> None:
        """Record what was done."""
        self._notes += sentences

    def note_routine(self, sentence: str) -> None:
        """Record a step that needs no attention, so that the terminal omits it."""
        self.note(sentence)
        self._routine.add(sentence)

    def list_routine_lines(self) -> list[str]:
        """Return those of `lines` that need no attention: layouts, roles and routine steps."""
        unusual = set(self._notes) - self._routine
        return [line for line in self.lines() if line not in unusual]

    def record_exclusion(self, reason: str, names: Iterable[str]) -> None:
        """Record the ``names`` that were excluded for ``reason``, if there are any."""
        if listed := list(dict.fromkeys(filter(None, names))):
            self.note(
                f"Left out, {reason} ({len(listed):,}): {format_name_list(listed, len(listed))}."
            )

    def read(self, file: str, layout: str) -> None:
        """Record the layout of a file."""
        self._readings.setdefault(file, layout)

    def assign_role(self, file: str, columns: Iterable[str], role: str) -> None:
        """Set the role of ``columns``, replacing any earlier role."""
        self._roles[file] |= dict.fromkeys(filter(None, columns), role)

    def lines(self) -> list[str]:
        """Return the layout and roles of each file, followed by the notes."""
        lines = []
        for file in dict.fromkeys([*self._readings, *self._roles]):
            lines += [f"{file}: {self._readings[file]}"] if file in self._readings else []
            by_role = defaultdict(list)
            for column, role in self._roles[file].items():
                by_role[role].append(column)
            lines += [
                f"{file}, {format_name_list(columns, _MAX_LISTED_COLUMNS)}: {role}."
                for role, columns in by_role.items()
            ]
        return [*lines, *dict.fromkeys(self._notes)]
