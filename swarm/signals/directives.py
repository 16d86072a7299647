"""Expiring instructions to agents, from changes of regime and from the moves of leading markets."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from forven_core.clock import DAY_SECONDS, iso
from forven_core.markets.bars import Market
from forven_core.ranges import within
from swarm.signals.lead_lag import LeadLag, aligned_returns, lead_lag_graph
from swarm.signals.regimes import RegimeChange, RegimeWatch, WatchedRegime

_USUAL_STEPS = 200
_LIFETIME = 10.0 * DAY_SECONDS  # or until the regime changes again
_REDRAW_SECONDS = 30 * DAY_SECONDS
_SCALE = 0.5


class Effect(StrEnum):
    ScaleDown = "scale_down"  # multiply entries of `side` and `style` by `scale`
    Research = "research"  # look at the market again
    Spawn = "spawn"  # an opportunity for `archetype`


class Directive(NamedTuple):
    effect: Effect
    market: str
    cause: str  # "regime" or "lead"
    reason: str
    issued_at: float
    expires_at: float
    side: str | None = None  # None means any, as it does for the style
    style: str | None = None
    scale: float = 1.0
    archetype: str | None = None


# For each regime: the entries that it is bad for, as (side, style), and the archetype that it suits.
_RESPONSES: dict[WatchedRegime, tuple[list[tuple[str | None, str | None]], str]] = {
    WatchedRegime.Rising: ([("short", None), (None, "reversal")], "momentum"),
    WatchedRegime.Falling: ([("long", None), (None, "reversal")], "momentum"),
    WatchedRegime.Ranging: ([(None, "trend")], "mean_reversion"),
    WatchedRegime.Stormy: ([(None, None)], "volatility"),
}


def entry_scale(
    directives: Iterable[Directive], market: str, now: float, side: str = "both", style: str = "mixed"
) -> float:
    """The strictest scale in force. An entry whose side is not yet known gets the mean of the two sides'."""
    scales = {"long": 1.0, "short": 1.0}
    for directive in directives:
        in_force = directive.issued_at <= now < directive.expires_at
        if in_force and directive.market == market and directive.style in (None, style):
            for each in [directive.side] if directive.side else list(scales):
                scales[each] = min(scales[each], directive.scale)
    return scales.get(side, sum(scales.values()) / 2)


class DirectiveBoard:
    """A leader's move counts when it is more than `move_deviations` times its usual size."""

    def __init__(self, move_deviations: float = 2.0) -> None:
        self._move_deviations, self.regimes = move_deviations, RegimeWatch()
        self.leads: list[LeadLag] = []
        self._directives: list[Directive] = []
        self._drawn_at = 0.0
        self._drawn_for: list[str] = []

    def active(self, now: float, market: str | None = None) -> list[Directive]:
        return [
            d for d in self._directives if d.issued_at <= now < d.expires_at and market in (None, d.market)
        ]

    def post(self, directive: Directive) -> None:
        """Takes one from outside. The same again changes nothing."""
        within("The directive's scale", directive.scale, 0, 1)
        if directive not in self._directives:
            self._directives.append(directive)

    def update(self, markets: Iterable[Market], now: float) -> list[Directive]:
        """Reads bars that have closed by `now`, and gives the directives that are new, each only once."""
        by_name = {market.name: market for market in markets}
        found: list[Directive] = []
        for name, market in by_name.items():
            if changes := self.regimes.update(market, now):
                self._directives = [d for d in self._directives if (d.market, d.cause) != (name, "regime")]
                found += self._for_regime(changes[-1])
        if now - self._drawn_at >= _REDRAW_SECONDS or sorted(by_name) != self._drawn_for:
            found += self._redraw(by_name, now)
        for lead in self.leads:
            found += self._for_moves(lead, by_name[lead.leader], now)
        new = [d for d in found if d.expires_at > now and d not in self._directives]
        self._directives = [d for d in self._directives if d.expires_at > now] + new
        return new

    def state(self) -> dict[str, Any]:
        return {
            "directives": [directive._asdict() for directive in self._directives],
            "leads": [lead._asdict() for lead in self.leads],
            "drawn": [self._drawn_at, list(self._drawn_for)],
            "regimes": self.regimes.state(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._directives = [Directive(**{**d, "effect": Effect(d["effect"])}) for d in state["directives"]]
        self.leads = [LeadLag(**lead) for lead in state["leads"]]
        self._drawn_at, self._drawn_for = state["drawn"]
        self.regimes.restore(state["regimes"])

    def _for_regime(self, change: RegimeChange) -> Iterator[Directive]:
        reason = f"{change.market} went from {change.before} to {change.after}."
        base = Directive(Effect.Research, change.market, "regime", reason, change.at, change.at + _LIFETIME)
        unsuited, archetype = _RESPONSES[change.after]
        for side, style in unsuited:
            yield base._replace(effect=Effect.ScaleDown, side=side, style=style, scale=_SCALE)
        yield base
        yield base._replace(effect=Effect.Spawn, archetype=archetype)

    def _redraw(self, markets: Mapping[str, Market], now: float) -> list[Directive]:
        known = {(lead.leader, lead.follower) for lead in self.leads}
        self.leads = lead_lag_graph(markets.values(), now)
        self._drawn_at, self._drawn_for = now, sorted(markets)
        return [
            Directive(
                Effect.Research,
                lead.follower,
                "lead",
                f"{lead.leader} leads {lead.follower} by {lead.lag * lead.step_seconds / 3600:g} h.",
                now,
                now + _LIFETIME,
            )
            for lead in self.leads
            if (lead.leader, lead.follower) not in known
        ]

    def _for_moves(self, lead: LeadLag, leader: Market, now: float) -> Iterator[Directive]:
        """Holds back entries against each large move that the follower has yet to repeat."""
        if not (closed := leader.count_closed(int(now))):
            return
        step, end = lead.step_seconds, leader.close_time(closed - 1)
        if leader.bar_seconds < step:
            end -= end % step
        moves = aligned_returns(leader, end, step, _USUAL_STEPS + lead.lag)
        usual = moves[:_USUAL_STEPS][np.isfinite(moves[:_USUAL_STEPS])]
        for back, move in enumerate(moves[_USUAL_STEPS:][::-1]):
            if len(usual) > 1 and abs(move) > self._move_deviations * usual.std():
                at = end - back * step
                yield Directive(
                    Effect.ScaleDown,
                    lead.follower,
                    "lead",
                    f"{lead.leader}, which leads {lead.follower}, moved {np.expm1(move):+.1%} by {iso(at)}.",
                    at,
                    at + lead.lag * step,
                    side="short" if move * lead.slope > 0 else "long",
                    scale=_SCALE,
                )
