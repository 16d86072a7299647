import json

import empyrical
import pandas as pd
import pytest

from forven_actors.operations.backtesting import backtest
from forven_actors.report.page import template, write_page
from forven_core.errors import ForvenError
from forven_core.markets.generated import noise_market

RULE = '"""Winners keep winning."""\nn = 20\nweight = (cross_rank(roc(close, n)) - 0.5) / members()'


@pytest.fixture
def names(store):
    for seed in range(3):
        store.markets.add(noise_market(f"M{seed}", seed, years=4, bar_seconds=86_400))
    return ["M0", "M1", "M2"]


def test_several_markets_are_one_account_whose_figures_match_empyrical(store, names):
    run = backtest(RULE, market=names, store=store)
    document, returns = run.document(), pd.Series(run.result.daily_returns)
    peers = {
        "cagr": empyrical.annual_return,
        "volatility": empyrical.annual_volatility,
        "sharpe": empyrical.sharpe_ratio,
        "sortino": empyrical.sortino_ratio,
        "calmar": empyrical.calmar_ratio,
    }
    for name, peer in peers.items():
        assert document[name] == pytest.approx(peer(returns, annualization=365)), name
    assert document["turnover"] == pytest.approx(
        run.weights.diff().abs().sum().sum() / run.result.years, rel=0.1
    )
    assert sum(each["contribution"] for each in document["members"]) == pytest.approx(365 * returns.mean())
    assert {trade["market"] for trade in document["trades"]} == set(names)
    json.dumps(document, allow_nan=False)


def test_dates_and_parameters_stop_at_the_seal(store, names):
    part = backtest(
        RULE, market=names, start="2019-03-01", end="2019-06-30", parameters={"n": 5}, store=store
    )
    assert [part.document()[end][:10] for end in ("from", "to")] == ["2019-03-01", "2019-06-30"]
    whole = backtest(RULE.replace("20", "5"), market=names, end="2030-01-01", store=store)
    assert part.weights.iloc[:-1].to_numpy() == pytest.approx(
        whole.weights.loc["2019-03-01":"2019-06-29"].to_numpy(), abs=1e-4
    )
    assert whole.result.timestamp[-1] < whole.sealed_from
    for options, words in [
        ({"start": "2021-06-01"}, "sealed"),
        ({"end": "2001-01-01"}, "no bars"),
        ({"start": "soon"}, "date"),
    ]:
        with pytest.raises(ForvenError, match=words):
            backtest(RULE, market=names, store=store, **options)
    assert store.looks.total() == 0


def test_the_report_does_not_grow_with_the_members(tmp_path):
    from forven_actors.operations.backtesting import run_on
    from forven_core.config import Costs
    from forven_core.strategies.language import parse

    markets = [noise_market(f"<b>{seed}", seed, years=2, bar_seconds=86_400) for seed in range(200)]
    few, many = (
        write_page(
            tmp_path,
            "backtest",
            template("backtest.html"),
            run=run_on(markets[:count], parse(RULE), Costs(), "U"),
        ).read_text()
        for count in (30, 200)
    )
    assert abs(len(many) - len(few)) < 5000 and len(many) < 8e6
    assert "176 others" in many and "<b>7" not in many


def test_a_backtest_names_a_gap_like_a_split_that_it_held_through():
    close = [100.0] * 5 + [25.0] * 5
    prices = pd.DataFrame(
        {
            "date": pd.bdate_range("2024-01-01", periods=10),
            "open": close,
            "high": close,
            "low": close,
            "close": close,
        }
    )
    (warning,) = backtest("weight = 0.5", data=prices).warnings
    assert "4.0-fold" in warning and "2024-01-08" in warning
    assert backtest("weight = 0.5 * (close < 50)", data=prices).warnings == []
