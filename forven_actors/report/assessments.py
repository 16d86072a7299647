"""An assessment in words, tables and a chart."""

from typing import TYPE_CHECKING

from forven_actors.report.drawing import AMBER, GREY, Figure, axis, frame
from forven_actors.report.tables import TextTable
from forven_actors.report.wording import count, percent, ratio

if TYPE_CHECKING:
    from gauntlet.assessment import Assessment

NO_CERTIFICATE = (
    "This is no certificate. Returns cannot show a look at the future, costs left out, a loss that has yet to come, "
    "or trials that were not counted."
)


def headline(found: "Assessment") -> str:
    if found.verdict == "passed":
        tried = f"no more than {found.most_trials:,} were" if found.most_trials > 1 else "nothing else was"
        return "More than luck" + f", if {tried} tried" * (found.most_trials < 10**6)
    return "Too short to judge" if found.verdict == "undecided" else "Not shown to be more than luck"


def subject(found: "Assessment") -> str:
    among = f", the best of {found.variants:,} variants" if found.variants > 1 else ""
    return f"{found.best[:100]}{among}, {found.tear_sheet.start} to {found.tear_sheet.end}"


def evidence(found: "Assessment") -> TextTable:
    low, high = map(ratio, found.sharpe_interval)
    rows = [("Sharpe (annual)", ratio(found.sharpe), f"95% interval {low} to {high}, before counting trials")]
    if found.variants > 1:
        meaning = f"The {found.variants:,} variants amount to this many independent ones"
        rows.append(("Effective trials", f"{found.effective_trials:,}", meaning))
    trials, (low, high) = count(found.trials, "worthless trial"), map(ratio, found.bootstrap_interval)
    rows += [
        (
            "Deflated Sharpe",
            f"{found.deflated_sharpe:.3f}",
            f"Confidence that it beats the luckiest of {trials}. Above 0.95 passes",
        ),
        (
            "Sharpe after the haircut",
            ratio(found.haircut_sharpe),
            "What is left once the trials are allowed for",
        ),
        (
            "Resamples that make money",
            percent(found.bootstrap_positive, signed=False),
            f"Above 95% passes. 95% of them have a Sharpe of {low} to {high}",
        ),
    ]
    if found.pbo is not None:
        meaning = "How often the best in half of the record is below the median in the rest. Chance gives 0.5"
        rows.append(("Overfitting (PBO)", ratio(found.pbo), meaning))
    if found.years_needed is not None:
        needed = f"{found.years_needed:.1f}" if found.years_needed < 1000 else "over 1,000"
        rows.append(("Years needed", needed, f"For this Sharpe to pass. It has {found.years:.1f}"))
    if alpha := found.against_benchmark:
        low, high = map(percent, alpha.interval)
        rows += [
            ("Alpha, a year", percent(alpha.alpha), f"95% interval {low} to {high}"),
            ("Beta", ratio(alpha.beta), f"To {alpha.benchmark[:60]}, over {count(alpha.periods, 'period')}"),
            (
                "Deflated alpha",
                f"{alpha.probability:.3f}",
                "The same confidence, for alpha. Above 0.95 passes",
            ),
        ]
    return TextTable("", ("", "Value", "Meaning"), rows, 3)


def leaders(found: "Assessment") -> TextTable:
    rows = [(name[:100], ratio(sharpe)) for name, sharpe in found.leaders.items()]
    return TextTable("The highest Sharpe ratios", ("Variant", "Sharpe"), rows)


def variants_figure(found: "Assessment") -> Figure:
    trace = {
        "type": "histogram",
        "x": [round(each, 3) for each in found.sharpes],
        "marker": {"color": GREY, "line": {"color": "white", "width": 1}},
        "hovertemplate": "Sharpe %{x}: %{y} variants<extra></extra>",
    }
    best = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "x0": found.sharpe, "x1": found.sharpe}
    layout = frame(
        220,
        xaxis=axis("Sharpe (annual), with the best marked"),
        yaxis=axis("Variants"),
        shapes=[best | {"line": {"color": AMBER, "width": 2}}],
    )
    return {"data": [trace], "layout": layout}
