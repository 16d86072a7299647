import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from forven_actors.cli.data import app


@pytest.fixture
def data(tmp_path, monkeypatch, walk):
    monkeypatch.chdir(tmp_path)
    for name, stop in (("long", 200), ("short", 100)):
        pd.DataFrame(vars(walk(name, 0, stop).bars)).to_csv(f"{name}.csv", index=False)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def test_import_reports_the_market_and_is_safe_to_repeat(data):
    first, again = (json.loads(data("import long.csv --name BTC --json")) for _ in range(2))
    assert (first["rows"], first["timeframe"], first["gaps"]) == (4800, "1h", 0)
    assert (first["first"]["timestamp"], first["sealed_from"]) == (
        "2020-01-01T00:00:00Z",
        "2020-05-10T00:00:00Z",
    )
    assert again == first | {"added_rows": 0}


def test_an_import_that_moves_a_seal_says_so_and_can_be_undone(data):
    assert "No markets yet" in data("list")
    data("import long.csv --name BTC[red]")
    before = data("list --json")
    said = data("import short.csv --name Old")
    assert "The seal of BTC[red] moved earlier" in said
    assert "forven data remove Old" in said
    assert "BTC[red]" in data("list")
    data("remove Old")
    assert data("list --json") == before
