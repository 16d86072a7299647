"""Two workspaces that differ only in their sealed bars must send a model the same bytes."""

from dataclasses import replace

import numpy as np
from scripted_model import Say, ScriptedModel

from daemon.deepdive.chat import Deepdive
from daemon.models.strategy_guide import EXAMPLE
from forven_core.config import Costs, GauntletConfig, HiveConfig
from forven_core.markets.bars import COLUMNS, Bars
from forven_core.markets.generated import noise_market
from forven_core.store import Store
from forven_core.strategies.language import parse
from gauntlet.judge import Case
from gauntlet.screen import quick_screen

RULE = parse(EXAMPLE.replace("< -2", "< -1"))
SCRIPT = (
    Say(calls=[("deepdive_read_strategy_code", {}), ("deepdive_run_backtest", {})]),
    Say(
        calls=[
            ("deepdive_write_strategy_code", {"code": EXAMPLE + "short_entry = rsi(other('ETH'), 9) > 70"}),
            ("deepdive_update_default_params", {"params": {"lookback": 12}}),
            ("deepdive_run_backtest", {}),
        ]
    ),
    Say("Done."),
)


def rewritten(market, since, seed):
    """Every bar from `since` on is moved by a random walk."""
    bars = market.bars
    steps = np.random.default_rng(seed).normal(0, 0.004, len(bars)) * (bars.timestamp >= since)
    columns = (getattr(bars, name) * np.exp(steps.cumsum()) for name in COLUMNS[1:])
    return replace(market, bars=Bars(bars.timestamp, *columns))


def sent_from(home, markets):
    with Store(home) as store, ScriptedModel() as server:
        store.markets.add_many(markets)
        arguments = RULE.source, RULE.version, ["BTC"], Costs()
        record = store.strategies.add(*arguments, origin="operator", seen_until=None)
        case = Case(store, record.id, GauntletConfig())
        evidence = case.judge([check for check in quick_screen(case.subject) if check.passed])
        store.strategies.add(*arguments, origin="operator", seen_until=None, metrics=evidence.model_dump())
        server.script(*SCRIPT)
        chat = Deepdive(store, HiveConfig(), server.environment)
        for text in ("Why did it fail?", "And now?"):
            events = list(chat.send(chat.threads.open(record.id).id, text))
            assert events[-1]["type"] == "done" and all(event.get("ok", True) for event in events)
        return server.requests, evidence


def test_no_sealed_bar_or_figure_reaches_the_model(store, market, tmp_path):
    seal = store.markets.add(market).sealed_from
    markets = [market, noise_market("ETH", 2, years=3.2, bar_seconds=market.bar_seconds)]
    sent, evidence = sent_from(tmp_path / "first", markets)
    again, other = sent_from(tmp_path / "second", [rewritten(each, seal, 1) for each in markets])
    assert evidence.look and evidence.verdict == other.verdict and evidence.reason != other.reason
    assert sent == again
    assert evidence.verdict in str(sent[0]) and "enough_trades" in str(sent[0])

    earlier = [rewritten(each, seal - 30 * 86_400, 1) for each in markets]
    assert sent_from(tmp_path / "third", earlier)[0] != sent
