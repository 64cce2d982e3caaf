"""Whose association with the label differs among a scan's places and times?"""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import chi2

from unspur import scan
from unspur._shift.interaction import CommonAssociation

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
N = 4000


def visits(kind="classes", n_rows=N):
    """Sites differ in prevalence and in age. Age has one effect everywhere, and a drug's is reversed at s0."""
    rng = np.random.default_rng(0)
    site = rng.integers(4, size=n_rows)
    age, drug = 0.7 * site - 1 + rng.normal(size=n_rows), rng.random(n_rows) < 0.5
    risk = 1.5 * age + np.where(site == 0, -1.5, 1.5) * drug + np.array([1, -1.5, 0.5, -2])[site]
    y = risk + rng.logistic(size=n_rows)
    y = {"classes": y > 0, "three": np.digitize(y, [-1, 1]), "values": y}[kind]
    table = pd.DataFrame({"age": age, "drug": drug, "site": np.char.add("s", site.astype(str))})
    return table, pd.Series(y, name="ill"), expit(1.5 * age + drug - site)


@pytest.mark.parametrize("kind", ["classes", "three", "values"])
def test_a_reversal_is_found_and_other_prevalences_and_patients_are_not(kind):
    table, y, _ = visits(kind)
    frame = scan(table, y, prediction=y).to_frame()
    assert frame["varies_by"].dropna().to_dict() == {"drug": "site"}
    assert frame.loc["age", "variation"] < 0.1 < frame.loc["drug", "variation"]


def test_the_sites_lead_then_what_differs_and_the_stable_get_a_line():
    table, y, p = visits()
    noise = np.random.default_rng(1).normal(size=(N, 26))
    table = table.join(pd.DataFrame(table[["age"]].to_numpy() + noise).add_prefix("sign "))
    found = scan(table, y, prediction=p)
    summary, text = found.to_dict(), " ".join(repr(found).split())
    assert summary["headline"].endswith("site, a place. The label's association with drug differs by site")
    assert found.to_frame()["drop"].is_monotonic_decreasing
    rows = repr(found).partition("verdict\n")[2].splitlines()
    assert [row.split()[0] for row in rows[:3]] == ["site", "drug", "The"]
    rates = y.groupby([table["site"], table["drug"]]).mean()
    for shown in (text, found.to_html()):
        assert "leans on 27 whose association is not found to differ by site" in shown
        assert f"For site=s0, it is {rates['s0', True]:.0%} and {rates['s0', False]:.0%}." in shown


def test_what_cannot_be_compared_keeps_its_row_among_many():
    table, y, p = visits()
    noise = np.random.default_rng(1).normal(size=(N, 14))
    table = table.join(pd.DataFrame(table[["age"]].to_numpy() + noise).add_prefix("sign "))
    table["code"] = (table["site"] == "s2") & (table["age"] > 0.7)
    assert "\n  code " in repr(scan(table, y, prediction=p))


def test_periods_count_as_sites_and_a_column_that_differs_is_suggested():
    rng = np.random.default_rng(0)
    day, y = rng.integers(1000, size=N), rng.random(N) < 0.5
    mark = np.where(day < 800, 1, -1) * (y - 0.5) + rng.normal(size=N)
    table = pd.DataFrame({"cause": 2 * y + rng.normal(size=N), "mark": mark})
    table["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    found = scan(table, y, prediction=expit(1.5 * table["cause"] + mark - 1.5)).to_dict()
    assert found["candidates"][0]["name"] == "cause"
    assert (found["sites"], found["next"]["nuisance"]) == (["seen"], "mark")


def test_copies_of_a_row_are_no_evidence_if_they_are_grouped():
    rng, unit = np.random.default_rng(0), np.arange(N) // 20
    table = pd.DataFrame(rng.integers(2, size=(200, 8))).assign(site=rng.choice(list("abc"), 200)).iloc[unit]
    y = rng.integers(2, size=200)[unit]
    assert scan(table, y, prediction=y).to_frame()["varies_by"].notna().any()
    assert scan(table, y, prediction=y, groups=unit).to_frame()["varies_by"].isna().all()


@pytest.mark.parametrize("mixture", ["rare", "missing"])
def test_a_mixture_of_sites_is_not_compared_as_one(mixture):
    rng, site = np.random.default_rng(0), np.r_[np.arange(3200) % 4, 4 + np.arange(760) // 4]
    level = rng.normal(size=194)[site]
    x = level + rng.normal(size=len(site))
    y = rng.random(len(site)) < expit(0.7 * x - 1.5 * level)
    names = pd.Series(site).map("s{}".format).where((site < 4) | (mixture == "rare"))
    found = scan(pd.DataFrame({"x": x, "site": names}), y, prediction=y).to_dict()
    assert found["sites"] == ["site"] and not any(each["varies_by"] for each in found["candidates"])


def test_the_statistic_has_its_nominal_distribution():
    rng, effects = np.random.default_rng(0), []
    for _ in range(200):
        site = rng.integers(5, size=2000)
        has_it = rng.random(2000) < 0.2 + 0.1 * site
        y = rng.random(2000) < expit(has_it - 0.5 * site)
        fit = CommonAssociation.fit(y, has_it.astype(int), site, np.ones(2000), None)
        effects.append(fit.interaction(np.array([0.0, 1.0])).test.effect)
    q = 4 + 2000 * np.square(effects)
    assert 0.12 < np.mean(q > chi2.isf(0.2, 4)) < 0.28


def test_an_amount_is_no_place_and_without_sites_nothing_is_compared():
    table, y, p = visits()
    found = scan(table.rename(columns={"site": "days_in_hospital"}), y, prediction=p)
    assert found.to_dict()["sites"] == [] and found.to_frame()["variation"].isna().all()
