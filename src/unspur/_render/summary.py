"""The one summary that every renderer reads, and that `to_dict` gives. It holds only JSON values.

Scores are on their own scale (0.74, not 74), and higher is always better. The keys that docs/audit.md lists are
never removed within a version, or given another meaning.
"""

from typing import Literal, NotRequired, TypedDict

from .._shift.estimate import Estimate, WorstCase
from .._shift.metric import Metric
from .validation_summary import Validation

VERSION = 1


class CurvePoint(Estimate):
    relative_association: float  # 1 is today's, 0 none, -1 reversed


class CellSummary(TypedDict):
    label: str
    nuisance: str
    rows: int
    score: Estimate | None  # None in an empty cell
    is_worst: bool  # the lowest of its class
    bounded_share: float  # of its class, in the bounded worst case
    examples: NotRequired[list[str]]  # a few of its images, as data URIs


class ModelScores(TypedDict):
    """One model under shifts."""

    name: str
    today: Estimate
    independent: Estimate
    reversed: Estimate
    bounded_worst_case: WorstCase  # no level grows past five times its share
    worst_case: WorstCase
    # Given if the worst case has no point estimate. It uses two cells for each class: its usual nuisance values, and
    # all the others.
    coarse_worst_case: WorstCase | None
    curve: list[CurvePoint]  # from a relative association of 1 down to -1
    cells: list[CellSummary]  # each label in turn, with each nuisance bin in turn


BOUNDED, UNBOUNDED, COARSE = "bounded worst case", "worst case", "coarse worst case"


def deciding(model: ModelScores) -> tuple[str, WorstCase]:
    """The name and value of the worst case that the verdict uses.

    It is the bounded one, unless only the coarse one has a point estimate.
    """
    bounded, coarse = model["bounded_worst_case"], model["coarse_worst_case"]
    if not bounded["is_figure"] and coarse is not None and coarse["is_figure"]:
        return COARSE, coarse
    return UNBOUNDED if bounded == model["worst_case"] else BOUNDED, bounded


class DataSummary(TypedDict):
    rows: int
    of_rows: int | None  # the rows of the fit, where only a part was held out
    groups: int | None
    task: Literal["classification", "regression"]
    label: str
    labels: list[str]  # classes, or ranges of the values
    nuisance: str
    nuisance_bins: list[str]
    binning: Literal["levels", "ranges", "statistic", "pairs", "finer"]
    effective_sample_size: float
    design_effect: float  # the factor by which correlated errors have lowered the effective sample size
    empty_cells: int
    smallest_cell: int  # of those that have rows


class CalibrationBin(TypedDict):
    predicted: float
    observed: float
    share: float


class BinToday(TypedDict):
    predicted: float
    observed: Estimate


class SiteCalibration(TypedDict):
    """Today's mean prediction at one level of the nuisance, and what was observed there."""

    nuisance: str
    rows: int
    predicted: float
    observed: Estimate
    is_off: bool  # whether the gap is significant, after correcting for the number of levels


class Calibration(TypedDict):
    """Calibration when the nuisance is independent of the label. The error is the mean gap over the bins."""

    of: str  # what `predicted` is, such as "probability of yes"
    error: float
    error_today: float
    bins: list[CalibrationBin]
    bins_today: list[BinToday]
    sites: list[SiteCalibration]


class Threshold(TypedDict):
    """The highest threshold that keeps the sensitivity in the bounded worst case, allowing for sampling error."""

    model: str
    positive: str  # the class that it finds
    sensitivity: float
    value: float | None  # a probability of the positive class; None if there are too few rows
    today: "Rates | None"
    bounded_worst_case: "Rates | None"


class Rates(TypedDict):
    sensitivity: float
    specificity: float


class SetSize(TypedDict):
    """How informative a fitted model's prediction sets or intervals are, on today's rows."""

    model: str
    coverage: float
    is_bounded: bool  # whether the coverage holds in the bounded worst case only
    has_small_cells: bool  # whether some cells have too few rows for it to hold in them
    decided: float | None  # the share of rows whose set has one class; None for values
    width: float | None  # the intervals' mean; None for classes, or if they are infinite


class SiteScore(TypedDict):
    name: str
    rows: int
    score: float | None  # None where the rows are too few


class Forecast(TypedDict):
    low: float
    high: float


class AcrossModel(TypedDict):
    name: str
    mean: float  # of the scores within sites, with less weight for small sites
    pooled: SiteScore | None  # that mean over the sites that are too small to be shown alone
    forecast: Forecast | None  # the prediction interval for a new site; None with under five sites
    gain: Estimate  # in the mean, over the plain model
    sites: list[SiteScore]


