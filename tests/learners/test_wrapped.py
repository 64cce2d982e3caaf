"""A user's own learner works, or fails with the real cause."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from unspur import NuRDClassifier, NuRDRegressor, UnspurError
from unspur._data.task import Classification, Regression
from unspur._learners.base import WeightedRows
from unspur._learners.wrapped import WrappedLearner

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def fitted(learner, frame, y):
    return NuRDClassifier(learner, nuisance="site", cv=2, random_state=0).fit(frame, y)


def without_the_middle_class():
    target = np.repeat([0, 2], 50)
    return WeightedRows(
        (target + np.random.default_rng(0).normal(0, 0.1, 100))[:, None],
        target,
        np.ones(100),
        Classification(3),
    )


@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_a_gap_that_only_prediction_meets_is_named_by_its_column(clinic, gap):
    frame, y = clinic(200)
    model = fitted(LogisticRegression(), frame, y)
    with pytest.raises(UnspurError, match=r"value in column 'scanner', where its training rows had none"):
        model.predict(frame.head(2).assign(scanner=[0, gap]))


def test_a_learner_that_answers_a_gap_with_nan_is_not_believed():
    class FirstColumn(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            return self

        def predict(self, X):
            return X[:, 0]

    rows = WeightedRows(np.eye(3), np.arange(3.0), np.ones(3), Regression())
    with pytest.raises(UnspurError, match="in column 0"):
        WrappedLearner(FirstColumn()).fit(rows, rows, 0).best().scores(np.array([[np.nan, 0, 0]]))


def test_an_unseen_category_is_named_with_its_column(clinic):
    frame, y = clinic(200)
    frame["ward"] = np.resize(["east", "west"], 200)
    encoder = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    model = fitted(make_pipeline(encoder, LogisticRegression()), frame, y)
    with pytest.raises(UnspurError, match=r"'attic' in column 'ward'.*handle_unknown"):
        model.predict(frame.head(2).assign(ward=["east", "attic"]))


def test_a_learner_gets_codes_with_none_left_out():
    class NeedsEveryCode(GaussianNB):
        def fit(self, X, y):
            assert set(y) == set(range(len(set(y))))
            return super().fit(X, y)

    rows = without_the_middle_class()
    scores = WrappedLearner(NeedsEveryCode()).fit(rows, rows, 0).best().scores(rows.features)
    np.testing.assert_array_equal(scores.argmax(axis=1), rows.target)


def test_a_learner_that_needs_every_class_is_told_of_the_fold():
    rows = without_the_middle_class()
    with pytest.raises(UnspurError, match=r"only 2 of the 3 classes.*priors"):
        WrappedLearner(GaussianNB(priors=[0.4, 0.2, 0.4])).fit(rows, rows, 0)


def test_words_in_the_table_do_not_hide_the_real_cause(clinic):
    frame, y = clinic(200)
    frame["ward"] = np.resize(["east", "west"], 200)
    with pytest.raises(UnspurError, match="As numbers: The sum of the priors"):
        fitted(GaussianNB(priors=[0.9, 0.9]), frame, y)


def test_a_booster_that_is_tied_to_three_classes_leaves_the_nuisance_to_the_built_in_trees(clinic):
    frame, _ = clinic(400)
    y = np.digitize(frame.marker, [0, 1.4])
    booster = LGBMClassifier(objective="multiclass", n_estimators=10, verbose=-1, n_jobs=1)
    assert np.mean(fitted(booster, frame, y).predict(frame) == y) > 0.9


@pytest.mark.parametrize("in_a_pipeline", [False, True])
def test_a_booster_that_stops_early_gets_a_validation_set(clinic, in_a_pipeline):
    frame, y = clinic(600, association=0.5)
    learner = LGBMClassifier(n_estimators=500, num_leaves=4, early_stopping_rounds=5, verbose=-1, n_jobs=1)
    if in_a_pipeline:
        learner = make_pipeline(FunctionTransformer(pd.DataFrame.get, kw_args={"key": ["marker"]}), learner)
    model = fitted(learner, frame, y)
    assert np.mean(model.predict(frame) == y) > 0.7
    boosters = [fold.estimator for fold in model._result.fit.predictor.blends[0].models[0].models]
    assert all(1 < (one[-1] if in_a_pipeline else one).best_iteration_ < 200 for one in boosters)


@pytest.mark.parametrize(
    "learner",
    [
        "trees",
        LGBMRegressor(n_estimators=40, verbose=-1, n_jobs=1),
        LGBMRegressor(objective="gamma", n_estimators=40, verbose=-1, n_jobs=1),
    ],
)
def test_labels_far_from_zero_are_learned_as_small_ones_are(clinic, learner):
    frame, _ = clinic(400, association=0.5)
    y = 1.7e9 + 10 * frame.marker
    model = NuRDRegressor(learner, nuisance="site", cv=2, random_state=0).fit(frame, y)
    assert np.sqrt(np.mean((model.predict(frame) - y) ** 2)) < 0.3 * y.std()
