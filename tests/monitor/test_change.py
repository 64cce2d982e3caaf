"""Why the score changed, and batches with sample weights."""

import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

from tests.cli.conftest import run_unspur
from unspur import NuRDClassifier, UnspurError, monitor

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
PARTS = ("classes", "association", "within_cells")


def visits(n_rows, seed, prevalence=0.3, agreement=0.85, signal=1.5):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < prevalence).astype(int)
    is_north = y == (rng.random(n_rows) < agreement)
    X = pd.DataFrame({"marker": signal * y, "scanner": 2.0 * is_north}) + rng.normal(size=(n_rows, 2))
    return X, y, np.where(is_north, "north", "south").astype(object)


@pytest.fixture(scope="module")
def model():
    X, y, site = visits(3000, 0)
    return NuRDClassifier("linear", method="plain", metric="accuracy", random_state=0).fit(
        X, y, nuisance=site
    )


@pytest.fixture(scope="module")
def other():
    return LogisticRegression().fit(*visits(1000, 0)[:2])


def change_of(model, X, y, site, **options):
    return monitor(model, X, y=y, nuisance=site, **options).to_dict()["change"]


def values(change):
    return np.array([change[part]["value"] for part in PARTS])


def width(estimate):
    return estimate["high"] - estimate["low"]


def brute_force(samples, score):
    """Reweight one sample's rows to each mixture of the factors, and average over the six orders."""

    def at(classes, association, within):
        X, y, site = samples[within]
        wanted = pd.crosstab(*samples[association][1:], normalize="index").mul(
            np.bincount(samples[classes][1]), axis=0
        )
        weights = (wanted / pd.crosstab(y, site)).stack().loc[list(zip(y, site, strict=True))]
        return score(X, y, weights.to_numpy())

    parts = np.zeros(3)
    for order in permutations(range(3)):
        for step, factor in enumerate(order):
            before, after = (np.isin(range(3), order[:end]).astype(int) for end in (step, step + 1))
            parts[factor] += (at(*after) - at(*before)) / 6
    return parts


