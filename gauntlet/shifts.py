"""A strategy's positions moved in time: as often long, short and flat as the real one, with no timing.

Every copy would pay the real one's costs, so all of them are compared before costs.
"""

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.config import Costs
from forven_core.markets.bars import Floats, Market
from forven_core.markets.instrument import Instrument
from forven_core.strategies.language import Strategy
from forven_core.strategies.result import Backtest
from gauntlet.history import History

_NEAREST = 0.05  # of the history; a smaller shift would keep some of the real timing
_FREE = Costs(fee_bps=0, slippage_bps=0)


class Shifts:
    def __init__(self, history: History, strategy: Strategy) -> None:
        self._record = history.run(strategy, _FREE)
        self._legs = [_Positions(*pair) for pair in zip(history.markets, self._record.backtests, strict=True)]

    def share_beaten(self, count: int = 2000) -> float:
        """The share of circular shifts whose bar returns have a lower t-statistic than the real ones."""
        shares = _shares(count)
        totals, squares = np.sum([leg.sums(shares) for leg in self._legs], axis=0)
        real = np.concatenate([leg.returns for leg in self._legs])
        shifted = totals / np.sqrt(np.maximum(squares, 1e-300))
        return float(np.mean(shifted < real.sum() / np.sqrt(max(np.square(real).sum(), 1e-300))))

    def daily(self, copies: int) -> Floats:
        """Daily returns shaped (1 + copies, days): the real strategy's, then the shifted copies'."""
        return self._record.pooled([leg.daily(_shares(copies)) for leg in self._legs])


def _shares(count: int) -> Floats:
    """One in each equal part of the range. Even steps could keep in time with a daily or weekly pattern."""
    within = np.random.default_rng(0).random(count)
    return _NEAREST + (1 - 2 * _NEAREST) * (np.arange(count) + within) / count


class _Positions:
    def __init__(self, market: Market, backtest: Backtest) -> None:
        before = np.concatenate([[1.0], backtest.equity[:-1]])
        self.returns = np.divide(
            backtest.equity - before, before, out=np.zeros_like(before), where=before > 0
        )
        self._day = np.searchsorted(backtest.days, backtest.timestamp // DAY_SECONDS * DAY_SECONDS)
        close = market.bars.close[-len(before) :]
        self._moves = np.diff(close, prepend=close[0]) / np.concatenate([close[:1], close[:-1]])
        self._exposure = backtest.exposure
        if (
            market.instrument is Instrument.BINARY
        ):  # `_moves` are the yes share's, so a short is valued in those
            self._exposure = np.where(self._exposure < 0, close / (1 - close), 1) * self._exposure

    def sums(self, shares: Floats) -> Floats:
        """For each shift, the sum of bar returns and the sum of their squares, as circular correlations."""
        spectra = (
            np.fft.rfft([self._moves, self._moves**2])
            * np.fft.rfft([self._exposure, self._exposure**2]).conj()
        )
        return np.fft.irfft(spectra, len(self._moves))[:, self._bars(shares)]

    def daily(self, shares: Floats) -> Floats:
        rows = [self.returns, *(np.roll(self._exposure, bars) * self._moves for bars in self._bars(shares))]
        return np.array([np.bincount(self._day, row) for row in rows], np.float64)

    def _bars(self, shares: Floats) -> list[int]:
        return [int(share * len(self._moves)) for share in shares]
