"""Reading and storing chains, and their implied volatility."""

from math import exp
from pathlib import Path

import numpy as np
import pytest
from option_cases import quotes, true_volatility
from vollib.black.implied_volatility import implied_volatility as peer

from forven_actors.operations.options import ChartSurface, QuoteStraddle, RemoveChain
from forven_core.errors import DamagedFileError, DataError, ForvenError
from forven_core.markets.reader.chains import read_chain
from forven_core.options.pricing import CALL, PUT, implied_volatility, option_price

SMALL = """quotedate,expiration,strike,type,underlying_last,bid,ask
12/30/2016,01/06/2017,25,call,25.5,1.0,1.1
12/30/2016,01/06/2017,25,put,25.5,,0.05
"""


@pytest.mark.parametrize(
    ("price", "side", "spot", "strike", "rate", "dividend", "years", "published"),
    [  # From Haug's Option Pricing Formulas (1998), as QuantLib's tests quote it.
        (2.1334, CALL, 60, 65, 0.08, 0, 0.25, 0.3),
        (2.4648, PUT, 100, 95, 0.1, 0.05, 0.5, 0.2),
    ],
)
def test_published_volatilities(price, side, spot, strike, rate, dividend, years, published):
    forward = spot * exp((rate - dividend) * years)
    found = implied_volatility(price * exp(rate * years), side, forward, strike, years)
    assert found == pytest.approx([published], abs=5e-4)


def test_volatility_agrees_with_vollib_and_is_unknown_for_an_impossible_price():
    strike, years, sigma = np.random.default_rng(0).uniform([85, 0.05, 0.15], [120, 2, 2], (200, 3)).T
    prices = option_price(PUT, 100, strike, years, sigma)
    theirs = [
        peer(price, 100, each, 0, time, "p") for price, each, time in zip(prices, strike, years, strict=True)
    ]
    assert implied_volatility(prices, PUT, 100, strike, years) == pytest.approx(theirs, abs=1e-8)
    assert np.isnan(implied_volatility([9, 101, 0], CALL, 100, [90, 90, 150], 1)).all()


def test_the_surface_and_its_series_recover_the_true_volatility(hive):
    assert hive.add_chain("X", quotes(8)).series == ["X-IV", "X-SKEW", "X-SLOPE"]
    found = hive.surface("X", "2021-01-10")  # a Sunday
    assert found.model_dump(mode="json")["time"] == "2021-01-08T23:59:59Z"
    smile = found.smiles[1]
    assert smile.forward == pytest.approx(found.underlying, abs=1e-3)
    assert smile.volatilities == pytest.approx(
        true_volatility(np.array(smile.strikes), smile.forward, 42), abs=4e-3
    )
    assert (found.level, found.term_slope) == pytest.approx((0.219, 0.027), abs=2e-3)
    assert found.skew == pytest.approx(0.3 * 2 * 0.6745 * 0.219 * (36 / 365) ** 0.5, rel=0.1)
    level = hive.store.series.load("X-IV")
    assert (level.known_at[4], level.value[4]) == (found.time, pytest.approx(100 * found.level))
    page = Path(hive.run(ChartSurface(name="X", at="2021-01-08")).report).read_text(encoding="utf-8")
    assert ("42 days" in page, "2021-01-11" in page) == (True, False)


def test_a_chain_extends_but_never_changes(hive):
    hive.add_chain("X", quotes(3))
    assert hive.add_chain("X", quotes(5).iloc[::-1]).snapshots == hive.store.series.info("X-IV").rows == 5
    with pytest.raises(DataError, match="never changes"):
        hive.add_chain("X", quotes(6).assign(ask=lambda each: each.ask + 1))
    assert hive.store.chains.info("X").snapshots == 5
    assert hive.run(RemoveChain(name="X")).chains == hive.store.series.names() == []


def test_a_chain_keeps_off_a_persons_series_and_names_a_damaged_file(hive):
    hive.add_chain("X", quotes(2))
    hive.store.series.add("Y-IV", hive.store.series.load("X-IV"))
    with pytest.raises(DataError, match="your series Y-IV"):
        hive.add_chain("Y", quotes(2))
    (file,) = (hive.store.home / "chains").iterdir()
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(DamagedFileError, match=file.name):
        hive.surface("X")


def test_an_expiry_is_read_as_the_quotes_dates_are_and_a_blank_bid_is_zero(tmp_path):
    (tmp_path / "a.csv").write_text(SMALL + "12/30/2016,01/06/2017,26,call,25.5,0.7,0.6\n", encoding="utf-8")
    chain, tally = read_chain(tmp_path / "a.csv", timezone="America/New_York")
    assert (chain.days_left.tolist(), chain.put_bid.tolist(), tally.empty_rows) == ([7], [0], 1)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (SMALL.replace("put", "future"), "row 3: it is neither a call nor a put"),
        (SMALL.replace("1.0,", "-1,"), "row 2: the bid or the ask"),
        (SMALL.replace("put", "call"), "another quote"),
        (SMALL.replace("strike", "k"), "no 'strike' column"),
        (
            SMALL.replace("ask\n", "ask,underlying\n").replace("1.1", "1.1,A").replace("0.05", "0.05,B"),
            "--select",
        ),
    ],
)
def test_a_bad_chain_is_refused_with_its_cause(tmp_path, text, complaint):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    with pytest.raises(ForvenError, match=complaint):
        read_chain(tmp_path / "a.csv")


def test_the_spx_2700_straddle_and_the_level_beside_the_vix(hive, shared):
    hive.add_chain("SPX", shared / "data" / "SPX-options-2018.csv.gz")
    bought, sold = (
        hive.run(QuoteStraddle(name="SPX", strike=2700, expiry="2018-01-31", at=day))
        for day in ("2018-01-02", "2018-01-31")
    )
    assert (bought.ask, sold.bid) == (41.90, 119.00)
    # The VIX closed at 37.32. It weighs the puts far below the money too, so it is the higher.
    assert 0.25 < hive.surface("SPX", "2018-02-05").level < 0.3732
