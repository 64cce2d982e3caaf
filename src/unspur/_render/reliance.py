"""Feature importances: for a terminal, as a page of their own, and as a section of a comparison's page."""

from typing import NamedTuple

from .._errors import counted, listing
from .charts import DotPlot, Strip
from .layout import NARROWEST, paragraphs, table_or_lines, template, wrap
from .summary import ExplanationSummary, FeatureUse, Reliance
from .wording import shortened

_DEFINITION = (
    "A feature's importance is how far the model's output moves when it is shuffled, as a share of the move when all "
    "features are shuffled. A model can also use a feature that carries the nuisance to cancel it in the others."
)
_MOST_SHOWN = 15
_MIN_SHOWN_DEPENDENCE = 0.01


def _shown(reliance: Reliance) -> list[FeatureUse]:
    """The features that are most important to either model, and those whose importance differs between them."""
    ranked = sorted(reliance["features"], key=lambda use: -max(use["importance"], use["plain"]))
    names = {use["name"] for use in ranked[:_MOST_SHOWN]} | {*reliance["given_up"], *reliance["taken_up"]}
    return [use for use in reliance["features"] if use["name"] in names]


def _dependence(use: FeatureUse) -> str:
    return f"{share:.0%}" if (share := use["dependence"] or 0) >= _MIN_SHOWN_DEPENDENCE else ""


def _headline(reliance: Reliance) -> str:
    names = [shortened(use["name"], 30) for use in reliance["features"][:3] if use["importance"] > 0]
    return f"The model relies most on {listing(names)}" if names else "The model uses none of the features"


def _is_the_plain_model(reliance: Reliance) -> bool:
    """Whether the model is itself the plain one, as in a comparison that recommends it."""
    return reliance["model"] == "plain" and all(
        use["plain"] == use["importance"] for use in reliance["features"]
    )


def finding(reliance: Reliance) -> str:
    if _is_the_plain_model(reliance):
        names = (shortened(use["name"], 30) for use in reliance["features"][:3])
        return f"The plain model relies most on {listing(names)}."
    less, more = (listing(shortened(name, 30) for name in reliance[key]) for key in ("given_up", "taken_up"))
    changes = [f"less of {less}"] * bool(less) + [f"more of {more}"] * bool(more)
    who = "this one" if reliance["model"] in ("plain", "reweighted") else reliance["model"]
    return f"Compared with a plain model, {who} uses {'; and '.join(changes) or 'much the same features'}."


def _unmeasured(reliance: Reliance) -> str:
    count = reliance["unmeasured"]
    if not count:
        return ""
    return f"Not measured: {counted(count, 'column')} with little correlation with either model's output."


def _chart(reliance: Reliance) -> DotPlot:
    n_models = 1 if _is_the_plain_model(reliance) else 2
    strips = [
        Strip(
            use["name"],
            f"explains {_dependence(use)} of the nuisance" if _dependence(use) else "",
            [("plain", use["plain"]), ("ours", use["importance"])][:n_models],
            f"{use['importance']:.0%}",
        )
        for use in _shown(reliance)
    ]
    return DotPlot.of(strips, True, [("ours", reliance["model"]), ("plain", "a plain model")][-n_models:], 0)


class Section(NamedTuple):
    """What the template `importance.html` shows."""

    definition: str
    chart: DotPlot
    finding: str
    unmeasured: str


def section(reliance: Reliance) -> Section:
    return Section(_DEFINITION, _chart(reliance), finding(reliance), _unmeasured(reliance))


def as_text(summary: ExplanationSummary, width: int = 100) -> str:
    width = max(width, NARROWEST)
    rows = [["", summary["model"], "a plain model", "nuisance explained" if summary["nuisance"] else ""]]
    rows += [
        [use["name"], f"{use['importance']:.1%}", f"{use['plain']:.1%}", _dependence(use)]
        for use in _shown(summary)
    ]
    return paragraphs(
        [
            [*wrap(_headline(summary), width), *wrap(finding(summary), width)],
            table_or_lines(rows, width),
            wrap(f"{_DEFINITION} {_unmeasured(summary)}", width),
        ]
    )


def as_html(summary: ExplanationSummary) -> str:
    page = template("explain.html")
    return page.render(summary, reliance=summary, headline=_headline(summary), importance=section(summary))
