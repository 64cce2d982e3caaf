"""Inputs that break tools of this kind, each with the right result."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, UnspurWarning, nuisance_weights
from unspur.metrics import worst_case_score

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
FEATURES = ["marker", "scanner", "noise"]


def linear(**settings):
    return NuRDClassifier("linear", **{"random_state": 0} | settings)


def test_new_rows_need_only_the_features_in_any_order(clinic):
    frame, y = clinic()
    model = linear(nuisance="site").fit(frame, y)
    expected = model.predict_proba(frame)
    for table in (frame[FEATURES], frame[FEATURES[::-1]], frame.assign(extra=1), frame[FEATURES].to_numpy()):
        np.testing.assert_allclose(model.predict_proba(table), expected)
    with pytest.raises(UnspurError, match="scanner"):
        model.predict(frame.drop(columns="scanner"))


def test_unseen_categories_and_sites_work(clinic):
    frame, y = clinic()
    frame["ward"] = np.where(frame.noise > 0, "a", "b")
    model = NuRDClassifier(nuisance="site", random_state=0).fit(frame, y)
    assert np.mean(model.predict(frame.assign(ward="new", site="west")) == y) > 0.7


@pytest.mark.parametrize(
    "disguise", [lambda y: y, lambda y: np.array(["a", "b"])[y], lambda y: y + np.arange(len(y)) / 1e4]
)
def test_a_nuisance_equal_to_the_label_is_refused(clinic, disguise):
    frame, y = clinic()
    with pytest.raises(UnspurError, match=r"do not overlap.*label=[01]"):
        linear().fit(frame[FEATURES], y, nuisance=disguise(y))


def test_a_copy_of_the_label_among_several_nuisances_is_refused(clinic):
    frame, y = clinic()
    with pytest.raises(UnspurError, match="label=0 occurs only with copy=0"):
        linear(nuisance=["noise", "copy"]).fit(frame.assign(copy=y), y)
    with pytest.raises(UnspurError, match="does not overlap"):
        NuRDRegressor().fit(frame[FEATURES], frame.marker, nuisance=2 * frame.marker)


def test_a_class_with_a_site_of_its_own_is_refused(clinic):
    frame, y = clinic()
    y[:100], frame.loc[:99, "site"] = 2, "west"
    with pytest.raises(UnspurError, match="label=2 occurs only with site=west"):
        linear(nuisance="site").fit(frame, y)


def test_empty_cells_are_named(data_dir):
    frame = pd.read_csv(data_dir / "penguins" / "penguins.csv")
    with pytest.warns(UnspurWarning, match=r"species=Gentoo with island=Dream.*nothing is promised"):
        model = NuRDClassifier(nuisance="island", random_state=0).fit(
            frame.drop(columns="species"), frame.species
        )
    assert np.mean(model.predict(frame) == frame.species) > 0.9


def test_a_level_with_one_row_is_pooled(clinic, flipped_accuracy):
    frame, y = clinic()
    frame.loc[0, "site"] = "lone"
    with pytest.warns(UnspurWarning, match="pooled: lone"):
        model = linear(nuisance="site").fit(frame, y)
    assert flipped_accuracy(model) > 0.7


@pytest.mark.parametrize(
    "ids", [np.arange(1500), np.random.default_rng(0).permutation(1500) + 100, [f"p{i}" for i in range(1500)]]
)
def test_an_id_is_refused_as_nuisance(clinic, ids):
    frame, y = clinic()
    with pytest.raises(UnspurError, match="looks like an ID"):
        linear().fit(frame[FEATURES], y, nuisance=ids)


def several(n_rows, direction, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    lean = y if direction > 0 else 1 - y
    site = rng.integers(10, size=n_rows) + 10 * (lean ^ (rng.random(n_rows) < 0.2))
    age = np.round(50 + 10 * lean + 10 * rng.normal(size=n_rows))
    sex = lean ^ (rng.random(n_rows) < 0.3)
    X = np.column_stack([1.4 * y, 3 * (site >= 10), age / 5, 2 * sex]) + rng.normal(size=(n_rows, 4))
    return X, y, pd.DataFrame({"age": age.astype(int), "sex": sex, "site": site})


@pytest.mark.parametrize("as_words", [False, True])
def test_several_nuisances_at_once(as_words):
    X, y, z = several(4000, 1, 0)
    if as_words:
        z = z.assign(site="site " + z.site.astype(str), sex=z.sex.map({0: "f", 1: "m"}))
    model = linear().fit(X, y, nuisance=z)
    assert model.nuisance_kinds_ == {"age": "number", "sex": "category", "site": "category"}
    X, y, _ = several(10_000, -1, 1)
    assert np.mean(model.predict(X) == y) > 0.7


def test_the_user_is_told_of_a_guessed_category_and_can_overrule_it():
    X, y, z = several(1000, 1, 0)
    with pytest.warns(UnspurWarning, match="categories: sex, site"):
        linear().fit(X, y, nuisance=z)
    for choice in (["sex"], {"site": False}):
        kinds = linear(categorical_nuisance=choice).fit(X, y, nuisance=z).nuisance_kinds_
        assert kinds == {"age": "number", "sex": "category", "site": "number"}


@pytest.mark.slow
def test_hundreds_of_nuisance_columns(clinic, flipped_accuracy):
    frame, y = clinic()
    rng = np.random.default_rng(0)
    wide = np.outer(frame.site == "south", rng.normal(size=200)) + rng.normal(size=(len(y), 200))
    assert flipped_accuracy(linear().fit(frame[FEATURES], y, nuisance=wide)) > 0.68


def test_missing_values(clinic, flipped_accuracy):
    frame, y = clinic()
    frame.loc[::10, "marker"] = np.nan
    frame["site"] = frame.site.where(frame.site == "north")
    assert flipped_accuracy(NuRDClassifier(nuisance="site", random_state=0).fit(frame, y)) > 0.7
    with pytest.raises(UnspurError, match=r"label is missing.* 1 of 1,500 rows, first at position 3"):
        linear(nuisance="site").fit(frame, np.where(np.arange(len(y)) == 3, np.nan, y))


@pytest.mark.parametrize("names", [["<=50K", ">50K"], [False, True], [-1, 7], [2.0, 5.0]])
def test_labels_come_back_as_given(clinic, names):
    frame, y = clinic()
    labels = np.array(names)[y]
    model = linear(nuisance="site").fit(frame, labels)
    assert model.classes_.tolist() == names
    assert model.predict(frame).dtype == labels.dtype
    assert cross_val_score(linear(nuisance="site"), frame, labels, scoring="roc_auc", cv=2).min() > 0.75


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [3, 10])
def test_many_classes(n_classes):
    def draw(association, seed, n_rows=3000):
        rng = np.random.default_rng(seed)
        y = rng.integers(n_classes, size=n_rows)
        z = np.where(rng.random(n_rows) < association, y, rng.integers(n_classes, size=n_rows))
        X = np.hstack([2 * np.eye(n_classes)[y], 4 * np.eye(n_classes)[z]])
        return X + rng.normal(size=X.shape), np.array(list("abcdefghij"))[y], z

    X, y, z = draw(0.9, 0)
    model, plain = (
        NuRDClassifier(LogisticRegression(), random_state=0).fit(X, y, nuisance=z),
        LogisticRegression().fit(X, y),
    )
    X, y, z = draw(0, 1)
    limit = np.mean(model.classes_[X[:, :n_classes].argmax(axis=1)] == y)
    assert plain.score(X, y) < limit - 0.15
    assert np.mean(model.predict(X) == y) > limit - 0.1


@pytest.mark.slow
@pytest.mark.parametrize("positive", [0.23, 0.03])
def test_probabilities_are_calibrated_with_imbalanced_classes(clinic, positive):
    frame, y = clinic(8000, positive=positive)
    model = NuRDClassifier(nuisance="site", random_state=0).fit(frame, y)
    frame, y = clinic(50_000, 0.5, seed=1, positive=positive)
    probability = model.predict_proba(frame)[:, 1]
    tenths = pd.Series(y - probability).groupby(pd.qcut(probability, 10, duplicates="drop"), observed=True)
    assert tenths.mean().abs().mean() < min(0.03, positive / 3)


def test_a_model_that_predicts_one_class_says_so(clinic):
    frame, y = clinic(positive=0.05)
    with pytest.warns(UnspurWarning, match="only one class, 0"):
        linear().fit(frame[["noise"]], y, nuisance=frame.site)


def test_a_known_label_shift_moves_the_probabilities(clinic):
    frame, y = clinic(4000)
    model = linear(nuisance="site", class_prior={1: 0.1, 0: 0.9}).fit(frame, y)
    shifted, _ = clinic(20_000, 0.5, seed=1, positive=0.1)
    assert model.predict_proba(shifted)[:, 1].mean() == pytest.approx(0.1, abs=0.015)
    np.testing.assert_array_equal(model.decision_function(shifted) > 0, model.predict(shifted) == 1)


@pytest.mark.parametrize("prior", ["equal", [0.5], [0.9, 0.9], [1, 0], {"yes": 0.5, "no": 0.5}])
def test_a_bad_prior_is_refused(clinic, prior):
    with pytest.raises(UnspurError, match=r"class_prior.*positive share for each of 0, 1"):
        linear(nuisance="site", class_prior=prior).fit(*clinic())


def test_one_seed_gives_one_result_with_any_n_jobs(clinic):
    frame, y = clinic()
    first, *others = (
        NuRDClassifier(nuisance=["site", "noise"], random_state=3, n_jobs=n).fit(frame, y)
        for n in (None, 1, 2)
    )
    for model in (first, *others):
        np.testing.assert_array_equal(model.predict_proba(frame), first.predict_proba(frame))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["constant", "binary", "continuous"])
def test_an_irrelevant_nuisance_costs_nothing(clinic, kind):
    frame, y = clinic(3000)
    rng = np.random.default_rng(5)
    z = {
        "constant": np.ones(len(y)),
        "binary": rng.integers(2, size=len(y)),
        "continuous": rng.normal(size=len(y)),
    }[kind]
    with pytest.warns(UnspurWarning, match="plain fit"):
        model = NuRDClassifier(LogisticRegression(), random_state=0).fit(frame[FEATURES], y, nuisance=z)
    plain = LogisticRegression().fit(frame[FEATURES], y)
    frame, y = clinic(20_000, seed=1)
    assert np.mean(model.predict(frame) == y) > plain.score(frame[FEATURES], y) - 0.005


@pytest.mark.parametrize("told", [True, False])
def test_repeated_patients_and_duplicates_stay_in_one_fold(clinic, told):
    # Trees can memorise noise, so copies on both sides of a fold would look like skill.
    frame, y = clinic(200, 0.6)
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(200), 5)
    X = rng.normal(size=(200, 5))[patient] + told * rng.normal(size=(1000, 5)) / 100
    model = NuRDClassifier("trees", random_state=0)
    model.fit(X, y[patient], nuisance=frame.site[patient], groups=patient if told else None)
    assert model.n_duplicates_ == (0 if told else 800)
    assert roc_auc_score(y[patient], model.result_.fit.held_out.scores[:, 0]) < 0.62


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "association"), [(100, 0.9), (3000, 0.99)])
def test_hard_cases_are_no_worse_than_reweighting(clinic, n_rows, association):
    def draw(n_rows, association, seed):
        frame, y = clinic(n_rows, association, seed)
        noise = np.random.default_rng([seed, 1]).normal(size=(n_rows, 10))
        return np.hstack([frame[FEATURES], noise]), y, frame.site

    test, test_y, test_site = draw(5000, 0.5, 99)
    gains = []
    for seed in range(20):
        X, y, site = draw(n_rows, association, seed)
        ours = NuRDClassifier(LogisticRegression(), random_state=seed).fit(X, y, nuisance=site)
        peer = LogisticRegression().fit(X, y, sample_weight=nuisance_weights(y, site))
        scores = [worst_case_score(test_y, m.predict(test), nuisance=test_site) for m in (ours, peer)]
        gains.append(scores[0] - scores[1])
    assert np.mean(gains) > 0


def test_too_few_rows_are_said(clinic):
    with pytest.warns(UnspurWarning, match="Too few rows"):
        linear(nuisance="site").fit(*clinic(100))


@pytest.mark.slow
def test_a_label_tied_to_the_absolute_nuisance_is_mended():
    def draw(slope, seed):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=5000)
        y = (rng.logistic(size=5000) < slope * (np.abs(z) - 0.7)).astype(int)
        return np.column_stack([1.4 * y, 4 * np.abs(z)]) + rng.normal(size=(5000, 2)), y, z

    (X, y, z), (flipped, flipped_y, _) = draw(3, 0), draw(-3, 1)
    assert LogisticRegression().fit(X, y).score(flipped, flipped_y) < 0.6
    assert np.mean(linear().fit(X, y, nuisance=z).predict(flipped) == flipped_y) > 0.72


@pytest.mark.slow
def test_noise_features_stay_at_chance(clinic):
    frame, y = clinic(3000, 0.97)
    X = np.random.default_rng(0).normal(size=(6000, 20))
    model = NuRDClassifier(random_state=0).fit(X[:3000], y, nuisance=frame.site)
    assert roc_auc_score(y, model.result_.fit.held_out.scores[:, 0]) < 0.62
    assert np.abs(model.predict_proba(X[3000:])[:, 1] - 0.5).mean() < 0.15


@pytest.mark.parametrize("n_sites", [100, 700])
def test_many_site_codes_are_removed(clinic, flipped_accuracy, n_sites):
    frame, y = clinic(2000)
    rng = np.random.default_rng(1)
    codes = rng.permutation(n_sites)[rng.integers(n_sites // 2, size=2000) * 2 + (frame.site == "south")]
    assert flipped_accuracy(linear().fit(frame[FEATURES], y, nuisance=codes)) > (
        0.7 if n_sites == 100 else 0.55
    )
