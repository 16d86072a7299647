"""An agent's tear sheet is that of its backtest over the same bars."""

import json

import pytest
from swarm_cases import BIRTH, DAY, RULE, UNSTEERED, WEIGHTS, Bench, market
from typer.testing import CliRunner

from forven_actors.cli.main import app
from forven_actors.operations.forward_records import agent_tear_sheet
from forven_core.strategies.history import History
from forven_core.strategies.language import parse


@pytest.mark.parametrize("text", [RULE, WEIGHTS], ids=["entries", "weights"])
def test_it_agrees_with_the_backtest(forven_home, text):
    bench = Bench(forven_home, "A", **UNSTEERED)
    agent = bench.spawn(text, "A", capital=1000)
    assert agent_tear_sheet(bench.store, agent) is None
    bench.run(3, 10 * DAY)
    history = History([market("A").before(BIRTH + 30 * DAY)], bench.config.costs, BIRTH, pessimistic=False)
    sheet, expected = agent_tear_sheet(bench.store, agent), history.run(parse(text)).tear_sheet
    assert list(sheet.returns[:-1]) == pytest.approx(list(expected.returns[:-1]))  # which closes at its end
    for figure in ("exposure", "turnover", *["cost_drag"] * (text == WEIGHTS)):
        assert getattr(sheet, figure) == pytest.approx(getattr(expected, figure), rel=0.05)
    assert json.loads(CliRunner().invoke(app, ["agents", agent, "--json"]).stdout)["cagr"] == sheet.cagr
    assert "Worst drawdowns" in CliRunner().invoke(app, ["agents", agent]).stdout
