import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from forven_core.markets.bars import Bars, Market
from swarm.signals.directives import DirectiveBoard, Effect, entry_scale
from swarm.signals.lead_lag import lead_lag_graph, market_correlations
from swarm.signals.regimes import RegimeWatch

HOUR, DAY = 3600, 86_400
START = 18_000 * DAY


def market(name, moves, step=HOUR):
    close = 100 * np.exp(np.cumsum(moves))
    return Market(name, Bars(START + np.arange(len(close)) * step, close, close, close, close, close), step)


def pair(lag=2, slope=0.3):
    leader, own = np.random.default_rng(0).normal(0, 0.005, (2, 3000))
    leader[2500] = 0.03
    return market("A", leader), market("B", own + slope * np.roll(leader, lag))


def test_a_planted_lead_is_found_through_gaps_and_a_later_start():
    leader, follower = pair()
    kept = np.flatnonzero(np.random.default_rng(1).random(3000) > 0.03)[500:]
    (lead,) = lead_lag_graph([replace(follower, bars=follower.bars[kept]), leader], START + 3000 * HOUR)
    assert lead[:4] == ("A", "B", 2, HOUR)
    assert lead.slope == pytest.approx(0.3, abs=0.07)


def test_a_market_does_not_lead_its_own_longer_bars():
    rng = np.random.default_rng(2)
    moves = rng.normal(0, 0.005, 4000)
    longer = market("B", moves.reshape(-1, 4).sum(axis=1) + rng.normal(0, 0.001, 1000), 4 * HOUR)
    markets, now = [market("A", moves), longer], START + 4000 * HOUR
    assert lead_lag_graph(markets, now) == []
    assert market_correlations(markets, now)["A", "B"] > 0.98


def test_noise_with_shared_storms_and_trends_rarely_shows_a_lead():
    false = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        storms = np.exp(lfilter([0.1], [1, -0.98], rng.normal(size=1000)))
        moves = lfilter([0.003], [1, -0.2], storms * (rng.standard_t(4, (3, 1000)) + rng.normal(size=1000)))
        markets = [market(name, row) for name, row in zip("ABC", moves, strict=True)]
        false += bool(lead_lag_graph(markets, START + 1000 * HOUR))
    assert false <= 4


@pytest.mark.parametrize(("slope", "held_back", "free"), [(0.3, "short", "long"), (-0.3, "long", "short")])
def test_a_leaders_jump_holds_back_the_other_side_until_it_is_due(slope, held_back, free):
    markets, board, closed = pair(slope=slope), DirectiveBoard(move_deviations=4), START + 2501 * HOUR
    before = board.update(markets, closed - 1)
    assert [(d.effect, d.market) for d in before] == [(Effect.Research, "B")]
    (directive,) = board.update(markets, closed)
    assert board.update(markets, closed + HOUR) == []
    assert entry_scale(board.active(closed + HOUR), "B", closed + HOUR, held_back) == 0.5
    assert entry_scale([directive], "B", closed) == 0.75
    assert (
        entry_scale([directive], "B", closed, free) == entry_scale([directive], "A", closed, held_back) == 1
    )
    assert entry_scale([directive], "B", closed + 2 * HOUR, held_back) == 1


def seasons():
    moves = np.tile([0.01, -0.01], 200) + np.random.default_rng(0).normal(0, 0.002, 400)
    moves[100:180] += 0.008
    moves[300:330] *= 4
    return market("A", moves, DAY)


def test_regimes_follow_the_seasons_whatever_the_slicing_and_without_the_future():
    whole, daily, once = seasons(), RegimeWatch(), RegimeWatch()
    times = [START + day * DAY for day in range(1, 401)]
    changes = [change for now in times for change in daily.update(whole.before(now), now)]
    assert [change.after for change in changes] == ["rising", "ranging", "stormy", "ranging"]
    for change, day in zip(changes, (100, 180, 300, 330), strict=True):
        assert 0 < (change.at - START) / DAY - day <= 35
    assert [change for now in [*times[::37], times[-1]] for change in once.update(whole, now)] == changes


def test_regimes_do_not_flap_on_a_random_walk():
    walk, watch = market("A", np.random.default_rng(3).normal(0, 0.02, 3650), DAY), RegimeWatch()
    watch.update(walk, START)
    changes = watch.update(walk, START + 3650 * DAY)
    assert 0 < len(changes) < 40
    assert np.diff([change.at for change in changes]).min() >= 10 * DAY


def test_a_new_trend_gives_directives_that_survive_a_restart_and_expire():
    whole, board, now = seasons(), DirectiveBoard(), START
    while not (new := board.update([whole], now)) and now < START + 200 * DAY:
        now += DAY
    assert {d.effect for d in new} == set(Effect)
    assert [d.archetype for d in new if d.effect is Effect.Spawn] == ["momentum"]
    restored = DirectiveBoard()
    restored.restore(json.loads(json.dumps(board.state())))
    assert restored.update([whole], now + DAY) == []
    assert restored.active(now + DAY, "A") == new
    entries = [("long", "trend"), ("short", "trend"), ("long", "reversal")]
    assert [entry_scale(new, "A", now, *entry) for entry in entries] == [1, 0.5, 0.5]
    assert restored.active(now + 10 * DAY) == []
