import numpy as np
import pytest

from forven_core.errors import NotFoundError
from forven_core.markets.samples import SAMPLE_NAMES, sample_market
from forven_core.markets.validation import check_market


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
