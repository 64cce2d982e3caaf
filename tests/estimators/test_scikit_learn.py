import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, UnspurWarning
from unspur.datasets import make_gaussian_classes
from unspur.metrics import worst_case_score, worst_case_scorer

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
FEATURES = ["marker", "scanner", "noise"]


class SuppliesNuisance:
    def fit(self, X, y, sample_weight=None):
        n_rows = 0 if y is None else np.asarray(y).size
        return super().fit(
            X,
            y,
            nuisance=np.arange(n_rows) // 2 % 2 if n_rows > 20 else np.zeros(n_rows or 1),
            sample_weight=sample_weight,
        )


class Classifier(SuppliesNuisance, NuRDClassifier):
    pass


class Regressor(SuppliesNuisance, NuRDRegressor):
    pass


FOLDS_DIFFER = "Repeated rows fall into other folds than weighted ones."


CHECKS = parametrize_with_checks(
    [
        Classifier(random_state=0),
        Regressor(random_state=0),
        Classifier(LogisticRegression(), cv=2, random_state=0),
        Regressor(Ridge(), cv=2, random_state=0),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": FOLDS_DIFFER,
        "check_sample_weight_equivalence_on_sparse_data": FOLDS_DIFFER,
    },
)


# scikit-learn 1.8 gives the cases as a generator, which pytest 10 refuses.
@pytest.mark.slow
@pytest.mark.parametrize(CHECKS.args[0], list(CHECKS.args[1]), **CHECKS.kwargs)
def test_estimator_checks(estimator, check):
    if "estimator_sparse" in check.func.__name__:  # These fit once for each of ten formats.
        estimator = clone(estimator).set_params(cv=2)
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsClassifier(30),
        GaussianNB(),
        LinearSVC(),
        RandomForestClassifier(30, min_samples_leaf=10),
        LogisticRegression(class_weight={"no": 1, "yes": 3}),
        make_pipeline(StandardScaler(), KNeighborsClassifier(30)),
        make_pipeline(make_column_transformer((StandardScaler(), FEATURES)), LogisticRegression()),
        GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_classifier_holds_after_the_flip(clinic, flipped_accuracy, estimator):
    model = NuRDClassifier(estimator, nuisance="site", random_state=0).fit(*clinic(3000))
    assert flipped_accuracy(model) > 0.69
    assert not hasattr(estimator, "classes_")


def test_a_regressor_that_needs_positive_values(clinic):
    frame, _ = clinic()
    counts = np.random.default_rng(0).poisson(np.exp(frame.marker / 2))
    model = NuRDRegressor(PoissonRegressor(alpha=0), nuisance="site", random_state=0).fit(frame, counts)
    assert np.corrcoef(model.predict(frame), counts)[0, 1] > 0.5


def in_words(frame):
    marker = np.where(frame.marker > 0.7, "the cough got worse", "the cough got better")
    return (
        pd.Series(marker + np.where(frame.scanner > 1.5, " by the sea", " in the hills"))
        + " on day "
        + (frame.index % 97).astype(str)
    )


def as_messy_frame(frame):
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta((frame.scanner * 50).round(), unit="D")
    return pd.DataFrame(
        {"note": in_words(frame), "seen": dates, "ward": pd.cut(frame.noise, [-9, 0, 1]).astype("string")}
    )


@pytest.mark.parametrize(
    ("convert", "estimator"),
    [
        (as_messy_frame, None),
        (as_messy_frame, LogisticRegression()),
        (lambda frame: in_words(frame).tolist(), None),
        (lambda frame: in_words(frame).tolist(), make_pipeline(TfidfVectorizer(), LogisticRegression())),
        (lambda frame: sparse.csr_array(frame[FEATURES].to_numpy()), None),
    ],
)
def test_every_kind_of_feature(clinic, convert, estimator):
    frame, y = clinic(2000)
    model = NuRDClassifier(estimator, random_state=0).fit(convert(frame), y, nuisance=frame.site)
    frame, y = clinic(3000, 0.1, seed=1)
    assert np.mean(model.predict(convert(frame)) == y) > 0.7


