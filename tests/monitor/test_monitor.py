import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import average_precision_score, balanced_accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeRegressor

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, UnspurWarning, compare, load, monitor
from unspur._io.model_file import read_model
from unspur.datasets import make_colored_digits, make_gaussian_classes, make_gaussian_regression

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
CALM, SHIFTED, UNFAMILIAR = "no shift found", "the association has shifted", "unfamiliar rows"
FEATURES = ["marker", "scanner", "noise"]
with_and_without_the_site = pytest.mark.parametrize(
    "columns", [FEATURES, [*FEATURES, "site"]], ids=["bare", "site"]
)


@pytest.fixture(scope="module")
def models(clinic):
    return compare(*clinic(4000), nuisance="site", estimator="linear").models


@pytest.fixture
def model(models):
    return models["NuRD"]


def accuracy(model, X, y):
    return np.mean(model.predict(X) == y)


@pytest.mark.parametrize("name", ["plain", "NuRD"])
@pytest.mark.parametrize(("association", "verdict"), [(0.9, CALM), (0.5, SHIFTED), (0.1, SHIFTED)])
def test_the_verdict_the_score_and_the_shares_are_right(models, clinic, name, association, verdict):
    X, y = clinic(3000, association, seed=1)
    found = monitor(models[name], X[FEATURES])
    assert found.verdict == verdict
    assert found.estimate == pytest.approx(balanced_accuracy_score(y, models[name].predict(X)), abs=0.04)
    assert found.interval[0] < found.estimate < found.interval[1] < found.interval[0] + 0.15
    cells = {(cell["label"], cell["nuisance"]): cell["batch"] for cell in found.to_dict()["cells"]}
    assert cells["1", "south"] == pytest.approx(association / 2, abs=0.04)
    assert found.to_frame()["moved"].item() == pytest.approx(0.9 - association, abs=0.07)


def test_a_metric_that_ranks_is_estimated_too(models, clinic):
    X, y = clinic(3000, 0.3, seed=2)
    truth = roc_auc_score(y, models["plain"].predict_proba(X)[:, 1])
    assert monitor(models["plain"], X, metric="roc_auc").estimate == pytest.approx(truth, abs=0.04)


@with_and_without_the_site
def test_many_rows_raise_no_alarm_over_a_trifle(model, clinic, columns):
    X = clinic(100_000, 0.88, seed=3)[0][columns]
    assert monitor(model, X.assign(marker=X.marker + 0.05)).verdict == CALM


@pytest.mark.parametrize("learner", ["linear", LogisticRegression()], ids=["merged folds", "folds apart"])
def test_repeated_rows_count_once(clinic, learner):
    model, X = (
        NuRDClassifier(learner, nuisance="site", random_state=0).fit(*clinic(2000)),
        clinic(41, seed=4)[0],
    )
    once, often = (np.ptp(monitor(model, rows).interval) for rows in (X, pd.concat([X] * 50)))
    assert often == pytest.approx(once, rel=0.15)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"noise": lambda X: X.noise + 2}, "above"),
        ({"marker": lambda X: X.marker * 100}, "above"),
        ({"noise": lambda X: X.noise.where(X.index % 3 > 0)}, "missing"),
    ],
)
def test_unfamiliar_rows_get_their_feature_and_no_estimate_and_no_adaptation(model, clinic, change, said):
    X = clinic(1000, 0.1, seed=5)[0].assign(**change)
    found = monitor(model, X)
    assert (found.verdict, found.estimate, found.interval) == (UNFAMILIAR, None, (0, 1))
    (feature,) = found.to_dict()["features"]
    assert feature["name"] in change and said in feature["what"]
    with pytest.warns(UnspurWarning, match=f"unfamiliar, as in {feature['name']}"):
        np.testing.assert_array_equal(model.adapt(X).predict_proba(X), model.predict_proba(X))


