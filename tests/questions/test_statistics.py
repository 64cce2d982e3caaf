"""The audit's figures against known answers. `python -m benchmarks.audit` measures the same at length."""

import numpy as np
import pytest
from scipy.special import expit

import unspur
from benchmarks.audit import simulations

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def audits(simulate, runs, *, with_groups=True):
    for run in range(runs):
        sample = simulate(np.random.default_rng([100, run]))
        # Rows that stand together would give their groups away.
        rows = slice(None) if with_groups else np.random.default_rng(run).permutation(len(sample.y))
        y, prediction, nuisance = (each[rows] for each in sample[:3])
        groups = sample.groups if with_groups else None
        result = unspur.audit(y, prediction, nuisance=nuisance, groups=groups, random_state=run)
        yield sample, result


def coverage(case, runs, **options):
    covered = [
        result.interval[0] <= sample.worst_case(result.to_dict()) <= result.interval[1]
        for sample, result in audits(simulations.KNOWN_WORST_CASE[case], runs, **options)
    ]
    return np.mean(covered)


def alarms(simulate, runs, **options):
    return np.mean(
        [result.to_dict()["leakage"]["is_found"] for _, result in audits(simulate, runs, **options)]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        "2 levels, tied at 75%",
        "20 levels, tied at 75%",
        "continuous, sloping",
        "a cell of two rows",
        "regression, unequal errors",
    ],
)
def test_intervals_cover_the_worst_case(case):
    assert coverage(case, 30) >= 0.8


@pytest.mark.slow
def test_intervals_cover_clustered_rows_only_when_given_the_groups():
    assert coverage("groups, 90% and 50%", 40) >= 0.8
    assert coverage("groups, 90% and 50%", 40, with_groups=False) < 0.75


@pytest.mark.parametrize("case", simulations.TWO_LEVELS)
def test_intervals_are_narrow(case):
    for _, result in audits(simulations.TWO_LEVELS[case], 3):
        assert 0.01 < result.interval[1] - result.interval[0] <= 0.08


@pytest.mark.slow
@pytest.mark.parametrize("case", ["independent rows", "bare classes", "regression, continuous nuisance"])
def test_the_label_alone_raises_no_alarm(case):
    assert alarms(simulations.NO_LEAKAGE[case], 40) <= 0.15


@pytest.mark.slow
@pytest.mark.parametrize("case", ["groups of one label", "groups of mixed labels"])
def test_clustered_rows_raise_alarms_only_without_their_groups(case):
    assert alarms(simulations.NO_LEAKAGE[case], 40) <= 0.15
    assert alarms(simulations.NO_LEAKAGE[case], 10, with_groups=False) >= 0.4


@pytest.mark.parametrize("case", simulations.LEAKAGE)
def test_leakage_through_the_variance_alone_is_found(case):
    assert alarms(simulations.LEAKAGE[case], 5) == 1


def draw(rng, mix, prior, n_rows):
    """Rows with p(z | y) = mix, and a model whose accuracy differs in every cell."""
    accuracy = np.linspace(0.35, 0.95, mix.size).reshape(mix.shape) ** np.where(np.eye(*mix.shape), 0.2, 1)
    y = rng.choice(len(prior), n_rows, p=prior)
    z = (rng.random((n_rows, 1)) > mix[y].cumsum(axis=1)).sum(axis=1)
    return y, z, np.where(rng.random(n_rows) < accuracy[y, z], y, (y + 1) % len(prior))


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_the_shift_curve_is_the_score_of_reweighted_rows(metric):
    mix = np.array([[0.7, 0.1, 0.1, 0.1], [0.1, 0.5, 0.3, 0.1], [0.05, 0.15, 0.6, 0.2]])
    y, z, prediction = draw(np.random.default_rng(100), mix, [0.6, 0.3, 0.1], 5000)
    model = unspur.audit(y, prediction, nuisance=np.array(list("abcd"))[z], metric=metric).to_dict()["model"]

    def reweighted(association):
        lift = np.array(
            [[np.mean(z[y == k] == level) / np.mean(z == level) for level in range(4)] for k in range(3)]
        )
        weights = lift[y, z] ** (association - 1)
        recalls = [np.average(prediction[y == k] == k, weights=weights[y == k]) for k in range(3)]
        return np.average(recalls, weights=np.bincount(y) if metric == "accuracy" else None)

    assert reweighted(1) - reweighted(-1) > 0.1
    for name, association in (("today", 1), ("independent", 0), ("reversed", -1)):
        assert model[name]["value"] == pytest.approx(reweighted(association), abs=1e-4)
    for point in model["curve"]:
        assert point["value"] == pytest.approx(reweighted(point["relative_association"]), abs=1e-4)
        assert point["value"] >= model["worst_case"]["value"]


