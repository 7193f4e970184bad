"""Infer the id fields and orientations of two tables from the values that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from beatnull.errors import InputError, format_name_list
from beatnull.io.identifiers import list_spellings, match_names, match_prefixes
from beatnull.io.readers.limits import MAX_NARROW_COLUMNS, MAX_SAMPLES
from beatnull.io.readers.matrix import (
    find_id_column,
    infer_sample_axis,
    is_row_number_column,
    list_sample_ids,
)
from beatnull.io.readers.table import Axis, Table
from beatnull.io.schema import Match
from beatnull.naming.columns import is_id_name


@dataclass(frozen=True, eq=False)
class IdList:
    """A column or header row that is a candidate for the sample ids.

    ``index`` counts the columns, or the rows of the header. ``ids`` has an entry for each row, or
    for each column.
    """

    table: Table
    axis: Axis
    index: int
    name: str
    ids: list[str]
    is_row_number: bool = False

    @cached_property
    def distinct(self) -> list[str]:
        """The unique non-empty ids."""
        return list(dict.fromkeys(filter(None, self.ids)))

    @cached_property
    def keys(self) -> set[str]:
        """The normalised spellings, of which a matching list shares at least one."""
        return {key for name in self.distinct for key in list_spellings(name)}

    @property
    def label(self) -> str:
        """The field's name in a schema."""
        return list(self.table.labels if self.axis == "rows" else self.table.header_rows)[
            self.index
        ]

    @property
    def description(self) -> str:
        """The field's position, for messages."""
        if self.axis == "columns":
            return f"the row {self.name!r}" if self.index else "the header"
        if self.is_row_number:
            return "the row numbers"
        return f"the column {self.name!r}" if self.name else f"column {self.index + 1}"


@dataclass(frozen=True)
class Link:
    """A matching of two id lists. ``partners`` maps ids of ``first`` to ids of ``second``."""

    first: IdList
    second: IdList
    partners: dict[str, str]
    match: Match = "spelling"

    @property
    def by_position(self) -> list[str]:
        """The second file's id for each entry of the first, or an empty string."""
        return [self.partners.get(name, "") for name in self.first.ids]

    @property
    def overlap(self) -> float:
        """The geometric mean of the matched fractions of both lists."""
        n_matched = len(self.partners) * len(set(self.partners.values()))
        return (n_matched / len(self.first.distinct) / len(self.second.distinct)) ** 0.5


def list_id_candidates(
    table: Table,
    *,
    named: Sequence[str] = (),
    axis: Axis | None = None,
    may_repeat: bool = False,
    max_ids: int | None = MAX_SAMPLES + MAX_NARROW_COLUMNS,
) -> list[IdList]:
    """List the candidate id fields. If a ``named`` field exists, only that is returned."""
    axes = [axis or table.samples_in] if axis or table.samples_in else ["rows", "columns"]
    lists = []
    if "rows" in axes:
        first, requested = find_id_column(table), {name.casefold() for name in named}
        columns = {
            *range(min(len(table.header), MAX_NARROW_COLUMNS)),
            *filter(table.is_text_column, table.strings),
        }
        columns |= {
            entry for entry, name in enumerate(table.header) if name.casefold() in requested
        }
        for column in sorted(columns):
            is_given = column == first or table.header[column].casefold() in requested
            if not is_given and (
                table.has_fractions(column) or (may_repeat and len(table.header) == 2)
            ):
                continue
            ids, counts = table.text(column), is_row_number_column(table, column)
            candidate = IdList(table, "rows", column, table.header[column], ids, counts)
            least_distinct = 0.3 if column in table.strings or is_id_name(candidate.name) else 0.8
            if is_given or may_repeat or len(candidate.distinct) > least_distinct * len(ids):
                lists.append(candidate)
    if "columns" in axes:
        samples = (
            set(list_sample_ids(table, "columns"))
            if table.samples_in
            else set(table.header) - {table.header[find_id_column(table)]}
        )
        for index, row in enumerate([table.header, *table.extra_headers]):
            ids = [
                entry if name in samples else ""
                for entry, name in zip(row, table.header, strict=True)
            ]
            counts = ids[1:] == list(map(str, range(len(ids) - 1)))
            lists.append(IdList(table, "columns", index, row[0] if index else "", ids, counts))
    chosen = [entry for entry in lists if entry.name.casefold() in map(str.casefold, named)]
    return chosen or [
        entry for entry in lists if 0 < len(entry.distinct) <= (max_ids or len(entry.ids))
    ]