def test_features_that_are_each_usual_can_be_unfamiliar_together(clinic):
    def with_a_copy(X, sign):
        return X.assign(
            noise=sign * (X.marker - 0.7) + 0.1 * X.noise, scanner=X.scanner + 6 * (X.marker - 0.7)
        )

    X, y = clinic(3000)
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(with_a_copy(X, 1), y)
    new = with_a_copy(clinic(1000, seed=6)[0], 1)
    assert monitor(model, new).verdict == CALM
    found = monitor(model, new.assign(scanner=new.scanner.to_numpy()[::-1]))
    assert found.verdict == UNFAMILIAR and "not all together" in " ".join(repr(found).split())
    assert all(each["batch"] != each["training"] for each in found.to_dict()["features"])


def test_new_levels_and_words_are_named_and_new_dates_are_not(clinic):
    def extended(X, ward, words, year):
        days = pd.Timestamp(year, 1, 1) + pd.to_timedelta(X.index % 300, "D")
        notes = [f"the {words} patient number {at % 70} was seen" for at in X.index]
        return X.assign(ward=np.where(X.index % 2, "a", ward), note=notes, day=days)

    X, y = clinic(800)
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(extended(X, "b", "new", 2020), y)
    new = clinic(400, seed=7)[0]
    assert monitor(model, extended(new, "b", "new", 2021)).verdict != UNFAMILIAR
    features = monitor(model, extended(new, "<c>", "neue", 2020)).to_dict()["features"]
    assert {each["name"] for each in features} == {"ward", "note"}


@with_and_without_the_site
def test_other_class_shares_are_told_from_a_shift(model, clinic, columns):
    found = monitor(model, clinic(3000, seed=8, positive=0.1)[0][columns])
    assert found.verdict == CALM and "own shares" in found.to_dict()["notes"][0]


def test_batches_follow_the_calendar_and_one_bad_batch_is_not_averaged_away(model, clinic):
    months = [clinic(600, association, seed=at)[0] for at, association in enumerate([0.9] * 8 + [0.1, 0.9])]
    months[-1]["noise"] += 5
    X = pd.concat(
        [
            rows.assign(day=pd.Timestamp(2025, at + 1, 1) + pd.to_timedelta(rows.index % 28, "D"))
            for at, rows in enumerate(months)
        ]
    )
    found = monitor(model, X.sample(frac=1, random_state=0), by="day")
    assert found.to_frame()["verdict"].tolist() == [CALM] * 8 + [SHIFTED, UNFAMILIAR]
    assert found.to_frame().index[-1] == "2025-10" and found.verdict == UNFAMILIAR
    assert "<polyline" in found.to_html()
    alone = monitor(model, months[8])
    assert found.to_frame()["estimate"].iloc[8] == pytest.approx(alone.estimate, abs=1e-6)


def test_a_batchs_name_stays_text_and_a_tiny_one_has_no_verdict(model, clinic):
    X = clinic(210, seed=9)[0]
    found = monitor(model, X, by=["<b>\x1b[2J"] * 200 + [None] * 10)
    assert "<b>\x1b" not in found.to_html() and "\x1b" not in repr(found)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["batches"][1]["verdict"] is None


@pytest.mark.parametrize("kind", [LogisticRegression, LinearRegression])
def test_any_model_is_monitored_with_a_reference(clinic, kind):
    def rows(association, seed):
        X, y = clinic(2000, association, seed)
        return X, y if kind is LogisticRegression else y + 0.1 * X.noise

    X, y = rows(0.9, 0)
    other, (new, truth) = kind().fit(X[FEATURES], y), rows(0.2, 2)
    score = balanced_accuracy_score if kind is LogisticRegression else r2_score
    found = monitor(other, new, (*rows(0.9, 1), "site"))
    assert found.verdict == SHIFTED
    assert found.interval[0] - 0.02 < score(truth, other.predict(new[FEATURES])) < found.interval[1] + 0.02
    with pytest.raises(UnspurError, match="reference="):
        monitor(other, new)


