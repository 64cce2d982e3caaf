"""Where the marks of each chart go.

Horizontal positions are percentages of the plot, and vertical ones are pixels. A chart can then stretch to any width
while its text and markers keep their size.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise

from .._errors import counted
from .monitor_summary import MonitorSummary
from .summary import BOUNDED, Across, Calibration, ModelScores, Summary
from .validation_summary import NetBenefit
from .wording import (
    NO_FEATURES,
    ScoreFormat,
    leading_case,
    models_of,
    shortened,
    shown_sites,
    sites_by_gap,
    trade_off,
)

Point = tuple[float, float]

_CURVE_END_X = 66.0
_WORST_CASE_X = 93.0
_DODGE = 3.5
_LABEL_HEIGHT = 32
_MOST_STRIPS = 20
_TICK_ROOM = 0.17  # of an axis
_BASELINES = ("plain", "reweighted", "subsampled")  # Each has a CSS class of the same name.


@dataclass
class Trace:
    """One line of a chart, in the chart's coordinates. `style` is a CSS class."""

    name: str
    style: str
    line: list[Point]
    markers: list[Point] = field(default_factory=list)
    band: list[Point] = field(default_factory=list)
    link: list[Point] = field(default_factory=list)  # from the end of the curve to the worst case
    whisker: tuple[float, float, float] | None = None  # x, top, bottom
    is_range: bool = False
    value_text: str = ""
    label_y: float = 0.0


@dataclass(frozen=True)
class Chart:
    description: str
    height: int
    x_ticks: list[tuple[float, list[str]]]
    y_ticks: list[tuple[float, str]]
    series: list[Trace]
    highlight: tuple[float, float] | None = None  # x and width
    scale_note: str = ""  # for the end of the caption


@dataclass(frozen=True)
class Axis:
    """A range that ends on round numbers."""

    low: float
    high: float
    step: float
    height: int

    @classmethod
    def over(cls, values: list[float], height: int, least_span: float = 0.0, steps: int = 5) -> "Axis":
        high = max(values)
        low = min(*values, high - least_span) if min(values) < 0 else min(*values, max(high - least_span, 0))
        if math.isclose(low, high, abs_tol=1e-12):
            high = low + max(abs(low) / 10, least_span, 0.01)
        unit = 10.0 ** math.floor(math.log10((high - low) / steps))
        step = next(unit * times for times in (1, 2, 5, 10) if (high - low) / (unit * times) <= steps + 1e-9)
        return cls(math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step, step, height)

    def share(self, value: float) -> float:
        return min(max((value - self.low) / (self.high - self.low), 0.0), 1.0)

    def y(self, value: float) -> float:
        return round(self.height * (1 - self.share(value)), 1)

    def y_range(self, low: float | None, high: float | None) -> tuple[float, float]:
        """The top and bottom of an interval, in pixels. An unbounded end runs to the edge."""
        return self.y(self.high if high is None else high), self.y(self.low if low is None else low)

    def ticks(self, is_share: bool) -> list[tuple[float, str]]:
        values = [self.low + at * self.step for at in range(round((self.high - self.low) / self.step) + 1)]
        return [(value, _tick(value, self.step, is_share)) for value in values]

    def y_ticks(self, is_share: bool) -> list[tuple[float, str]]:
        return [(self.y(value), text) for value, text in self.ticks(is_share)]


class RootAxis(Axis):
    """A square-root scale from 0, which spreads out the small probabilities."""

    def share(self, value: float) -> float:
        return math.sqrt(super().share(value))

    def ticks(self, is_share: bool) -> list[tuple[float, str]]:
        """Round numbers, from the top down, that leave room for their text."""
        values, unit = [self.high], 10.0 ** math.floor(math.log10(self.high))
        for value in (unit * times for times in (5, 2, 1, 0.5, 0.2, 0.1, 0.05)):
            if _TICK_ROOM <= self.share(value) <= self.share(values[-1]) - _TICK_ROOM:
                values.append(value)
        return [(value, _tick(value, unit / 100, is_share)) for value in (0.0, *reversed(values))]


def _tick(value: float, step: float, is_share: bool) -> str:
    value = round(value / step) * step
    if is_share:
        return f"{100 * value:z.4g}%"
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1000 * size and step >= size / 100:
            return f"{value / size:.4g}{suffix}"
    return f"{value:z.6g}"


def style_of(model: ModelScores, summary: Summary) -> str:
    return model["name"] if summary["comparison"] and model["name"] in _BASELINES else "ours"


