"""An audit of several labels a row, and the way to fit them that the error message shows."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier

from unspur import NuRDClassifier, UnspurError, UnspurWarning, audit
from unspur._cli import main

RNG, N = np.random.default_rng(0), 900
SITE = pd.Series(RNG.integers(2, size=N), name="site")
Y = pd.DataFrame({name: RNG.random(N) < 0.2 + 0.3 * SITE for name in ("sound", "leaning", "slight")}).astype(
    int
)
LOGITS = Y * [3, 1, 1.5] + np.outer(SITE, [0, 2, 0.5]) + RNG.normal(size=Y.shape) - 1.5
X = LOGITS.add_prefix("sign of ").assign(site=SITE)


@pytest.fixture(scope="module")
def report():
    return audit(Y, expit(LOGITS), nuisance=SITE)


def aucs(scores):
    return pytest.approx(dict(zip(Y, roc_auc_score(Y, scores, average=None), strict=True)))


def today(report):
    return report.to_frame()["today"].to_dict()


def worst_auc(y, scores):
    """The lowest AUC with the positives from one site and the negatives from one site."""
    kept = (np.where(y, a, b) == SITE for a in (0, 1) for b in (0, 1))
    return min(roc_auc_score(y[rows], scores[rows]) for rows in kept)


def test_labels_are_ranked_by_their_drop_in_auc(report):
    frame, worst = report.to_frame(), {name: worst_auc(Y[name], LOGITS[name]) for name in Y}
    assert list(frame.index) == list(report.labels) == ["leaning", "slight", "sound"]
    assert today(report) == aucs(LOGITS)
    assert (frame["today"] - frame["drop"]).to_dict() == pytest.approx(worst)
    assert frame["verdict"][["leaning", "sound"]].tolist() == ["leans on the nuisance", "holds"]
    assert (report.verdict, report.metric) == ("leans on the nuisance", "roc_auc")
    assert report.interval[0] < report.worst_case == pytest.approx(worst["leaning"])
    assert report.validation_table().loc[("sound", "(pooled)"), "events"] == Y["sound"].sum()


def test_a_labels_report_is_the_ordinary_one(report):
    alone = audit(Y["slight"], expit(LOGITS["slight"]), nuisance=SITE, metric="roc_auc")
    assert report.labels["slight"].to_dict() == alone.to_dict()
    assert alone.labels == {}


@pytest.mark.parametrize("metric", ["roc_auc", "balanced_accuracy"])
@pytest.mark.parametrize("n_levels", [2, 8])
def test_both_ends_allow_for_the_number_of_labels(metric, n_levels):
    levels = (SITE + 2 * np.arange(N)) % n_levels
    y, risks = (np.tile(each[["leaning"]], 3) for each in (Y, expit(LOGITS)))
    found = audit(y, risks, nuisance=levels.astype(str), metric=metric).to_dict()["labels"][0]
    alone = found["report"]["model"]["bounded_worst_case"]
    above, below = found["drop"] - found["low"], found["high"] - found["drop"]
    # The normal quantiles at 5% / 3 and at 5% have a ratio of 1.29.
    assert 1.1 < above / (alone["high"] - alone["value"]) < 1.5
    assert 1.1 < below / (alone["value"] - alone["low"]) < 1.5


def test_a_label_that_leans_alone_never_holds_among_others():
    scores = LOGITS["sound"] + 0.85 * SITE
    found = audit(np.tile(Y[["sound"]], 4), np.tile(scores.to_frame(), 4), nuisance=SITE)
    label = found.to_frame().iloc[0]
    assert label["low"] < 0.02 and label["high"] < 0.1  # By the interval alone, it would hold.
    assert (found.labels["label 0"].verdict, label["verdict"]) == (
        "leans on the nuisance",
        "too few rows to tell",
    )


def test_columns_go_by_name_where_they_have_one():
    shuffled = LOGITS[["slight", "sound", "leaning"]].assign(other=0.5).add_prefix("prob_")
    assert today(audit(Y, shuffled, nuisance=SITE)) == aucs(LOGITS)
    with pytest.warns(UnspurWarning, match="in that order"):
        assert today(audit(Y, LOGITS.set_axis(list("abc"), axis=1), nuisance=SITE)) == aucs(LOGITS)


def test_a_column_that_ranks_backwards_is_scored_as_it_is():
    found = audit(Y, LOGITS * [-1, 1, 1], nuisance=SITE)
    assert today(found) == aucs(LOGITS * [-1, 1, 1])


def test_one_hot_columns_are_two_labels_and_a_horizon_still_takes_event_and_time():
    y, risk = Y["sound"].to_numpy(), expit(LOGITS["sound"].to_numpy())
    assert len(audit(np.eye(2)[y], np.column_stack([1 - risk, risk]), nuisance=SITE).labels) == 2
    timed = np.column_stack([y, np.where(y, 1, 9) + np.arange(N) % 3])
    assert audit(timed, risk, nuisance=SITE, horizon=5).labels == {}
    with pytest.raises(UnspurError, match="choose a horizon"):
        audit(timed, risk, nuisance=SITE)


def test_missing_labels_weights_and_groups_reach_each_label():
    weights, is_known = np.random.default_rng(1).uniform(1, 5, Y.shape), np.arange(N) % 4 > 0
    y = Y.assign(slight=Y["slight"].where(is_known, -100))
    scores = LOGITS.assign(slight=LOGITS["slight"].where(is_known))
    found = audit(y, scores, nuisance=SITE, sample_weight=weights, groups=np.arange(N) // 2)
    expected = roc_auc_score(Y["slight"], LOGITS["slight"], sample_weight=weights[:, 2] * is_known)
    assert found.to_frame().loc["slight", ["rows", "today"]].tolist() == pytest.approx([675, expected])
    assert found.labels["sound"].to_dict()["data"]["groups"] == N // 2


def test_constant_and_rare_labels_stop_no_other_and_rank_last():
    y = Y[["sound"]].assign(never=0, nor=0, rare=np.arange(N) == LOGITS["leaning"].argmax())
    with pytest.warns(UnspurWarning, match="never, nor: Not audited") as caught:
        found = audit(y, LOGITS[["sound", "sound", "sound", "leaning"]].to_numpy(), nuisance=SITE)
    assert len(caught) == 1 and found.verdict == "too few rows to tell"
    assert found.to_frame()["verdict"].tolist() == ["holds", "too few rows to tell", *["not audited"] * 2]
    assert found.to_frame()["drop"].isna().tolist() == [False, True, True, True]
    assert "not audited" in repr(found) and "was not audited" in found.to_html()
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("model", "scores_of"),
    [
        (OneVsRestClassifier(LogisticRegression()), lambda model: model.predict_proba(X)),
        (RidgeClassifier(), lambda model: model.decision_function(X)),
        (
            RandomForestClassifier(5, max_depth=2, random_state=0),
            lambda model: np.array(model.predict_proba(X)).T[1],
        ),
    ],
)
def test_a_fitted_model_predicts_every_label(model, scores_of):
    assert today(audit(Y, model.fit(X, Y), X=X, nuisance=SITE)) == aucs(scores_of(model))


@pytest.mark.parametrize("wrapper", [MultiOutputClassifier, ClassifierChain])
def test_a_models_own_threshold_counts(wrapper):
    model = wrapper(FixedThresholdClassifier(LogisticRegression(), threshold=0.9)).fit(X, Y)
    found = audit(Y, model, X=X, nuisance=SITE, metric="balanced_accuracy")
    assert today(found)["sound"] == pytest.approx(balanced_accuracy_score(Y["sound"], model.predict(X)[:, 0]))


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_the_line_in_the_estimators_message_works():
    with pytest.raises(UnspurError) as refusal:
        NuRDClassifier(nuisance="site").fit(X, Y)
    line = re.search(r"MultiOutputClassifier.*\(X, Y\)", str(refusal.value))[0]
    named = eval(line, globals() | {"X": X[:300], "Y": Y[["sound", "leaning"]][:300]})
    features = X.drop(columns="site")
    given = MultiOutputClassifier(NuRDClassifier("linear", random_state=0))
    given.fit(features[:300], Y[["sound", "leaning"]][:300], nuisance=SITE[:300])
    for model, table in ((named, X), (given, features)):
        with pytest.warns(UnspurWarning, match="train") as caught:
            found = audit(Y[["sound", "leaning"]], model, X=table, nuisance=SITE)
        assert len(caught) == 1 and model.predict(table).shape == (N, 2)
        assert found.labels["leaning"].worst_case > worst_auc(Y["leaning"], LOGITS["leaning"]) + 0.2


def test_the_page_holds_every_report_and_names_stay_text():
    names = ['<b id="x">', "second", "third"]
    page = audit(Y.set_axis(names, axis=1), LOGITS.to_numpy(), nuisance=SITE).to_html()
    anchors = re.findall(r' id="(.*?)"', page)
    assert len(anchors) == len(set(anchors)) and set(re.findall(r' href="#(.*?)"', page)) <= set(anchors)
    assert sum(anchor.endswith("-shift") for anchor in anchors) == 3
    assert page.count("<html") == 1 and "<b id" not in page and "&lt;b id=&#34;x&#34;&gt;" in page


@pytest.mark.parametrize(
    ("scores", "options", "words"),
    [
        (LOGITS["sound"], {}, "a column of probabilities or scores for each label"),
        (LOGITS[1:], {}, "the same rows"),
        (LOGITS.to_numpy()[:, :2], {}, "predictions of 2 labels"),
        (LOGITS.rename(columns={"sound": "snd"}), {}, "wrong label"),
        (LOGITS.assign(sound="high"), {}, "must be numbers"),
        (LOGITS.assign(slight=np.inf), {}, "slight is missing or infinite"),
        (LOGITS, {"pos_label": 0}, "positive class is 1"),
        (LOGITS, {"metric": "r2"}, "not one for classes"),
        (OneVsRestClassifier(LogisticRegression()), {}, "Pass them as X"),
    ],
)
def test_bad_arguments_are_errors(scores, options, words):
    with pytest.raises(UnspurError, match=words):
        audit(Y, scores, nuisance=SITE, **options)


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ("--fail-under 0.1", 0, "Passed: none of the 2 labels"),
        ("--fail-under 0.7", 1, "leaning: Failed"),
        ("--label never --prediction p_never --fail-under 0.1", 1, "never: It was not audited"),
        ("--label site", 2, "is the label"),
        ("--label SOUND", 2, "twice"),
        ("--time never --horizon 1", 2, "for one label"),
    ],
)
def test_the_command(options, code, said, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    labels = Y.assign(never=0, sound=Y["sound"].where(np.arange(N) >= 100))
    pd.concat([labels, LOGITS.assign(never=0.5).add_prefix("p_"), SITE], axis=1).to_csv(
        "data.csv", index=False
    )
    words = "audit data.csv --label sound leaning --prediction p_leaning p_sound --nuisance site --json"
    with pytest.raises(SystemExit) as ending:
        main(f"{words} --report page.html {options}".split())
    out, err = capsys.readouterr()
    assert ending.value.code == code and said in err
    if code == 0:
        sound = json.loads(out)["labels"][1]
        assert sound["today"] == pytest.approx(roc_auc_score(Y["sound"][100:], LOGITS["sound"][100:]))
        assert Path("page.html").read_text("utf-8").count("SHA-256") == 1
