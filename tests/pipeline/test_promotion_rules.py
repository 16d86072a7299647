import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from forven_core import promotion
from forven_core.config import GauntletConfig, HiveConfig
from forven_core.config.promotion import PromotionConfig
from forven_core.errors import ConfigError, ForvenError
from forven_core.markets.bars import MemberTerms
from forven_core.promotion.venues import unexecutable
from forven_core.store import Store
from gauntlet.judge import Case

AUTO = HiveConfig(initial_mode="auto")
TERMS = {"confirmation": "GO LIVE", "ceiling": 5000, "venue": "hyperliquid"}


def test_a_market_that_nothing_feeds_keeps_its_strategy_on_paper(store, desk):
    id, unfed = desk.at("paper"), HiveConfig(initial_mode="auto", floor={"feeds": {"REAL": None}})
    (lacking,) = promotion.advance(store, id, unfed, asked=True).waiting_for
    assert "Nothing feeds REAL" in lacking
    assert promotion.advance(store, id, AUTO).stage == "shadow"


def test_so_does_a_hedge_that_nothing_feeds(store, desk):
    id = desk.at("paper", source='hedge = "MADE"\nlong_entry = close > 0')
    (lacking,) = promotion.unmet(store, id, AUTO)
    assert "Nothing feeds MADE" in lacking and "Fetch" not in lacking


def test_the_whole_road_stops_twice_for_a_person(store, desk):
    id = desk.at("gauntlet")
    first, second = (promotion.advance(store, id, AUTO) for _ in range(2))
    assert (first.action, second.action, second.approval) == ("queued", "waiting", first.approval)
    assert promotion.approve(store, first.approval.id, AUTO).stage == "paper"
    assert "It has 0 of 14 days on paper." in promotion.advance(store, id, AUTO).waiting_for
    desk.record(id, "paper")
    assert promotion.advance(store, id, AUTO).stage == "shadow"
    desk.record(id, "shadow")
    for _ in range(3):
        outcome = promotion.advance(store, id, AUTO, auto_paper=True, asked=True)
    assert (desk.stage(id), store.approvals.live_grant(id), store.approvals.count("pending")) == (
        "shadow",
        None,
        1,
    )
    assert promotion.approve(store, outcome.approval.id, AUTO, **TERMS).stage == "live_graduated"
    assert store.approvals.live_grant(id) == ("hyperliquid", 5000)
    assert store.approvals.live_grant(desk.at("shadow")) is None
    assert not promotion.advance(store, id, AUTO).moved
    store.strategies.move(id, "archived", "retired")
    assert store.approvals.live_grant(id) is None


@pytest.mark.parametrize("stage", ["gauntlet", "paper", "shadow"])
def test_observe_does_nothing_unasked_whatever_the_initial_mode(store, desk, stage):
    id = desk.at(stage)
    store.control.set_mode("manual")
    assert "observe" in promotion.advance(store, id, AUTO, auto_paper=True).waiting_for[0]
    assert (desk.stage(id), store.approvals.list()) == (stage, [])
    assert promotion.advance(store, id, AUTO, asked=True).action != "waiting"


@pytest.mark.parametrize("stage", ["gauntlet", "paper", "shadow"])
@pytest.mark.parametrize("later", [{"verdict": "rejected"}, {"verdict": "inconclusive"}, {"engine": "0.1"}])
def test_superseded_or_stale_evidence_does_not_count(store, desk, stage, later):
    id = desk.at(stage)
    desk.judge(id, **later)
    assert len(promotion.advance(store, id, AUTO, auto_paper=True).waiting_for) == 1
    assert (desk.stage(id), store.approvals.list()) == (stage, [])


def test_certificates_expect_the_stamp_that_the_gauntlet_gives(store, desk):
    id = desk.at("quick_screen", certified=False)
    stamp = Case(store, id, GauntletConfig()).close([]).engine
    desk.judge(id, engine=stamp)
    assert promotion.unmet(store, id, AUTO) == []


def test_auto_paper_needs_a_certificate(store, desk):
    assert promotion.advance(store, desk.at("gauntlet"), AUTO, auto_paper=True).stage == "paper"
    assert not promotion.advance(store, desk.at("gauntlet", certified=False), AUTO, auto_paper=True).moved


def test_an_uncertified_strategy_never_passes_paper(store, desk):
    id = desk.at("paper", certified=False)
    desk.judge(id)
    assert store.strategies.get(id).uncertified
    assert not store.strategies.get(desk.at("paper")).uncertified
    assert not promotion.advance(store, id, AUTO, asked=True).moved
    with pytest.raises(ForvenError, match="never pass paper"):
        store.strategies.move(id, "shadow", "eager")


