"""Repeated measures are found from the data, and the score on new people is given too."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.model_selection import PredefinedSplit
from sklearn.neighbors import KNeighborsRegressor

from unspur import NuRDRegressor, UnspurError, UnspurWarning, audit, compare, scan

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def people(n_people=40, n_visits=20, seed=0):
    """The features say who a row is of, and nothing else about the label. `k` names the person."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.repeat(np.arange(n_people), n_visits))
    voices = rng.normal(size=(n_people, 4))[who] + 0.1 * rng.normal(size=(len(who), 4))
    X = pd.DataFrame(voices).add_prefix("voice ").assign(k=who, shift=rng.choice(["day", "night"], len(who)))
    return X, rng.normal(size=n_people)[who] + 0.2 * rng.normal(size=len(who))


def found_in(X, y, **given):
    prediction = y + np.random.default_rng(1).normal(size=len(y))
    found = scan(X, y, prediction=prediction if y.dtype.kind == "f" else expit(prediction - 0.5), **given)
    return (found.to_dict()["repeats"] or {}).get("column")


def test_the_headline_has_the_score_on_new_people_and_the_next_call_has_the_groups():
    X, y = people()
    X, learner = X.assign(k="Zq" + X.k.astype(str)), KNeighborsRegressor()
    result = scan(X, y, candidates=["k", "shift"], estimator=learner)
    found = result.to_dict()
    grouped = scan(X, y, candidates="shift", groups="k", estimator=learner).to_dict()
    assert found["repeats"]["known"] == found["today"] > 0.9
    assert found["repeats"]["new"] == pytest.approx(grouped["today"], abs=0.15) and grouped["today"] < 0.4
    assert f"{found['today']:.2f} for known values of k, and" in found["headline"]
    assert "--group k" in found["next"]["command"] and "groups='k'" in found["next"]["python"]
    assert "Zq" not in result.to_html() + repr(result) + str(found)
    assert grouped["repeats"] is None


@pytest.mark.parametrize(("n_people", "n_visits"), [(20, 100), (200, 2)])
@pytest.mark.parametrize("has_classes", [False, True])
def test_the_column_is_found_whatever_it_holds_and_whatever_its_role(n_people, n_visits, has_classes):
    X, y = people(n_people, n_visits)
    y = y > 0 if has_classes else y
    in_order = pd.Series(y).groupby(X.k).mean().rank(method="first")[X.k].to_numpy()  # Cases come first.
    assert found_in(X, y) == found_in(X.assign(k=in_order), y) == "k"
    assert found_in(X.assign(k=X.k.map("no. {}".format)), y, candidates="shift") == "k"
    assert found_in(X, y, candidates="k") == found_in(X.drop(columns="k"), y, candidates=X[["k"]]) == "k"
    assert found_in(X.drop(columns="shift").to_numpy(), y) == "4"


def test_an_identifier_is_preferred_to_a_trait_that_is_as_fine():
    X, y = people()
    X = X.assign(age=40 + X.k * 7 % 40).iloc[:, ::-1].rename(columns={"k": "subject"})
    assert found_in(X, y) == "subject"


@pytest.mark.slow
@pytest.mark.parametrize("n_sites", [20, 60, 200])
def test_sites_categories_doses_and_copies_are_not_people(n_sites):
    rng = np.random.default_rng(0)
    site, job, dose = (rng.integers(n, size=3000) for n in (n_sites, 30, 80))
    X = pd.DataFrame(
        {"site": site, "job": job.astype(str), "dose": dose, "pay": rng.integers(900, size=3000)}
    )
    X["scanner"], noise = rng.normal(size=n_sites)[site] + rng.normal(size=3000), rng.normal(size=3000)
    assert found_in(X, rng.random(3000) < rng.uniform(0.05, 0.95, n_sites)[site]) is None
    assert found_in(X, rng.normal(size=30)[job] + noise) is None
    assert found_in(X, dose + noise) is found_in(X.astype(object), dose + noise) is None
    assert found_in(X.assign(cause=X.job.where(noise > 0)), noise > 0) is None
    assert found_in(pd.concat([X[:300]] * 3, ignore_index=True), np.tile(noise[:300], 3)) is None


def test_a_trait_does_not_give_the_label_away_through_a_persons_own_rows():
    X = people()[0]
    X["postcode"] = (X.k * 7 % 40).astype(str)
    verdicts = scan(X, X.k % 2, groups="k", estimator="linear").to_frame()["verdict"]
    assert "gives the label away" not in set(verdicts)


@pytest.mark.slow
@pytest.mark.parametrize("as_array", [False, True])
def test_a_comparison_gives_what_the_same_call_with_groups_would(as_array):
    X, y = people()
    X = X.assign(shift=1 * (X["shift"] == "day")).iloc[:, ::-1]
    X, nuisance, person = (X.to_numpy(), 0, 1) if as_array else (X, "shift", "k")
    options = {"nuisance": nuisance, "estimator": KNeighborsRegressor(), "examples": False}
    report, grouped = compare(X, y, **options), compare(X, y, groups=person, **options)
    found, verdict = report.to_dict()["repeats"], report.to_dict()["verdict"]
    assert found["known"] == report.to_frame().loc[report.recommended, "today"] > 0.9
    assert found["new"] == pytest.approx(grouped.to_frame().loc[report.recommended, "today"], abs=0.15)
    assert "for new ones" in verdict["headline"] and f"--group {person}" in verdict["reason"]
    own_folds = compare(X, y, cv=PredefinedSplit(people()[0].k % 2), **options)
    assert grouped.to_dict()["repeats"] is own_folds.to_dict()["repeats"] is None


@pytest.mark.slow
def test_a_person_as_the_nuisance_is_to_be_the_group():
    X, y = people()
    named = X.assign(k="Zq" + X.k.astype(str))
    with pytest.warns(UnspurWarning) as said:
        report = compare(named, y, nuisance="k", estimator="linear", cv=2)
    assert not any("Add some" in str(each.message) for each in said)
    for each in (report, audit(y, X["voice 0"], nuisance=named.k)):
        assert "Zq" not in each.to_html() + str(each.to_dict())
        assert (
            repr(each).startswith("Use k as the group") and "--group k" in each.to_dict()["verdict"]["reason"]
        )
    trait = X.assign(age=X.k * 7 % 31, k="no. " + X.k.astype(str))
    for groups in (None, "k"):
        assert not repr(
            compare(trait, y, nuisance="age", groups=groups, estimator="linear", cv=2)
        ).startswith("Use")
    with pytest.warns(UnspurWarning, match="too good.*groups='k'"):
        NuRDRegressor("linear", nuisance="shift", cv=2).fit(X, y)
    with pytest.raises(UnspurError, match="--group k"):
        compare(X, X.k % 2, nuisance="k", estimator="linear")
