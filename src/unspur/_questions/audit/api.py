"""The audit of any model's predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._data.images import image_array, is_images
from ..._data.label import Label, read_sample_weight, with_positive
from ..._data.schema import columns_for
from ..._data.table import as_table, take_rows, warn_of_other_order
from ..._errors import UnspurError, warn
from ..._estimators.base import BaseNuRD, backend_of, features_for
from ..._estimators.shareable import shareable_fit
from ..._learners.folds import encode_groups
from ..._nuisance.binnings import Binnings
from ..._nuisance.encoding import read_nuisance
from ..._nuisance.repeats import with_person_hidden
from ..._nuisance.sources import Inferred, Source
from ..._nuisance.sources.base import source_name
from ..._nuisance.weights import gap_notices
from ..._nurd.rows import FeatureReader
from ..._process_state import keeps_warning_filters
from ..._render.report import Report
from ..._render.summary import Summary
from ..._seeds import draw_seed
from ..._shift.catalogue import choose_metric
from ..._shift.metric import Prediction
from ..._shift.ranking import row_scoring
from ...metrics._predictions import class_codes, model_outputs, own_decisions, read_scored, refuse_backwards
from ..repeats import with_person_as_nuisance
from .assemble import Audit
from .calibration import check_sensitivity
from .evidence import Evidence
from .scores import AuditedModel

_OF_AN_ADAPTED_MODEL = (
    "This model was adapted to one batch, and uses the shortcut on purpose. Its figures here are approximate, and "
    '"today" means the training rows, not that batch.'
)


@keeps_warning_filters
def audit(
    y: Any,
    prediction: Any,
    *,
    nuisance: Any,
    X: Any = None,
    groups: Any = None,
    metric: str = "auto",
    pos_label: Any = None,
    sensitivity: float | None = None,
    task: str = "auto",
    classes: Any = None,
    categorical_nuisance: Any = "auto",
    sample_weight: Any = None,
    random_state: Any = 0,
    examples: bool = True,
) -> Report:
    """Does a model lean on the nuisance? Ordinary held-out rows are enough to tell.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The labels of rows that the model never saw.
    prediction : array-like, or a fitted model
        Classes, values, one probability a class, or for two classes the probability of the positive one. A metric
        that ranks also takes scores, such as points or logits. A model predicts from `X`, and its own threshold
        counts: accuracy and balanced accuracy are then of the classes that it predicts.
    nuisance : array-like or data frame with n_rows rows, or one of `unspur.sources`
        An `Inferred` that is not fitted is fitted on these rows. With it, every verdict is conditional.
    X : array, sparse matrix or data frame, optional
        With the features, the report also names those that carry the nuisance.
    groups : array-like of shape (n_rows,), optional
        Rows of one group count as dependent in the intervals and the leakage test. So do neighbouring rows in the
        intervals, if their errors go together.
    metric, pos_label, task, classes, categorical_nuisance, sample_weight
        As in `unspur.metrics.worst_case_score`. A model's own `pos_label` is the default.
    sensitivity : float, optional
        For probabilities or scores of two classes: the share of the positive class that `Report.threshold` must find
        in the bounded worst case. 0.9 by default.
    random_state : int, RandomState or None
        For the permutations, and for an `Inferred` without its own.
    examples : bool
        False leaves every image, text and row out of the report, for private data.

    Returns
    -------
    Report
        With `verdict`, `worst_case`, `interval`, `metric`, `to_dict()`, `to_frame()` and `to_html(path)`.

    Examples
    --------
    >>> y, site = [0] * 100 + [1] * 100, ["a"] * 80 + ["b"] * 100 + ["a"] * 20
    >>> report = audit(y, [int(s == "b") for s in site], nuisance=site)
    >>> report.verdict, report.worst_case
    ('leans on the nuisance', 0.0)
    """
    warn_of_other_order(
        y=y, prediction=prediction, nuisance=nuisance, X=X, groups=groups, sample_weight=sample_weight
    )
    model: Any = prediction if hasattr(prediction, "predict") and hasattr(prediction, "fit") else None
    if model is None and callable(prediction):
        raise UnspurError(
            f"The prediction is a {type(prediction).__name__}, and only you know how to prepare its inputs. Pass what "
            "it predicts. For a torch module: network.eval()(inputs).softmax(dim=1).detach().cpu().numpy()."
        )
    if model is not None:
        metric = model.metric if isinstance(model, BaseNuRD) and metric == "auto" else metric
        prediction, task, classes = predictions_of(model, X, metric)
    label, values = read_scored(y, prediction, task, classes, pos_label, metric)
    label = label if pos_label is not None else with_positive_of(model, label)
    if len(np.unique(label.values)) < 2:
        raise UnspurError(
            "The label has only one class or value here, so no shift can be scored. Give more rows."
        )
    check_sensitivity(sensitivity, label.n_classes, values.ndim == 2)
    chosen, decisions = choose_metric(metric, label), None
    if chosen.is_share and values.ndim == 2:
        decisions = own_decisions(prediction, label) if model is None else _decisions(model, X, label, values)
    # An estimator of ours knows which columns are its features, and what it was trained on.
    is_ours = isinstance(model, BaseNuRD)
    reader = backend_of(model).reader if is_ours else FeatureReader(takes_images=True)
    features = features_for(model, X) if is_ours else _features(X)
    title, inferred = None, None
    is_new_source = isinstance(nuisance, Source) and not (is_ours and nuisance is model.nuisance)
    if isinstance(nuisance, Source):
        if X is None:
            raise UnspurError("A source makes the nuisance from the features. Pass them as X.")
        title = source_name(nuisance)
        if isinstance(nuisance, Inferred):
            inferred, nuisance = _infer(
                nuisance, model, features, y, random_state, groups=groups, sample_weight=sample_weight
            )
        else:
            # Given the label, a source is checked as in a fit. The model's own has been.
            nuisance = reader.derive(nuisance, features if is_ours else X, y if is_new_source else None)
    encoded = read_nuisance(nuisance, label, categorical_nuisance, title)
    codes, weights = encode_groups(groups, len(label)), read_sample_weight(sample_weight, len(label))
    comparable = None if is_new_source else encoded  # Other words than training's are no new site.
    notes = model.result_.fit.provenance.warnings(reader.hashes(features), comparable) if is_ours else []
    if is_ours and label.positive != model.result_.label.positive:
        notes.append(
            f"The model's own positive class is {model.result_.label.positive_class!r}, so give `unspur predict` "
            "the same --positive with any --threshold from this report."
        )
    for note in notes:
        warn(note)
    if features is not None and features.shape[0] != len(label):
        raise UnspurError(f"X has {features.shape[0]:,} rows, but y has {len(label):,}. Give the same rows.")
    if not weights.all():
        rows = np.flatnonzero(weights)
        label, values, encoded, codes, weights = (
            label.take(rows),
            values[rows],
            encoded.take(rows),
            codes[rows],
            weights[rows],
        )
        features, decisions = (
            None if each is None else take_rows(each, rows) for each in (features, decisions)
        )

    encoded, person = with_person_hidden(encoded, label, features, None if groups is None else codes)
    prior = getattr(model, "class_prior_", None) if values.ndim == 2 else None
    scoring = row_scoring(chosen, label, values, weights, prior)
    binnings = Binnings.found(encoded, scoring, codes)
    refuse_backwards(prediction, label, values, binnings.whole.bins.codes, codes)
    evidence, seed = Evidence.of(inferred, features, reader.images, examples), draw_seed(random_state)
    notes += [*encoded.notices(), *gap_notices(encoded)]

    def summarised(prediction: Prediction, **more: Any) -> Summary:
        found = Audit(
            binnings, [prediction], chosen, notes=notes, seed=seed, sensitivity=sensitivity, **more
        ).summarise()
        return found if person is None else with_person_as_nuisance(found, person)

    audited = [Prediction("model", values, prior, is_ours=is_ours)]
    summary = summarised(audited[0], evidence=evidence)
    if decisions is not None and not np.array_equal(
        scoring.today, chosen.row_scores(label, decisions, weights)
    ):
        audited.append(Prediction("model", decisions))
        if (values[np.arange(len(label)), decisions] < values.max(axis=1)).any():
            summary = _at_own_threshold(summarised(audited[1], evidence=evidence), summary)
        else:
            summary = _with_most_probable(summary, summarised(audited[1]))
    classes = audited[-1].values
    if chosen.is_share and (classes.ndim == 1 or decisions is not None):
        summary["predicts_one_class"] = bool(np.ptp(classes if decisions is None else decisions) == 0)
    if (merged := encoded.with_strays_merged()).columns != encoded.columns:
        # One row at a site of its own makes the worst case a range, which would fail every gate.
        gated = Binnings.found(merged, scoring, codes)
        scored = (AuditedModel(gated, each, chosen).under_shifts(gated.whole) for each in audited)
        summary["strays_merged"] = [each["worst_case"] for each in scored]
    return Report(summary)


def _decisions(model: Any, X: Any, label: Label, probabilities: np.ndarray) -> np.ndarray:
    """The codes of the classes that the model's `predict` gives."""
    if isinstance(model, BaseNuRD):
        return probabilities.argmax(axis=1)
    return class_codes(np.ravel(model.predict(columns_for(model, X))), label)


