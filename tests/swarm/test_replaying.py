"""Replays, with the agents in this process."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from swarm_cases import BIRTH, DAY, HOLD, RULE, market

from forven_actors.report.replay_page import with_page
from forven_core.config import Costs, HiveConfig
from forven_core.errors import ForvenError
from forven_core.markets.bars import Bars
from forven_core.store import Store
from forven_core.strategies.language import parse
from swarm.replay.records import ReplayPlan
from swarm.replay.run import replay


def day(number):
    return datetime.fromtimestamp(BIRTH + number * DAY, UTC)


def run(store, **plan):
    config = HiveConfig(age_cull_days=10, evolution={"population": 30})
    asked = ReplayPlan(**{"start": day(0), "interval_hours": 120, "generations": 2} | plan)
    return replay(store, config, asked)


def rewritten(original, since):
    bars = original.bars
    wobble = np.where(bars.timestamp >= since, 1 + 0.05 * np.sin(np.arange(len(bars)) / 7), 1)
    return replace(
        original,
        bars=Bars(
            bars.timestamp,
            *(getattr(bars, name) * wobble for name in ("open", "high", "low", "close", "volume")),
        ),
    )


def test_rewriting_later_bars_changes_nothing_before_them(tmp_path):
    cut, pasts, ends = BIRTH + 70 * DAY, [], []
    for at, since in enumerate((2**40, cut)):
        with Store(tmp_path / str(at)) as store:
            store.markets.add_many([rewritten(market(name), since) for name in ("A", "EDGE")])
            result = run(store, end=day(100))
        ticks = result.times.index(cut) + 1
        lives = [life for life in result.agents if life.born <= cut]
        assert any(life.source == "evolution" and life.born < cut for life in lives)
        pasts.append(
            [
                result.equity[:70],
                [amounts[:ticks] for amounts in result.capital.values()],
                [levels[:ticks] for channels in result.field.values() for levels in channels.values()],
                [event for event in result.events if event.time <= cut],
                [(life.id, life.rule, life.growth[: (cut - life.born) // DAY]) for life in lives],
            ]
        )
        ends.append(result.equity[-1])
        assert result.equity[-1] == pytest.approx(100_000 + sum(life.profit for life in result.agents))
    assert pasts[0] == pasts[1]
    assert ends[0] != ends[1]


def test_the_seal_is_crossed_only_when_asked_and_at_the_cost_of_a_look():
    with Store() as store:
        seal = store.markets.add(market("A")).sealed_from
        plan = {"founders": [{"strategy": RULE, "markets": ["A"]}], "replace": False, "interval_hours": 2400}
        assert (run(store, **plan).end, store.looks.total(), store.strategies.count()) == (seal, 0, 0)
        with pytest.raises(ForvenError, match="--unseal"):
            run(store, end=day(300), **plan)
        looks = [run(store, unseal=True, end=day(end), **plan).look for end in (300, 300, 290)]
        assert (looks, store.looks.total()) == ([1, 1, 2], 2)


def test_a_founder_fitted_on_the_bars_that_it_trades_is_marked():
    with Store() as store:
        store.markets.add(market("A"))
        ids = [
            store.strategies.add(
                text, parse(text).version, ["A"], Costs(), origin="evolution", seen_until=seen
            ).id
            for text, seen in ((RULE, BIRTH + DAY), (HOLD, BIRTH - DAY))
        ]
        result = run(store, founders=[{"strategy": each, "markets": ["A"]} for each in ids], end=day(5))
    assert [life.hindsight for life in result.agents] == [True, False]


def test_the_default_founders_fit_the_hive_and_need_years_in_common():
    with Store() as store:
        store.markets.add_many([market(name) for name in "ABCDEFG"])
        assert len(run(store, end=day(1)).agents) == 14
        store.markets.add(replace(market("LATE"), bars=market("LATE").bars[-500:]))
        with pytest.raises(ForvenError, match=r"LATE has no closed bar .* same years"):
            run(store, start=None)


def test_the_page_shows_a_rule_as_text():
    with Store() as store:
        store.markets.add(market("A"))
        founders = [{"strategy": '"""<script>alert(1)</script>"""' + RULE, "markets": ["A"]}]
        page = with_page(store, run(store, founders=founders, end=day(10))).report.read_text()
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert" in page


def test_every_founders_hedge_brings_its_seal_and_its_ledger():
    with Store() as store:
        store.markets.add(market("A"))
        seal = store.markets.add(market("B").before(BIRTH + 100 * DAY)).sealed_from
        founders = [{"strategy": text, "markets": ["A"]} for text in (RULE, f'hedge = "B"\n{HOLD}')]
        plan = {"founders": founders, "replace": False, "interval_hours": 2400}
        assert run(store, **plan).end == seal
        with pytest.raises(ForvenError, match="--unseal"):
            run(store, end=day(90), **plan)
        assert run(store, end=day(90), unseal=True, **plan).look == 1
        assert [store.looks.count([name]) for name in "AB"] == [1, 1]


def test_it_lists_what_it_skipped_and_why():
    with Store() as store:
        store.markets.add(market("A"))
        founders = [{"strategy": text, "markets": ["A"]} for text in (f"{HOLD}\nsize = 9", HOLD)]
        result = run(store, founders=founders, end=day(45), replace=False)
        page = with_page(store, result).report.read_text()
    refused, *_ = (
        each for each in result.skipped if each.cause.startswith("Entries were refused. The order")
    )
    assert refused.agent == result.agents[0].id
    retired = {
        each.agent for each in result.skipped if each.cause.startswith("It was retired. Too few trades")
    }
    assert retired == {each.id for each in result.agents}
    assert refused.cause in page
    assert 0 < result.capital_at_work < 0.3


def test_a_founder_may_trade_a_universe():
    with Store() as store:
        store.markets.add_universe("U", [market("A"), market("B")])
        result = run(store, founders=[{"strategy": RULE, "markets": ["U"]}], end=day(10))
    assert (result.markets, result.agents[0].trades > 0) == (["U"], True)
