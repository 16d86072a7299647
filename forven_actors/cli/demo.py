"""`forven demo`."""

import shlex
import shutil
import tempfile
from pathlib import Path

from forven_actors.cli.options import ResearchGenerations, Seed
from forven_actors.cli.output import Json, console, emit, progress

PLANTED_SHARPE, UNIVERSE_SHARPE = 3.0, 1.5
TRUTH = {
    "NOISE": "pure noise, with no edge to find",
    "PLANTED": f"noise with a planted reversal edge of Sharpe {PLANTED_SHARPE:g}",
    "UNIVERSE": f"40 members with planted trends of Sharpe {UNIVERSE_SHARPE:g}",
}
FALSE_CERTIFICATE = (
    "The certificate on NOISE is false: that rule was lucky on the sealed bars. The checks are set to let "
    "this happen on up to one edgeless market in twenty. Another --seed gives other markets."
)
MISSED_EDGE = "The edge in {name} is real, and this campaign missed it. Another --seed gives other markets."
TOUR = {
    "forven show {id}": "every check in full",
    "forven promote {id}": "ask to trade it on paper",
    "forven approve 1": "allow that",
    "forven spawn {id}": "give it an agent",
    "forven why {id}": "what it waits for",
}
OWN_PRICES = {
    "forven data import prices.csv --name BTC": "three years of bars, or more",
    "forven research --market BTC": "a verdict and a report",
}


def demo(seed: Seed = 0, generations: ResearchGenerations = None, as_json: Json = False) -> None:
    """Research generated noise, a planted edge, and a universe."""
    from forven_actors.cli.views import VERDICT_STYLES, new_table, paragraph, show_next, show_research
    from forven_actors.operations.local import LocalHive
    from forven_actors.operations.searches import Research
    from forven_core.config import HiveConfig
    from forven_core.markets.generated import noise_market, planted_market
    from forven_core.markets.generated.universes import planted_universe

    # With one seed the two would share their noise, and so their ledger of looks.
    markets = [
        noise_market("NOISE", 2 * seed),
        planted_market("PLANTED", 2 * seed + 1, family="reversal", sharpe=PLANTED_SHARPE),
    ]
    members = planted_universe("UNIVERSE", seed, family="trend", sharpe=UNIVERSE_SHARPE)
    home = Path(tempfile.mkdtemp(prefix="forven-demo-"))
    try:
        with progress() as report, LocalHive(HiveConfig(home=home), report) as hive:
            for market in markets:
                hive.store.markets.add(market)
            hive.store.markets.add_universe("UNIVERSE", members)
            results = {
                name: hive.run(Research(markets=[name], seed=seed, generations=generations)) for name in TRUTH
            }
    except BaseException:
        shutil.rmtree(home)
        raise

    def show() -> None:
        summary = new_table("Generated market", "What it holds, unknown to the search", "Verdict", left=3)
        for name, result in results.items():
            console.rule(f"{name}: {TRUTH[name]}", align="left", style="dim")
            show_research(result, brief=True)
            console.print()
            verdict = result.verdict
            summary.add_row(name, TRUTH[name], console.render_str(verdict, style=VERDICT_STYLES[verdict]))
        console.rule("Summary", align="left", style="dim")
        console.print(summary)
        if results["NOISE"].certified:
            paragraph(FALSE_CERTIFICATE, "yellow")
        for name in ("PLANTED", "UNIVERSE"):
            if not results[name].certified:
                paragraph(MISSED_EDGE.format(name=name), "yellow")
        tour = {f"export FORVEN_HOME={shlex.quote(str(home))}": "the demo's scratch workspace"}
        for found in results["PLANTED"].certified[:1]:
            tour |= {command.format(id=found.id): purpose for command, purpose in TOUR.items()}
        show_next(
            tour | {"forven serve": "the console"}, "To try the rest on these markets, in another terminal:"
        )
        show_next(OWN_PRICES, "On prices of your own:")

    emit({"generated": True, "workspace": home, "markets": results}, as_json, show)