def test_clone_pickle_and_feature_names(clinic):
    frame, y = clinic()
    model = NuRDClassifier(nuisance="site", groups="patient", random_state=0)
    model.fit(frame.assign(patient=frame.index // 2), y)
    assert model.feature_names_in_.tolist() == FEATURES
    assert model.n_features_in_ == 3
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(frame), model.predict_proba(frame)
    )
    assert clone(model).get_params() == model.get_params()
    assert not hasattr(clone(model), "classes_")


def test_a_kept_nuisance_is_a_feature(clinic):
    frame, y = clinic()
    model = NuRDClassifier("linear", nuisance="site", keep_nuisance=True, random_state=0).fit(frame, y)
    assert "site" in model.feature_names_in_


def test_an_array_column_can_be_named_by_position(clinic):
    frame, y = clinic()
    X = np.column_stack([frame.site == "south", frame[FEATURES]])
    model = NuRDClassifier("linear", nuisance=0, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), model.predict_proba(X[:, 1:]))
    assert model.score(X, y) == model.score(X[:, 1:], y, nuisance=X[:, 0])


def test_a_search_by_name_does_not_pick_the_shortcut():
    X, y, z = make_gaussian_classes(5000, random_state=0)
    frame = pd.DataFrame({"x1": X[:, 0], "x2": X[:, 1], "z": z})
    pipeline = make_pipeline(
        StandardScaler().set_output(transform="pandas"),
        NuRDClassifier("linear", nuisance="z", cv=2, random_state=0),
    )
    grid = {"nurdclassifier__strength": [0, 30]}
    assert GridSearchCV(pipeline, grid, cv=3).fit(frame, y).best_estimator_[-1].strength == 30
    assert (
        GridSearchCV(pipeline, grid, cv=3, scoring=worst_case_scorer())
        .fit(frame, y)
        .best_estimator_[-1]
        .strength
        == 30
    )
    assert (
        GridSearchCV(pipeline, grid, cv=3, scoring="accuracy").fit(frame, y).best_estimator_[-1].strength == 0
    )


