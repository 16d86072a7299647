"""Straddle markets: what they cost, what they may know, and what they can never be."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from option_cases import quotes

from evolution.problem import Problem
from forven_actors.operations.searches import RunGauntlet
from forven_core.config import Costs, GauntletConfig, HiveConfig
from forven_core.config.floor import FloorConfig, Source
from forven_core.errors import DataError
from forven_core.evidence import Evidence
from forven_core.markets.bars import Series
from forven_core.markets.generated import noise_market
from forven_core.markets.instrument import MODELLED, Instrument
from forven_core.markets.joins import higher_bars
from forven_core.markets.reader import read_market, read_series
from forven_core.markets.reader.chains import read_chain
from forven_core.options.straddles import StraddleTerms, chain_closes, modelled_closes, straddle_market
from forven_core.promotion.requirements import never_live
from forven_core.store.certificates import current_engine
from forven_core.store.sources import sources
from forven_core.strategies.archetypes import Available, archetype
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.resolving import register
from forven_core.trading import EntryTrader, WeightTrader
from gauntlet.judge import Case
from gauntlet.trials import start_trial

FREE, MONTH, DAY = Costs(fee_bps=0, slippage_bps=0), StraddleTerms(30), 86_400
RULES = ["weight = 1", "weight = -1", "long_entry = close > 0", "short_entry = close > 0"]


def derived(frame, terms=MONTH, **options):
    closes = chain_closes(read_chain(frame)[0], terms, 2**40, **options)
    return straddle_market("S", "X", closes, terms, modelled=False)


def column(market, name):
    return market.columns[name].value


def run(market, text, costs=FREE):
    return History([market], costs).run(parse(text))


def by_hand(frame, market, side):
    """Cash from the file's own bids and asks, from the second close on, with the market's choice of contracts."""
    prices = frame.groupby(["quote_date", "expiration", "strike"])[["bid", "ask"]].sum()
    days = pd.to_datetime(market.bars.timestamp, unit="s")
    cash, held, count = 0.0, None, 0.0
    for row, day in enumerate(days):
        wanted = day + pd.Timedelta(days=column(market, "days_left")[row]), column(market, "strike")[row]
        rolls, is_last = wanted != held, row == len(days) - 1
        if row > 1 and (rolls or is_last):
            cash += side * count * prices.loc[(day, *held)]["bid" if side > 0 else "ask"]
        if rolls:
            held, count = wanted, market.bars.close[row] / column(market, "underlying")[row]
        if (row == 1 or (row and rolls)) and not is_last:
            cash -= side * count * prices.loc[(day, *held)]["ask" if side > 0 else "bid"]
    return cash / market.bars.close[1]


@pytest.mark.parametrize("text", [RULES[0] + "\nbuffer = 0.9", RULES[1] + "\nbuffer = 0.9", *RULES[2:]])
def test_each_side_buys_at_the_ask_and_sells_at_the_bid(text):
    market, side = derived(frame := quotes()), -1 if "-" in text or "short" in text else 1
    result, expected = run(market, text), by_hand(frame, market, side)
    at_middles = side * (market.bars.close[-1] / market.bars.close[1] - 1)
    assert (column(market, "roll_sides") == 2).sum() == 2
    assert at_middles - expected > 0.005
    assert result.total_return == pytest.approx(expected, abs=2e-4)
    assert result.trades[0].net_return == pytest.approx(result.total_return, abs=1e-6)
    assert History([market], FREE).skill_returns([parse(text)])[0] == pytest.approx(result.skill_returns)


def test_a_sweeps_figures_pay_the_spreads():
    history, rules = History([derived(quotes())], FREE), [parse(text) for text in RULES[:2]]
    figures, skill = history.figures(rules)
    assert [each["total_return"] for each in figures] == [history.run(each).total_return for each in rules]
    assert skill == pytest.approx(history.skill_returns(rules))


def test_a_search_ranks_at_about_the_costs_that_a_backtest_pays():
    market = derived(quotes())
    (ranked,) = Problem([market], FREE, HiveConfig().evolution).ranked_markets
    ranked, free = (replace(each, instrument=Instrument.SPOT) for each in (ranked, market))
    for text in (RULES[1], "weight = sign(close - lag(close, 1))"):
        before, paid, assumed = (run(each, text).total_return for each in (free, market, ranked))
        assert before - assumed == pytest.approx(before - paid, rel=0.2)


def test_rolls_pay_the_fee_too():
    market = derived(quotes())
    free, charged = (
        run(market, RULES[3], costs).total_return for costs in (FREE, Costs(fee_bps=10, slippage_bps=0))
    )
    assert free - charged == pytest.approx(6 * 0.001, rel=0.05)


@pytest.mark.parametrize(
    "text",
    [
        "weight = clip(20 * column('move'), -1, 1)",
        "short_entry = column('move') < 0.005\nlong_entry = column('move') > 0.012\nmax_bars = 6",
    ],
)
def test_an_agent_pays_what_the_backtest_does(text):
    market, rule = derived(quotes(), StraddleTerms(30, hedge_bps=5)), parse(text)
    born, result = market.close_time(0) - DAY, run(market, text, Costs())
    trader = (WeightTrader if rule.holds_weights else EntryTrader)(
        rule, [market.before(born)], Costs(), 1.0, born
    )
    activity = trader.advance([market])
    assert result.slippage_paid > 0.01
    assert activity.equity[:-1] == pytest.approx(result.equity[:-1], abs=2e-4)
    returns = [each.net_return for each in activity.trades]
    assert returns == pytest.approx(result.trades.net_return[: len(returns)], abs=1e-4)


def test_later_quotes_change_no_earlier_bar():
    terms = StraddleTerms(30, hedge_bps=5)
    whole = derived(quotes(), terms)
    for count in (2, 9, 30):
        assert (
            derived(quotes(count), terms).fingerprint()
            == replace(
                whole.before(whole.close_time(count - 1)), days_per_year=derived(quotes(count)).days_per_year
            ).fingerprint()
        )


def test_a_delta_hedge_takes_out_the_underlyings_move():
    plain, hedged = (derived(quotes(), StraddleTerms(60, bps)) for bps in (None, 5))
    assert np.diff(hedged.bars.close).std() < 0.6 * np.diff(plain.bars.close).std()
    assert (column(hedged, "roll_cost")[1:] > column(plain, "roll_cost")[1:]).all()


def test_a_missing_quote_gives_no_bar_and_a_zero_bid_is_never_opened():
    frame, whole = quotes(), derived(quotes())
    days, held = frame.quote_date.unique(), frame.strike == column(whole, "strike")[12]
    gapped = derived(frame[~(held & (frame.quote_date == days[12]) & (frame.type == "put"))])
    assert gapped.bars.close == pytest.approx(np.delete(whole.bars.close, 12))
    with pytest.raises(DataError, match="no quote for 5 days"):
        derived(frame[~(held & frame.quote_date.isin(days[12:18]))])
    first = column(whole, "strike")[0]
    unbid = frame.assign(bid=frame.bid.where((frame.strike != first) | (frame.type == "call"), 0))
    assert abs(column(derived(unbid), "strike")[0] - first) == 2.5


def test_a_split_is_asked_about_and_earns_nothing():
    frame, whole = quotes(), derived(quotes())
    later, prices = frame.quote_date >= "2021-01-20", ["strike", "underlying_price", "bid", "ask"]
    frame.loc[later, prices] *= 4
    with pytest.raises(DataError, match="--split 2021-01-20"):
        derived(frame)
    split = derived(frame, splits=[int(whole.bars.timestamp[12])])
    assert (split.bars.close[12], column(split, "roll_sides")[12]) == (whole.bars.close[11], 2)
    assert np.abs(np.diff(np.log(split.bars.close))).max() < 0.05


@pytest.fixture
def modelled(hive):
    hive.add_market("N", market := noise_market("N", 1, years=4))
    days = market.bars.timestamp[::24] // DAY * DAY
    hive.store.series.add("IV", Series(days, days + DAY, 150 + 20 * np.sin(np.arange(len(days)) / 9)))
    return hive.add_straddles("M", "N", implied=["IV"])


def test_a_modelled_market_is_labelled_and_never_certified(hive, modelled):
    store, rule = hive.store, parse('"""Sellers are paid."""\nweight = -0.5')
    assert (modelled.instrument, modelled.generated, modelled.notes) == (
        "modelled_straddle",
        True,
        [MODELLED],
    )
    assert MODELLED in (result := hive.backtest(rule.source, "M")).warnings
    assert result.result.sharpe > 2
    market = store.markets.load("N")
    hive.add_market("DAILY", replace(market, bars=higher_bars(market, DAY), bar_seconds=DAY))
    store.markets.group("U", ["M", "DAILY"])
    for names in (["M"], ["U"]):
        id = register(store, rule, names, Costs(), None).id
        evidence = Case(store, id, GauntletConfig()).judge([])  # as if every check on open bars had passed
        assert (evidence.verdict, evidence.reason) == ("inconclusive", MODELLED)
        with pytest.raises(DataError, match="modelled"):
            start_trial(store, id, GauntletConfig())
        stamp = {"data": "", "engine": current_engine(), "checks": [], "reason": "", "look": 1}
        store.evidence.put(Evidence(strategy_id=id, verdict="certified", **stamp))
        assert store.evidence.certificate_fault(id) == MODELLED
    assert hive.run(RunGauntlet(strategy=rule.source + "1", markets=["M"])).verdict != "certified"
    assert store.looks.total() == 0
    with pytest.raises(DataError, match="is a straddle"):
        hive.backtest('hedge = "M"\nlong_entry = close > 0', "N")
    with pytest.raises(DataError, match="holds modelled_straddle bars"):
        hive.add_market("M", replace(store.markets.load("M"), instrument=Instrument.STRADDLE), replace=True)


def test_a_modelled_market_shows_none_of_its_underlyings_sealed_bars(hive):
    hive.add_market("N", market := noise_market("N", 1, years=4))
    seal, days = hive.store.markets.seal(["N"]), market.bars.timestamp[::24][700:] // DAY * DAY
    hive.store.series.add("IV", Series(days, days + DAY, np.full(len(days), 60.0)))
    hive.add_straddles("M", "N", implied=["IV"])
    assert hive.store.markets.seal(["M"]) == hive.store.markets.seal(["N"]) == seal


def test_a_rule_that_reads_a_modelled_market_is_not_certified(hive, modelled):
    rule = parse('"""Options lead."""\nlong_entry = other("M") > lag(other("M"), 1)')
    id = register(hive.store, rule, ["N"], Costs(), None).id
    assert Case(hive.store, id, GauntletConfig()).judge([]).reason == MODELLED


def test_a_chains_straddle_follows_no_venue_and_cannot_go_live(hive):
    hive.add_chain("X", quotes(20))
    hive.add_straddles("U", "X", tenors=[30, 90])
    hive.add_chain("X", quotes())
    assert hive.add_straddles("U", "X", tenors=[30, 90]).added_rows == 60
    record = register(hive.store, parse(RULES[0]), ["U"], Costs(), None)
    assert "never be traded live" in never_live(hive.store, record)[0]
    assert not sources(
        hive.store, FloorConfig(feeds={"U/30d": Source(exchange="binance", symbol="BTC/USDT")})
    )
    weights = hive.backtest(
        archetype("volatility", ["U"], Available.of(hive.store)).source, "U"
    ).result.holdings.weights
    assert np.corrcoef(weights.T)[0, 1] < -0.99


def test_the_spx_2700_straddle_as_a_trade(shared):
    market = derived(shared / "data" / "SPX-options-2018.csv.gz", StraddleTerms(30, strike_step=100))
    entry, leave = (column(market, name) for name in ("entry_cost", "exit_cost"))
    close, premium = market.bars.close, (column(market, "bid")[0] + column(market, "ask")[0]) / 2
    assert premium + close[0] * entry[0] == pytest.approx(41.90)
    assert premium + close[20] * (1 - leave[20]) - close[0] == pytest.approx(119.00)


def test_the_sellers_loss_in_february_2018_is_in_both_markets(shared):
    data, losses = shared / "data", []
    closes = modelled_closes(
        read_market(data / "SPY-1d.csv.gz", "SPY"), read_series(data / "VIX-1d.csv").series, MONTH, 0.03
    )
    first, eighth = (int(pd.Timestamp(f"2018-02-0{day}").timestamp()) for day in (1, 8))
    for market in (
        derived(data / "SPX-options-2018.csv.gz"),
        straddle_market("M", "SPY", closes, MONTH, modelled=True),
    ):
        history = History([market.before(eighth + DAY)], FREE, first)
        losses.append(history.run(parse(RULES[3])).total_return)
    # By the file: the 2825 straddle of February 28, from the bid on the 1st to the ask on the 8th.
    frame = pd.read_csv(data / "SPX-options-2018.csv.gz").query("strike == 2825").groupby("quotedate")
    points = frame.bid.sum()["02/01/2018"] - frame.ask.sum()["02/08/2018"]
    assert losses[0] == pytest.approx(points / 2821.99, abs=3e-4)
    assert losses == pytest.approx([-0.062, -0.076], abs=1e-3)


@pytest.mark.parametrize(
    ("source", "index"),
    [
        ("BTCUSDT-1h.csv.gz", "BTC-DVOL-1d.csv"),
        ("SPY-1d.csv.gz", "VIX-1d.csv"),
        ("VXX-options-2016.csv.gz", None),
    ],
)
def test_the_archetype_trades_real_straddles_on_open_bars(hive, shared, source, index):
    if index:
        hive.add_market("X", shared / "data" / source)
        hive.store.series.add("IV", read_series(shared / "data" / index).series)
    else:
        hive.add_chain("X", shared / "data" / source)
    hive.add_straddles("S", "X", implied=["IV"] if index else [])
    found = hive.backtest(archetype("volatility", ["S"], Available.of(hive.store)).source, "S")
    assert found.result.exposure.min() < -0.05
    assert (found.result.slippage_paid > found.result.fees_paid > 0, found.look) == (True, None)
