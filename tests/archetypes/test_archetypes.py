from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from forven_core.config import Costs
from forven_core.errors import ForvenError
from forven_core.markets.bars import Bars, Market, Series
from forven_core.markets.generated.noise import Noise
from forven_core.markets.generated.universes import noise_universe, planted_universe
from forven_core.markets.instrument import Instrument
from forven_core.store import Store
from forven_core.strategies.archetypes import NAMES, Available, MarketTerms, archetype
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.history import History
from forven_core.strategies.language import parse

HOUR = 3600
NOISE = Noise.draw(5, 6, HOUR)
STAMPS, COUNT, SIGMA = NOISE.timestamp, len(NOISE.timestamp), NOISE.volatility
STEPS = NOISE.steps.sum(axis=0)


def normal(seed):
    return np.random.default_rng(seed).standard_normal(COUNT)


def decaying(shocks, half_life):
    return lfilter([1], [1, -(0.5 ** (1 / half_life))], shocks)


def wander(seed, half_life):
    values = decaying(normal(seed), half_life)
    return values / values.std()


def following(impulses, bars):
    """Each impulse, repeated on the bars after its own."""
    return np.convolve(impulses, [0] + [1] * bars)[:COUNT]


def reverting(half_life):
    """The drift that makes every move of the noise fade."""
    return np.diff(decaying(STEPS, half_life), prepend=0) - STEPS


def at_closes(values):
    return Series(STAMPS + HOUR, STAMPS + HOUR, values)


def coin(drift, **fields):
    return Market("COIN", NOISE.bars(drift), HOUR, **fields)


def trending(effect):
    return coin(effect * 0.1 * SIGMA * wander(1, 200))


def overshooting(effect):
    return coin(effect * reverting(12))


def bouncing(effect):
    return coin(effect * reverting(1))


def twins(effect):
    shocks = 0.002 * normal(2)
    gap = decaying(shocks, 10) if effect else shocks.cumsum()
    return coin(0.0, others={"TWIN": replace(coin(np.diff(gap, prepend=0)), name="TWIN")})


def feared(effect):
    fear = wander(3, 200)
    implied = at_closes(60 * np.exp(0.4 * fear))
    return coin(effect * 0.07 * SIGMA * fear, series={"COIN-DVOL": implied})


def coiled(effect):
    """Every ten days, two calm ones end in a day's run."""
    phase = np.arange(COUNT) % 240
    scale = np.where(phase < 48, 0.3, 1.0)
    runs = following((phase == 47) * np.sign(normal(4)), 24)
    noise = replace(NOISE, steps=NOISE.steps * scale, reach=NOISE.reach * scale**2)
    return Market("COIN", noise.bars(effect * 0.6 * SIGMA * runs), HOUR)


def announced(effect, date_only=False):
    news = (np.arange(COUNT) % 168 == 14) * np.sign(normal(5))
    times = STAMPS[news != 0] - date_only * 14 * HOUR
    calendar = Series(times, times + date_only * 24 * HOUR, np.ones(len(times)))
    return coin(SIGMA * (4 * news + effect * 0.2 * following(news, 36)), series={"MEETINGS": calendar})


def rate_driven(effect):
    changes = wander(6, 300)
    return coin(-effect * 0.1 * SIGMA * changes, series={"DGS10": at_closes(4 + 1e-4 * changes.cumsum())})


def squeezed(effect, record):
    cascades = (normal(7) > 2.5) * np.sign(normal(8))
    market = coin(SIGMA * (7 * cascades - effect * 0.35 * following(cascades, 12)))
    forced = np.abs(cascades)
    if record == "funding":
        bars = replace(market.bars, volume=market.bars.volume * (1 + 9 * forced))
        return replace(
            market, bars=bars, instrument=Instrument.PERPETUAL, funding=at_closes(-1e-6 * cascades)
        )
    values = 1 + 30 * forced if record == "LIQUIDATIONS" else np.exp(-0.05 * decaying(forced, 48))
    return replace(market, series={record: at_closes(values)})


def chance(name, prices):
    opens = np.append(prices[0], prices[:-1])
    bars = Bars(STAMPS, opens, np.maximum(opens, prices), np.minimum(opens, prices), prices, np.ones(COUNT))
    return Market(name, bars, HOUR, instrument=Instrument.BINARY)


def fair_chance(seed, drift=0.0):
    """Steps shrink towards 0 and 1, so that it stays between them with no pull to the middle."""
    prices = [0.5]
    for step in (0.004 * (normal(seed) + drift))[1:]:
        prices.append(prices[-1] + step * prices[-1] * (1 - prices[-1]) * 4)
    return np.array(prices)


def trending_chance(effect):
    return chance("YES", fair_chance(9, effect * 0.25 * np.sin(np.arange(COUNT) / 60)))


def overshooting_chance(effect):
    return chance("YES", np.clip(fair_chance(9) + effect * 0.015 * wander(10, 6), 0.001, 0.999))


def twin_chances(effect):
    twin = overshooting_chance(1).bars.close if effect else fair_chance(11)
    return replace(chance("YES", fair_chance(9)), others={"TWIN": chance("TWIN", twin)})


SUITED = {
    "momentum": trending,
    "momentum binary": trending_chance,
    "mean_reversion": overshooting,
    "mean_reversion binary": overshooting_chance,
    "market_maker": bouncing,
    "arbitrage": twins,
    "arbitrage binary": twin_chances,
    "volatility implied": feared,
    "volatility alone": coiled,
    "event_driven": announced,
    "event_driven dates": lambda effect: announced(effect, date_only=True),
    "macro": rate_driven,
    "liquidation flow": lambda effect: squeezed(effect, "LIQUIDATIONS"),
    "liquidation interest": lambda effect: squeezed(effect, "COIN-OI"),
    "liquidation funding": lambda effect: squeezed(effect, "funding"),
}