@pytest.mark.parametrize("association", [0.9, 0.1])
@with_and_without_the_site
def test_adapting_takes_the_price_back_and_leaves_the_first_model(
    models, clinic, association, columns, tmp_path
):
    model, (X, y) = models["NuRD"], clinic(10_000, association, seed=10)
    before = model.predict_proba(X)
    with pytest.warns(UnspurWarning, match="on purpose"):
        adapted = model.adapt(clinic(1000, association, seed=11)[0][columns])
    there = LogisticRegression().fit(X[FEATURES], y)
    assert accuracy(adapted, X, y) > max(accuracy(there, X[FEATURES], y) - 0.01, accuracy(model, X, y) + 0.08)
    np.testing.assert_array_equal(model.predict_proba(X), before)

    adapted.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(X), adapted.predict_proba(X))
    assert monitor(loaded, X).estimate == pytest.approx(accuracy(adapted, X, y), abs=0.03)
    assert loaded.audit_.worst_case < model.audit_.worst_case - 0.2
    assert "on purpose" in loaded.audit_.to_dict()["notes"][0]
    # It starts from the robust model again.
    other = clinic(1000, 0.5, seed=12)[0]
    np.testing.assert_allclose(
        loaded.adapt(other).predict_proba(X), model.adapt(other).predict_proba(X), atol=1e-9
    )


def test_a_strong_association_is_followed_although_its_rare_cells_are_uncertain(clinic):
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(*clinic(600))
    (X, y), batch = clinic(20_000, 0.01, seed=1), clinic(300, 0.01, seed=2)[0][FEATURES]
    with pytest.warns(UnspurWarning, match="follows how"):
        adapted = model.adapt(batch)
    assert accuracy(adapted, X, y) > accuracy(LogisticRegression().fit(X[FEATURES], y), X[FEATURES], y) - 0.02


def test_a_plain_model_adapts_too(models, clinic, flipped_accuracy):
    assert flipped_accuracy(models["plain"].adapt(clinic(1000, 0.1, seed=13)[0])) > 0.85


def test_where_the_features_hardly_tell_the_nuisance_the_model_stays_near(clinic):
    def blurred(association, seed):
        X, y = clinic(3000, association, seed)
        return X.assign(scanner=X.scanner + 15 * np.random.default_rng(seed + 1).normal(size=3000)), y

    model, X = (
        NuRDClassifier("linear", nuisance="site", random_state=0).fit(*blurred(0.9, 0)),
        blurred(0.1, 14)[0][FEATURES],
    )
    with pytest.warns(UnspurWarning, match="say little"):
        assert np.mean(model.adapt(X[:300]).predict(X) == model.predict(X)) > 0.98
    assert "say little" in monitor(model, X[:300]).to_dict()["notes"][0]


def test_a_few_labels_set_the_intercept(model, clinic):
    X, y = clinic(1000, 0.5, seed=15, positive=0.3)
    some = pd.Series(y, dtype="Int64").where(np.arange(1000) < 80)
    gaps = [abs(model.adapt(X, labels).predict_proba(X)[:, 1].mean() - y.mean()) for labels in (None, some)]
    assert gaps[1] < gaps[0] / 2
    none = model.adapt(X, [None] * 1000)
    np.testing.assert_array_equal(none.predict_proba(X), model.adapt(X).predict_proba(X))


def test_a_numeric_nuisance():
    X, y, z = make_gaussian_classes(random_state=0)
    model, flipped = (
        NuRDClassifier("linear", random_state=0).fit(X, y, nuisance=z),
        make_gaussian_classes(a=-0.9, random_state=1),
    )
    assert accuracy(model.adapt(flipped.X), *flipped[:2]) > 0.67 > 0.64 > accuracy(model, *flipped[:2])


def test_values():
    X, y, z = make_gaussian_regression(5000, random_state=0)
    models = compare(X, y, nuisance=z, estimator="linear").models
    today, flipped = (make_gaussian_regression(3000, a=a, random_state=1) for a in (1, -1))
    assert r2_score(today.y, models["NuRD"].adapt(today.X).predict(today.X)) > 0.8
    found = monitor(models["plain"], flipped.X)
    assert found.verdict == SHIFTED
    assert found.estimate == pytest.approx(r2_score(flipped.y, models["plain"].predict(flipped.X)), abs=0.1)
    higher = models["NuRD"].adapt(today.X, np.where(np.arange(3000) < 200, today.y + 1, np.nan))
    assert np.mean(higher.predict(today.X) - today.y) > 0.5