@pytest.mark.slow
def test_the_reversed_score_is_that_of_fresh_flipped_rows():
    rng, mix = np.random.default_rng(100), np.array([[0.9, 0.1], [0.1, 0.9]])
    y, _, prediction = draw(rng, mix[::-1], [0.5, 0.5], 400_000)
    truth, estimates = np.mean(prediction == y), []
    for _ in range(40):
        y, z, prediction = draw(rng, mix, [0.5, 0.5], 2000)
        estimates.append(unspur.audit(y, prediction, nuisance=z).to_dict()["model"]["reversed"])
    assert np.mean([estimate["value"] for estimate in estimates]) == pytest.approx(truth, abs=0.015)
    assert np.mean([estimate["low"] <= truth <= estimate["high"] for estimate in estimates]) >= 0.8
    assert max(estimate["high"] - estimate["low"] for estimate in estimates) < 0.16


def gaussian_rows(rng, association, shortcut=0.0):
    """Without a shortcut, the probability is exact and independent of the nuisance given the label."""
    y = rng.integers(2, size=20_000)
    z = y ^ (rng.random(len(y)) > association)
    return y, z, expit(2 * rng.normal(2 * y - 1) + shortcut * (2 * z - 1))


def test_the_bound_of_proposition_2_lies_under_the_true_gain():
    rng = np.random.default_rng(100)
    y, _, probability = gaussian_rows(rng, 0.2)
    gain = np.mean(np.log(np.where(y, probability, 1 - probability) / 0.5))
    y, z, probability = gaussian_rows(rng, 0.8)
    bound = unspur.audit(y, probability, nuisance=z).to_dict()["bound"]
    assert bound["applies"]
    assert bound["kappa"] == pytest.approx(0.2 / 0.5, abs=0.03)
    assert bound["information"] == pytest.approx(gain, abs=0.02)
    assert bound["least_gain"] == pytest.approx(0.4 * gain, abs=0.02)


def test_the_bound_is_not_claimed_for_a_model_with_a_shortcut():
    y, z, probability = gaussian_rows(np.random.default_rng(100), 0.8, shortcut=1.4)
    assert not unspur.audit(y, probability, nuisance=z).to_dict()["bound"]["applies"]


def test_a_numeric_labels_cells_keep_the_whole_difference_between_levels():
    """The error is 1 at one level and 0 at the other, so the worst case is a squared error of exactly 1."""
    rng = np.random.default_rng(100)
    y, site = rng.normal(size=4000), rng.integers(2, size=4000)
    report = unspur.audit(y, y + site, nuisance=site, metric="neg_mean_squared_error")
    assert report.worst_case == pytest.approx(-1, abs=0.006)


def test_an_offset_in_each_group_that_cancels_between_the_classes_leaves_a_narrow_interval():
    """Over repeated samples, today's score has a standard deviation of 1.3 points, which calls for a width of 4.2."""
    rng = np.random.default_rng(100)
    group, (y, z) = rng.integers(40, size=4000), rng.integers(2, size=(2, 4000))
    score = 2 * y - 1 + rng.normal(0, 0.8, 40)[group] + rng.normal(size=4000)
    today = unspur.audit(y, 1 * (score > 0), nuisance=z, groups=group).to_dict()["model"]["today"]
    assert 0.04 < today["high"] - today["low"] < 0.07
