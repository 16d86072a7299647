"""No return is invented or removed on a guess, and a restated download extends its market."""

import json

import numpy as np
import pandas as pd
import pytest

from forven_actors.operations.importing import import_files
from forven_core.config import Costs
from forven_core.errors import DataError
from forven_core.markets.reader import read_market, read_source

PENCE = [500, 501, 502]


@pytest.fixture
def file(tmp_path):
    def write(bars, name="x.csv"):
        """Of a frame, or of daily prices, where None is a missing day."""
        if isinstance(bars, list):
            prices = pd.Series(
                bars, pd.date_range("2020-01-01", periods=len(bars), name="date"), float
            ).dropna()
            bars = pd.DataFrame(dict.fromkeys(["open", "high", "low", "close"], prices)).assign(volume=1000)
        bars.to_csv(tmp_path / name)
        return tmp_path / name

    return write


def history(count=60):
    close = 100 * np.exp(np.random.default_rng(2).normal(0, 0.01, count).cumsum())
    before = np.append(100, close[:-1])
    high, low = np.maximum(before, close) * 1.003, np.minimum(before, close) * 0.997
    columns = {"open": before, "high": high, "low": low, "close": close, "volume": 1000.0}
    return pd.DataFrame(columns, pd.bdate_range("2020-01-01", periods=count, name="date"))


def adjusted(frame, factor, decimals=6):
    return (frame * [factor, factor, factor, factor, 1]).round(decimals)


def growth(market):
    return market.bars.close[-1] / market.bars.close[0]


def add_agent(store, market):
    document = json.dumps({"markets": [market], "strategy_id": None})
    store.database.insert("agents", number=1, id="a", active=True, document=document)


@pytest.mark.parametrize("stray", [[5.01], [5.03], [50_300], [50.2], [5.01, 5.02]])
def test_a_stray_row_stops_the_import_and_each_flag_works(store, file, stray):
    path = file([*PENCE, *stray, 500.5, 504])
    with pytest.raises(DataError, match=r"x.csv row 5: .* --drop-bad-rows.* --jumps keep"):
        import_files(store, [path], "X")
    assert store.markets.names() == []
    assert import_files(store, [path], "X", drop_bad_rows=True).dropped_rows == len(stray)
    assert store.markets.load("X").bars.close.tolist() == [*PENCE, 500.5, 504]
    assert read_market(path, "X", jumps="keep").bars.close.tolist() == [*PENCE, *stray, 500.5, 504]
    assert growth(read_market(path, "X", jumps="splice")) == pytest.approx(504 / 500)


@pytest.mark.parametrize(
    ("later", "spliced"),
    [([5.03, 5.05], 505 / 500), ([None, 50, 51], 502 / 500 * 51 / 50), ([0.17, 0.085], 502 / 500 / 2)],
    ids=["pence to pounds", "a collapse in a halt", "a collapse in a day"],
)
def test_a_fall_that_lasts_is_asked_about(store, file, later, spliced):
    path = file([*PENCE, *later])
    with pytest.raises(DataError, match=r"x.csv row 5: the price falls .* --jumps keep.* --jumps splice"):
        import_files(store, [path], "X", drop_bad_rows=True)
    for jumps, expected in (("keep", later[-1] / 500), ("splice", spliced)):
        import_files(store, [path], jumps, jumps=jumps)
        assert growth(store.markets.load(jumps)) == pytest.approx(expected)
        assert growth(read_market(path, "X", jumps=jumps)) == pytest.approx(expected)


def test_a_collapse_within_bars_is_kept_and_a_reused_ticker_is_not_earned(store, file):
    close = np.array([80, 30, 1, 3e-4, 5e-5, 6, 9])
    opens = np.array([82, 80, 30, 1, 3e-4, 5, 6])
    columns = {
        "open": opens,
        "high": np.maximum(opens, close),
        "low": np.minimum(opens, close),
        "close": close,
    }
    days = pd.Timestamp("2022-05-08") + pd.to_timedelta([0, 1, 2, 3, 4, 22, 23], "D")
    assert import_files(store, [file(pd.DataFrame(columns, days.rename("date")))], "X").spliced_jumps == 1
    assert growth(store.markets.load("X")) == pytest.approx(5e-5 / 80 * 9 / 5)


def test_a_fall_over_a_long_absence_is_a_move(file):
    assert growth(read_market(file([*PENCE, *[None] * 400, 50, 51]), "X")) == pytest.approx(51 / 500)


def test_a_jump_between_two_files_is_asked_about_once(store, file):
    import_files(store, [file(PENCE)], "X")
    later = file([*[None] * 3, 5.03, 5.05])
    with pytest.raises(DataError, match=r"X: the price falls 99\.8-fold on 2020-01-04"):
        import_files(store, [later], "X")
    import_files(store, [later], "X", jumps="splice")
    import_files(store, [file([*[None] * 4, 5.05, 5.1])], "X")
    assert growth(store.markets.load("X")) == pytest.approx(510 / 500)


def test_a_splice_of_format_1_still_holds(store, file):
    import_files(store, [file([*PENCE, None, 502_000, 503_000])], "X")
    loaded = store.markets.load("X").fingerprint()
    store.database.write("UPDATE markets SET quality = json_remove(quality, '$.restatements')")
    assert store.markets.load("X").fingerprint() == loaded
    assert growth(store.markets.load("X")) == pytest.approx(503 / 500)