def shift_chart(summary: Summary) -> Chart:
    fmt, models = ScoreFormat.of(summary["metric"]), models_of(summary)
    axis = _shift_axis(summary)
    y = axis.y(summary["constant_worst_case"])
    constant = fmt.score(summary["constant_worst_case"])
    series = [Trace(NO_FEATURES, "reference", [(0, y), (100, y)], value_text=constant, label_y=y)]
    for place, model in enumerate(models):
        x = _WORST_CASE_X + _DODGE * (place - (len(models) - 1) / 2)
        series.append(_shift_series(model, style_of(model, summary), x, axis, fmt))
    _spread_labels(series, axis.height)
    x_ticks = [
        (0.0, ["Today"]),
        (_CURVE_END_X / 2, ["No", "association"]),
        (_CURVE_END_X, ["Reversed"]),
        (_WORST_CASE_X, ["Bounded", "worst case"] if leading_case(summary) == BOUNDED else ["Worst", "case"]),
    ]
    description = f"Shift curve: {summary['metric']['words']}, from today's association to the reversed one"
    return Chart(description, axis.height, x_ticks, axis.y_ticks(fmt.is_share), series, (86.0, 14.0))


def _shift_axis(summary: Summary) -> Axis:
    """The curves set the scale. A worst case or an interval far below them must not flatten them."""
    models, is_share = models_of(summary), summary["metric"]["is_share"]
    values = [
        summary["constant_worst_case"],
        *(point["value"] for model in models for point in model["curve"]),
    ]
    low, high = min(values), max(values)
    margin = 1.0 if is_share else high - low
    estimates = [estimate for model in models for estimate in (*model["curve"], model["bounded_worst_case"])]
    ends = [end for estimate in estimates for end in (estimate["low"], estimate["high"]) if end is not None]
    worst = [each["value"] for model in models if (each := model["bounded_worst_case"])["is_figure"]]
    values += [min(max(end, low - margin), high + margin / 4) for end in ends]
    values += [max(value, low - 3 * margin) for value in worst]
    return Axis.over(
        values, 280, least_span=0.2 if is_share else 0.0 if summary["metric"]["is_mean"] else 0.1
    )


def _shift_series(model: ModelScores, style: str, x: float, axis: Axis, fmt: ScoreFormat) -> Trace:
    curve, worst = model["curve"], model["bounded_worst_case"]
    xs = [round(_CURVE_END_X * (1 - point["relative_association"]) / 2, 2) for point in curve]
    line = [(at, axis.y(point["value"])) for at, point in zip(xs, curve, strict=True)]
    tops, bottoms = zip(*(axis.y_range(point["low"], point["high"]) for point in curve), strict=True)
    top, bottom = axis.y_range(worst["low"], worst["high"])
    markers = [point for point in line if point[0] in (0, _CURVE_END_X / 2, _CURVE_END_X)]
    value_text = fmt.stated(worst)[0]
    if worst["is_figure"]:
        y = axis.y(worst["value"])
        markers.append((x, y))
        value_text += " ↓" * (worst["value"] < axis.low)
    else:
        y = min(max(line[-1][1], top), bottom)
        value_text = value_text if len(value_text) <= 14 else "a range"
    is_bounded = all(point["low"] is not None and point["high"] is not None for point in curve)
    band = [*zip(xs, tops, strict=True), *reversed(list(zip(xs, bottoms, strict=True)))]
    return Trace(
        name=shortened(model["name"], 12),
        style=style,
        line=line,
        markers=markers,
        band=band if is_bounded else [],
        link=[line[-1], (x, y)],
        whisker=(x, top, bottom),
        is_range=not worst["is_figure"],
        value_text=value_text,
        label_y=y,
    )


def trade_off_chart(summary: Summary, fmt: ScoreFormat) -> Chart | None:
    """Strengths are evenly spaced, as they run from 0 over several orders of magnitude."""
    comparison, lines = summary["comparison"], trade_off(summary)
    if comparison is None or not lines:
        return None
    points = comparison["trade_off"]
    xs = [round(4 + 92 * place / (len(points) - 1), 2) for place in range(len(points))]
    values = [value for line in lines.values() for value in line]
    axis = Axis.over(values, 150, least_span=0.1 if fmt.is_share else 0.0, steps=4)
    series = []
    for (name, scores), style in zip(lines.items(), ("today", "ours"), strict=True):
        line = [(x, axis.y(score)) for x, score in zip(xs, scores, strict=True)]
        series.append(Trace(name.replace(" worst case", ""), style, line, markers=line, label_y=line[-1][1]))
    _spread_labels(series, axis.height, 18)
    every = math.ceil(len(points) / 8)
    x_ticks = [(x, [f"{point['strength']:g}"]) for x, point in zip(xs, points, strict=True)][::every]
    chosen = [x for x, point in zip(xs, points, strict=True) if point["strength"] == comparison["strength"]]
    highlight = (chosen[0] - 4, 8.0) if chosen else None
    description = "The score today and in the worst case, at each strength"
    return Chart(description, axis.height, x_ticks, axis.y_ticks(fmt.is_share), series, highlight)