class Across(TypedDict):
    """Each model's score at sites, or in later periods, that it never saw."""

    of: str
    unit: Literal["site", "period"]
    scored: int  # sites that have a score
    fits: int
    models: list[AcrossModel]
    recommended: str
    at_known_sites: "Verdict | None"  # the verdict of the comparison alone


class FeatureUse(TypedDict):
    name: str
    column: str
    is_word: bool
    importance: float  # how far shuffling it moves the model's score, as a share of shuffling everything
    plain: float  # the same for the plain model
    dependence: float | None  # the share of the nuisance that it explains, given the label


class Reliance(TypedDict):
    model: str
    rows: int
    features: list[FeatureUse]  # the most used first
    given_up: list[str]
    taken_up: list[str]
    # The number of columns of a wide table that were skipped as nearly uncorrelated with both outputs.
    unmeasured: int


class ExplanationSummary(Reliance):
    version: int
    unspur: str
    label: str
    nuisance: str | None


class Carrier(TypedDict):
    """A feature that is associated with the nuisance, given the label."""

    feature: str
    through: Literal["values", "missingness", "words"]
    dependence: float  # for a text, that of its first word
    words: NotRequired[list[str]]  # of a text, strongest first


class Leakage(TypedDict):
    dependence: float  # the share of the nuisance's entropy, given the label, that the prediction explains
    p_value: float
    is_found: bool  # at 5%
    permutations: int
    units: int  # rows or groups that were permuted
    carriers: list[Carrier] | None  # strongest first; None without features


class LikelihoodBound(TypedDict):
    """Proposition 2: with the association reversed, the log-likelihood gains at least kappa · information."""

    applies: bool
    why_not: str | None
    information: float  # nats a row over the prior, with the nuisance independent of the label
    kappa: float
    least_gain: float


class StrengthPoint(TypedDict):
    strength: float
    today: float
    bounded_worst_case: float
    worst_case: float


class Gains(TypedDict):
    """A model's scores minus the plain model's."""

    today: Estimate
    bounded_worst_case: Estimate
    worst_case: Estimate


class TradeOff(TypedDict):
    """NuRD's gains and losses against the plain model."""

    gain_today: Estimate  # NuRD minus plain
    gain_bounded_worst_case: Estimate
    gain_worst_case: Estimate
    gains: dict[str, Gains]  # the same for NuRD and for the recommended model
    is_coarse: bool  # whether each `worst_case` here is the coarse one
    strength: float  # the one that NuRD uses
    trade_off: list[StrengthPoint]


class KnownNuisanceGain(TypedDict):
    """NuRD's scores when it is given the nuisance at prediction, and their gains over NuRD's without it."""

    is_used: bool  # whether the compared models use it; if not, the scores are an estimate
    today: float
    bounded_worst_case: float
    gain_today: Estimate
    gain_bounded_worst_case: Estimate


class Comparison(TradeOff):
    known_nuisance: KnownNuisanceGain | None  # None unless the nuisance was recorded, beside a table
    models: list[ModelScores]  # "plain", "reweighted", perhaps "subsampled", and "NuRD"
    recommended: str  # "plain", "reweighted" or "NuRD"
    over_price: list[str]  # the models that `max_price` rules out
    leakage: dict[str, Leakage]  # of NuRD, the plain and the recommended model
    as_predicted: "dict[str, AsPredicted | None]"  # of each model
    thresholds: "dict[str, Threshold | None]"  # of each that can be saved


class AsPredicted(TypedDict):
    """The balanced accuracy of the most probable class. The other scores weight the classes equally before choosing."""

    model: str
    is_ours: bool  # whether they are what an unspur model's `predict` gives
    today: float
    bounded_worst_case: float
    label: str  # the class with the lowest recall
    found: int
    rows: int


class Example(TypedDict):
    label: str
    image: NotRequired[str]  # a data URI
    values: NotRequired[list[str]]  # of the shortcut's columns, as text and cut to length


class Correction(TypedDict):
    """A row that only the recommended model gets right. Each pair holds the plain model's item, then that model's."""

    label: str
    answers: list[str]
    image: NotRequired[str]  # a data URI
    maps: NotRequired[list[list[list[float]]]]  # how far each square moves the model toward the label
    texts: NotRequired[list[str]]  # cut to length
    words: NotRequired[list[list[str]]]  # that most move the model to its own answer


