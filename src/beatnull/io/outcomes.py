"""Build typed outcomes from the parsed responses of the matched samples."""

import numpy as np
import pandas as pd

from beatnull.data.outcomes import MIN_CLASS_SIZE, MIN_EVENTS, OUTCOME_TYPES, Outcome
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.responses import Responses


def build_outcome(
    responses: Responses,
    values: pd.Series,
    events: pd.Series | None,
    source: str,
    log: IngestionLog,
) -> Outcome:
    """Return the outcome named ``values.name``, and log its counts. ``events`` marks survival."""
    name, problem = str(values.name), ""
    if classes := responses.classes.get(name, []):
        counts = values.value_counts().sort_index()
        small = counts.index[counts < MIN_CLASS_SIZE]
        if len(counts) - len(small) >= 2:
            reason = f"as classes of {name!r} with fewer than {MIN_CLASS_SIZE} samples"
            log.record_exclusion(reason, (classes[int(code)] for code in small))
            values, counts = values.mask(values.isin(small)), counts.drop(small)
        listed = [f"{count} {classes[int(code)]!r}" for code, count in counts.items()]
        if values.hasnans:
            listed.append(f"{values.isna().sum()} without one")
        log.note_routine(f"Classes of {name!r}: {', '.join(listed[:40])}.")
        if len(counts) == 1:
            problem = (
                f"{source}, column {name!r}: all matched samples are "
                f"{classes[int(values.max())]!r}, but two classes are needed. Correct the column, "
                "or name another with --drugs."
            )
    if events is not None:
        log.note_routine(
            f"{name!r} has {events.sum():,.0f} events in {values.count():,} samples, with times "
            f"from {values.min():.3f} to {values.max():.3f}."
        )
        if events.sum() < MIN_EVENTS:
            problem = (
                f"{source}: {name!r} has only {events.sum():.0f} events among the matched samples, "
                f"and {MIN_EVENTS} are needed. Check how --event is coded."
            )
    return OUTCOME_TYPES[responses.unit](
        np.array(values if events is None else np.column_stack([values, events]), float),
        name=name,
        unit=responses.unit,
        source_columns=responses.survival_columns.get(name, []),
        classes=classes,
        problem=responses.problems.get(name, problem),
    )