def calibration_chart(calibration: Calibration, is_share: bool) -> Chart | None:
    """Both axes cover only the bins, so that the risks of a rare event fill the plot."""
    bins, today = calibration["bins"], calibration["bins_today"]
    if not bins:
        return None
    seen = [part["observed"] for part in today]
    values = [value for part in bins for value in (part["predicted"], part["observed"])]
    values += [part["predicted"] for part in today] + [each["value"] for each in seen]
    if is_share:
        values += [0.0, min(max(each["high"] or 0 for each in seen), 1.5 * max(values), 1.0)]
    axis = Axis.over(values, 220, steps=5 if is_share else 4)
    if is_crowded := is_share and axis.share(today[len(today) // 2]["predicted"]) < 0.2:
        axis = RootAxis(axis.low, axis.high, axis.step, axis.height)

    def point(predicted: float, observed: float) -> Point:
        return round(100 * axis.share(predicted), 2), axis.y(observed)

    line = [point(part["predicted"], part["observed"]["value"]) for part in today]
    apart = [point(part["predicted"], part["observed"]) for part in bins]
    band = [point(part["predicted"], part["observed"]["high"] or 0) for part in today]
    band += [point(part["predicted"], part["observed"]["low"] or 0) for part in reversed(today)]
    series = [
        Trace("ideal", "reference", [(0, axis.height), (100, 0)]),
        Trace("no assoc.", "today", apart, markers=apart, label_y=apart[-1][1]),
        Trace("today", "ours", line, markers=line, band=band, label_y=line[-1][1]),
    ]
    _spread_labels(series, axis.height, 18)
    x_ticks = [(100 * axis.share(value), [text]) for value, text in axis.ticks(is_share)]
    description = f"What was observed, against the {calibration['of']}"
    note = ", on square-root scales" * is_crowded
    return Chart(description, axis.height, x_ticks, axis.y_ticks(is_share), series, scale_note=note)


def decision_chart(curve: list[NetBenefit]) -> Chart:
    """Treating all falls without limit, so its line ends where it leaves the plot."""
    top = max(curve[0]["treat_all"], 1e-4)  # No rule gains more than the rate of events.
    across = Axis.over([0.0, curve[-1]["threshold"]], 0)
    axis = Axis.over([-10 * top, 100 * top], 200, steps=6)
    series = [Trace("treat none", "reference", [(0, axis.y(0)), (100, axis.y(0))], label_y=axis.y(0))]
    xs = [100 * across.share(point["threshold"]) for point in curve]
    for name, style, values in (
        ("treat all", "today", [100 * point["treat_all"] for point in curve]),
        ("model", "ours", [100 * point["model"] for point in curve]),
    ):
        line = [(xs[0], axis.y(values[0]))]
        for (start, before), (end, value) in pairwise(zip(xs, values, strict=True)):
            if value < axis.low <= before and style == "today":
                line.append(
                    (round(start + (end - start) * (before - axis.low) / (before - value), 2), axis.height)
                )
                break
            line.append((round(end, 2), axis.y(value)))
        series.append(Trace(name, style, line, label_y=line[-1][1]))
    _spread_labels(series, axis.height, 18)
    x_ticks = [(100 * across.share(value), [text]) for value, text in across.ticks(is_share=True)]
    description = "The net benefit of the model at each threshold, against treating all and treating none"
    return Chart(description, axis.height, x_ticks, axis.y_ticks(is_share=False), series)


@dataclass(frozen=True)
class Strip:
    """One row of a dot plot. Its numbers are data values, and not chart coordinates."""

    name: str
    note: str  # in small print
    marks: list[tuple[str, float]]  # each a CSS class and a value
    value_text: str
    span: tuple[str, float, float] | None = None  # a CSS class and an interval
    is_set_apart: bool = False


@dataclass(frozen=True)
class DotPlot:
    strips: list[Strip]
    axis: Axis
    ticks: list[tuple[float, str]]
    legend: list[tuple[str, str]]  # each a CSS class and its name
    reference: float | None = None  # a value that gets a darker line

    @classmethod
    def of(
        cls, strips: list[Strip], is_share: bool, legend: list[tuple[str, str]], *included: float
    ) -> "DotPlot":
        """`included` are further values that the axis must cover."""
        values = [*included, *(value for strip in strips for _, value in strip.marks)]
        values += [end for strip in strips if strip.span for end in strip.span[1:]]
        axis = Axis.over(values, 0, steps=4)
        return cls(strips, axis, axis.ticks(is_share), legend)

    def x(self, value: float) -> float:
        return round(100 * self.axis.share(value), 2)


def across_chart(across: Across, fmt: ScoreFormat) -> DotPlot:
    models = [(model["name"] if model["name"] in _BASELINES else "ours", model) for model in across["models"]]
    best = [model["name"] for _, model in models].index(across["recommended"])
    strips = [
        Strip(
            model["name"],
            f"mean, and the next {across['unit']}" if ends else "mean",
            [(style, model["mean"])],
            fmt.precise(model["mean"]),
            ends and (style, ends["low"], ends["high"]),
        )
        for style, model in models
        for ends in [model["forecast"]]
    ]
    for place, site in enumerate(shown_sites(across, _MOST_STRIPS)):
        marks = [(style, each["score"] or 0) for (style, _), each in zip(models, site, strict=True)]
        name, rows = site[0]["name"], counted(site[0]["rows"], "row")
        strips.append(Strip(name, rows, marks, fmt.precise(marks[best][1]), is_set_apart=place == 0))
    return DotPlot.of(strips, fmt.is_share, [(style, model["name"]) for style, model in models])


def sites_chart(calibration: Calibration, is_share: bool) -> DotPlot:
    fmt = ScoreFormat(is_share)
    is_rare = is_share and all(site["predicted"] < 0.1 for site in calibration["sites"])

    def gap(value: float) -> str:
        if is_rare:  # Whole points would round most gaps to nothing.
            return f"{100 * value:+z.1f}".replace("-", "−")
        return fmt.gain({"value": value, "low": None, "high": None})[0].split()[0]

    strips = [
        Strip(
            site["nuisance"],
            counted(site["rows"], "row") + ", off" * site["is_off"],
            [("today", seen["value"]), ("ours", site["predicted"])],
            gap(site["predicted"] - seen["value"]),
            ("today", seen["low"] or 0, seen["high"] or 0),
        )
        for site in sites_by_gap(calibration)[: _MOST_STRIPS // 2]
        for seen in [site["observed"]]
    ]
    return DotPlot.of(strips, is_share, [("ours", "predicted"), ("today", "observed")])


def batches_chart(summary: MonitorSummary) -> Chart | None:
    batches, is_share = summary["batches"], summary["metric"]["is_share"]
    xs = [round(3 + 94 * (place + 0.5) / len(batches), 2) for place in range(len(batches))]
    known = [(x, found) for x, each in zip(xs, batches, strict=True) if (found := each["estimate"])]
    if not known:
        return None
    ends = [end or 0 for _, found in known for end in (found["low"], found["high"])]
    axis = Axis.over([summary["today"], *ends], 220, least_span=0.1 if is_share else 0.0)
    line, y = [(x, axis.y(found["value"])) for x, found in known], axis.y(summary["today"])
    band = [(x, axis.y(found["high"] or 0)) for x, found in known]
    band += [(x, axis.y(found["low"] or 0)) for x, found in reversed(known)]
    verdicts, heights = {x: each["verdict"] for x, each in zip(xs, batches, strict=True)}, dict(line)

    def marks(verdict: str) -> list[Point]:
        return [(x, heights.get(x, axis.height)) for x in xs if verdicts[x] == verdict]

    series = [
        Trace("training", "reference", [(0, y), (100, y)], label_y=y),
        Trace("estimate", "ours", line, marks("no shift found"), band, label_y=line[-1][1]),
    ]
    for name, style, verdict in (
        ("shifted", "plain", "the association has shifted"),
        ("drop", "subsampled", "the labels show a drop"),
        ("unfamiliar", "subsampled", "unfamiliar rows"),
    ):
        if points := marks(verdict):
            series.append(Trace(name, style, [], points, label_y=points[-1][1]))
    _spread_labels(series, axis.height, 18)
    x_ticks = [(x, [shortened(each["name"], 10)]) for x, each in zip(xs, batches, strict=True)]
    description = f"The estimated {summary['metric']['words']} of each batch"
    return Chart(description, axis.height, x_ticks[:: math.ceil(len(xs) / 5)], axis.y_ticks(is_share), series)


def _spread_labels(series: list[Trace], height: int, gap: int = _LABEL_HEIGHT) -> None:
    """Move overlapping labels apart, in order. Each cluster of labels stays centred on its lines."""
    clusters: list[list[Trace]] = []

    def top(cluster: list[Trace]) -> float:
        span = gap * (len(cluster) - 1)
        return min(max(sum(one.label_y for one in cluster) / len(cluster) - span / 2, 0), height - span)

    for one in sorted(series, key=lambda one: one.label_y):
        clusters.append([one])
        while len(clusters) > 1 and top(clusters[-2]) + gap * len(clusters[-2]) > top(clusters[-1]):
            clusters[-2:] = [clusters[-2] + clusters[-1]]
    for cluster in clusters:
        start = top(cluster)
        for place, one in enumerate(cluster):
            one.label_y = round(start + gap * place, 1)