@pytest.mark.parametrize(
    "name", ["accuracy", "balanced_accuracy", "roc_auc", "average_precision", "neg_log_loss"]
)
def test_the_parts_are_the_shapley_values_of_scikit_learns_score(other, name):
    samples = visits(400, 1), visits(300, 2, prevalence=0.6, agreement=0.3, signal=0.8)
    expected = brute_force(samples, lambda X, y, w: metrics.get_scorer(name)(other, X, y, sample_weight=w))
    change = change_of(other, *samples[1], reference=samples[0], metric=name)
    np.testing.assert_allclose(values(change), expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_the_parts_add_up_whatever_cells_are_empty_or_new(model, seed):
    rng = np.random.default_rng(seed)
    X, y, site = visits(80, seed, rng.uniform(0.3, 0.7), agreement=rng.choice([0, 0.5, 1]))
    site[rng.random(80) < rng.choice([0, 0.3, 1])] = "east"
    y, weights = np.where(rng.random(80) < 0.8, y, np.nan), rng.integers(5, size=80)
    metric = ["accuracy", "balanced_accuracy", "roc_auc", "neg_brier_score"][seed % 4]
    found = monitor(model, X, y=y, nuisance=site, sample_weight=weights, metric=metric).to_dict()
    total = found["change"]["total"]["value"]
    assert values(found["change"]).sum() == pytest.approx(total)
    assert total == pytest.approx(found["labelled"]["score"]["value"] - found["today"])
    json.dumps(found, allow_nan=False)


def test_the_totals_interval_is_that_of_two_proportions(other):
    samples = visits(2000, 1), visits(1500, 2, prevalence=0.6, agreement=0.3)
    variance = sum(np.var(other.predict(X) == y) / len(y) for X, y, _ in samples)
    change = change_of(other, *samples[1], reference=samples[0], metric="accuracy")
    assert width(change["total"]) == pytest.approx(2 * ndtri(0.95) * np.sqrt(variance), rel=0.02)


@pytest.mark.parametrize(
    ("shift", "part", "words"),
    [
        ({"prevalence": 0.8}, "classes", "new prior"),
        ({"agreement": 0.2}, "association", "Fit NuRD"),
        ({"signal": 0.3}, "within_cells", "train on recent"),
        ({}, None, "Nothing"),
    ],
)
def test_the_report_names_the_remedy_for_the_one_factor_that_changed(model, shift, part, words):
    X, y, site = visits(3000, 1, **shift)
    found = monitor(model, X, y=y, nuisance=site)
    change = found.to_dict()["change"]
    assert change["largest_drop"] == part
    assert all(abs(change[each]["value"]) < 0.025 for each in PARTS if each != part)
    for shown in (str(found), found.to_html()):
        assert words in " ".join(shown.split()) and "hy the score changed" in shown


def test_a_new_site_counts_within_cells_and_a_missing_one_is_left_out(model):
    X, y, site = visits(3000, 1)
    X.loc[:999, "marker"] -= 3 * y[:1000]
    change = change_of(model, X, y, np.where(X.index < 1000, "east", site))
    assert (change["largest_drop"], change["rows_at_new_sites"]) == ("within_cells", 1000)
    assert abs(change["association"]["value"]) < 0.01
    found = monitor(model, X, y=y, nuisance=np.where(X.index < 1000, None, site)).to_dict()
    np.testing.assert_allclose(
        values(found["change"]), values(change_of(model, X[1000:], y[1000:], site[1000:]))
    )
    assert "leaves out 1,000 labelled rows" in " ".join(found["notes"])


def test_a_cell_that_the_batch_lacks_widens_the_parts_but_not_their_total(model):
    change = change_of(model, *visits(1000, 1, agreement=0))
    assert width(change["within_cells"]) > 3 * width(change["total"])


def test_a_numeric_label_that_moves_is_a_change_of_its_distribution():
    def rows(seed, mean):
        rng = np.random.default_rng(seed)
        y = rng.normal(mean, size=10_000)
        return (y + rng.normal(size=10_000))[:, None], y, rng.choice(["a", "b"], 10_000)

    change = change_of(LinearRegression().fit(*rows(0, 0)[:2]), *rows(2, 1), reference=rows(1, 0))
    # The best prediction is x / 2, so the squared error rises by the square of half the move.
    np.testing.assert_allclose(values(change), [-0.25, 0, 0], atol=0.04)


def test_rows_in_groups_widen_the_intervals():
    def repeated(n_rows, seed):
        X, y, site = visits(n_rows, seed)
        rows = np.repeat(np.arange(n_rows), 9)
        return (
            X.iloc[rows] + np.random.default_rng(0).normal(0, 0.01, (len(rows), 2)),
            y[rows],
            site[rows],
            rows,
        )

    X, y, site, people = repeated(300, 0)
    plain = NuRDClassifier("linear", method="plain", metric="accuracy", random_state=0)
    grouped = change_of(plain.fit(X, y, nuisance=site, groups=people), *repeated(300, 1)[:3])
    X, y, site = visits(300, 0)
    single = change_of(plain.fit(X, y, nuisance=site), *visits(300, 1))
    assert width(grouped["total"]) == pytest.approx(width(single["total"]), rel=0.2)


def test_there_is_no_split_without_labels_or_the_nuisance(model):
    X, y, site = visits(200, 1)
    assert change_of(model, X, None, site) is None
    found = monitor(model, X, y=y).to_dict()
    assert found["change"] is None and "nuisance=" in " ".join(found["notes"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"nuisance": ["north"] * 99}, "99 rows"),
        ({"nuisance": "clinic"}, "clinic"),
        ({"nuisance": np.zeros((100, 2))}, "2 columns"),
        ({"sample_weight": np.ones(99)}, "each of the 100 rows"),
        ({"sample_weight": -np.ones(100)}, "negative"),
        ({"sample_weight": np.zeros(100)}, "Every sample weight is zero"),
    ],
)
def test_bad_input_is_refused(model, options, words):
    with pytest.raises(UnspurError, match=words):
        monitor(model, visits(100, 1)[0], **options)


