"""Ordinary situations in which a verdict is easily wrong. `python -m benchmarks.natural` has many more runs."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

from benchmarks.common.measures import bounded_worst_case
from benchmarks.natural import jobs, simulations
from unspur import NuRDClassifier, UnspurWarning, audit
from unspur.metrics import worst_case_score

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
LEANS, GUESSING = "leans on the nuisance", "no better than guessing"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def said(y, accuracy, rng):
    return np.where(rng.random(len(y)) < accuracy, y, 1 - y)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        "2 levels, small ones worse",
        "50 levels, leaning",
        "30 levels, tied, huge groups",
        "30 levels, spread, drift",
    ],
)
def test_intervals_cover_the_bounded_worst_case(case):
    found = jobs.coverage(case, 100, 20)
    assert found["covered"] >= 0.8
    assert found["width"] < (0.3 if "huge" in case else 0.12)


def test_the_figure_is_that_of_the_benchmarks_own_measure(rng):
    y, prediction, site, *_ = simulations.levels(rng, n_levels=30, kind="spread", n_rows=20_000)
    report = audit(y, prediction, nuisance=site)
    frame = report.to_frame().loc["model"]
    assert frame.bounded_worst_case == pytest.approx(bounded_worst_case(y, y == prediction, site), abs=0.004)
    assert frame.worst_case < frame.bounded_worst_case < frame.today
    assert "in the bounded worst case" in report.to_dict()["verdict"]["reason"]


def test_it_is_the_worst_case_itself_where_every_level_holds_a_fifth(rng):
    y, site = rng.integers(2, size=3000), rng.integers(4, size=3000)
    report = audit(y, said(y, 0.8, rng), nuisance=site)
    assert report.to_dict()["model"]["bounded_worst_case"] == report.to_dict()["model"]["worst_case"]
    assert "bounded" not in repr(report)


def test_a_cell_too_small_to_rank_does_not_lift_it_above_the_reversed_score(rng):
    counts, accuracy = [[160, 180, 6, 60], [140, 100, 120, 150]], np.array([[0.9, 0.9, 0, 0.6], [0.8] * 4])
    y, site = np.divmod(rng.permutation(np.repeat(np.arange(8), np.ravel(counts))), 4)
    frame = audit(y, said(y, accuracy[y, site], rng), nuisance=site).to_frame().loc["model"]
    assert frame.bounded_worst_case <= frame.reversed


def test_a_sound_model_holds_over_many_small_sites(rng):
    y, prediction, site, *_ = simulations.levels(rng, n_levels=200, kind="tied", n_rows=20_000)
    report = audit(y, prediction, nuisance=site)
    assert (report.verdict, report.to_dict()["model"]["worst_case"]["is_figure"]) == ("holds", False)


@pytest.mark.slow
@pytest.mark.parametrize("nuisance", simulations.BROKEN_NUISANCES)
def test_a_model_that_is_broken_in_a_twentieth_of_the_rows_never_holds(nuisance):
    assert jobs.verdicts(nuisance, "right in 30%", 100, 3)["holds"] == 0


def test_one_broken_site_is_named_although_the_bound_hides_it_and_another_is_tiny(rng):
    site = np.append(rng.integers(300, size=60_000), [300] * 6).astype(str)
    y = rng.integers(2, size=len(site))
    report = audit(y, np.where(site == "7", 1, said(y, 0.85, rng)), nuisance=pd.Series(site, name="site"))
    frame = report.to_frame().loc["model"]
    assert frame.bounded_worst_case > frame.today - 0.02
    assert report.verdict == LEANS
    assert "label=0 and site=7: 0%" in report.to_dict()["verdict"]["reason"]


def test_a_class_that_fails_at_the_site_where_nearly_all_of_it_lies(rng):
    site, y = rng.random(30_000) < 0.02, rng.integers(2, size=30_000)
    assert audit(y, said(y, np.where(~site & (y == 1), 0.4, 0.9), rng), nuisance=site).verdict == LEANS


@pytest.mark.slow
@pytest.mark.parametrize("n_columns", [13, 60])
def test_the_column_that_hurts_is_found_among_any_number(rng, n_columns):
    y, z = rng.integers(2, size=3000), rng.normal(size=(3000, n_columns))
    z[:, 0] += y
    prediction = (2 * y - 1 + z[:, -1] + rng.normal(size=3000) / 2 > 0).astype(int)
    report = audit(y, prediction, nuisance=z)
    assert (report.verdict, report.to_dict()["data"]["nuisance"]) == (LEANS, f"nuisance {n_columns - 1}")
    assert report.worst_case == worst_case_score(y, prediction, nuisance=z)
    assert audit(y, said(y, 0.85, rng), nuisance=z).verdict != LEANS


@pytest.mark.parametrize(
    ("cycle", "is_high", "written"),
    [
        ("month", lambda when: when.month < 7, lambda when: when.strftime("%Y-%m-%d")),
        ("month", lambda when: when.month < 7, lambda when: when.strftime("%Y%m%d").astype(int)),
        (
            "month",
            lambda when: when.month < 7,
            lambda when: when.strftime("%Y-%m-%d").where(when.day > 1, "0000-00-00"),
        ),
        (
            "month",
            lambda when: when.month < 7,
            lambda when: when.strftime("%Y-%m-%d").where(when.day > 1, "9999-12-31"),
        ),
        ("weekday", lambda when: when.day_of_week > 4, lambda when: when.to_period("D")),
        ("hour", lambda when: when.hour > 8, lambda when: when.tz_localize("Asia/Tokyo")),
    ],
)
def test_the_cycle_of_a_date_that_hurts_is_named(rng, cycle, is_high, written):
    when = pd.Timestamp("2010") + pd.to_timedelta(rng.integers(80_000, size=3000), "h")
    y = said(is_high(when).astype(int), 0.8, rng)
    prediction = (y + is_high(when) + rng.normal(size=3000) / 2 > 1).astype(int)
    verdict = audit(y, prediction, nuisance=pd.Series(written(when), name="day")).to_dict()["verdict"]
    assert verdict["headline"] == f"The model leans on day ({cycle})"


def test_a_fault_in_a_pair_of_columns_is_found_among_many(rng):
    y, z = rng.integers(2, size=6000), rng.normal(size=(6000, 20))
    z[:, [3, 17]] = z[:, [3, 17]] > 0
    report = audit(y, said(y, np.where((y == 1) & (z[:, 3] != z[:, 17]), 0.2, 0.85), rng), nuisance=z)
    assert report.to_dict()["verdict"]["headline"] == "The model leans on nuisance 3 / nuisance 17"


def test_a_spell_of_failure_is_not_excused_as_drift(rng):
    days, y = rng.integers(3650, size=12_000), rng.integers(2, size=12_000)
    prediction = said(y, np.where(abs(days - 1500) < 110, 0.3, 0.87), rng)
    assert audit(y, prediction, nuisance=pd.Timestamp("2010") + pd.to_timedelta(days, "D")).verdict == LEANS


def test_groups_that_are_the_sites_do_not_hide_a_broken_one(rng):
    y, site = rng.integers(2, size=8000), rng.integers(10, size=8000)
    prediction = said(y, np.where((y == 1) & (site == 4), 0.1, 0.85), rng)
    grouped, alone = (audit(y, prediction, nuisance=site, groups=groups) for groups in (site, None))
    assert grouped.verdict == LEANS
    assert grouped.to_frame().equals(alone.to_frame())


def test_time_order_widens_the_interval_and_leaves_the_figure(rng):
    y, prediction, *_ = simulations.levels(rng, n_levels=2, kind="tied", errors="drift")
    month, rows = np.arange(len(y)) * 12 // len(y), rng.permutation(len(y))
    prediction = np.where(month == 5, 1, prediction)
    ordered, shuffled = (
        audit(y[at], prediction[at], nuisance=month[at]).to_dict()["model"]["bounded_worst_case"]
        for at in (slice(None), rows)
    )
    assert ordered["value"] == pytest.approx(shuffled["value"], abs=0.01)
    assert ordered["high"] - ordered["low"] > 1.5 * (shuffled["high"] - shuffled["low"])


@pytest.mark.parametrize("n_sites", [2, 8])
def test_a_stray_class_that_hardly_counts_leaves_a_verdict(rng, n_sites):
    y, site = np.append(rng.integers(2, size=9999), 2), rng.integers(n_sites, size=10_000)
    assert audit(y, said(y.clip(max=1), 0.85, rng), nuisance=site, metric="accuracy").verdict == "holds"


@pytest.mark.parametrize(("rows", "assumed"), [(0.03, 0.03), (0.03, 0.5), (0.03, 0.25), (0.5, 0.02)])
def test_probabilities_are_judged_alike_whatever_prior_they_carry(rng, rows, assumed):
    y = (rng.random(30_000) < rows).astype(int)
    z = said(y, 0.7, rng)
    evidence = rng.normal(y) - 0.5 + logit(0.7) * (2 * z - 1)
    report = audit(y, expit(evidence + logit(assumed)), nuisance=z)
    assert report.verdict == LEANS
    assert report.worst_case == pytest.approx(worst_case_score(y, evidence > 0, nuisance=z), abs=0.02)
    assert any("assume other shares" in note for note in report.to_dict()["notes"]) == (rows != assumed)


def test_a_report_also_scores_what_predict_gives_for_a_rare_class(clinic):
    (frame, y), (fresh, truth) = (clinic(8000, 0.6, seed, positive=0.02) for seed in (0, 1))
    for prior in (None, "balanced"):
        model = NuRDClassifier("linear", nuisance="site", class_prior=prior, random_state=0).fit(frame, y)
        report = audit(truth, model, X=fresh, nuisance=fresh.site)
        assert ("--class-prior balanced" in " ".join(repr(report).split())) == (prior is None)
        if prior is None:
            taken = report.to_dict()["as_predicted"]
            assert (taken["found"], taken["rows"]) == (model.predict(fresh) @ truth, truth.sum())
            assert taken["today"] < 0.6 < report.to_frame().today.item()


def test_empty_cells_widen_the_curve_by_the_share_that_they_could_take():
    y, site = np.repeat([0, 0, 1, 1], [700, 300, 300, 700]), np.repeat(list("abc"), [700, 600, 700])
    report = audit(y, (site == "c").astype(int), nuisance=site)
    model = report.to_dict()["model"]
    assert model["independent"]["low"] <= 0.5 <= model["independent"]["high"]
    assert not model["independent"]["is_figure"]
    assert model["today"]["high"] - model["today"]["low"] < 0.02


@pytest.mark.parametrize("form", ["guesses", "one class", "values"])
def test_a_model_without_skill_is_said_to_guess(rng, form):
    y, z, guesses = rng.integers(2, size=(3, 4000))
    y = rng.normal(size=4000) if form == "values" else y
    prediction = {"guesses": guesses, "one class": 0 * z, "values": rng.normal(size=4000) / 10}[form]
    verdict = audit(y, prediction, nuisance=z).to_dict()["verdict"]
    assert (verdict["code"], verdict["headline"]) == (GUESSING, "The model is no better than guessing")


def test_a_class_that_is_never_found_keeps_a_model_from_holding(rng):
    y, z = rng.integers(3, size=(2, 4000))
    verdict = audit(y, y.clip(max=1), nuisance=z).to_dict()["verdict"]
    assert verdict["code"] == GUESSING
    assert verdict["headline"].endswith("where label=2")


def test_too_few_rows_says_how_many_would_do(rng):
    y, z = rng.integers(2, size=(2, 120))
    verdict = audit(y, said(y, 0.8, rng), nuisance=z).to_dict()["verdict"]
    assert verdict["code"] == "too few rows to tell"
    assert "times as many rows should settle it" in verdict["reason"]


def test_known_levels_count_in_full_where_most_rows_lack_the_nuisance(rng):
    y = rng.integers(2, size=20_000)
    z = said(y, 0.8, rng)
    prediction = (y + z + rng.normal(size=20_000) / 2 > 1).astype(int)
    report = audit(y, prediction, nuisance=np.where(rng.random(20_000) < 0.9, np.nan, z))
    hidden = worst_case_score(y, prediction, nuisance=z)
    assert report.to_frame().bounded_worst_case.item() == pytest.approx(hidden, abs=0.05)
    assert any("missing in 90% of the rows" in note for note in report.to_dict()["notes"])


@pytest.mark.parametrize("moved", ["prediction", "nuisance", "groups"])
def test_a_series_in_another_order_is_warned_of(rng, moved):
    table = pd.DataFrame(rng.integers(2, size=(200, 3)), columns=["y", "prediction", "nuisance"])
    arguments = dict(table.assign(groups=table.index // 2).items())
    with pytest.warns(UnspurWarning, match=f"{moved} has the index of y in another order"):
        audit(**arguments | {moved: arguments[moved][::-1]})


def sound_rows(seed, n_rows, n_classes, n_sites):
    """The site is associated with the label, and given the label the probabilities are independent of it."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    site = np.where(rng.random(n_rows) < 0.4, y % n_sites, rng.integers(n_sites, size=n_rows))
    logits = rng.normal(size=(n_rows, n_classes)) + 2 * np.eye(n_classes)[y]
    return y, softmax(logits, axis=1), np.char.add("site ", site.astype(str))


