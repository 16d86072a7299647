import numpy as np
import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.schedule import find_gaps, infer_bar_seconds, infer_days_per_year
from forven_core.markets.timeframe import timeframe_label, timeframe_seconds

HOURS = pd.date_range("2020-01-01", "2021-12-31 23:00", freq="h", tz="America/New_York")
HOLIDAYS = USFederalHolidayCalendar().holidays("2020", "2022")
SESSIONS = HOURS[(HOURS.day_of_week < 5) & ~HOURS.tz_localize(None).normalize().isin(HOLIDAYS)]
WEEK_HOUR = HOURS.day_of_week * 24 + HOURS.hour

CALENDARS = {
    "crypto": (HOURS, 3600, 365),
    "crypto days in local time": (HOURS[HOURS.hour == 0], 86_400, 365),
    "equity hours": (SESSIONS[(SESSIONS.hour >= 9) & (SESSIONS.hour < 16)], 3600, 252),
    "equity days": (SESSIONS[SESSIONS.hour == 0], 86_400, 252),
    "currency hours": (HOURS[(WEEK_HOUR < 4 * 24 + 17) | (WEEK_HOUR >= 6 * 24 + 17)], 3600, 312),
    "currency days": (pd.bdate_range("2020", "2022"), 86_400, 260),
    "weeks": (pd.date_range("2020", "2022", freq="W"), 604_800, 52),
    "months": (pd.date_range("2015", "2022", freq="MS"), timeframe_seconds("1mo"), 12),
}


@pytest.mark.parametrize("calendar", CALENDARS)
def test_a_calendar_is_told_from_its_stamps_and_only_holes_are_gaps(calendar):
    index, seconds, days = CALENDARS[calendar]
    whole = index.as_unit("s").asi8
    for stamps, gaps in ((whole, 0), (np.delete(whole, range(40, 45)), 1)):
        assert infer_bar_seconds(stamps) == seconds
        assert infer_days_per_year(stamps, seconds) == days
        assert len(find_gaps(stamps, seconds, days)) == gaps


def test_a_sparse_market_keeps_its_shortest_bar():
    assert infer_bar_seconds(np.array([0, 1, 25, 49]) * 3600) == 3600


@pytest.mark.parametrize(("label", "seconds"), [("30s", 30), ("90m", 5400), ("1h", 3600), ("1w", 604_800)])
def test_timeframes_go_both_ways(label, seconds):
    assert (timeframe_label(seconds), timeframe_seconds(label)) == (label, seconds)


@pytest.mark.parametrize("label", ["", "0h", "1M", "h", "1.5h"])
def test_a_bad_timeframe_is_refused(label):
    with pytest.raises(DataError, match="is not a timeframe"):
        timeframe_seconds(label)


def test_iso():
    assert (iso(1_577_836_800.9), iso(-86_400)) == ("2020-01-01T00:00:00Z", "1969-12-31T00:00:00Z")