@pytest.mark.parametrize("scoring", [None, worst_case_scorer()])
def test_routing_slices_the_values_with_the_rows(clinic, scoring):
    frame, y = clinic()
    X, z, patient = frame[FEATURES].to_numpy(), frame.site.to_numpy(), np.arange(len(y)) // 3
    model = NuRDClassifier(make_pipeline(StandardScaler(), LogisticRegression()), random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(
            make_pipeline(StandardScaler(), model),
            X,
            y,
            cv=GroupKFold(3),
            scoring=scoring,
            params={"nuisance": z, "groups": patient},
            return_estimator=True,
            return_indices=True,
        )
    for fitted, rows, score in zip(
        result["estimator"], result["indices"]["test"], result["test_score"], strict=True
    ):
        assert score == pytest.approx(
            worst_case_score(y[rows], fitted.predict(X[rows]), nuisance=z[rows]), abs=0.03
        )
        assert fitted[-1].result_.fit.held_out.groups.max() < 400


def test_score_warns_without_a_nuisance(clinic):
    frame, y = clinic()
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(frame, y)
    with pytest.warns(UnspurWarning, match="score has no nuisance"):
        assert model.score(frame[FEATURES], y) > model.score(frame, y)


@pytest.mark.parametrize(
    "cv",
    [
        3,
        KFold(4),
        TimeSeriesSplit(3),
        ShuffleSplit(3, test_size=0.4, random_state=0),
        list(KFold(3).split(range(3000))),
    ],
)
def test_the_users_folds(clinic, flipped_accuracy, cv):
    assert (
        flipped_accuracy(NuRDClassifier("linear", nuisance="site", cv=cv, random_state=0).fit(*clinic(3000)))
        > 0.7
    )


def test_folds_that_split_a_group_are_refused(clinic):
    frame, y = clinic()
    groups = np.arange(len(y)) % 50
    with pytest.raises(UnspurError, match="one group on both sides"):
        NuRDClassifier(nuisance="site", cv=KFold(3), random_state=0).fit(frame, y, groups=groups)
    NuRDClassifier("linear", nuisance="site", cv=GroupKFold(3), random_state=0).fit(frame, y, groups=groups)


def test_rows_of_weight_zero_do_not_count(clinic):
    frame, y = clinic()
    kept = np.arange(len(y)) < 1000
    weighted = NuRDClassifier("linear", nuisance="site", random_state=0).fit(
        frame, np.where(kept, y, 1 - y), sample_weight=kept
    )
    cut = clone(weighted).fit(frame[kept], y[kept])
    np.testing.assert_allclose(weighted.predict_proba(frame), cut.predict_proba(frame))


@pytest.mark.parametrize(
    ("settings", "values", "message"),
    [
        ({}, {}, "No nuisance was given"),
        ({"nuisance": "Site"}, {}, "Did you mean 'site'"),
        ({"nuisance": "site"}, {"nuisance": np.zeros(1500)}, "given twice"),
        ({"nuisance": np.zeros(1500)}, {}, "Values for each row go to fit"),
        ({}, {"nuisance": "site"}, "to the constructor"),
        ({}, {"nuisance": np.zeros(7)}, "7 rows"),
        ({"nuisance": "site"}, {"groups": np.zeros(1500)}, "one group"),
        ({"nuisance": "site", "strength": -1}, {}, "strength is -1"),
        ({"nuisance": "site", "cv": 1}, {}, "2 or more folds"),
        ({"nuisance": "site", "estimator": "forest"}, {}, "'linear', 'trees'"),
        ({"nuisance": "site", "estimator": Ridge()}, {}, "needs a classifier"),
    ],
)
def test_misuse_is_named(clinic, settings, values, message):
    with pytest.raises(UnspurError, match=message):
        NuRDClassifier(**settings).fit(*clinic(), **values)


def test_folds_that_train_on_one_class_are_refused(clinic):
    frame, y = clinic()
    with pytest.raises(UnspurError, match="no training row with label=0, 1"):
        NuRDClassifier(nuisance="site", random_state=0).fit(frame, y, groups=y)


def test_copies_do_not_leak_through_the_users_folds():
    rng = np.random.default_rng(0)
    order = rng.permutation(1000) % 500
    X, y = rng.normal(size=(500, 3))[order], rng.normal(size=500)[order]
    model = NuRDRegressor(KNeighborsRegressor(1), cv=KFold(5), random_state=0).fit(X, y, nuisance=order % 2)
    assert np.corrcoef(model.result_.fit.held_out.scores[:, 0], y)[0, 1] < 0.2


def test_an_estimator_tied_to_the_number_of_classes(clinic):
    frame, y = clinic()
    labels = np.where(frame.noise > 1, 2, y)
    model = NuRDClassifier(GaussianNB(priors=[0.3, 0.3, 0.4]), nuisance="site", random_state=0).fit(
        frame, labels
    )
    assert model.score(frame, labels) > 0.7


def test_a_pipeline_that_picks_columns_never_gets_other_ones(clinic):
    frame, y = clinic()
    frame.insert(0, "ward", ["rare"] + ["usual"] * (len(y) - 1))
    pipeline = make_pipeline(make_column_transformer((OneHotEncoder(), [0])), LogisticRegression())
    with pytest.raises(ValueError, match="handle_unknown"):
        NuRDClassifier(pipeline, nuisance="site", random_state=0).fit(frame, y)


def test_a_label_that_is_never_negative_is_never_predicted_so(clinic):
    frame, _ = clinic()
    assert (
        NuRDRegressor("linear", nuisance="site", random_state=0)
        .fit(frame, np.exp(frame.marker))
        .predict(frame)
        .min()
        == 0
    )
