"""The sentences about an inferred nuisance that the terminal and the page share."""

from ..summary import Contrast, Example, Shortcut, Side, Summary
from .content import share
from .figures import Figures, shortened

TITLE = "What was taken for the shortcut"
MOST_SIDES = 20
_REFERENCES = {
    "plain model": "A plain model, stopped early,",
    "plain model of colour and contrast": "A plain model that saw only colour and contrast",
    "VAE": "A VAE's classifier",
}


def largest_sides(shortcut: Shortcut, most: int = MOST_SIDES) -> list[tuple[int, Side]]:
    """With their places, in their own order."""
    sides = list(enumerate(shortcut["sides"]))
    return sorted(sorted(sides, key=lambda pair: -pair[1]["rows"])[:most], key=lambda pair: pair[0])


def finder(shortcut: Shortcut) -> str:
    who = _REFERENCES.get(shortcut["reference"] or "", "A reference model")
    return f"{who} sorted the rows into {len(shortcut['sides']):,} sides, by the class that each looks like."


def price(summary: Summary) -> str:
    assert summary["inferred"] is not None
    gain = summary["inferred"]["price"]
    if gain is None:
        return (
            "Not measured here. To see what removing it costs on data like today's, run "
            "unspur.compare(X, y, nuisance=Inferred()), or unspur fit --nuisance-from infer."
        )
    figure, interval = Figures(summary["metric"]["is_share"]).gain(gain)
    return (
        f"On data like today's, NuRD's {summary['metric']['words']} against the plain model's is {figure} "
        f"({interval}). You pay that whether or not this is a shortcut."
        if gain["value"] < 0
        else f"None is seen: on data like today's, NuRD's {summary['metric']['words']} against the plain "
        f"model's is {figure} ({interval})."
    )


def side_size(side: Side) -> str:
    contrary = share(side["contrary_share"]) if side["contrary_share"] else "none"
    return f"{share(side['share'])} of rows; {contrary} of them have another label"


def contrast_name(contrast: Contrast) -> str:
    feature = shortened(contrast["feature"], 40)
    return feature if contrast["word"] is None else f"“{shortened(contrast['word'], 40)}” in {feature}"


def example_row(example: Example, columns: list[str]) -> str:
    values = example.get("values", [])
    if len(columns) == 1:
        return values[0]
    return ", ".join(f"{shortened(name, 30)}={value}" for name, value in zip(columns, values, strict=True))


def choice_of_examples(shortcut: Shortcut) -> str:
    if shortcut["examples_by"] is None:
        return "No rows are shown, since their features are not at hand. compare shows them, and so does audit with X."
    if shortcut["examples_by"] == "chance":
        return "Examples are drawn at random. Give the fitted source as the nuisance to see its surest ones."
    return "Examples are those of which the reference is surest."
