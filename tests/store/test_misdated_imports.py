"""A file that is imported twice with its dates read two ways, and imports that are only rehearsed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from forven_actors.operations.importing import import_files
from forven_core.errors import DataError
from forven_core.markets.bars import COLUMNS
from forven_core.markets.generated import noise_market

REAL = replace(noise_market("A", 1, years=4, bar_seconds=86_400), generated=False)


def written(path, bars, times=None, style="%Y-%m-%d"):
    frame = pd.DataFrame({name: getattr(bars, name) for name in COLUMNS})
    stamps = pd.to_datetime(frame.timestamp, unit="s") if times is None else pd.Series(times)
    frame.assign(timestamp=stamps.dt.strftime(style)).to_csv(path, index=False)
    return [path]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_bars_read_with_the_other_date_order_are_refused_or_replace_the_first(store, tmp_path, zone):
    hours = pd.date_range("2020-01-02", periods=72, freq="h")
    file = written(tmp_path / "a.csv", REAL.bars[:72], hours, "%m/%d/%Y %H:%M")
    import_files(store, file, "A", day_first=True, timezone=zone, jumps="keep")
    with pytest.raises(DataError, match=r"already holds these bars, on other dates.*--replace"):
        import_files(store, file, "A", day_first=False, timezone=zone)
    mended = import_files(store, file, "A", day_first=False, timezone=zone, replace=True)
    assert (mended.rows, mended.gaps) == (72, 0)


def test_a_series_read_with_the_other_date_order_is_refused(store, tmp_path):
    (file := tmp_path / "s.csv").write_text(
        "date,value\n" + "".join(f"01/{n:02}/2020,{n}\n" for n in range(2, 9))
    )
    import_files(store, [file], "S", series=True, day_first=False)
    with pytest.raises(DataError, match="the day and the month exchanged"):
        import_files(store, [file], "S", series=True, day_first=True)
    assert import_files(store, [file], "S", series=True, day_first=False).rows == 7


def test_prices_that_recur_still_extend_a_market(store, tmp_path):
    cents = np.random.default_rng(1).integers(40, 60, 200).astype(float)
    bars = replace(REAL.bars[:200], open=cents, high=cents, low=cents, close=cents, volume=0 * cents)
    for part in (bars[:100], bars[100:]):
        imported = import_files(store, written(tmp_path / "a.csv", part), "A")
    assert imported.rows == 200


def test_a_dry_run_says_what_the_import_then_does_and_leaves_no_trace(store, tmp_path):
    seal = store.markets.add(REAL).sealed_from
    files, held = written(tmp_path / "b.csv", REAL.bars[:400]), sorted((store.home / "bars").iterdir())
    for asked in ("dry_run", "spare_seals"):
        rehearsed = import_files(store, files, "B", **{asked: True})
        assert (store.markets.names(), store.markets.seal(["A"])) == (["A"], seal)
        assert sorted((store.home / "bars").iterdir()) == held
    assert rehearsed.warnings[0].startswith("This moves the seal of A back")
    first = rehearsed.model_dump(mode="json")
    assert first.pop("first_rows")[0] == first["first"]
    assert import_files(store, files, "B").model_dump(mode="json") == first