class CorrectedCell(TypedDict):
    label: str
    nuisance: str
    rows: int
    fixed: int  # rows that only the recommended model gets right; for values, on which it has under half the error
    broken: int  # the reverse
    examples: list[Correction]


class InferredGroup(TypedDict):
    """An inferred group: the rows that the reference model assigns to one class."""

    name: str
    phrases: list[str]  # its names, if any were asked for and confirmed
    rows: int
    share: float
    contrary_share: float  # of its rows, those with another label
    typical: list[Example]  # empty without features
    contrary: list[Example]
    mean_image: str | None  # a data URI, on one scale for all inferred groups


class Contrast(TypedDict):
    """A feature, or a word of a text, that separates the inferred groups."""

    feature: str
    word: str | None
    dependence: float  # the share of the inferred groups' entropy that it explains alone
    measure: str  # what `typical` holds, such as "median"
    typical: list[str]  # one for each inferred group


class Shortcut(TypedDict):
    """The inferred nuisance. Its groups are under the key `sides`."""

    reference: str | None  # the source's `reference_name_`; None if only its output was given
    clarity: float | None  # from 0 to 1: the reference model's confidence when it is wrong
    assumption: str
    price: Estimate | None  # NuRD's score minus the plain model's today; None outside a comparison
    sides: list[InferredGroup]
    contrasts: list[Contrast] | None  # strongest first; None without a table or text
    naming: str | None  # how the groups were named, or why not; None without images or texts
    columns: list[str]  # that the examples show
    examples_by: Literal["sureness", "chance"] | None  # None without features


Code = Literal[
    "leans on the nuisance",  # from an audit
    "holds",
    "no better than guessing",
    "switch",  # from a comparison
    "keep the plain model",
    "too few rows to tell",  # from either
    "leans if this is a shortcut",  # in place of leans, holds, switch and keep, if the nuisance was inferred
    "holds if this is the only shortcut",
    "switch if this is a shortcut",
    "keep the plain model if this is the only shortcut",
]


class Verdict(TypedDict):
    code: Code
    is_conditional: bool  # whether the nuisance was inferred
    headline: str  # a few words
    reason: str  # a sentence or two, with the estimates


class RepeatedMeasures(TypedDict):
    """A column that says which rows are of one person or device, and that was not given as the groups."""

    column: str
    groups: int
    known: float  # today's score, when a group's rows can be in both the training and the test folds
    new: float | None  # with whole groups held out; None if the model cannot be fitted again


class MetricSummary(TypedDict):
    name: str
    words: str
    is_share: bool  # show it in %, and differences in points
    decimals: int
    is_mean: bool  # otherwise a cell's score is its rows' ROC AUC against the other classes


def metric_summary(metric: Metric) -> MetricSummary:
    return {
        "name": metric.name,
        "words": metric.words,
        "is_share": metric.is_share,
        "decimals": metric.decimals,
        "is_mean": metric.is_mean,
    }


class AlsoScored(TypedDict):
    """The worst case of a model's own classes where the report is of its probabilities, or the reverse."""

    of: str
    worst_case: WorstCase


class Summary(TypedDict):
    version: int
    unspur: str
    confidence: float  # of every interval
    verdict: Verdict
    metric: MetricSummary
    data: DataSummary
    model: ModelScores  # the audited one; in a comparison, NuRD
    as_predicted: AsPredicted | None  # of the audited or the recommended model, where it differs
    predicts_one_class: NotRequired[bool]  # in an audit of accuracy, where the model's own classes are known
    also_scored: NotRequired[AlsoScored]  # in an audit, where the two differ
    strays_merged: NotRequired[list[WorstCase]]  # for the gate, with a few stray rows in the largest level
    constant_worst_case: float  # the worst case of the best constant prediction
    calibration: Calibration | None  # of that model too; None for bare classes
    leakage: Leakage  # of `model`
    bound: LikelihoodBound | None  # of the audited or the recommended model; None without probabilities
    threshold: Threshold | None  # None unless there are probabilities of two classes
    validation: Validation | None  # likewise; with `across`, of the held-out sites
    sets: NotRequired[list[SetSize]]  # of each fitted model, in a comparison and in `audit_`
    comparison: Comparison | None
    across: Across | None
    repeats: RepeatedMeasures | None  # in a comparison without groups
    reliance: Reliance | None  # of the recommended and the plain model, if a comparison has the features
    corrected: list[CorrectedCell] | None  # in a comparison on images or texts, the most improved first
    inferred: Shortcut | None  # None unless the nuisance was inferred
    notes: list[str]  # warnings about this data or model
    not_covered: list[str]
