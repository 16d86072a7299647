"""Results at a prompt and in a notebook."""

import pickle
import sys
from dataclasses import replace

import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from report_rig import MARKUP, START, Page, make_backtest, make_result
from traitlets.config import Config

from forven_actors import ForvenError, HiveController
from forven_actors.campaigns.calibrating import GATES
from forven_actors.operations.backtesting import BacktestRun
from forven_actors.operations.measurements import Audit, Calibration, CalibrationPlan, CalibrationRow, Rate
from forven_actors.operations.results import SearchResult
from forven_actors.report.progress import usual_progress
from forven_core.display import Listing, silent
from forven_core.markets.generated import noise_market
from swarm.replay.records import Replay, ReplayAgent

TEXT = f"{MARKUP}\x1b[2J"
PLOTLY = "application/vnd.plotly.v1+json"


def results():
    research, rate = make_result(TEXT, generated=True), Rate.count([True, False, False])
    figures = {
        "total_return": 0.1,
        "sharpe": 1,
        "max_drawdown": 0.2,
        "days": [START + 86_400],
        "markets": [TEXT],
    }
    life = ReplayAgent(
        **figures, id=TEXT, source="user", rule=TEXT, hindsight=False, born=START, died=None, reason=None,
        trades=3, profit=1, growth=[1.1], capital=[10],
    )  # fmt: skip
    replay = Replay(
        **figures, generated=True, start=START, end=START + 86_400, look=None, pheromones=False, weights="equal",
        seed=0, total_capital=10, buy_and_hold_return=0, births=0, deaths=0, equity=[11], times=[START],
        capital={TEXT: [10]}, field={}, agents=[life], events=[], capital_at_work=0.5, skipped=[],
    )  # fmt: skip
    row = CalibrationRow(kind="all", sharpe=0, certified=rate, looked=rate, gates=dict.fromkeys(GATES, rate))
    return [
        BacktestRun(make_backtest(30, market=TEXT), TEXT, generated=True),
        research,
        SearchResult(**{name: getattr(research, name) for name in SearchResult.model_fields}),
        research.candidates[0].model_copy(update={"markets": [TEXT], "generated": True}),
        Audit(market=TEXT, generated=True, generations=1, real_merit=1, shuffled_merits=[None, 2], rank=2, p_value=1),
        Calibration(plan=CalibrationPlan(), rows=[row, row.model_copy(update={"kind": TEXT})], seconds_per_market=1),
        replay,
    ]  # fmt: skip


@pytest.fixture
def shell(tmp_path):
    config = Config({"HistoryManager": {"enabled": False}})
    made = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    yield made
    made.cleanup()
    InteractiveShell.clear_instance()


@pytest.mark.parametrize("result", results(), ids=lambda each: type(each).__name__)
def test_a_result_is_a_short_text_a_table_and_a_chart_with_its_text_kept_as_text(result):
    lines = repr(result).splitlines()
    assert 0 < len(lines) <= 5
    assert all(line.isprintable() for line in lines)
    page = Page(result._repr_html_())
    tags = {tag for tag, _ in page.tags}
    assert ("table" in tags, tags & {"script", "img", "link"}) == (True, set())
    assert "onerror" in page.text
    assert "& { --ink" in result._repr_html_()  # the colours are set on the output, not on the notebook
    assert isinstance(result, Calibration) or "generated, not real" in lines[-1] in page.text
    figure = result.plot()
    assert figure.data
    assert "<img" not in str(figure.to_dict())


def test_an_unknown_chart_names_the_known_ones():
    assert make_result().plot("archive").data[0].type == "heatmap"
    with pytest.raises(ForvenError, match="Choose from 'front', 'archive'"):
        make_result().plot("equity")


def test_frames_hold_the_backtests_figures_at_utc_times():
    result = make_backtest(30)
    run, start = BacktestRun(result, ""), pd.Timestamp("2020-01-01", tz="UTC")
    assert (len(run.trades), run.trades.exit_time[0]) == (4, start + pd.Timedelta(days=10, hours=1))
    assert (run.equity.index[0], run.equity.equity.tolist()) == (start, result.equity.tolist())
    assert (
        BacktestRun(replace(result, trades=result.trades[:0]), "").trades.dtypes.entry_time
        == run.trades.dtypes.entry_time
    )


def test_a_listing_is_a_list_a_frame_and_a_bounded_table():
    with HiveController() as hive:
        assert (repr(hive.markets()), hive.agents(), hive.strategies()._repr_html_()) == ("[]", [], None)
        info = hive.add_market("A<b>", noise_market("A", 0, years=3))
        listed = pickle.loads(pickle.dumps(hive.markets()))
    assert listed == [info]
    assert listed.frame.loc[0, ["name", "rows", "first.timestamp", "sealed_from"]].tolist() == [
        "A<b>",
        3 * 365 * 24,
        *pd.to_datetime([info.first.timestamp, info.sealed_from], unit="s", utc=True),
    ]
    assert "A<b>" in Page(listed._repr_html_()).text
    trades = Listing([{"market": TEXT, "exit_time": START}] * 1000)
    assert repr(trades[:2]).splitlines()[1].endswith("[2J  2020-01-01 00:00")
    assert (repr(trades).count("\n"), "\x1b" in repr(trades)) == (31, False)


def test_a_hive_that_only_a_traceback_remembers_gives_way_to_the_next(shell, monkeypatch):
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        monkeypatch.setattr(sys, name, None, raising=False)
    cell = "from forven_actors import HiveController\nhive = HiveController()\nhive.audit('NOPE')"
    for _ in range(2):  # the workspace is taken before the market is looked for
        assert "There is no market" in str(shell.run_cell(cell).error_in_exec)
    shell.run_cell("hive.close()")


def test_charts_and_progress_appear_in_a_kernel_and_not_in_a_terminal(shell, monkeypatch):
    def shown():
        with capture_output() as captured:
            shell.display_formatter.format(make_result())
        return [set(each.data) - {"text/plain"} for each in captured.outputs]

    assert (shown(), usual_progress()) == ([{"text/html"}], silent)
    shell.kernel = object()
    monkeypatch.setattr("plotly.io.renderers.default", "plotly_mimetype")
    assert shown() == [{"text/html"}, {PLOTLY}, {PLOTLY}]
    report = usual_progress()
    with capture_output() as captured:
        for done in (1, 4):
            report("Evolving", done, 4, MARKUP)
    _, during, after = (each.data for each in captured.outputs)
    assert Page(during["text/html"]).tags == [("progress", {"value": "1", "max": "4"})]
    assert after == {"text/plain": ""}