@pytest.mark.parametrize("has_site", [False, True])
def test_integer_weights_give_the_estimates_of_repeated_rows(model, has_site):
    X, y, site = visits(1200, 1, agreement=0.5)
    counts = np.where(y == (site == "north"), X.index % 2, 4)
    rows, site = np.repeat(X.index, counts), site if has_site else np.full(len(y), None)

    def both(labels):
        weighted = monitor(model, X, y=labels, nuisance=site, sample_weight=counts)
        return weighted.to_dict(), monitor(model, X.iloc[rows], y=labels[rows], nuisance=site[rows]).to_dict()

    weighted, repeated = both(np.full(len(y), None))
    assert weighted["verdict"] == repeated["verdict"] == "the association has shifted"
    assert weighted["estimate"]["value"] == pytest.approx(repeated["estimate"]["value"], abs=0.005)
    np.testing.assert_allclose(
        *([cell["batch"] for cell in each["cells"]] for each in (weighted, repeated)), atol=0.005
    )
    weighted, repeated = both(y)
    assert weighted["estimate"]["value"] == pytest.approx(repeated["estimate"]["value"])
    if has_site:
        np.testing.assert_allclose(values(weighted["change"]), values(repeated["change"]))


def test_intervals_use_kishs_size_whatever_the_weights_scale(model):
    X, y, site = visits(2000, 1)
    weights = np.where(X.index % 10, 1, 20)
    even, small, large = (
        monitor(model, X, y=y, nuisance=site, sample_weight=each).to_dict()
        for each in (None, weights * 1e-6, weights * 1e6)
    )
    ratio = np.sqrt(np.mean(weights**2)) / weights.mean()
    assert width(small["estimate"]) / width(even["estimate"]) == pytest.approx(ratio, rel=0.15)
    assert width(small["change"]["total"]) > 1.5 * width(even["change"]["total"])
    assert small["labelled"]["without_labels"] == pytest.approx(large["labelled"]["without_labels"])
    assert small["change"]["association"] == pytest.approx(large["change"]["association"])


def test_a_note_says_when_only_the_training_rows_had_weights(model):
    X, y, site = visits(500, 0)
    weights = 1 + X.index % 3
    weighted = NuRDClassifier("linear", random_state=0).fit(X, y, nuisance=site, sample_weight=weights)
    reports = monitor(weighted, X), monitor(weighted, X, sample_weight=weights), monitor(model, X)
    assert ["had weights" in " ".join(each.to_dict()["notes"]) for each in reports] == [True, False, False]


def test_the_command_gives_what_python_does(tmp_path):
    X, y, site = visits(1000, 0)
    model = NuRDClassifier("linear", nuisance="site", random_state=0)
    model.fit(X.assign(site=site), pd.Series(y, name="ill")).save(tmp_path / "model")
    X, y, site = visits(500, 1, agreement=0.3)
    table = X.assign(ill=y, clinic=site, survey=X.index % 4, half=X.index // 250)
    table.to_csv(tmp_path / "new.csv", index=False)
    options = "--nuisance clinic --weight survey --by half --json"
    found = json.loads(run_unspur(f"monitor {tmp_path}/model {tmp_path}/new.csv {options}").out)
    assert (
        "The weight 'clinic' is missing"
        in run_unspur(f"monitor {tmp_path}/model {tmp_path}/new.csv --weight clinic").err
    )
    expected = change_of(model, table, y, "clinic", sample_weight=table["survey"])
    assert found["rows"] == found["change"]["rows"] == 375
    for part in PARTS:
        assert found["change"][part] == pytest.approx(expected[part])
    first = metrics.balanced_accuracy_score(
        y[:250], model.predict(X[:250]), sample_weight=table["survey"][:250]
    )
    assert found["batches"][0]["estimate"]["value"] == pytest.approx(first)


@pytest.mark.parametrize("n_labelled", [2000, 400])
def test_labels_overrule_the_shares_that_the_features_suggest(model, n_labelled):
    X, y, site = visits(2000, 1)
    raised, known = X.assign(marker=X["marker"] + 0.4), np.where(np.arange(2000) < n_labelled, y, None)
    assert any("seem to have changed" in note for note in monitor(model, raised).to_dict()["notes"])
    found = monitor(model, raised, y=known, nuisance=site).to_dict()
    assert not any("own shares" in note for note in found["notes"])
    counted = pd.crosstab(y[:n_labelled], site[:n_labelled], normalize=True)
    assert [cell["batch"] for cell in found["cells"]] == pytest.approx(counted.to_numpy().ravel())
    assert monitor(model, raised, y=known).to_dict()["cells"] == []


def test_the_labels_say_which_class_has_grown(model):
    X, y, _ = visits(2000, 1, prevalence=0.5)
    assert any(
        f"to {y.mean():.0%} of the labelled" in note for note in monitor(model, X, y=y).to_dict()["notes"]
    )
