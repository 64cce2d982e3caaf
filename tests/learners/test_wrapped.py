"""A user's own learner works, or fails with the real cause."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, audit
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
    boosters = [fold.estimator for fold in model.result_.fit.predictor.blends[0].models[0].models]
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


def test_a_booster_learns_from_columns_whose_names_it_would_refuse(clinic):
    frame, y = clinic(300)
    odd = frame.set_axis(["dose [mg], day: 1", "a b", "a_b", "site"], axis=1)
    booster = LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
    np.testing.assert_array_equal(
        fitted(booster, odd, y).predict_proba(odd.iloc[:, ::-1]),
        fitted(booster, frame, y).predict_proba(frame),
    )


@pytest.mark.parametrize("first", [[], ["passthrough"]])
def test_a_fitted_booster_gets_its_columns_by_name(clinic, first):
    frame, y = clinic(300)
    X = frame.drop(columns="site").add_suffix(" level")
    model = LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
    model = (make_pipeline(*first, model) if first else model).fit(X, y)
    today = audit(y, model, X=X.iloc[:, ::-1], nuisance=frame.site, metric="accuracy").to_frame()["today"]
    assert today.item() == pytest.approx(model.score(X, y))
    with pytest.raises(UnspurError, match="'noise_level' is not in the data"):
        audit(y, model, X=X.rename(columns={"noise level": "other"}), nuisance=frame.site)


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_pairwise_margins_are_votes_and_not_classes(n_classes, is_frozen):
    rng = np.random.default_rng(0)
    y, z = rng.integers(n_classes, size=200), rng.integers(2, size=200)
    X = 2 * np.eye(n_classes)[y] + rng.normal(size=(200, n_classes))

    def probabilities(shape):
        learner = make_pipeline(SVC(decision_function_shape=shape))
        learner = FrozenEstimator(learner.fit(X, y)) if is_frozen else learner
        model = NuRDClassifier(learner, method="plain", cv=2, random_state=0)
        return model.fit(X, y, nuisance=z).predict_proba(X)

    np.testing.assert_allclose(probabilities("ovo"), probabilities("ovr"), atol=1e-6)


@pytest.mark.parametrize("booster", [LGBMClassifier, HistGradientBoostingClassifier])
def test_early_stopping_keeps_a_group_on_one_side(booster):
    """The features only say who a row is of, so rows of new people show at once that nothing is learned."""
    if booster is LGBMClassifier:
        learner = booster(n_estimators=40, early_stopping_rounds=3, verbose=-1, n_jobs=1)
    elif has_fit_parameter(booster, "X_val"):
        learner = booster(max_iter=40, early_stopping=True, n_iter_no_change=3)
    else:
        pytest.skip("This scikit-learn takes no validation rows.")
    rng, who = np.random.default_rng(0), np.arange(1400) // 10
    X, y = rng.normal(size=(140, 3))[who], rng.integers(2, size=140)[who]
    model = NuRDClassifier(learner, method="plain", cv=2, random_state=0)
    model.fit(X, y, nuisance=rng.integers(2, size=1400), groups=who)
    boosters = [fold.estimator for fold in model.result_.fit.predictor.blends[0].models[0].models]
    assert max(getattr(each, "best_iteration_", None) or each.n_iter_ for each in boosters) < 20
