"""Labs for the research loop's tests, whose searches find what they are told to."""

from functools import partial

from daemon.research.lab import Lab
from daemon.research.loop import ResearchLoop
from forven_actors.campaigns.judging import run_gauntlet
from forven_core.config import HiveConfig
from forven_core.evidence import Check, Evidence
from forven_core.markets.generated import planted_rule
from forven_core.store.certificates import current_engine
from forven_core.store.crucibles import Idea
from forven_core.strategies.language import parse

NOON = 1_800_014_400
EDGE = {"seed": 1, "family": "reversal", "sharpe": 4.0, "years": 4}
PLANTED = planted_rule("reversal", 1)
SECRET = "7.654321"  # a sealed figure


def hourly(hour, bars=2):
    """Rules for different hours share no trades."""
    return f'"""Hour {hour} pays."""\nlong_entry = hour == {hour}\nmax_bars = {bars}\n'


def thesis(*indicators, claim="An edge.", market="BTC", **more):
    return Idea(claim=claim, markets=[market], scope={"thesis": {"indicators": indicators}}, **more)


class RealChecks(Lab):
    """The real gauntlet, with searches that find nothing."""

    def __init__(self, store, config):
        super().__init__(
            store,
            config,
            lambda markets, scope, seed: None,
            partial(run_gauntlet, config=config.gauntlet, store=store),
        )


class Staged:
    """`finds` gives a search's finalist from its scope and seed, and `verdict` is what every look ends in."""

    def __init__(self, store, config, finds=lambda scope, seed: None, verdict="rejected"):
        self.store, self.config, self.finds, self.verdict = store, config, finds, verdict
        self.searches, self.leading = [], []

    def search(self, markets, scope, seed):
        self.searches.append((scope, seed))
        if source := self.finds(scope, seed):
            rule = parse(source)
            stored = self.store.strategies.add(
                source, rule.version, markets, self.config.costs, origin="evolution", seen_until=None
            )
            if not self.store.evidence.latest(stored.id):
                self._record(stored.id, "inconclusive", True, None, "beyond_luck")
            return stored.id
        return None

    def screen(self, strategy_id):
        self._record(strategy_id, "rejected", False, None)
        return strategy_id

    def judge(self, strategy_id):
        markets = self.store.strategies.get(strategy_id).markets
        look = self.store.looks.take(
            markets, strategy_id, str(self.store.markets.info(markets[0]).rows), "gauntlet"
        )
        self._record(strategy_id, self.verdict, True, look.number)

    def leading_indicators(self, market):
        return self.leading

    def _record(self, strategy_id, verdict, passed, look, *more):
        reason = f"Its sealed Sharpe is {SECRET}." if look else "On open bars."
        checks = [
            Check(name=name, value=1, threshold=1, passed=passed, reason=reason)
            for name in ("confirmation", *more)
        ]
        fields = {"verdict": verdict, "reason": reason, "checks": checks, "look": look}
        with self.store.database.transaction():
            self.store.evidence.put(
                Evidence(strategy_id=strategy_id, data="", engine=current_engine(), **fields)
            )
            self.store.strategies.move(strategy_id, "gauntlet", reason)


def staged(store, finds=lambda scope, seed: None, verdict="rejected", model=None, swarm=None, **settings):
    config = HiveConfig(research=settings)
    lab = Staged(store, config, finds, verdict)
    return ResearchLoop(store, config, lab, swarm, model), lab


def real(store, model=None, swarm=None, **settings):
    config = HiveConfig(research=settings)
    return ResearchLoop(store, config, RealChecks(store, config), swarm, model)


def in_turn(*sources):
    """Each new search finds the next of these, and a repeated one what it found before."""
    left, found = list(sources), {}

    def finds(scope, seed):
        if seed not in found:
            found[seed] = left.pop(0) if left else None
        return found[seed]

    return finds