@pytest.mark.parametrize(
    ("factor", "decimals"), [(1 + 3e-7, 6), (0.9953, 6), (0.9953, 2), (0.25, 2), (10, 6)]
)
def test_a_restated_download_extends_the_market_and_leaves_its_open_bars(store, file, factor, decimals):
    whole = history()
    import_files(store, [file(adjusted(whole[5:40], 1, decimals))], "X")
    seal = store.markets.fix_seal(["X"])
    opened = store.markets.open_bars("X").fingerprint()
    second = adjusted(whole[20:50], factor, decimals)
    assert import_files(store, [file(second)], "X").added_rows == 10
    assert store.markets.load("X").bars.close[-1] == second.close.iloc[-1]
    assert (store.markets.open_bars("X").fingerprint(), store.markets.info("X").sealed_from) == (opened, seal)
    assert import_files(store, [file(second)], "X").added_rows == 0

    import_files(store, [file(adjusted(whole, factor * 0.99, decimals))], "X")
    closes = whole.close.to_numpy() * factor * 0.99
    assert store.markets.load("X").bars.close == pytest.approx(closes, rel=10.0**-decimals / 10 + 1e-6)


def test_a_restated_download_completes_a_bar_that_was_forming(store, file):
    whole = history()
    first = whole[:40].copy()
    first.iloc[-1] = [*[first.open.iloc[-1]] * 4, 10]
    import_files(store, [file(first)], "X")
    import_files(store, [file(adjusted(whole[30:], 0.5))], "X")
    assert store.markets.load("X").bars.close == pytest.approx(whole.close.to_numpy() / 2)


def test_running_agents_keep_the_units_that_they_hold_positions_in(store, file):
    whole = history()
    import_files(store, [file(whole[:40])], "X")
    add_agent(store, "X")
    seen = store.markets.load("X")
    import_files(store, [file(adjusted(whole[30:], 0.25))], "X")
    extended = store.markets.load("X")
    assert extended.before(seen.close_time()).fingerprint() == seen.fingerprint()
    assert extended.bars.close == pytest.approx(whole.close.to_numpy())


def test_prices_that_differ_by_no_one_factor_are_refused(store, file):
    whole = history()
    import_files(store, [file(whole[:40])], "X")
    with pytest.raises(DataError, match=r"never rewritten.*--replace"):
        import_files(store, [file(pd.concat([adjusted(whole[:30], 0.98), whole[30:]]))], "X")


def test_a_market_that_was_misdated_is_replaced_and_keeps_its_seal_and_looks(store, file):
    fridays = history().set_axis(pd.date_range("2020-01-03", periods=60, freq="W-FRI", name="date"))
    store.markets.add(read_source(fridays, "X", dated="start").market)
    strategy = store.strategies.add(
        "long_entry = close > 0", "v", ["X"], Costs(), origin="user", seen_until=None
    )
    store.looks.take(["X"], strategy.id, "bars", "backtest")
    before = store.markets.info("X")
    with pytest.raises(DataError, match="--replace"):
        import_files(store, [file(fridays)], "X")
    with pytest.raises(DataError, match="Give the whole history"):
        import_files(store, [file(fridays[10:])], "X", replace=True)
    after = import_files(store, [file(fridays)], "X", replace=True)
    assert (after.rows, after.looks, after.sealed_from) == (60, 1, before.sealed_from)
    assert after.first.timestamp == before.first.timestamp - 6 * 86_400

    add_agent(store, "X")
    with pytest.raises(DataError, match="Retire them first"):
        import_files(store, [file(fridays)], "X", replace=True)


def share(factor, volume_after, usual_volume=1000.0):
    """With holidays, and a jump by `factor` at row 200."""
    frame = history(300).drop(history(300).index[10::25]).assign(volume=usual_volume)
    frame.iloc[200:] *= [factor, factor, factor, factor, volume_after]
    return frame


@pytest.mark.parametrize(
    ("bars", "is_in_doubt"),
    [
        (share(1 / 2, 2), True),
        (share(2 / 3, 2), True),
        (share(1 / 20, 20), True),
        (share(10, 0.1), True),
        (share(1 / 2, 15), False),  # news, which brings trading
        (share(1 / 3, 1, usual_volume=0), True),
        (share(0.6, 1, usual_volume=0), False),
    ],
)
def test_a_share_that_may_have_split_stops_the_import(file, bars, is_in_doubt):
    path = file(bars)
    assert read_market(path, "M", jumps="keep").bars.close == pytest.approx(bars.close)
    if is_in_doubt:
        with pytest.raises(DataError, match="--jumps splice"):
            read_market(path, "M")
    moves = np.diff(np.log(read_market(path, "M", jumps="splice").bars.close))
    assert (abs(moves).max() < 0.1) == is_in_doubt


def test_a_universe_of_unadjusted_shares_is_refused():
    frame = pd.concat(share(1 / 2, 2).reset_index().assign(symbol=each) for each in "ABCD")
    with pytest.raises(DataError, match="4 of the 4 members have a jump in doubt"):
        read_source(frame, "U")
    assert all(each.unit_changes for each in read_source(frame, "U", jumps="splice").markets)