@pytest.mark.parametrize(
    ("stage", "record", "changes", "words"),
    [
        ("paper", "paper", {"sharpe": 1.0}, "Sharpe on paper is 1.00"),
        ("paper", "paper", {"sharpe": math.inf}, "not known"),
        ("paper", "paper", {"days": 13.99}, "13.9 of 14 days"),
        ("paper", "paper", {"trades": 9}, "9 of 10 closed"),
        ("shadow", "shadow", {"sharpe": 1.2}, "Sharpe in shadow"),
        ("shadow", "shadow", {"sharpe": math.nan}, "not known"),
        ("shadow", "shadow", {"days": 29}, "59 of 60 days"),
        ("shadow", "shadow", {"trades": 14}, "29 of 30 closed"),
        ("shadow", "shadow", {"total_return": -0.05}, "is -0.25%"),
        ("shadow", "shadow", {"total_return": math.nan}, "not known"),
        ("shadow", "shadow", {"profit_factor": 1.2}, "profit factor"),
        ("shadow", "shadow", {"max_drawdown": -0.16}, "drawdown in shadow is 16.00%"),
        ("shadow", "paper", {"max_drawdown": 0.16}, "drawdown on paper"),
    ],
)
def test_each_requirement_holds_alone(store, desk, stage, record, changes, words):
    id = desk.at(stage)
    assert promotion.unmet(store, id, AUTO) == []
    desk.record(id, record, **changes)
    (lacking,) = promotion.advance(store, id, AUTO).waiting_for
    assert words in lacking


def test_a_long_paper_record_does_not_replace_shadow(store, desk):
    id = desk.at("shadow")
    desk.record(id, "paper", days=500, trades=500)
    desk.record(id, "shadow", days=1, trades=1, profit_factor=math.inf)
    assert promotion.unmet(store, id, AUTO) == [
        "It has 1 of 14 days in shadow.",
        "It has 1 of 10 closed trades in shadow.",
    ]


@pytest.mark.parametrize("name", PromotionConfig.model_fields)
def test_no_setting_goes_under_its_floor(store, desk, name):
    id, request = desk.queued()
    lax = {"max_drawdown_forward": 1, "min_return_forward": -0.01}.get(name, 0)
    for value in (lax, math.nan):
        with pytest.raises(ConfigError, match=name):
            promotion.approve(store, request, AUTO.model_copy(update={name: value}), **TERMS)
    assert desk.stage(id) == "shadow"


def test_live_needs_the_exact_words_a_ceiling_and_a_venue(store, desk):
    id, request = desk.queued()
    wrong = {
        "confirmation": [None, "", "go live", "GO LIVE ", "yes", True],
        "ceiling": [None, 0, -1, math.nan, math.inf, True, "5000"],
        "venue": [None, "", " ", "a\n"],
    }
    for name, values in wrong.items():
        for value in values:
            with pytest.raises(promotion.RefusedError, match=name):
                promotion.approve(store, request, AUTO, **TERMS | {name: value})
    with pytest.raises(ForvenError, match="GO LIVE"):
        store.approvals.record_approval(request)
    with pytest.raises(ForvenError, match="no person has approved"):
        store.strategies.move(id, "live_graduated", "eager")
    assert (desk.stage(id), store.approvals.get(request).status) == ("shadow", "pending")


SPOT = {"exchange": "binance", "symbol": "BTC/USDT"}


@pytest.mark.parametrize(
    ("rule", "venue", "feeds", "words"),
    [
        ("bid = close - 1\nask = close + 1", "hyperliquid", {}, "rests quotes"),
        ('long_entry = close > 0\nhedge = "REAL"', "hyperliquid", {}, "follow one symbol"),
        ("long_entry = close > 0", "hyperliqud", {}, "Did you mean 'hyperliquid'"),
        ("long_entry = close > 0", "binance", {}, "follows BTC/USDC:USDC on hyperliquid"),
        ("long_entry = close > 0", "binance", {"REAL": SPOT}, "not a /USDT:USDT market"),
        ("long_entry = close > 0", "hyperliquid", {"REAL": None}, "Nothing feeds the market REAL"),
        ('long_entry = other("MADE") > 0', "hyperliquid", {}, "Nothing feeds the market MADE"),
        ("short_entry = close > 0", "binance-spot", {"REAL": SPOT}, "sells short"),
    ],
)
def test_what_a_venue_could_not_trade_is_refused(store, desk, rule, venue, feeds, words):
    id, request = desk.queued(source=rule)
    accounts = {"binance-spot": {"exchange": "binance", "instruments": "spot", "fee_bps": 4}}
    with pytest.raises(promotion.RefusedError) as refusal:
        promotion.approve(
            store,
            request,
            HiveConfig(floor={"feeds": feeds, "accounts": accounts}),
            **TERMS | {"venue": venue},
        )
    (reason,) = refusal.value.unmet
    assert (words in reason, desk.stage(id)) == (True, "shadow")


