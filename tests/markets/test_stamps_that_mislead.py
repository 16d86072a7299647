"""A bar stamped later than it opened lets a rule see ahead in every other market."""

import pandas as pd
import pytest

from forven_core.errors import DataError
from forven_core.markets.reader import read_market

OPENS = pd.date_range("2024-01-01", periods=30, freq="h")
NEW_YEAR = 1_704_067_200


def written(tmp_path, heading, times):
    path = tmp_path / "bars.csv"
    pd.DataFrame({heading: times, "open": 10, "high": 12, "low": 9, "close": 11}).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    ("heading", "after"),
    [("Close time", "3599999ms"), ("closeTime", "3599s"), ("end_period_ts", "1h"), ("open_time", "0s")],
)
def test_closing_times_become_opening_times(tmp_path, heading, after):
    market = read_market(written(tmp_path, heading, OPENS + pd.Timedelta(after)), "X")
    assert market.bars.timestamp.tolist() == list(range(NEW_YEAR, NEW_YEAR + 30 * 3600, 3600))


@pytest.mark.parametrize("heading", ["Time (EET)", "time_CET"])
def test_a_zone_in_the_heading_is_not_taken_for_utc(tmp_path, heading):
    path = written(tmp_path, heading, OPENS)
    with pytest.raises(DataError, match="--timezone"):
        read_market(path, "X")
    assert read_market(path, "X", timezone="Europe/Athens").bars.timestamp[0] == NEW_YEAR - 7200
    stated = written(tmp_path, heading, OPENS.tz_localize("Europe/Athens"))
    assert read_market(stated, "X").bars.timestamp[0] == NEW_YEAR - 7200


@pytest.mark.parametrize("heading", ["Time (UTC)", "Date(UTC+0)", "DATETIME"])
def test_other_headings_need_no_flag(tmp_path, heading):
    assert read_market(written(tmp_path, heading, OPENS), "X").bars.timestamp[0] == NEW_YEAR