@pytest.mark.slow
def test_many_classes():
    train = make_colored_digits(n_classes=10, split="train", random_state=0)
    model = NuRDClassifier("linear", random_state=0).fit(train.X, train.y, nuisance=train.nuisance)
    today, other = (
        make_colored_digits(n_classes=10, split="test", association=a, random_state=1) for a in (0.9, 0.5)
    )
    assert (monitor(model, today.X).verdict, monitor(model, other.X).verdict) == (CALM, SHIFTED)
    assert accuracy(model.adapt(today.X), today.X, today.y) > accuracy(model, today.X, today.y) + 0.01


def test_hundreds_of_levels(clinic):
    X, y = clinic(6000)
    ward = X.site + (X.index % 150).astype(str)
    model = NuRDClassifier("linear", random_state=0).fit(X[FEATURES], y, nuisance=ward)
    (today, _), (flipped, truth) = clinic(2000, seed=1), clinic(2000, 0.1, seed=2)
    assert (monitor(model, today).verdict, monitor(model, flipped).verdict) == (CALM, SHIFTED)
    assert accuracy(model.adapt(flipped), flipped, truth) > 0.85


def test_the_file_holds_no_row_of_scores_or_features(model, clinic, tmp_path):
    model.save(tmp_path / "model")
    fit, X = read_model(tmp_path / "model")["fit"], clinic(4000)[0]
    parts = [*vars(fit.mixture).values(), *vars(fit.mixture.gaussians).values(), *vars(fit.ranges).values()]
    assert max(part.size for part in parts if isinstance(part, np.ndarray)) < 200
    content = (tmp_path / "model").read_bytes()
    assert not any(value.tobytes() in content for value in X[FEATURES].to_numpy().ravel()[:3000])
    saved, pickled = (
        monitor(each, X) for each in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model)))
    )
    assert repr(saved) == repr(pickled) and saved.interval == pytest.approx(pickled.interval, abs=1e-12)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (lambda X: X[:0], "has 0 rows"),
        (lambda X: [], "has 0 rows"),
        (lambda X: X[:5], "has 5 rows, and it takes 20"),
        (lambda X: X.drop(columns="marker"), "marker"),
    ],
)
def test_bad_batches_are_refused(model, clinic, rows, said):
    for work in (lambda X: monitor(model, X), model.adapt):
        with pytest.raises(UnspurError, match=said):
            work(rows(clinic(100)[0]))


def test_bad_labels_are_refused(model, clinic):
    X, y = clinic(100)
    with pytest.raises(UnspurError, match=r"holds 2, but the model's classes are 0, 1"):
        model.adapt(X, y + 1)
    with pytest.raises(UnspurError, match="one label a row"):
        model.adapt(X, y[:10])


def linear(X, y, **given):
    return NuRDClassifier("linear", nuisance="site", random_state=0).fit(X, y, **given)


def test_coarse_features_are_familiar(clinic):
    def flags(*arguments):
        X, y = clinic(*arguments)
        return X.assign(marker=X.marker > 1, scanner=X.scanner > 1, noise=0), y

    model, (flipped, truth) = linear(*flags(800)), flags(1000, 0.1, 2)
    assert (monitor(model, flags(1000, 0.9, 1)[0]).verdict, monitor(model, flipped).verdict) == (
        CALM,
        SHIFTED,
    )
    assert accuracy(model.adapt(flipped), flipped, truth) > accuracy(model, flipped, truth)


def test_a_long_tail_of_levels_is_familiar(clinic):
    def with_towns(seed, prefix="t"):
        X, y = clinic(800, seed=seed)
        return X.assign(town=[f"{prefix}{at}" for at in np.random.default_rng(seed).zipf(1.3, 800)]), y

    model = linear(*with_towns(0))
    assert monitor(model, with_towns(1)[0]).verdict == CALM
    assert monitor(model, with_towns(1, "u")[0]).verdict == UNFAMILIAR


@pytest.mark.parametrize("filling", [np.nan, 0])
@pytest.mark.parametrize("n_blank", [400, 1000])
def test_blank_rows_are_unfamiliar_although_they_repeat(model, clinic, filling, n_blank):
    X = clinic(1000, seed=16)[0][FEATURES]
    X.iloc[:n_blank] = filling
    assert monitor(model, X).verdict == UNFAMILIAR


