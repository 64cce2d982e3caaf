"""keep_nuisance: the site is used where it is known, and an ordinary model stands in where it is not."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from unspur import (
    NuRDClassifier,
    NuRDRegressor,
    UnspurError,
    UnspurWarning,
    compare,
    export_onnx,
    load,
    monitor,
)

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
BEST = norm.cdf(1)  # The classes are two standard deviations apart within a site.
NEW = "missing, or has a value that training saw seldom or never"


def visits(n_rows, association=1.0, n_sites=4, n_classes=2, seed=0):
    """Each site adds a bias to the markers, which nothing else reveals. Its bias also goes with the label."""
    rng, bias = np.random.default_rng(seed), np.linspace(-2, 2, n_sites)
    site = rng.integers(n_sites, size=n_rows)
    logits = association * np.outer(bias[site], np.linspace(-0.5, 0.5, n_classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    markers = 2 * np.eye(n_classes)[y][:, 1:] + bias[site, None] + rng.normal(size=(n_rows, n_classes - 1))
    X = pd.DataFrame(markers).add_prefix("marker").assign(noise=rng.normal(size=n_rows))
    return X.assign(site=[f"site {code}" for code in site]), y


def as_codes(X):
    """Codes in an order that says nothing of the bias."""
    codes = X["site"].str.removeprefix("site ").astype(int)
    return X.assign(site=codes * 7 % (codes.max() + 1) + 10)


def as_number(X):
    return X.assign(site=X["site"].str.removeprefix("site ").astype(int) / 7)


def as_two_columns(X):
    codes = X["site"].str.removeprefix("site ").astype(int)
    return X.assign(site=(codes // 2).astype(str) + "th", ward=np.where(codes % 2, "east", "west"))


def kept(estimator="linear", nuisance="site", kind=NuRDClassifier, **settings):
    return kind(estimator, nuisance=nuisance, keep_nuisance=True, random_state=0, **settings)


@pytest.mark.parametrize(
    ("form", "nuisance", "n_sites"),
    [
        (lambda X: X, "site", 4),
        (lambda X: X, "site", 80),
        (as_codes, "site", 12),
        (as_number, "site", 80),
        (as_two_columns, ["site", "ward"], 4),
        (lambda X: as_codes(X).to_numpy(), 2, 12),
        (lambda X: sparse.csr_matrix(as_codes(X).to_numpy()), 2, 12),
    ],
    ids=["words", "many levels", "codes", "a number", "two columns", "an array", "a sparse matrix"],
)
def test_the_site_is_corrected_for_exactly(form, nuisance, n_sites):
    (X, y), (X_new, y_new) = visits(6000, n_sites=n_sites), visits(6000, -1, n_sites, seed=1)
    model = kept(nuisance=nuisance).fit(form(X), y)
    assert np.mean(model.predict(form(X_new)) == y_new) == pytest.approx(BEST, abs=0.025)


def test_many_classes_are_corrected_for_the_site():
    (X, y), (X_new, y_new) = visits(4000, 1, 12, 4), visits(4000, -1, 12, 4, seed=1)
    bias = np.linspace(-2, 2, 12)[X_new["site"].str.removeprefix("site ").astype(int)]
    unbiased = X_new.filter(like="marker").to_numpy() - bias[:, None]
    best = np.column_stack([np.ones(len(bias)), unbiased]).argmax(axis=1)
    predicted = kept(class_prior="balanced").fit(as_codes(X), y).predict(as_codes(X_new))
    assert np.mean(predicted == y_new) == pytest.approx(np.mean(best == y_new), abs=0.025)


def doses(n_rows, association, seed):
    rng = np.random.default_rng(seed)
    bias = np.linspace(-1, 1, 8)[site := rng.integers(8, size=n_rows)]
    y = association * bias + rng.normal(size=n_rows)
    marker = y + 3 * bias + 0.5 * rng.normal(size=n_rows)
    return pd.DataFrame({"marker": marker, "site": [f"site {code}" for code in site]}), y


def test_values_are_corrected_for_the_site():
    (X, y), (X_new, y_new) = doses(4000, 1, 0), doses(4000, -1, 1)
    predicted = kept(kind=NuRDRegressor).fit(X, y).predict(X_new)
    assert r2_score(y_new, predicted) == pytest.approx(y.var() / (y.var() + 0.25), abs=0.02)


@pytest.mark.parametrize(
    ("method", "ordinary"), [("NuRD", "NuRD"), ("reweighted", "NuRD"), ("plain", "plain")]
)
@pytest.mark.parametrize("estimator", [None, "linear"])
def test_a_new_or_missing_site_gets_the_ordinary_prediction(estimator, method, ordinary):
    X, y = visits(600)
    model = kept(estimator, method=method).fit(X, y)
    without = NuRDClassifier(estimator, nuisance="site", method=ordinary, random_state=0).fit(X, y)
    later = X.head(4).assign(site=["site 0", "site 9", None, "site 3"])
    with pytest.warns(UnspurWarning, match=f"site is {NEW}.*ordinary {ordinary} model"):
        found = model.predict_proba(later)
    np.testing.assert_allclose(found[1:3], without.predict_proba(later)[1:3])
    np.testing.assert_allclose(found[[0, 3]], model.predict_proba(later.iloc[[0, 3]]))
    assert not np.allclose(found[[0, 3]], without.predict_proba(later)[[0, 3]], atol=0.01)


def test_a_row_that_was_copied_to_another_site_is_held_out_with_its_copy():
    X, y = visits(300)
    both = pd.concat([X, X.head(40).assign(site="site 9")])
    assert kept().fit(both, np.append(y, y[:40])).n_duplicates_ == 40


def test_many_sites_with_a_strong_association_are_not_taken_for_people(recwarn):
    X, y = visits(2000, association=3, n_sites=60)
    model = kept().fit(X, y)
    assert not [each for each in recwarn if "group" in str(each.message)]
    with pytest.warns(UnspurWarning, match=NEW):
        model.predict(X.assign(site="new"))


def test_known_sites_get_no_note(recwarn):
    X, y = visits(300)
    kept().fit(X, y).predict(X)
    assert not any(NEW in str(each.message) for each in recwarn)


@pytest.mark.parametrize(("form", "unknown"), [(as_codes, 99), (as_codes, np.nan), (as_number, np.nan)])
def test_a_new_code_or_a_missing_number_gets_the_ordinary_prediction(form, unknown):
    X, y = visits(600, n_sites=12)
    without = NuRDClassifier("linear", nuisance="site", random_state=0).fit(form(X), y)
    later = form(X).assign(site=unknown)
    np.testing.assert_allclose(kept().fit(form(X), y).predict_proba(later), without.predict_proba(later))


def picks_the_site():
    columns = make_column_transformer((OneHotEncoder(), ["site"]), (StandardScaler(), ["marker0"]))
    return make_pipeline(columns, LogisticRegression())


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_pipeline_that_refuses_new_sites_never_sees_one(is_frozen):
    (X, y), (X_new, y_new) = visits(2000), visits(2000, 0, seed=1)
    learner = FrozenEstimator(picks_the_site().fit(*visits(2000, seed=2))) if is_frozen else picks_the_site()
    model = kept(learner).fit(X, y)
    without = NuRDClassifier("linear", nuisance="site", random_state=0).fit(X, y)
    assert np.mean(model.predict(X_new) == y_new) == pytest.approx(BEST, abs=0.025)
    assert np.mean(model.predict(X_new.assign(site="new")) == without.predict(X_new)) > 0.95


def test_a_pipeline_that_refuses_new_sites_is_still_monitored():
    model, (X, _) = kept(picks_the_site()).fit(*visits(2000)), visits(1000, -1, seed=1)
    assert (
        monitor(model, X.assign(site=X["site"].mask(X.index < 20, "new"))).verdict
        == "the association has shifted"
    )
    assert monitor(model, X.assign(site="new")).verdict == "unfamiliar rows"


def test_a_date_long_after_training_is_new():
    X, y = visits(1000, n_sites=80)
    days = pd.to_timedelta(as_number(X)["site"] * 60, "D").dt.round("D")
    X = X.assign(site=pd.Timestamp("2020-01-01") + days)
    model, without = kept().fit(X, y), NuRDClassifier("linear", nuisance="site", random_state=0).fit(X, y)
    later = X.assign(site=pd.Timestamp("2026-01-01"))
    np.testing.assert_allclose(model.predict_proba(later), without.predict_proba(later))
    assert (model.predict_proba(X) != without.predict_proba(X)).all()


def test_an_ordinary_model_that_exceeds_the_price_is_named():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    X = pd.DataFrame(
        {"marker": y + 3 * (site := y ^ (rng.random(2000) < 0.3)) + rng.normal(size=2000), "site": site}
    )
    with pytest.warns(
        UnspurWarning, match="site is new or missing: The NuRD model loses more than max_price"
    ):
        model = kept(strength=100, max_price=0.1).fit(X, y)
    with pytest.warns(UnspurWarning, match="ordinary plain model"):
        model.predict(X.assign(site=7))


def test_sites_that_are_held_out_whole_are_not_said_to_be_corrected_for():
    X, y = visits(600, n_sites=12)
    settings = {"nuisance": "site", "groups": "site", "estimator": "linear"}
    with pytest.warns(UnspurWarning, match="cannot correct for site, since the groups"):
        reports = [compare(X, y, keep_nuisance=keep, **settings) for keep in (False, True)]
    assert [each.to_dict()["comparison"]["known_nuisance"] for each in reports] == [None, None]


@pytest.mark.parametrize(
    "form", [lambda X: X[["site"]], lambda X: X.assign(site=as_codes(X)["site"] + 10**16)]
)
def test_a_lone_site_and_very_long_codes_export(form, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = visits(400)
    export_onnx(kept().fit(form(X), y), tmp_path / "model.onnx")
    inputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_inputs()
    assert {each.name: each.type for each in inputs}["site"] == "tensor(string)"


def test_a_learner_that_refuses_a_constant_is_still_fitted_and_says_what_it_lacks():
    class Picky(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            if not np.ptp(np.asarray(X), axis=0).all():
                raise ValueError("A column is constant.")
            return super().fit(X, y, sample_weight)

    X, y = visits(600)
    with pytest.warns(UnspurWarning, match="A column is constant.*no ordinary model stands in"):
        model = kept(Picky()).fit(as_number(X), y)
    assert np.mean(model.predict(as_number(X)) == y) > 0.8


def test_offsets_that_are_noise_do_not_flatter_the_audit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": rng.normal(size=3000), "site": rng.integers(300, size=3000).astype(str)})
    model = kept(strength=100).fit(X.assign(site="site " + X["site"]), rng.integers(2, size=3000))
    assert model.audit_.to_dict()["model"]["today"]["value"] == pytest.approx(0.5, abs=0.03)


def test_values_cannot_be_kept():
    X, y = visits(300)
    features, site = X.drop(columns="site"), X["site"]
    with pytest.warns(UnspurWarning, match="keep_nuisance has no effect.*Add its column to X"):
        kept(nuisance=None).fit(features, y, nuisance=site)
    with pytest.raises(UnspurError, match="Add its column to X"):
        compare(features, y, nuisance=site, keep_nuisance=True)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_comparison_foretells_the_gain(n_classes):
    X, y = visits(3000, n_classes=n_classes)
    ordinary, known = (
        compare(X, y, nuisance="site", estimator="linear", keep_nuisance=keep) for keep in (False, True)
    )
    foretold, found = (each.to_dict()["comparison"]["known_nuisance"] for each in (ordinary, known))
    real_gain = (
        known.to_dict()["model"]["bounded_worst_case"]["value"]
        - (ordinary.to_dict()["model"]["bounded_worst_case"]["value"])
    )
    assert (foretold["is_used"], found["is_used"]) == (False, True) and real_gain > 0.08
    assert found["gain_bounded_worst_case"]["value"] == pytest.approx(real_gain, abs=1e-6)
    assert foretold["gain_bounded_worst_case"]["value"] == pytest.approx(real_gain, abs=0.05)
    assert "--keep-nuisance" in " ".join(str(ordinary).split()) and "--keep-nuisance" in ordinary.to_html()
    assert all("site" in model.feature_names_in_ for model in known.models.values())


def test_a_comparison_foretells_the_gain_from_values_too():
    X, y = visits(1000)
    by_name = compare(X, y, nuisance="site", estimator="linear")
    by_values = compare(
        X.drop(columns="site").to_numpy(), y, nuisance=X["site"].to_numpy(), estimator="linear"
    )
    gains = [
        each.to_dict()["comparison"]["known_nuisance"]["gain_bounded_worst_case"]
        for each in (by_name, by_values)
    ]
    assert gains[0]["low"] > 0 and gains[0] == pytest.approx(gains[1])


FORMS = {
    "words": (lambda X: X, "site", "new"),
    "codes": (as_codes, "site", 99),
    "a number": (as_number, "site", np.nan),
    "two columns": (as_two_columns, ["site", "ward"], "new"),
}


def with_unknown_sites(X, unknown):
    return X.assign(site=X["site"].where(np.arange(len(X)) % 3 > 0, unknown))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_saves_and_exports(form, n_classes, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    shaped, nuisance, unknown = FORMS[form]
    X, y = visits(500, n_sites=12, n_classes=n_classes)
    model = kept("trees", nuisance, strength=1).fit(shaped(X), y)
    later = with_unknown_sites(shaped(X), unknown)
    model.save(tmp_path / "model.unspur")
    loaded = load(tmp_path / "model.unspur")
    np.testing.assert_array_equal(loaded.predict_proba(later), model.predict_proba(later))
    export_onnx(loaded, tmp_path / "model.onnx")
    feed = {
        name: column.to_numpy(float if column.dtype.kind in "if" else object)[:, None]
        for name, column in later.items()
    }
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], feed)
    np.testing.assert_allclose(found, model.predict_proba(later), atol=1e-5)


def test_a_regressor_of_an_array_exports(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = doses(500, 1, 0)
    model = kept(nuisance=1, kind=NuRDRegressor).fit(as_codes(X).to_numpy(), y)
    export_onnx(model, tmp_path / "model.onnx")
    later = with_unknown_sites(as_codes(X), 99).to_numpy()
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"features": later})
    np.testing.assert_allclose(found, model.predict(later), atol=1e-6)


@pytest.mark.slow
def test_a_network_has_a_fallback_too(tmp_path):
    neural = pytest.importorskip("unspur.neural", exc_type=ImportError)
    X, y = visits(300)
    settings = {"nuisance": "site", "epochs": 1, "cv": 2, "random_state": 0}
    neural.NeuralNuRDClassifier(keep_nuisance=True, **settings).fit(X, y).save(tmp_path / "model.unspur")
    model, without = load(tmp_path / "model.unspur"), neural.NeuralNuRDClassifier(**settings).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X.assign(site="new")), without.predict_proba(X), atol=1e-5)
    export_onnx(model, tmp_path / "model.onnx")  # It compares the graph with the model.
    assert (tmp_path / "model.onnx").exists()


@pytest.mark.parametrize(("form", "n_sites"), [(lambda X: X, 4), (as_number, 80)])
def test_the_monitor_and_adapt_follow_the_site(form, n_sites):
    (X, y), (X_new, y_new) = visits(3000, 1, n_sites), visits(2000, -1, n_sites, seed=1)
    model, later = kept().fit(form(X), y), form(X_new)
    assert monitor(model, form(visits(2000, 1, n_sites, seed=2)[0])).verdict == "no shift found"
    assert monitor(model, later).verdict == "the association has shifted"
    before, after = (np.mean(each.predict(later) == y_new) for each in (model, model.adapt(later)))
    assert after > before + 0.01
