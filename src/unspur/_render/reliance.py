"""What a model uses, for a terminal, as a page of its own, and as a part of a comparison's."""

import sys
from typing import Any

from .._errors import counted, listing
from .charts import DotPlot, Strip
from .layout import NARROWEST, paragraphs, table_or_lines, template, wrap
from .summary import FeatureUse, Reliance
from .wording import shortened

MEANING = (
    "How far the score moves when a feature is shuffled, as a share of shuffling them all. A model can also use a "
    "feature that carries the nuisance to cancel what the others carry."
)
_MOST_SHOWN, _CARRIES = 15, 0.01


def _shown(reliance: Reliance) -> list[FeatureUse]:
    """Those that either model uses most, and those that changed."""
    ranked = sorted(reliance["features"], key=lambda use: -max(use["importance"], use["plain"]))
    names = {use["name"] for use in ranked[:_MOST_SHOWN]} | {*reliance["given_up"], *reliance["taken_up"]}
    return [use for use in reliance["features"] if use["name"] in names]


def _carried(use: FeatureUse) -> str:
    return f"{share:.0%}" if (share := use["dependence"] or 0) >= _CARRIES else ""


def _headline(reliance: Reliance) -> str:
    names = [shortened(use["name"], 30) for use in reliance["features"][:3] if use["importance"] > 0]
    return f"The model rests most on {listing(names)}" if names else "The model uses none of the features"


def _is_alone(reliance: Reliance) -> bool:
    """Whether the model is itself the plain one, as in a comparison that recommends it."""
    return reliance["model"] == "plain" and all(
        use["plain"] == use["importance"] for use in reliance["features"]
    )


def finding(reliance: Reliance) -> str:
    if _is_alone(reliance):
        names = (shortened(use["name"], 30) for use in reliance["features"][:3])
        return f"The plain model rests most on {listing(names)}."
    less, more = (listing(shortened(name, 30) for name in reliance[key]) for key in ("given_up", "taken_up"))
    changes = [f"less of {less}"] * bool(less) + [f"more of {more}"] * bool(more)
    who = "this one" if reliance["model"] in ("plain", "reweighted") else reliance["model"]
    return f"Beside a plain model, {who} uses {'; and '.join(changes) or 'much the same features'}."


def unmeasured(reliance: Reliance) -> str:
    count = reliance["unmeasured"]
    return f"Not measured: {counted(count, 'column')} that go less with either model's score." * bool(count)


def chart(reliance: Reliance) -> DotPlot:
    n_models = 1 if _is_alone(reliance) else 2
    strips = [
        Strip(
            use["name"],
            f"carries {_carried(use)} of the nuisance" if _carried(use) else "",
            [("plain", use["plain"]), ("ours", use["importance"])][:n_models],
            f"{use['importance']:.0%}",
        )
        for use in _shown(reliance)
    ]
    return DotPlot.of(strips, True, [("ours", reliance["model"]), ("plain", "a plain model")][-n_models:], 0)


def as_text(summary: Any, width: int = 100) -> str:
    width = max(width, NARROWEST)
    rows = [["", summary["model"], "a plain model", "carries of the nuisance" if summary["nuisance"] else ""]]
    rows += [
        [use["name"], f"{use['importance']:.1%}", f"{use['plain']:.1%}", _carried(use)]
        for use in _shown(summary)
    ]
    return paragraphs(
        [
            [*wrap(_headline(summary), width), *wrap(finding(summary), width)],
            table_or_lines(rows, width),
            wrap(f"{MEANING} {unmeasured(summary)}", width),
        ]
    )


def as_html(summary: Any) -> str:
    page = template("explain.html")
    return page.render(summary, reliance=summary, headline=_headline(summary), uses=sys.modules[__name__])
