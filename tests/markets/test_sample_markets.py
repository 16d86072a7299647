import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from forven_core.errors import NotFoundError
from forven_core.markets.samples import SAMPLE_NAMES, sample_market
from forven_core.markets.validation import check_market
from forven_core.store import Store


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_a_sample_is_sound_labelled_and_the_same_every_time(name):
    market = sample_market(name)
    check_market(market)
    assert (market.name, market.generated, len(market.bars)) == (name, True, 3 * 365 * 24)
    assert market.fingerprint() == sample_market.__wrapped__(name).fingerprint()


def test_the_binary_samples_move_together():
    markets = [sample_market(name) for name in ("BTC-YES", "ETH-YES")]
    assert {market.instrument for market in markets} == {"binary"}
    assert 0.7 < np.corrcoef([np.diff(market.bars.close) for market in markets])[0, 1] < 0.9


def test_a_misspelt_sample_gets_a_hint():
    with pytest.raises(NotFoundError, match="BTC-YES"):
        sample_market("BTC-YS")


def test_the_command_shows_funding_and_warns_where_it_is_missing(tmp_path):
    whole = sample_market("SAMPLE-PERP")
    with Store(tmp_path) as store:
        store.markets.add(replace(whole, funding=whole.funding.before(whole.bars.timestamp[800])))
    command = [
        Path(sys.executable).with_name("forven"),
        "backtest",
        "long_entry = True",
        "--market",
        whole.name,
    ]
    text, document = (
        subprocess.check_output(command + flags, env=os.environ | {"FORVEN_HOME": str(tmp_path)}, text=True)
        for flags in ([], ["--json"])
    )
    figures = json.loads(document)
    assert figures["bars_missing_funding"] == figures["bars"] - 808
    assert figures["funding_paid"] == pytest.approx(100 * 1e-4, rel=0.4)
    assert "Funding, a year" in text
    assert all(f"missing on {figures['bars'] - 808:,} of" in each for each in (text, figures["warnings"][0]))
