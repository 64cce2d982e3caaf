"""Repeated measures in a comparison or an audit: the score on new people, and the advice to give them as groups."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._data.schema import without_columns
from .._data.table import as_columns, has_columns
from .._errors import UnspurWarning
from .._estimators.base import BaseNuRD, settings_of
from .._nuisance.repeats import Repeats
from .._nurd.backend import Plan
from .._nurd.rows import Rows, repeats_in_features
from .._render.repeats import scores_of_repeats
from .._render.summary import RepeatedMeasures, Summary


def with_repeats(
    summary: Summary, models: dict[str, BaseNuRD], plan: Plan, unused: pd.DataFrame | None
) -> Summary:
    """The summary of a comparison, with the score on new people if there are repeated measures.

    `unused` are the columns that were left out of X.
    """
    comparison, rows = summary["comparison"], plan.rows
    assert comparison is not None
    person, across = rows.person, summary["across"]
    if person and across and across["of"] == person.column:
        return summary  # Whole people were held out already.
    name = "plain" if person else comparison["recommended"]
    model = models[name]
    repeats = person or repeats_in_features(rows, settings_of(model).set_aside, unused)
    if repeats is not None and _are_split(repeats.groups, plan):
        found = RepeatedMeasures(
            column=str(repeats.column),
            groups=repeats.count,
            known=next(each["today"]["value"] for each in comparison["models"] if each["name"] == name),
            new=_score_on_new_groups(model, rows, repeats, summary["metric"]["name"]),
        )
        verdict, scores = summary["verdict"].copy(), scores_of_repeats(found, summary["metric"])
        verdict["headline"] += f". {scores}"
        verdict["reason"] += f" {repeats.advice()}"
        summary = summary | {"repeats": found, "verdict": verdict}
    return summary if person is None else with_person_as_nuisance(summary, person)


def with_person_as_nuisance(summary: Summary, person: Repeats) -> Summary:
    """No number of rows would fill one person's cells, so the usual verdict would give the wrong advice."""
    verdict, found = summary["verdict"].copy(), summary["repeats"]
    verdict["headline"] = f"Use {person.column} as the group, and not as the nuisance"
    verdict["headline"] += "" if found is None else f". {scores_of_repeats(found, summary['metric'])}"
    verdict["reason"] = person.advice(is_nuisance=True)
    return summary | {"verdict": verdict}


def _are_split(groups: np.ndarray, plan: Plan) -> bool:
    """Whether some fold trains on a group that it also holds out. The user's groups or folds may prevent that."""
    return any(np.isin(groups[held_out], groups[train]).any() for train, held_out in plan.folds)


def _score_on_new_groups(model: BaseNuRD, rows: Rows, repeats: Repeats, metric: str) -> float | None:
    """Today's score of the same model, fitted again with whole groups held out. Images would take too long."""
    if not has_columns(rows.features) or rows.population is not None:
        return None
    label, features = rows.label, rows.features
    own = [repeats.column] * (repeats.column in as_columns(features))
    if isinstance(features, np.ndarray) and isinstance(repeats.column, int):  # a position in X
        own = [repeats.column - sum(position < repeats.column for position in settings_of(model).set_aside)]
    settings: dict[str, Any] = dict.fromkeys(["nuisance", "cv", "checkpoint", "max_price", "horizon"])
    settings |= {"method": model.method_, "strength": model.strength_}
    settings |= {"metric": metric, "pos_label": label.positive_class}
    refit = clone(model).set_params(**{name: settings[name] for name in settings.keys() & model.get_params()})
    try:
        with warnings.catch_warnings(action="ignore", category=UnspurWarning):
            refit.fit(
                without_columns(features, own),
                label.y,
                nuisance=rows.given_nuisance,
                groups=repeats.groups,
                sample_weight=rows.sample_weight,
            )
            return float(refit.audit_.to_dict()["model"]["today"]["value"])
    except (ValueError, KeyError):  # A user's pipeline may need the column, or a class may lie in one group.
        return None