def find_link(
    firsts: list[IdList], seconds: list[IdList], aliases: Table | None = None
) -> Link | None:
    """Return the link that matches the most ids. Raise if another pairs the samples differently.

    The names of the columns only break ties.
    """
    pairs = list(product(firsts, seconds))
    links = [
        Link(first, second, _match_ids(first.distinct, second.distinct, aliases))
        for first, second in pairs
        if aliases is not None or not first.keys.isdisjoint(second.keys)
    ]
    if (
        max(
            (candidate.overlap for candidate in links if not candidate.second.is_row_number),
            default=0,
        )
        < 0.5
    ):
        links += [
            Link(first, second, match_prefixes(first.distinct, second.distinct), "part")
            for first, second in pairs
            if not (first.is_row_number or second.is_row_number)
        ]
    links = [
        candidate for candidate in links if candidate.partners and _is_more_than_chance(candidate)
    ]
    if not links:
        return None
    max_match_count = max(len(candidate.partners) for candidate in links)
    links = [candidate for candidate in links if len(candidate.partners) >= max_match_count / 2]
    # Row numbers match any other row numbers, so they do not set the standard.
    best_share = max(
        candidate.overlap * (0.7 if _has_row_numbers(candidate) else 1) for candidate in links
    )
    links = [candidate for candidate in links if candidate.overlap >= 0.7 * best_share]
    best = max(
        links,
        key=lambda candidate: (
            not _has_row_numbers(candidate),
            len(candidate.partners),
            candidate.overlap if candidate.match == "part" else 0,
            _score_names(candidate),
        ),
    )
    rivals = [candidate for candidate in links if not _is_consistent(best, candidate)]
    if _has_row_numbers(best):
        rivals = [candidate for candidate in rivals if candidate.overlap >= 0.9 * best.overlap]
    if not rivals:
        return best
    best, second = sorted([best, *rivals], key=_score_names, reverse=True)[:2]
    if _score_names(best) == _score_names(second) and not _is_consistent(best, second):
        option = "--id" if best.first.axis == second.first.axis else "--samples-in"
        raise InputError(
            f"{best.first.table.source} and {best.second.table.source}: their samples can be "
            f"paired by {best.first.description} and {best.second.description}, or otherwise by "
            f"{second.first.description} and {second.second.description}. Say which with {option}."
        )
    return best


def make_link_error(first: Table, second: Table) -> InputError:
    """Return the error for two tables that share no sample id."""
    first_ids, second_ids = (
        format_name_list(
            dict.fromkeys(filter(None, list_sample_ids(table, infer_sample_axis(table) or "rows"))),
            3,
        )
        for table in (first, second)
    )
    return InputError(
        f"{first.source} and {second.source} share no sample id. The first has {first_ids}; the "
        f"second has {second_ids}. Use the same ids in both, or pair them in a table passed as "
        "--aliases."
    )


def _match_ids(targets: list[str], names: list[str], aliases: Table | None) -> dict[str, str]:
    """Map each target to a name, by ``aliases`` first and then by spelling."""
    given: dict[str, str] = {}
    target_set, name_set = set(targets), set(names)
    if aliases is not None:
        columns = [aliases.text(column) for column in range(len(aliases.header))]
        for row in [aliases.header, *zip(*columns, strict=True)]:
            others = name_set.intersection(row) - target_set
            if len(found := target_set.intersection(row) - name_set) == 1 and len(others) > 1:
                raise InputError(
                    f"{aliases.source}: {format_name_list(sorted(others))} are all matched to "
                    f"{format_name_list(found)}. Give each sample one name, or correct the aliases."
                )
            given |= dict.fromkeys(found, others.pop()) if len(others) == 1 else {}
    return match_names(target_set - set(given), name_set - set(given.values())) | given


def _has_row_numbers(link: Link) -> bool:
    return link.first.is_row_number or link.second.is_row_number


def _is_more_than_chance(link: Link) -> bool:
    """Reject integer columns, such as ages, that match only a few ids."""
    for side, matched in ((link.first, link.partners), (link.second, set(link.partners.values()))):
        is_unlikely = side.axis == "rows" and side.index not in side.table.strings
        is_unlikely &= side.index != find_id_column(side.table) and not is_id_name(side.name)
        if is_unlikely and len(matched) < max(0.5 * len(side.distinct), 5):
            return False
    return True


def _score_names(link: Link) -> tuple[bool, bool, int, int]:
    sides = link.first, link.second
    return (
        bool(link.first.name) and link.first.name.casefold() == link.second.name.casefold(),
        not _has_row_numbers(link),
        sum(side.axis == (infer_sample_axis(side.table) or "rows") for side in sides),
        sum(is_id_name(side.name) for side in sides),
    )


def _is_consistent(link: Link, other: Link) -> bool:
    """Return whether both links pair over 90% of their common rows identically."""
    if (link.first.axis, link.second.axis) != (other.first.axis, other.second.axis):
        return False
    renamed = dict(zip(link.second.ids, other.second.ids, strict=True))
    is_same = [
        renamed[first_id] == second_id
        for first_id, second_id in zip(link.by_position, other.by_position, strict=True)
        if first_id and second_id and renamed[first_id]
    ]
    return sum(is_same) > 0.9 * len(is_same)


def get_id_list(table: Table, axis: Axis | None, label: str | None) -> IdList:
    """Return the field that a schema calls ``label``: a column, or a header row."""
    if axis == "columns":
        row = table.get_header_row(label or "header")
        index = list(table.header_rows).index(label or "header")
        return IdList(table, "columns", index, str(label) if index else "", row)
    column = table.get_index(label or next(iter(table.labels)))
    return IdList(
        table,
        "rows",
        column,
        table.header[column],
        table.text(column),
        is_row_number_column(table, column),
    )


def match_ids(
    targets: list[str], names: list[str], aliases: Table | None, match: Match
) -> dict[str, str]:
    """Map each of ``targets`` to its entry of ``names``, by the method ``match``."""
    targets, names = (list(dict.fromkeys(filter(None, ids))) for ids in (targets, names))
    return (
        match_prefixes(targets, names) if match == "part" else _match_ids(targets, names, aliases)
    )
