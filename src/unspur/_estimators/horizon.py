"""The arguments of a fit whose label is an event by a horizon."""

from dataclasses import replace

import pandas as pd

from .._data.follow_up import read_follow_up
from .._data.label import Label
from .._data.schema import without_columns
from .._data.table import refuse_dask, warn_of_other_order
from .._nuisance.censoring import at_horizon
from .._nuisance.encoding import as_frame
from .._nurd.rows import Arguments, FeatureReader, Settings, nuisance_and_groups


def with_two_classes(
    given: Arguments, settings: Settings, reader: FeatureReader, sites: pd.DataFrame | None = None
) -> Arguments:
    """With the label by the horizon as `y`, and the censoring weights in `sample_weight`.

    Censoring may depend on the nuisance, and on the `sites` that are held out in turn.
    """
    if settings.horizon is None or isinstance(given.y, Label):
        return given
    refuse_dask(given.X, "With a horizon, X")
    warn_of_other_order(**vars(given))
    follow_up, table = read_follow_up(given.y, settings.horizon, settings.event_code), reader.read(given.X)
    follow_up.as_seen.check_rows(table)
    nuisance, groups = nuisance_and_groups(table, given, settings)
    features = without_columns(table, settings.set_aside)
    follow_up.check_not_among(table)
    if sites is not None:
        follow_up.as_seen.check_rows(sites, "across")
        parts = [sites] if nuisance is None else [as_frame(nuisance), sites]
        nuisance = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        nuisance = nuisance.loc[:, ~nuisance.columns.duplicated()]
    label, weights = at_horizon(
        follow_up,
        nuisance,
        features,
        groups=groups,
        sample_weight=given.sample_weight,
        categorical=settings.categorical_nuisance,
        random_state=settings.random_state,
    )
    return replace(given, y=label, sample_weight=weights)
