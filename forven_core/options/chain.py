"""Snapshots of the quotes of one underlying's options."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.markets.bars import Floats, Ints
from forven_core.markets.validation import Mask

END_OF_DAY = DAY_SECONDS - 1  # the time given to a quote or an expiry that has only a date


@dataclass(frozen=True, eq=False)
class Chain:
    """A row for each strike, in order of time, expiry and strike. A side with no quote has NaN for both prices."""

    time: Ints
    expiry: Ints
    strike: Floats
    underlying: Floats
    call_bid: Floats
    call_ask: Floats
    put_bid: Floats
    put_ask: Floats

    @classmethod
    def of_options(
        cls,
        time: Ints,
        expiry: Ints,
        strike: Floats,
        underlying: Floats,
        is_call: Mask,
        bid: Floats,
        ask: Floats,
    ) -> Self:
        """From a row for each option, in any order."""
        order = np.lexsort((strike, expiry, time))
        is_new = starts_run(time[order], expiry[order], strike[order])
        first, prices = order[is_new], np.full((2, 2, is_new.sum()), np.nan)
        prices[(~is_call[order]).astype(int), :, is_new.cumsum() - 1] = np.column_stack([bid, ask])[order]
        return cls(time[first], expiry[first], strike[first], underlying[first], *prices.reshape(4, -1))

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | Ints | Mask) -> "Chain":
        return Chain(*(column[rows] for column in vars(self).values()))

    @property
    def days_left(self) -> Floats:
        return (self.expiry - self.time) / DAY_SECONDS

    @property
    def two_sided(self) -> Mask:
        """Where both the call and the put could be sold."""
        return (self.call_bid > 0) & (self.put_bid > 0)

    def snapshots(self) -> list[slice]:
        return runs(self.time)

    def latest(self, until: int) -> "Chain":
        """The last snapshot taken by then. It is empty if there is none."""
        stop = int(self.time.searchsorted(until, "right"))
        return self[int(self.time.searchsorted(self.time[stop - 1])) if stop else 0 : stop]

    def forwards(self) -> Floats:
        """Of each row's expiry, by put-call parity at the strike nearest the money. NaN if none is two-sided."""
        gap = (self.call_bid + self.call_ask - self.put_bid - self.put_ask) / 2
        width = self.call_ask - self.call_bid + self.put_ask - self.put_bid
        doubt, is_new = np.where(self.two_sided, abs(gap) + width, np.inf), starts_run(self.time, self.expiry)
        group = is_new.cumsum() - 1
        best = np.lexsort((doubt, group))[is_new]
        return np.asarray(np.where(np.isfinite(doubt), self.strike + gap, np.nan)[best][group])


def starts_run(*keys: Ints | Floats) -> Mask:
    """Which rows differ from the row before in any of these columns."""
    is_new = np.ones(len(keys[0]), bool)
    is_new[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return is_new


def runs(*keys: Ints | Floats) -> list[slice]:
    edges = [*np.flatnonzero(starts_run(*keys)).tolist(), len(keys[0])]
    return list(map(slice, edges, edges[1:]))
