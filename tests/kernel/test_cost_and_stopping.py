"""A rule that would take too long is refused before it runs, and the kernel stops when its caller does."""

import signal

import numpy as np
import pytest

from cpp_ext import _kernel
from forven_actors.campaigns.judging import run_gauntlet
from forven_core.config import Costs
from forven_core.errors import StrategyError
from forven_core.markets.generated import noise_market
from forven_core.markets.generated.universes import noise_universe
from forven_core.stopping import Stopped, stopping_when
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.cost import check_cost, operations_per_bar
from forven_core.strategies.history import History
from forven_core.strategies.language import parse
from forven_core.strategies.universe_tables import UniverseTables
from forven_core.trading import Trader

MARKET = noise_market("M", 1, years=4)
MEMBERS = noise_universe("U", 1, members=40, years=5)
TERMS = [f"cci({window})" for window in range(2000, 1700, -1)]
SCANS = " + ".join(f"({' + '.join(TERMS[first : first + 20])})" for first in range(0, 300, 20))
SLOW, SLOW_WEIGHTS = parse(f"long_entry = {SCANS} > 0\nmax_bars = 3"), parse(f"weight = {SCANS}")
QUICK = parse("long_entry = cci(20) > 0\nmax_bars = 3")


def test_a_cost_counts_shared_parts_once_and_scanned_windows_by_their_length():
    def cost(condition):
        return operations_per_bar(parse(f"long_entry = {condition}\nmax_bars = 3"))

    assert cost("close > open") == 1
    assert cost("sma(close, 9) > open") == cost("sma(close, 90000) > open") == 4
    assert cost("sma(close, 9) > open and sma(close, 9) > low") == 6
    assert cost("rank(close, 1600) > open") == 204
    assert cost("higher('1d', rank(close, 1600)) > open") == 204


@pytest.mark.parametrize(
    "ask",
    [
        lambda: History([MARKET], Costs()).run(SLOW),
        lambda: History([MARKET], Costs()).skill_returns([QUICK, SLOW]),
        lambda: History(MEMBERS, Costs()).run(SLOW),
        lambda: History(MEMBERS, Costs()).run(SLOW_WEIGHTS),
        lambda: History(MEMBERS, Costs()).next_weights(SLOW_WEIGHTS),
    ],
)
def test_a_costly_rule_is_refused(ask):
    with pytest.raises(
        StrategyError, match=r"takes 7\d,\d+ operations a bar, and on [\d,]+ bars the limit is"
    ):
        ask()


def test_a_gauntlet_is_refused_by_the_cost_of_all_its_runs(store):
    store.markets.add(noise_market("M", 1, years=1))
    with pytest.raises(StrategyError, match=r"About 500 runs .* the limit is 100 billion"):
        run_gauntlet(SLOW.source, ["M"], store=store)
    assert not store.strategies.list()


def test_real_use_is_inside_the_limits():
    five = parse(f"long_entry = {' + '.join(TERMS[:5])} > 0\nmax_bars = 3")
    check_cost([five], bars=100_000_000, repeats=500)
    check_cost([QUICK], bars=20_000_000, repeats=10_000)
    check_cost([SLOW], bars=10_000)


@pytest.mark.parametrize(
    "work",
    [
        lambda: Backtester(MARKET).run(SLOW),
        lambda: Backtester(MARKET).score([QUICK.program] * 50_000),
        lambda: UniverseTables(MEMBERS).values([SLOW_WEIGHTS.codes["weight"]]),
        lambda: Trader(SLOW, MARKET, Costs(), 1000),
    ],
)
def test_the_kernel_stops_once_its_work_is_unwanted(work):
    with pytest.raises(Stopped), stopping_when(lambda: True):
        work()


def test_a_signal_reaches_the_kernel_and_leaves_its_caches_sound():
    backtester, handled = Backtester(MARKET), []

    def interrupt(_, frame):
        handled.append(frame.f_code.co_name)
        raise KeyboardInterrupt

    before, finished = signal.signal(signal.SIGVTALRM, interrupt), []
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            # Had the call ended first, the list would have its result before Python ran the handler.
            finished.extend(map(backtester._simulator.values, [SLOW.program], [0], [True]))
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert handled and not finished
    some = "cci(2000) + cci(1999) + cci(1998)"
    np.testing.assert_array_equal(backtester.values(some), Backtester(MARKET).values(some))


def test_a_malformed_program_has_no_cost():
    with pytest.raises(ValueError, match="program"):
        _kernel.cost(QUICK.program[:-1])