@pytest.mark.parametrize("case", SUITED)
def test_it_profits_from_its_effect_and_not_without(case):
    results = []
    for market in map(SUITED[case], (1, 0)):
        names = set(market.series)
        available = Available(series=sorted(names - {"MEETINGS"}), calendars=sorted(names & {"MEETINGS"}))
        source = archetype(case.split()[0], [market, *market.others.values()], available).source
        results.append(Backtester(market).run(parse(source)))
    suited, plain = results
    assert min(len(suited.trades), len(plain.trades)) >= 20
    # Luck moves a Sharpe ratio over six years by 0.4.
    assert suited.sharpe > 1.5
    assert plain.sharpe < 0.8


@pytest.mark.parametrize("instrument", Instrument)
@pytest.mark.parametrize("bar_seconds", [1, 300, HOUR, 86_400, 604_800])
def test_every_text_compiles_for_every_kind_of_market(bar_seconds, instrument):
    awkward = 'B "2" \\ é'
    markets = {name: MarketTerms(name, bar_seconds, 365, instrument) for name in ("A", awkward)}
    available = Available(markets, ["DVOL", "DGS10", "OI"], [awkward])
    for name in set(NAMES) - {"copy", "carry", "cross_sectional"}:
        strategy = parse(archetype(name, list(markets), available).source)
        assert strategy.hypothesis
        assert strategy.parameters
        assert strategy.others == ((awkward,) if name == "arbitrage" else ())


def test_windows_follow_the_length_of_a_bar():
    def lookback(*terms):
        source = archetype("momentum", ["A"], Available({"A": MarketTerms("A", *terms)})).source
        return parse(source).parameters["lookback"]

    assert [lookback(seconds) for seconds in (300, HOUR, 86_400)] == [2016, 168, 40]
    assert lookback(300, 252, Instrument.EQUITY) == 7 * 78


def test_one_that_lacks_its_data_says_how_to_add_it():
    with Store() as store:
        store.markets.add(coin(0.0).before(STAMPS[500]))
        needs = {name: archetype(name, ["COIN"], Available.of(store)).needs for name in NAMES}
        waiting = {name for name, line in needs.items() if line}
        assert waiting == {
            "arbitrage",
            "event_driven",
            "macro",
            "copy",
            "liquidation",
            "carry",
            "cross_sectional",
        }
        assert "`forven data import FILE --name YIELD --series`" in needs["macro"]
        assert "--name COIN-LIQUIDATIONS --series --sum 1h`" in needs["liquidation"]

        store.series.add("YIELD", at_closes(SIGMA))
        store.series.add("COIN-LIQUIDATIONS", at_closes(SIGMA))
        store.series.add("EVENTS", at_closes(np.ones(COUNT)), "events")
        for name in ("macro", "liquidation", "event_driven"):
            (read,) = parse(archetype(name, ["COIN"], Available.of(store)).source).series
            assert f"--name {read} " in needs[name]


def test_another_markets_series_is_read_only_when_named():
    markets = {name: MarketTerms(name, HOUR) for name in ("BTCUSDT", "ETH")}
    available = Available(markets, ["BTC-DVOL", "VIX"])

    def read(market, series=None):
        return parse(archetype("volatility", [market], available, series=series).source).series

    assert (read("BTCUSDT"), read("ETH"), read("ETH", "VIX")) == (("BTC-DVOL",), (), ("VIX",))
    assert "--name MOVE --series" in archetype("volatility", ["ETH"], available, series="MOVE").needs


def test_bad_requests_are_refused():
    available = Available({"A": MarketTerms("A", HOUR), "B": MarketTerms("B", 60)})
    assert "1h bars" in archetype("arbitrage", ["A", "B"], available).needs
    for name, markets, series, message in [
        ("momentun", ["A"], None, "Did you mean 'momentum'"),
        ("momentum", ["C"], None, "no market 'C'"),
        ("momentum", [], None, "No market"),
        ("momentum", ["A"], "VIX", "reads no series"),
    ]:
        with pytest.raises(ForvenError, match=message):
            archetype(name, markets, available, series=series)


@pytest.mark.parametrize(
    ("name", "family"), [("momentum", "trend"), ("carry", "carry"), ("cross_sectional", "cross_momentum")]
)
def test_a_universes_archetype_earns_its_own_effect_and_nothing_without_it(name, family):
    planted = planted_universe("U", 4, family=family, sharpe=2.5, members=16, years=12)
    with Store() as store:
        store.markets.add_universe("U", planted)
        rule = parse(archetype(name, ["U"], Available.of(store)).source)
    assert rule.holds_weights
    assert History(planted, Costs()).run(rule).skill_sharpe > 1
    assert History(noise_universe("U", 4, members=16, years=12), Costs()).run(rule).skill_sharpe < 0.6


@pytest.mark.parametrize(("bar_seconds", "days"), [(60, 365), (HOUR, 365), (604_800, 52), (30 * 86_400, 12)])
def test_a_universes_texts_compile_at_any_length_of_bar(bar_seconds, days):
    available = Available({"U": MarketTerms("U", bar_seconds, days, Instrument.PERPETUAL, True, True)})
    for name in ("momentum", "carry", "cross_sectional"):
        assert parse(archetype(name, ["U"], available).source).holds_weights
