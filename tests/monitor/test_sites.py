"""Batches that have the nuisance's own columns."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, r2_score

from tests.cli.conftest import run_unspur
from unspur import NuRDClassifier, NuRDRegressor, UnspurWarning, load, monitor
from unspur._io.model_file import read_model
from unspur.datasets import make_gaussian_classes

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
CALM, SHIFTED = "no shift found", "the association has shifted"


def wards(n_rows, tie, seed, n_sites=2, n_classes=2, tell=0.3):
    """With chance `tie`, a row's site follows its label, or if that is negative, the next label.

    The markers show the label well, and `scanner` shows the site only as far as `tell`.
    """
    rng = np.random.default_rng(seed)
    y, z = rng.integers(n_classes, size=n_rows), rng.integers(n_sites, size=n_rows)
    z = np.where(rng.random(n_rows) < abs(tie), z - z % n_classes + (y + (tie < 0)) % n_classes, z)
    X = pd.DataFrame(1.8 * np.eye(n_classes)[y] + rng.normal(size=(n_rows, n_classes))).add_prefix("marker")
    return X.assign(scanner=tell * (z % n_classes) + rng.normal(size=n_rows), site=[f"s{at}" for at in z]), y


def fitted(X, y, nuisance="site", **settings):
    return NuRDClassifier("linear", nuisance=nuisance, random_state=0, **settings).fit(X, y)


def shares(found):
    return pd.DataFrame(found.to_dict()["cells"]).pivot(index="label", columns="nuisance", values="batch")


def used(found):
    return found.to_dict()["rows_with_nuisance"]


def notes(found):
    return " ".join(found.to_dict()["notes"])


@pytest.fixture(scope="module")
def model():
    return fitted(*wards(4000, 0.8, 0))


@pytest.mark.parametrize(("n_sites", "n_classes"), [(2, 2), (6, 2), (5, 5)])
def test_the_sites_are_counted_and_their_prevalence_is_estimated(n_sites, n_classes):
    model = fitted(*wards(5000, 0.7, 0, n_sites, n_classes))
    X, y = wards(4000, -0.7, 1, n_sites, n_classes)
    found, truth = monitor(model, X), pd.crosstab(y, X.site, normalize=True).to_numpy()
    assert (found.verdict, used(found)) == (SHIFTED, 4000) and "own values of site were used" in notes(found)
    np.testing.assert_allclose(shares(found).sum(), truth.sum(axis=0), atol=1e-5)
    np.testing.assert_allclose(shares(found), truth, atol=0.03)
    blind = monitor(model, X.drop(columns="site"))
    assert used(blind) == 0 and "Give the batch the column 'site'" in notes(blind)
    assert np.abs(shares(blind) - truth).max().max() > 0.06
    assert monitor(model, wards(4000, 0.7, 2, n_sites, n_classes)[0]).verdict == CALM


def test_many_small_sites_find_their_pools_and_rare_ones_are_not_new(tmp_path):
    X, y = wards(4000, 0.8, 0, n_sites=120)
    X.loc[:5, "site"] = ["rare", "rare", "rarer", "rarer", "rarer", "lone"]
    fitted(X, y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    found = monitor(model, X)
    assert used(found) == 3999 and found.verdict == CALM
    cells = pd.DataFrame(found.to_dict()["cells"]).groupby("nuisance")[["training", "batch"]].sum()
    assert len(cells) < 10
    np.testing.assert_allclose(cells["batch"], cells["training"], atol=1e-3)
    assert monitor(model, wards(1000, -0.8, 1, n_sites=120)[0]).verdict == SHIFTED


def test_pools_that_differed_only_by_chance_in_training_raise_no_alarm():
    found = monitor(fitted(*wards(1500, 0, 0, n_sites=150)), wards(20_000, 0, 1, n_sites=150)[0])
    assert found.to_dict()["moved"] > 0.08 and found.verdict == CALM and used(found) > 15_000


def test_a_few_rows_in_each_bin_do_not_seem_to_contradict_the_column():
    def drawn(n_rows, seed):
        X, y, z = make_gaussian_classes(n_rows, random_state=seed)
        return pd.DataFrame(X).add_prefix("x").assign(site=z), y

    model = fitted(*drawn(2000, 0))
    found = [monitor(model, drawn(50, seed)[0]) for seed in range(1, 21)]
    assert sum(used(each) == 50 for each in found) >= 18 and {each.verdict for each in found} == {CALM}


@pytest.mark.parametrize("other", [None, "new"])
def test_rows_of_a_new_or_missing_site_are_estimated_from_their_features(other):
    model = fitted(*wards(4000, 0.8, 0, tell=3), method="plain")
    (known, y_known), (rest, y_rest) = wards(2000, 0.8, 1, tell=3), wards(1000, -0.8, 2, tell=3)
    X, y = pd.concat([known, rest.assign(site=other)]), np.append(y_known, y_rest)
    found = monitor(model, X)
    assert used(found) == 2000 and "other 1,000" in notes(found) and found.verdict == SHIFTED
    truth = pd.crosstab(y, np.append(known.site, rest.site), normalize=True)
    np.testing.assert_allclose(shares(found), truth, atol=0.03)
    assert found.interval[0] < balanced_accuracy_score(y, model.predict(X)) < found.interval[1]
    nothing = monitor(model, X.assign(site=other))
    assert nothing.estimate == monitor(model, X.drop(columns="site")).estimate
    assert used(nothing) == 0 and "training never saw" in notes(nothing)


def test_many_missing_sites_neither_hide_a_shift_nor_look_like_one():
    model = fitted(*wards(4000, 0.3, 0, tell=0))
    for tie, verdict in [(0.3, CALM), (-0.3, SHIFTED)]:
        X = wards(1000, tie, 1, tell=0)[0]
        assert monitor(model, X.assign(site=X.site.mask(X.index % 2 == 0))).verdict == verdict


def test_swapped_codes_are_noticed_and_not_used():
    model, X = fitted(*wards(4000, 0.8, 0, tell=3)), wards(1000, 0.8, 1, tell=3)[0]
    found = monitor(model, X.assign(site=X.site.map({"s0": "s1", "s1": "s0"})))
    assert (found.verdict, used(found)) == (CALM, 0) and "Check how it is coded" in notes(found)
    assert found.estimate == monitor(model, X.drop(columns="site")).estimate


@pytest.mark.parametrize("kind", [NuRDClassifier, NuRDRegressor])
def test_a_number_is_cut_as_in_training_and_no_row_s_value_is_stored(kind, tmp_path):
    def drawn(tie, seed):
        level, noise, dose, scanner = np.random.default_rng(seed).normal(size=(4, 3000))
        level = level if kind is NuRDRegressor else np.sign(level)
        dose = tie * level + np.sqrt(1 - tie**2) * dose
        X = pd.DataFrame({"marker": level + 0.5 * noise, "scanner": 0.3 * dose + scanner, "dose": dose})
        return X.assign(dose=X.dose.mask(X.index % 10 == 0)), level if kind is NuRDRegressor else level > 0

    X, y = drawn(0.7, 0)
    kind("linear", nuisance="dose", random_state=0).fit(X, y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    cells = (
        pd.DataFrame(monitor(model, X).to_dict()["cells"]).groupby("nuisance")[["training", "batch"]].sum()
    )
    np.testing.assert_allclose(cells["batch"], cells["training"], atol=0.004)
    assert cells["batch"]["(missing)"] == pytest.approx(0.1, abs=1e-4)
    edges = read_model(tmp_path / "model")["fit"].mixture.within_bins.edges
    assert np.isfinite(edges).sum() > 5 and not np.isin(edges, X.dose.dropna()).any()

    X, y = drawn(-0.7, 1)
    found, score = monitor(model, X), r2_score if kind is NuRDRegressor else balanced_accuracy_score
    assert (found.verdict, used(found)) == (SHIFTED, 3000)
    assert found.estimate == pytest.approx(score(y, model.predict(X)), abs=0.04)
    assert "numbers" in notes(monitor(model, X.assign(dose="high")))


def test_several_columns_are_used_if_they_are_categories():
    def with_more(X):
        return X.assign(night=X.index % 3 == 0, age=np.sin(X.index))

    (X, y), later = wards(4000, 0.8, 0), with_more(wards(900, -0.8, 1)[0])
    model = fitted(with_more(X).drop(columns="age"), y, ["site", "night"])
    found = monitor(model, later.assign(night=later.night.astype(float)))  # as another file may spell it
    np.testing.assert_allclose(shares(found).sum(), later.groupby(["site", "night"]).size() / 900, atol=1e-4)
    assert "column 'night'" in notes(monitor(model, later.drop(columns="night")))
    found = monitor(fitted(with_more(X).drop(columns="night"), y, ["site", "age"]), later)
    assert used(found) == 0 and "only if the nuisance is one number" in notes(found)


def test_a_nuisance_that_names_people_is_not_matched():
    X, y = wards(2000, 0.8, 0, n_sites=4)
    X = X.assign(site=X.site.str.replace("s", "MRN77123"))
    found = monitor(fitted(X, y), X)
    assert (
        used(found) == 0 and "identify people" in notes(found) and "MRN7" not in json.dumps(found.to_dict())
    )


def test_an_array_may_have_the_column_that_was_named_by_position():
    def as_array(X):
        return X.assign(site=X.site == "s1").to_numpy(float)

    (X, y), later = wards(2000, 0.8, 0), as_array(wards(500, 0, 1)[0])
    model = fitted(as_array(X), y, 3)
    assert (used(monitor(model, later)), used(monitor(model, later[:, :3]))) == (500, 0)


def test_a_reference_names_the_column_for_any_model(model):
    (X, y), later = wards(3000, 0.8, 3), wards(1000, -0.8, 4)[0]
    other = LogisticRegression().fit(X.drop(columns="site"), y)
    X, later = (each.assign(ward=each.site + "w") for each in (X, later))
    for each in (other, model):
        found = monitor(each, later, (X, y, "ward"))
        assert (found.verdict, used(found)) == (SHIFTED, 1000) and list(shares(found)) == ["s0w", "s1w"]


def test_each_batch_of_by_uses_its_own_rows_sites(model):
    X = pd.concat([wards(21_000, 0.8, 1)[0].assign(week=1), wards(1000, -0.8, 2)[0].assign(week=2)])
    batches = monitor(model, X, by="week").to_dict()["batches"]
    assert [(each["verdict"], each["rows_with_nuisance"]) for each in batches] == [
        (CALM, 21_000),
        (SHIFTED, 1000),
    ]
    by_site = monitor(model, X, by="site").to_dict()["batches"]
    assert [each["rows_with_nuisance"] for each in by_site] == [each["rows"] for each in by_site]


def test_adapting_follows_a_shift_that_the_features_alone_hardly_show():
    def drawn(n_rows, tie, seed):
        X, y = wards(n_rows, tie, seed, tell=0.6)
        return X.drop(columns="marker0"), y

    model, (X, y), (later, truth) = fitted(*drawn(4000, 0.8, 0)), drawn(100, -0.8, 1), drawn(20_000, -0.8, 2)
    with pytest.warns(UnspurWarning, match="own values of site were used"):
        adapted = model.adapt(X)
    later = later.drop(columns="site")
    # Bayes' rule under the reversal, in which a tenth of class 1 is at the site that raises the scanner.
    ratio = np.exp(0.6 * later.scanner - 0.18)
    best = 1.8 * later.marker1 - 1.62 + np.log((0.9 + 0.1 * ratio) / (0.1 + 0.9 * ratio))
    gaps = [
        np.abs(each.decision_function(later) - best).mean() for each in (adapted, model.adapt(X.iloc[:, :-1]))
    ]
    assert gaps[0] < 0.7 * gaps[1]
    np.testing.assert_allclose(model.adapt(X[::-1]).predict_proba(later), adapted.predict_proba(later))
    labelled = model.adapt(X.assign(site=X.site.mask(X.index < 10)), y)
    assert np.mean(labelled.predict(later) == truth) > np.mean(model.predict(later) == truth)


def test_the_commands_read_the_column_from_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (X, y), later = wards(2000, 0.8, 0), wards(600, -0.8, 1)[0]
    codes = {"s0": "007", "s1": "NA"}
    X.assign(y=y, site=X.site.map(codes)).to_csv("train.csv", index=False)
    for name, rows in {"a.csv": later[:200], "b.csv": later[200:]}.items():
        rows.assign(site=rows.site.map(codes)).to_csv(name, index=False)
    assert run_unspur("fit train.csv --label y --nuisance site --learner linear -o m").code == 0
    found = json.loads(run_unspur("monitor m a.csv b.csv --by file --json").out)
    assert [each["rows_with_nuisance"] for each in (found, *found["batches"])] == [600, 200, 400]
    assert "own values of site were used" in " ".join(run_unspur("adapt m a.csv b.csv -o new").out.split())
    later.drop(columns="site").to_csv("bare.csv", index=False)
    assert run_unspur("predict new bare.csv -o out.csv").code == 0
    assert json.loads(run_unspur("monitor m bare.csv --json").out)["rows_with_nuisance"] == 0