def _at_own_threshold(decided: Summary, scored: Summary) -> Summary:
    """For a model with its own threshold: the audit of its classes, and what only its probabilities can tell."""
    note = (
        "The model does not always predict its most probable class, so these scores are of its own classes."
    )
    return {
        **decided,
        "calibration": scored["calibration"],
        "threshold": scored["threshold"],
        "bound": scored["bound"],
        "notes": [note, *decided["notes"]],
        "also_scored": {"of": "its probabilities", "worst_case": scored["model"]["worst_case"]},
    }


def _with_most_probable(scored: Summary, decided: Summary) -> Summary:
    """For a model whose `predict` takes the most probable class, where balanced accuracy takes other classes.

    The figures stay those of the probabilities, since a model that predicts one class has nothing to lose in a shift,
    however much it leans. But it does not hold unless its own classes are better than guessing.
    """
    verdict = scored["verdict"]
    if verdict["code"].startswith("holds") and decided["verdict"]["code"] == "no better than guessing":
        verdict = {
            **decided["verdict"],
            "headline": "The probabilities hold, but the predicted classes are no better than guessing",
            "reason": f"{verdict['reason']} That is with the classes weighed alike. The model itself predicts the most "
            "probable class, and so misses a rare one. Give it a lower threshold, or balanced classes as its prior.",
        }
    own = decided["model"]["worst_case"]
    return {
        **scored,
        "verdict": verdict,
        "also_scored": {"of": "the classes that it predicts", "worst_case": own},
    }


