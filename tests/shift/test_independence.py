"""The one test of association: known answers, and its size under the null."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from unspur._shift.independence import IndependenceResult, independence_test


def false_alarms(draw, n_draws=400):
    """The share of draws with a p-value under 5%."""
    rng = np.random.default_rng(0)
    return np.mean([draw(rng).p_value < 0.05 for _ in range(n_draws)])


def test_categories_give_the_smaller_of_scipys_two_statistics_summed_over_strata():
    rng = np.random.default_rng(0)
    strata, levels = rng.integers(2, size=900), rng.integers(4, size=900)
    outcome = np.where(rng.random(900) < 0.1, levels % 3, rng.integers(3, size=900))
    tables = [stats.contingency.crosstab(outcome[strata == s], levels[strata == s]).count for s in (0, 1)]
    g = sum(stats.chi2_contingency(table, lambda_=0).statistic for table in tables)
    pearson = sum(stats.chi2_contingency(table).statistic * (1 - 1 / table.sum()) for table in tables)
    expected = stats.chi2.sf(min(g, pearson), 12)
    assert independence_test(outcome, levels, strata).p_value == pytest.approx(expected)


def test_ranks_give_the_kruskal_wallis_test():
    rng = np.random.default_rng(0)
    levels = rng.integers(4, size=200)
    values = rng.normal(size=200) + 0.2 * levels
    expected = stats.kruskal(*(values[levels == level] for level in range(4))).pvalue
    assert independence_test(stats.rankdata(values), levels).p_value == pytest.approx(expected)


def test_the_effect_is_the_share_of_entropy_or_of_variance():
    rng = np.random.default_rng(0)
    levels = rng.integers(2, size=20_000)
    noisy = levels ^ (rng.random(20_000) < 0.1)
    share = mutual_info_score(noisy, levels) / mutual_info_score(noisy, noisy)
    assert independence_test(noisy, levels).effect == pytest.approx(share, abs=0.001)
    assert independence_test(2 * levels + rng.normal(size=20_000), levels).effect == pytest.approx(
        0.5, abs=0.01
    )


def test_among_hundreds_of_levels_only_a_copy_has_an_effect():
    one, other = np.random.default_rng(0).integers(500, size=(2, 5000))
    assert independence_test(one, 499 - one).effect == pytest.approx(1)
    assert independence_test(one, other).effect < 0.01


@pytest.mark.parametrize("kind", [int, float])
def test_an_association_that_the_strata_explain_is_not_found(kind):
    rng = np.random.default_rng(0)
    strata = rng.integers(2, size=2000)
    outcome, levels = strata ^ (rng.random((2, 2000)) < 0.2)
    assert independence_test(outcome.astype(kind), levels).is_significant()
    assert not independence_test(outcome.astype(kind), levels, strata).is_significant()


@pytest.mark.parametrize("outcome", [np.full(6, 0.1), np.ones(6, dtype=int), np.zeros(0, dtype=int)])
def test_a_constant_outcome_gives_no_evidence(outcome):
    assert independence_test(outcome, np.arange(len(outcome)) % 2) == (0, 1)


def test_the_level_is_divided_among_the_tests():
    assert IndependenceResult(0.1, 0.004).is_significant(2)
    assert not IndependenceResult(0.1, 0.004).is_significant(3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "outcome",
    [
        lambda rng: rng.integers(3, size=600),
        lambda rng: rng.random(600) < 0.02,
        lambda rng: 1.0 * (rng.random(600) < 0.02),
        lambda rng: rng.lognormal(size=600),
    ],
    ids=["three classes", "a rare class", "rare errors", "skewed values"],
)
@pytest.mark.parametrize(
    "levels",
    [lambda rng: rng.integers(150, size=600), lambda rng: rng.geometric(0.3, size=600)],
    ids=["all small", "some rare"],
)
def test_small_cells_raise_few_false_alarms(outcome, levels):
    assert false_alarms(lambda rng: independence_test(outcome(rng), levels(rng))) < 0.08


@pytest.mark.slow
@pytest.mark.parametrize("kind", [bool, float])
def test_groups_raise_few_false_alarms_only_if_they_are_given(kind):
    groups = np.arange(600) // 10

    def draw(rng, given):
        outcome = (rng.normal(size=60)[groups] + rng.normal(size=600)).clip(0).astype(kind)
        return independence_test(outcome, rng.integers(3, size=60)[groups], groups=given)

    assert 0.02 < false_alarms(lambda rng: draw(rng, groups)) < 0.08
    assert false_alarms(lambda rng: draw(rng, None), 100) > 0.3


def test_uneven_weights_raise_few_false_alarms():
    def draw(rng):
        return independence_test(*rng.integers(3, size=(2, 600)), weights=100 * rng.exponential(size=600))

    assert 0.02 < false_alarms(draw) < 0.08
