"""Calibration at each site, and the threshold that keeps a sensitivity."""

import numpy as np
import pytest
from scipy.special import expit

from unspur import UnspurError, audit


def scored(n_rows, n_sites, seed=0):
    rng = np.random.default_rng(seed)
    y, site = rng.integers(2, size=n_rows), rng.integers(n_sites, size=n_rows)
    return y, expit(3 * y - 2 * site / (n_sites - 1) + rng.normal(size=n_rows)), site


@pytest.mark.parametrize("n_sites", [3, 10])
def test_the_threshold_keeps_the_sensitivity_in_the_worst_sites_of_new_rows(n_sites):
    y, p, site = scored(8000, n_sites)
    report = audit(y, p, nuisance=site, sensitivity=0.8)
    y, p, site = scored(200_000, n_sites, seed=1)
    assert 0.8 <= np.mean(p[(y == 1) & (site >= 0.8 * (n_sites - 1))] >= report.threshold) < 0.85
    printed = repr(report).partition("--threshold")[2].split()[0].rstrip(".")
    assert report.threshold - 0.001 < float(printed) <= report.threshold


def test_too_few_rows_give_no_threshold():
    y, p, site = scored(100, 3)
    report = audit(y, p, nuisance=site)
    assert report.threshold is None
    assert "too few to show that any threshold" in repr(report)


def test_copies_in_a_group_do_not_make_a_threshold_surer():
    y, p, site = (np.repeat(each, 20) for each in scored(100, 3))
    assert audit(y, p, nuisance=site).threshold is not None
    assert audit(y, p, nuisance=site, groups=np.arange(2000) // 20).threshold is None


def test_a_sensitivity_that_cannot_apply_is_refused():
    y, p, site = scored(200, 2)
    with pytest.raises(UnspurError, match="between 0 and 1"):
        audit(y, p, nuisance=site, sensitivity=90)
    with pytest.raises(UnspurError, match="probabilities of two classes"):
        audit(y, p > 0.5, nuisance=site, sensitivity=0.9)


def test_only_the_site_whose_rate_is_off_is_marked():
    rng = np.random.default_rng(0)
    p, site = rng.uniform(0.1, 0.6, 6000), rng.choice(list("abcdef"), 6000)
    y = rng.random(6000) < p + 0.15 * (site == "c")
    report = audit(y, p, nuisance=site)
    sites = {each["nuisance"]: each for each in report.to_dict()["calibration"]["sites"]}
    assert [name for name, each in sites.items() if each["is_off"]] == ["c"]
    assert (sites["c"]["predicted"], sites["c"]["observed"]["value"]) == pytest.approx(
        (p[site == "c"].mean(), y[site == "c"].mean())
    )
    assert "off at 1 of 6 values" in report.to_html()


@pytest.mark.parametrize(("n_rows", "confidence"), [(60, 0.96), (30_000, 0.998)])
def test_a_model_that_is_always_right_and_nearly_sure_is_not_called_off(n_rows, confidence):
    y = np.arange(n_rows) % 3
    probabilities = np.where(np.eye(3)[y], confidence, (1 - confidence) / 2)
    sites = audit(y, probabilities, nuisance=np.arange(n_rows) % 2).to_dict()["calibration"]["sites"]
    assert [each["is_off"] for each in sites] == [False, False]