def with_positive_of(model: Any, label: Label) -> Label:
    """The label, which has the model's classes, with the positive class that the model was fitted with."""
    final = model[-1] if hasattr(model, "steps") else model
    if not isinstance(final, BaseNuRD):
        return with_positive(label, getattr(final, "pos_label", None) if label.n_classes == 2 else None)
    own = final.result_.label
    return replace(label, positive=own.positive, is_positive_in_doubt=own.is_positive_in_doubt)


def _infer(
    source: Inferred, model: Any, features: Any, y: Any, random_state: Any, **rows: Any
) -> tuple[Inferred, Any]:
    """The fitted source and its sides. A source that is not fitted learns them from these rows, out of fold."""
    if source is getattr(model, "nuisance", None) and hasattr(model, "nuisance_source_"):
        source = model.nuisance_source_
    if hasattr(source, "reference_name_"):
        return source, source.transform(features)
    source = clone(source)
    if source.random_state is None:
        source.set_params(random_state=random_state)
    return source, source.fit_transform(features, y, **rows)


def _features(X: Any) -> Any:
    return None if X is None else image_array(X) if is_images(X) else as_table(X)


def predictions_of(model: Any, X: Any, metric: str = "auto") -> tuple[Any, str, Any]:
    """With their task and their classes."""
    if X is None:
        raise UnspurError("A model needs features to predict from. Pass them as X, or pass its predictions.")
    return model_outputs(model, X if isinstance(model, BaseNuRD) else columns_for(model, X), metric)


def audit_of_fit(model: BaseNuRD) -> Report:
    """A fitted model's `audit_`, from the held-out scores of its training rows."""
    fit = shareable_fit(model.result_.fit)  # so that a saved model gives the same audit
    held_out = fit.held_out
    audit = Audit(
        held_out.binnings(),
        [held_out.prediction(fit.method, held_out.scores, fit.class_prior)],
        choose_metric(model.metric, held_out.label),
        evidence=Evidence(model.nuisance_source_ if fit.reference else None),
        of_rows=held_out.of_rows,
        notes=[_OF_AN_ADAPTED_MODEL] * (fit.adaptation is not None),
    )
    return Report(audit.summarise())
