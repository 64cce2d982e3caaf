import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, UnspurWarning, compare, load
from unspur.datasets import make_colored_digits, make_gaussian_regression

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
FEATURES = ["marker", "scanner", "noise"]
NAMES = np.array(["well", "ill"])  # Sorting turns them round.


class FittedOnce(LogisticRegression):
    def fit(self, X, y):
        assert not hasattr(FittedOnce, "is_done")
        FittedOnce.is_done = True
        return super().fit(X, y)


@pytest.fixture(scope="module")
def old(clinic):
    X, y = clinic(2000, seed=1)
    return FittedOnce().fit(X[FEATURES], NAMES[y])


def test_a_frozen_classifier_is_repaired_and_never_refitted(old, clinic):
    (X, y), (flipped, truth) = clinic(), clinic(5000, 0.1, seed=2)
    with pytest.warns(UnspurWarning, match="never trained on"):
        model = NuRDClassifier(FrozenEstimator(old), nuisance="site", random_state=0).fit(X, NAMES[y])
    assert np.mean(old.predict(flipped[FEATURES]) == NAMES[truth]) < 0.45
    assert np.mean(model.predict(flipped) == NAMES[truth]) > 0.7
    assert model.learner_ == "FittedOnce, frozen"


def test_a_comparisons_plain_model_is_the_old_one(old, clinic):
    X, y = clinic()
    report = compare(X, NAMES[y], nuisance="site", estimator=FrozenEstimator(old))
    assert report.recommended == "NuRD"
    logits = report.models["plain"].decision_function(X), old.decision_function(X[FEATURES])
    assert np.corrcoef(*logits)[0, 1] == pytest.approx(1)


def test_the_old_model_gets_its_own_columns(old, clinic):
    def wider(X):
        return X.assign(region=X.site).iloc[:, ::-1]

    (X, y), (flipped, truth) = clinic(600), clinic(1000, 0.1, seed=2)
    model = NuRDClassifier(FrozenEstimator(old), nuisance="site", random_state=0).fit(wider(X), NAMES[y])
    assert np.mean(model.predict(wider(flipped)) == NAMES[truth]) > 0.7


def test_values():
    before, (X, y, z), flipped = (
        make_gaussian_regression(2000, a=a, random_state=seed) for seed, a in enumerate((1, 1, -1))
    )
    old = LinearRegression().fit(before.X, before.y)
    model = NuRDRegressor(FrozenEstimator(old), random_state=0).fit(X, y, nuisance=z)
    assert (
        r2_score(flipped.y, old.predict(flipped.X))
        < 0.3
        < 0.6
        < r2_score(flipped.y, model.predict(flipped.X))
    )


@pytest.mark.slow
def test_many_classes_of_images():
    def pictures(sample):
        return sample.X.reshape(len(sample.X), 3, 8, 8)

    train = make_colored_digits(n_classes=10, association=0.8, split="train", random_state=0)
    new = make_colored_digits(n_classes=10, association=0.05, split="test", random_state=0)
    flat = FunctionTransformer(lambda images: images.reshape(len(images), -1))
    old = make_pipeline(flat, LogisticRegression(C=0.01)).fit(pictures(train)[::2], train.y[::2])
    model = NuRDClassifier(FrozenEstimator(old), random_state=0)
    model.fit(pictures(train)[1::2], train.y[1::2], nuisance=train.nuisance[1::2])
    before, after = (np.mean(each.predict(pictures(new)) == new.y) for each in (old, model))
    assert after > before + 0.2


def test_what_cannot_be_repaired_is_refused(old, clinic):
    X, y = clinic(300)
    for estimator, table, labels, said in [
        (old, X, y, "has the classes 'ill', 'well', but y has 0, 1"),
        (old, X.drop(columns="noise"), NAMES[y], "cannot predict these rows.*'noise'"),
        (LogisticRegression(), X, y, "not fitted"),
    ]:
        with pytest.raises(UnspurError, match=said):
            NuRDClassifier(FrozenEstimator(estimator), nuisance="site").fit(table, labels)


def with_vendor(clinic, link, *args, **kwargs):
    X, y = clinic(*args, **kwargs)
    return X.assign(vendor=link(1.4 * X.marker + X.scanner - 2.5)), y


@pytest.mark.parametrize("link", [expit, lambda logit: 10 * logit])
def test_a_base_score_is_repaired_and_checked_after_a_clone_and_a_save(clinic, link, tmp_path):
    (X, y), (later, truth) = with_vendor(clinic, link, 800), with_vendor(clinic, link, 1000, 0.1, seed=2)
    model = NuRDClassifier("linear", nuisance="site", base_score="vendor", cv=2, random_state=0)
    clone(model).fit(X, y).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.base_score == "vendor"
    assert np.mean((later.vendor > link(0)) == truth) < 0.55 < 0.7 < np.mean(model.predict(later) == truth)
    for scores, said in [(100 * later.vendor, "scale of training"), (np.nan, "is empty")]:
        with pytest.raises(UnspurError, match=f"'vendor'.*{said}"):
            model.predict(later.assign(vendor=scores))
    for scores, said in [
        (later.vendor / 100, "hardly varies"),
        (later.vendor.mask(truth == 0), "is missing"),
    ]:
        with pytest.warns(UnspurWarning, match=f"'vendor'.*{said}"):
            model.predict(later.assign(vendor=scores))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"base_score": "vendr"}, "Did you mean 'vendor'"),
        ({"base_score": np.zeros(200)}, "in a column of X"),
        ({"base_score": "site"}, "also the nuisance"),
        ({"encoder": FunctionTransformer()}, "Leave out the encoder"),
        ({"estimator": LogisticRegression()}, "your own estimator"),
    ],
)
def test_a_base_score_that_cannot_work_is_refused(clinic, settings, said):
    model = NuRDClassifier("linear", nuisance="site", base_score="vendor").set_params(**settings)
    with pytest.raises(UnspurError, match=said):
        model.fit(*with_vendor(clinic, expit, 200))


def test_a_base_score_goes_by_position_in_an_array(clinic):
    X, y = with_vendor(clinic, expit, 200)
    frame = X.drop(columns="site")
    found, expected = (
        NuRDClassifier("linear", base_score=name, random_state=0)
        .fit(rows, y, nuisance=X.site)
        .predict_proba(rows)
        for name, rows in ((3, frame.to_numpy()), (frame.columns[3], frame))
    )
    np.testing.assert_allclose(found, expected)
    with pytest.raises(UnspurError, match="a data frame or a dense array"):
        NuRDClassifier("linear", base_score=3).fit(sparse.csr_matrix(frame), y, nuisance=X.site)