def test_labels_of_confirmed_cases_alone_are_not_used(model, clinic):
    X, y = clinic(500, 0.1, seed=17)
    with pytest.warns(UnspurWarning, match="labels were not used"):
        adapted = model.adapt(X, np.where(y == 1, 1, np.nan))
    np.testing.assert_array_equal(adapted.predict_proba(X), model.adapt(X).predict_proba(X))


def test_batches_may_go_by_a_feature(clinic):
    def with_wards(seed, wards=("a", "b")):
        X, y = clinic(800, seed=seed)
        return X.assign(ward=np.resize(wards, 800)), y

    model = linear(*with_wards(0))
    found = monitor(model, with_wards(1)[0], by="ward")
    assert UNFAMILIAR not in {found.verdict, *found.to_frame()["verdict"]}
    assert "also a feature" in found.to_dict()["notes"][0]
    assert monitor(model, with_wards(1, ("a", "new"))[0], by="ward").verdict == UNFAMILIAR


def test_columns_are_named_as_elsewhere(model, clinic):
    (X, y), flipped = clinic(500, seed=18), clinic(500, 0.1, seed=19)[0]
    found = monitor(model, flipped, (X, y, ["site"]), by=["site"])
    assert found.to_dict()["can_adapt"] and found.to_dict()["by"] == "site"
    assert len(monitor(model, X, by=[1, pd.Timestamp("2026")] * 250).to_frame()) == 2
    with pytest.raises(UnspurError, match="labels themselves"):
        monitor(model, flipped, (X, None, "site"))


def test_rows_in_groups_count_for_less(clinic):
    def visits(n_patients, seed):
        X, y = clinic(n_patients, 0.8, seed)
        patient, rng = np.repeat(np.arange(n_patients), 10), np.random.default_rng(seed)
        return X.iloc[patient].assign(noise=rng.normal(size=len(patient))), y[patient], patient

    X, y, patient = visits(200, 0)
    model = linear(X, y, groups=patient)
    assert {monitor(model, visits(30, seed)[0]).verdict for seed in range(1, 13)} == {CALM}
    assert monitor(model, clinic(1000, 0.1, seed=20)[0]).verdict == SHIFTED


def covers(found, truth):
    return found.interval[0] <= truth <= found.interval[1] < found.interval[0] + 0.2


@pytest.fixture(scope="module")
def rare(clinic):
    return linear(*clinic(6000, 0.8, positive=0.03))


def test_the_estimate_is_of_the_classes_that_predict_gives(rare, clinic):
    X, y = clinic(6000, 0.8, seed=1, positive=0.03)
    truth = balanced_accuracy_score(y, rare.predict(X))
    assert truth < 0.6 < 0.7 < balanced_accuracy_score(y, rare.predict_proba(X)[:, 1] > 0.03)
    assert monitor(rare, X).estimate == pytest.approx(truth, abs=0.03)


@pytest.mark.parametrize("threshold", [0.5, 0.97])
def test_another_models_own_threshold_counts(clinic, threshold):
    (X, y), (new, truth) = clinic(2000), clinic(2000, seed=2)
    other = FixedThresholdClassifier(LogisticRegression(), threshold=threshold).fit(X[FEATURES], y)
    found = monitor(other, new, (*clinic(2000, seed=1), "site"))
    assert found.estimate == pytest.approx(
        balanced_accuracy_score(truth, other.predict(new[FEATURES])), abs=0.04
    )


@pytest.mark.parametrize("pos_label", [0, 1])
@with_and_without_the_site
def test_the_estimate_follows_a_class_that_grows_fivefold(rare, clinic, pos_label, columns):
    X, y = clinic(6000, 0.8, seed=1, positive=0.15)
    X = X[columns]
    found = monitor(rare, X, metric="accuracy")
    assert covers(found, accuracy(rare, X, y)) and found.interval[1] < found.to_dict()["today"] - 0.04
    assert found.verdict == CALM and "own shares" in found.to_dict()["notes"][0]
    found = monitor(rare, X, metric="average_precision", pos_label=pos_label)
    truth = average_precision_score(y == pos_label, rare.predict_proba(X)[:, pos_label])
    assert found.estimate == pytest.approx(truth, abs=0.08) and f"label={pos_label}" in repr(found)