def test_tiny_cells_do_not_make_a_sound_model_lean_in_a_metric_that_ranks():
    samples = (sound_rows(seed, 200, 4, 12) for seed in range(100, 112))
    verdicts = [audit(y, p, nuisance=z, metric="sensitivity_at_specificity").verdict for y, p, z in samples]
    assert verdicts.count(LEANS) <= 1


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "neg_brier_score", "neg_log_loss"])
def test_a_perfect_model_holds(metric):
    y, site = np.arange(600) % 2, np.array(list("abc"))[np.arange(600) % 3]
    order = np.random.default_rng(0).permutation(600)
    assert audit(y[order], np.eye(2)[y[order]], nuisance=site[order], metric=metric).verdict == "holds"


def test_a_cell_whose_weight_lies_in_one_row_is_not_called_broken():
    reasons = []
    for rng in map(np.random.default_rng, range(100, 120)):
        y, error, log_weight = rng.normal(size=(3, 600))
        site = rng.choice(list("abc"), 600)
        report = audit(y, y + 0.4 * error, nuisance=site, sample_weight=np.exp(3 * log_weight))
        reasons.append(report.to_dict()["verdict"]["reason"])
    assert sum("It fails" in reason for reason in reasons) <= 2


def test_two_groups_are_too_few_to_show_that_rows_are_independent(rng):
    y, probabilities, site = sound_rows(0, 600, 2, 3)
    today = audit(y, probabilities, nuisance=site, groups=rng.integers(2, size=600)).to_dict()["model"][
        "today"
    ]
    assert today["high"] - today["low"] > 0.2
