"""Survival as clinics record it."""

import numpy as np
import pandas as pd
import pytest
from helpers import assemble, simulate_study
from numpy.testing import assert_array_equal

from beatnull import InputError

EXPRESSION = simulate_study(40)[0]
RNG = np.random.default_rng(0)
TIMES = pd.Series(RNG.integers(200, 2000, 40), EXPRESSION.index)
EVENTS = pd.Series(np.arange(40) % 5 < 3, EXPRESSION.index)
STARTS = pd.Timestamp("2015-01-01") + pd.to_timedelta(
    pd.Series(RNG.integers(0, 900, 40), EXPRESSION.index), "D"
)
ENDS = STARTS + pd.to_timedelta(TIMES, "D")


def load_values(table, **options):
    (outcome,) = assemble(EXPRESSION, pd.DataFrame(table), "survival", **options).outcomes.values()
    return outcome.values


def assert_is_read(table, **options):
    assert_array_equal(load_values(table, **options), np.column_stack([TIMES, EVENTS]))


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%d%b%Y", "%Y%m%d", "%d %b %Y", None],
)
def test_load_counts_days_between_dates(date_format):
    dates = {
        "birth date": STARTS - pd.Timedelta(days=9000),
        "surgery date": STARTS,
        "date of death": ENDS.where(EVENTS),
        "last follow-up date": ENDS - pd.to_timedelta(20 * EVENTS, "D"),
    }
    cells = {
        name: values.dt.strftime(date_format)
        if date_format
        else (values - pd.Timestamp("1899-12-30")).dt.days
        for name, values in dates.items()
    }
    assert_is_read(cells | {"vital status": EVENTS.map({True: "Dead", False: "Alive"})})


def test_load_asks_for_the_start_among_several_dates():
    table = {
        "diagnosis": STARTS - pd.Timedelta(days=30),
        "surgery": STARTS,
        "end": ENDS,
        "event": 1 * EVENTS,
    }
    with pytest.raises(
        InputError,
        match=r"holds dates, and a duration is needed.*'diagnosis', 'surgery'.*START\.\.end",
    ):
        load_values(table, time="end")
    assert_is_read(table, time="surgery..end")


def test_load_stops_if_every_censored_sample_lacks_a_time():
    table = {"a": TIMES.where(EVENTS), "b": TIMES.mask(EVENTS), "event": 1 * EVENTS}
    with pytest.raises(InputError, match=r"16 of the 16 censored samples have no 'a'.*--time A\+B"):
        load_values(table, time="a")
    assert_is_read(table, time="a+b")


def test_load_rejects_implausible_time():
    with pytest.raises(InputError, match=r"a time cannot be 1,400,00.*duration"):
        load_values({"time": TIMES + 1.4e9, "event": 1 * EVENTS})


def test_load_reduces_visits_to_the_first_event_or_last_follow_up():
    visits = [
        pd.DataFrame({"time": TIMES - earlier, "event": EVENTS * (earlier == 0) * 1})
        for earlier in (0, 150, 70)
    ]
    assert_is_read(pd.concat(visits))


@pytest.mark.parametrize(
    ("column", "event_count"), [("DSS_STATUS", 16), ("OS_STATUS", 24), ("status", None)]
)
def test_load_counts_other_causes_of_death_only_in_overall_survival(column, event_count):
    cells = ["Died of Disease", "Died of Disease", "Died of Other Causes", "Living", "Living"] * 8
    table = {"time": TIMES, column: pd.Series(cells, TIMES.index)}
    if event_count is None:
        with pytest.raises(InputError, match="--event status=VALUE"):
            load_values(table)
    else:
        assert load_values(table)[:, 1].sum() == event_count


def test_load_keeps_unknown_statuses_out_of_a_declared_event():
    cells = pd.Series(["R", "R", "R", "F", "not recorded"] * 8, TIMES.index)
    assert len(load_values({"time": TIMES, "state": cells}, time="time", event="state=R")) == 32