def test_the_estimate_is_of_the_mean_of_the_folds_and_not_of_one(clinic):
    def noisy(n_rows, seed):
        X, y = clinic(n_rows, 0.6, seed)
        extra = pd.DataFrame(np.random.default_rng(seed + 9).normal(size=(n_rows, 9))).add_prefix("copy")
        return X.join(3 * extra.add(y / 2, axis=0)), y + 0.0

    tree = DecisionTreeRegressor(min_samples_leaf=20, max_features=1)
    model = NuRDRegressor(tree, nuisance="site", method="plain", random_state=0).fit(*noisy(3000, 0))
    X, y = noisy(3000, 1)
    found, truth = monitor(model, X), r2_score(y, model.predict(X))
    assert found.to_dict()["today"] + 0.05 < found.estimate == pytest.approx(truth, abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("main", [7, 198])
def test_the_main_feature_of_a_wide_table_is_watched(clinic, main):
    def wide(seed):
        X, y = clinic(400, seed=seed)
        table = pd.DataFrame(np.random.default_rng(seed + 9).normal(size=(400, 600))).add_prefix("g")
        return table.assign(**{f"g{main}": X.marker}, site=X.site), y

    features = monitor(linear(*wide(0)), wide(1)[0].assign(**{f"g{main}": np.nan})).to_dict()["features"]
    assert (features[0]["name"], features[0]["what"]) == (f"g{main}", "missing")


def test_labels_correct_the_estimate(model, clinic):
    X, y = clinic(2000, seed=21)
    truth = balanced_accuracy_score(y, model.predict(X))
    assert (
        monitor(model, X, y=y).estimate == monitor(model, X.assign(label=y)).estimate == pytest.approx(truth)
    )
    is_known = np.arange(2000) < 100
    right, wrong = (monitor(model, X, y=np.where(is_known, each, np.nan)) for each in (y, 1 - y))
    assert right.verdict == CALM and right.estimate == pytest.approx(truth, abs=0.04)
    assert wrong.verdict == "the labels show a drop"
    assert wrong.estimate == pytest.approx(
        balanced_accuracy_score(1 - y[:100], model.predict(X[:100])), abs=0.02
    )
    assert wrong.to_dict()["labelled"]["without_labels"] == monitor(model, X).to_dict()["estimate"]

    assert monitor(model, X, y=np.where(X.index < 5, 1 - y, np.nan)).verdict == CALM

    late = np.arange(2000) >= 1000
    found = monitor(model, X, y=np.where(late, 1 - y, y), by=late)
    assert found.to_frame()["verdict"].tolist() == [CALM, "the labels show a drop"]
    assert found.to_frame()["estimate"].iloc[1] == pytest.approx(
        balanced_accuracy_score(1 - y[late], model.predict(X[late]))
    )


@pytest.mark.parametrize("filling", [0, "pending"])
def test_a_placeholder_column_is_no_label(model, clinic, filling):
    X = clinic(500, seed=22)[0]
    with pytest.warns(UnspurWarning, match="were not used"):
        assert monitor(model, X.assign(label=filling)).estimate == monitor(model, X).estimate


def ages(n_rows, seed):
    """Everyone at site 0 is of nearly one age."""
    rng = np.random.default_rng(seed)
    site = rng.integers(4, size=n_rows)
    age = rng.normal(50 + 3 * site, np.where(site == 0, 0.5, 12))
    return (
        pd.DataFrame({"brain": age + rng.normal(0, 5, n_rows), "scan": site + rng.normal(size=n_rows)}),
        age,
        site,
    )


@pytest.fixture(scope="module")
def of_ages():
    X, age, site = ages(3000, 0)
    return NuRDRegressor("linear", random_state=0).fit(X, age, nuisance=site)


def test_a_sites_r2_is_against_the_pooled_variance(of_ages):
    X, age, site = ages(2000, 1)
    truth = 1 - pd.Series(np.square(of_ages.predict(X) - age)).groupby(site).mean() / ages(3000, 0)[1].var()
    for y, tolerance in ((None, 0.05), (age, 1e-9)):
        np.testing.assert_allclose(
            monitor(of_ages, X, y=y, by=site).to_frame()["estimate"], truth, atol=tolerance
        )


@pytest.mark.slow
def test_a_model_that_learnt_its_people_is_not_confirmed_on_new_ones(tmp_path):
    def visits(people, seed):
        rng, who = np.random.default_rng([people, seed]), np.repeat(np.arange(100), 20)
        weight, level = np.random.default_rng(people).normal(size=(2, 100))[:, who]
        return (
            pd.DataFrame({"weight": weight, "voice": rng.normal(size=2000)}),
            level + rng.normal(0, 0.2, 2000),
            who,
        )

    X, y, who = visits(0, 0)
    NuRDRegressor("trees", method="plain", random_state=0).fit(X, y, nuisance=who % 2).save(
        tmp_path / "model"
    )
    model = load(tmp_path / "model")
    (known, truth, _), (new, other, _) = visits(0, 1), visits(1, 1)
    assert r2_score(other, model.predict(new)) < 0 < 0.5 < r2_score(truth, model.predict(known))
    assert monitor(model, known).estimate == pytest.approx(r2_score(truth, model.predict(known)), abs=0.1)
    found = monitor(model, new)
    assert found.estimate is None and "never saw" in found.to_dict()["features"][0]["what"]


@pytest.mark.parametrize("mark", [-999, 0])
def test_a_sentinel_or_a_filler_among_later_labels_is_a_gap(of_ages, mark):
    X, age, _ = ages(500, 2)
    marked, empty = (np.where(np.arange(500) < 50, age + 3, filling) for filling in (mark, np.nan))
    with pytest.warns(UnspurWarning, match=f"^{mark} .* unlabelled"):
        adapted = of_ages.adapt(X, marked)
    np.testing.assert_array_equal(adapted.predict(X), of_ages.adapt(X, empty).predict(X))
    assert monitor(of_ages, X, y=marked).estimate == monitor(of_ages, X, y=empty).estimate


def test_one_wild_label_does_not_move_the_intercept(of_ages):
    X, age, _ = ages(500, 3)
    labels = np.where(np.arange(500) < 50, age, np.nan)
    labels[0] = 5000
    assert r2_score(age, of_ages.adapt(X, labels).predict(X)) > 0.7


def test_a_label_column_of_one_class_is_not_used(rare, clinic):
    X = clinic(500, 0.1, seed=23)[0]
    np.testing.assert_array_equal(
        rare.adapt(X, np.zeros(500)).predict_proba(X), rare.adapt(X).predict_proba(X)
    )


def test_adapting_does_not_depend_on_the_rows_order(model, clinic):
    X, y = clinic(8000, 0.2, seed=24)
    order = np.lexsort((y, X.groupby(y).cumcount()))  # The classes take turns.
    np.testing.assert_allclose(
        model.adapt(X, y).predict_proba(X), model.adapt(X.iloc[order], y[order]).predict_proba(X), atol=1e-6
    )


def test_a_model_that_would_do_worse_on_the_labels_is_not_returned(model, clinic):
    X, y = clinic(2000, 0.1, seed=25)
    # The only labels are of the rows that go against the batch's pattern, and a few others.
    is_known = ((X.site == "south") == (y == 1)) | (X.index < 100)
    assert (
        accuracy(model.adapt(X), X[is_known], y[is_known]) < accuracy(model, X[is_known], y[is_known]) - 0.1
    )
    adapted = model.adapt(X, np.where(is_known, y, np.nan))
    assert accuracy(adapted, X[is_known], y[is_known]) >= accuracy(model, X[is_known], y[is_known])


def test_a_note_points_out_the_training_rows(model, clinic):
    note = "were in the model's training data"
    assert note in " ".join(monitor(model, clinic(4000)[0]).to_dict()["notes"])
    assert note not in " ".join(monitor(model, clinic(4000, seed=1)[0]).to_dict()["notes"])