def test_a_venue_that_charges_more_than_the_certificate_assumed_is_refused(store, desk):
    id, request = desk.queued()
    floor = {"feeds": {"REAL": {"exchange": "binance", "symbol": "BTC/USDT:USDT"}}}
    with pytest.raises(
        promotion.RefusedError, match=r"charges 5 bps a side, and the certificate assumed 4\.5"
    ):
        promotion.approve(store, request, HiveConfig(floor=floor), **TERMS | {"venue": "binance"})
    discounted = floor | {"accounts": {"binance": {"exchange": "binance", "fee_bps": 4}}}
    promotion.approve(store, request, HiveConfig(floor=discounted), **TERMS | {"venue": "binance"})
    assert desk.stage(id) == "live_graduated"


@pytest.mark.parametrize(("cost_bps", "is_enough"), [(2, False), (8, True)])
def test_a_members_own_cost_is_what_its_certificate_assumed(store, desk, cost_bps, is_enough):
    store.markets.add(replace(store.markets.load("REAL"), terms=MemberTerms(cost_bps=cost_bps)))
    strategy = store.strategies.get(desk.at("shadow"))
    config = HiveConfig(floor={"feeds": {"REAL": {"exchange": "binance", "symbol": "BTC/USDT:USDT"}}}).floor
    faults = " ".join(unexecutable(store, strategy, config, "binance"))
    assert not faults if is_enough else "assumed 2. Raise the cost_bps of REAL" in faults


def test_approval_checks_afresh_and_lists_everything(store, desk):
    id, request = desk.queued()
    desk.record(id, "shadow", sharpe=0.1)
    desk.judge(id, "rejected")
    store.control.halt("drawdown", "risk")
    with pytest.raises(promotion.RefusedError) as refusal:
        promotion.approve(store, request, AUTO)
    words = ["rejected", "Sharpe", "halted", "confirmation", "ceiling", "venue"]
    assert all(word in line for word, line in zip(words, refusal.value.unmet, strict=True))


@pytest.mark.parametrize(
    ("stage", "market", "kind", "words"),
    [
        ("shadow", "MADE", "live", "generated"),
        ("paper", "REAL", "live", "is in paper"),
        ("gauntlet", "REAL", "live", "is in gauntlet"),
        ("shadow", "REAL", "paper", "is in shadow"),
    ],
)
def test_a_request_queued_by_hand_skips_nothing(store, desk, stage, market, kind, words):
    id = desk.at(stage, market)
    with pytest.raises(promotion.RefusedError, match=words):
        promotion.approve(store, store.approvals.request(kind, id, "trust me").id, AUTO, **TERMS)
    promotion.approve(store, store.approvals.request("crucible", id, "a thesis").id, AUTO, **TERMS)
    assert (desk.stage(id), store.approvals.live_grant(id)) == (stage, None)


@pytest.mark.parametrize("stage", ["gauntlet", "shadow"])
def test_a_denial_stands_until_a_person_asks_again(store, desk, stage):
    id, request = desk.queued(stage)
    promotion.deny(store, request, "not now")
    assert "denied" in promotion.advance(store, id, AUTO, auto_paper=True).waiting_for[0]
    with pytest.raises(ForvenError, match="already denied"):
        promotion.approve(store, request, AUTO, **TERMS)
    assert (desk.stage(id), store.approvals.count()) == (stage, 1)
    again = promotion.advance(store, id, AUTO, asked=True).approval
    assert again.status == "pending"
    store.strategies.move(id, "archived", "retired")
    assert store.approvals.get(again.id).status == "withdrawn"


def test_of_people_approving_at_once_one_sets_the_terms(store, desk):
    id, request = desk.queued()

    def attempt(ceiling):
        with Store(store.home) as own:
            try:
                return promotion.approve(own, request, AUTO, **TERMS | {"ceiling": ceiling}).approval.ceiling
            except ForvenError:
                return None

    with ThreadPoolExecutor(4) as pool:
        won = [each for each in pool.map(attempt, [1, 2, 3, 4]) if each]
    assert won == [store.approvals.live_grant(id).ceiling]
