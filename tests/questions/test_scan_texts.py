"""What a scan proposes for texts, and the sources that remove it."""

import shlex

import numpy as np
import pandas as pd
import pytest

import unspur
from unspur import NuRDClassifier, UnspurError
from unspur._cli import main
from unspur.sources import Length, Overlap

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
N = 300
NAMES = {
    "length": "length of b",
    "difference": "difference in length between a and b",
    "overlap": "overlap between a and b",
    "negation": "negation in b",
    "word": '"horror" in b',
}


def pairs(shortcut):
    """Two texts, a label that goes with the shortcut, and predictions that follow the shortcut alone."""
    rng, vocabulary = np.random.default_rng(0), [f"w{k}" for k in range(400)]
    y = rng.integers(2, size=N)
    has_it, rows = y ^ (rng.random(N) < 0.2), []
    for own in has_it:
        size = rng.integers(8, 28)
        a, b = (rng.choice(vocabulary, n).tolist() for n in (size, rng.integers(8, 14)))
        if shortcut == "length":
            b += rng.choice(vocabulary, 7 * own).tolist()
        elif shortcut == "difference":
            b = rng.choice(vocabulary, size + (2 * own - 1) * rng.integers(1, 4)).tolist()
        elif shortcut == "overlap":
            b[: 6 * own] = a[: 6 * own]
        else:
            # The first text has the words too, but there they mean nothing.
            words = ["horror"] if shortcut == "word" else ["never", "Not", "isn\u2019t", "nobody"]
            a[0], b[0] = (rng.choice(words if each else vocabulary) for each in (rng.integers(2), own))
        rows.append([" ".join(a), " ".join(b)])
    return pd.DataFrame(rows, columns=["a", "b"]), pd.Series(y, name="y"), has_it


@pytest.mark.slow
@pytest.mark.parametrize("shortcut", NAMES)
def test_it_is_named_and_the_command_and_the_call_remove_it_alike(shortcut, tmp_path, monkeypatch):
    X, y, has_it = pairs(shortcut)
    found = unspur.scan(X, y, prediction=has_it).to_dict()
    assert found["candidates"][0]["name"] == found["next"]["nuisance"] == NAMES[shortcut]

    monkeypatch.chdir(tmp_path)
    X.assign(y=y).to_csv("DATA", index=False)
    command = found["next"]["command"].removesuffix(" --report report.html")
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*shlex.split(command)[1:], "--learner", "linear"])
    saved = unspur.load("model.unspur")
    call = found["next"]["python"].removesuffix(")") + ", estimator='linear', examples=False)"
    report = eval(call, {"unspur": unspur, "X": X, "y": y})
    np.testing.assert_allclose(saved.predict_proba(X), report.models[report.recommended].predict_proba(X))
    assert saved.nuisance.get_params() == report.models["NuRD"].nuisance.get_params()
    removed = pd.DataFrame(saved.nuisance.transform(X)).iloc[:, -1].rank()
    assert abs(np.corrcoef(removed, has_it)[0, 1]) > 0.8


def test_the_headline_names_what_a_model_leans_on_where_it_does_not_pay():
    X, _, has_it = pairs("difference")
    found = unspur.scan(X.assign(noise=np.arange(N) % 3), np.arange(N) % 2, prediction=has_it)
    summary = found.to_dict()
    assert summary["headline"].endswith(f"the score depends on {NAMES['difference']}")
    assert summary["next"]["why"].startswith(f"The score depends on the {NAMES['difference']}")
    assert summary["candidates"][0]["examples"][0]["name"].startswith("a minus b: -3 to")


def test_the_command_repeats_the_learner_of_the_call():
    step = unspur.scan(*pairs("word")[:2], estimator="linear").to_dict()["next"]
    assert "--learner linear" in step["command"] and "estimator='linear'" in step["python"]


@pytest.mark.parametrize("form", ["array", "apart"])
def test_the_call_finds_two_texts_wherever_they_were_given(form):
    X, y, has_it = pairs("difference")
    given = {"array": {"X": X.to_numpy()}, "apart": {"X": X[["a"]], "candidates": X}}[form]
    call = unspur.scan(**given, y=y, prediction=has_it).to_dict()["next"]["python"]
    names = {"unspur": unspur, "y": y, "compare": lambda X, y, nuisance, **_: nuisance, **given}
    nuisance = eval(call.removeprefix("unspur."), names)
    values = nuisance.transform(given["X"]) if form == "array" else nuisance
    assert ((values.iloc[:, -1] < 0) == has_it).all()


@pytest.mark.parametrize("as_given", [lambda X: X.to_numpy().tolist(), lambda X: X.to_dict("list")])
def test_the_call_names_the_column_of_a_list_or_a_dict_too(as_given):
    X, y, has_it = pairs("length")
    step = unspur.scan(as_given(X), y, prediction=has_it).to_dict()["next"]
    assert "Length(columns=[" in step["python"] and "--text-columns" in step["command"]


@pytest.mark.parametrize("source", [Length(), Length])
def test_other_sources_are_refused_as_candidates(source):
    with pytest.raises(UnspurError, match="only source that a scan takes"):
        unspur.scan(*pairs("length")[:2], candidates=source)


def test_columns_can_be_a_frames_own_index():
    X = pairs("length")[0]
    assert Length(columns=X.columns[1:]).transform(X).columns.tolist() == ["length of b"]


def test_a_long_remark_leaves_the_names_whole():
    X, y, has_it = pairs("difference")
    name, copy = (
        "the side that the first reader preferred to the other",
        "the same choice as it was typed again",
    )
    text = str(unspur.scan(X, y, candidates={name: has_it, copy: has_it}, prediction=has_it))
    assert f"\n  {name}  " in text and "like the same choice" in text


def test_examples_show_both_sides_without_codes_and_can_be_left_out():
    X, y, has_it = pairs("word")
    X["b"] = "<i> MRN7712301 " + "filler " * 60 + X["b"]
    found = unspur.scan(X, y, prediction=has_it)
    sides = found.to_dict()["candidates"][0]["examples"]
    shown = {side["name"]: ["horror" in each["values"][0] for each in side["examples"]] for side in sides}
    assert shown == {"without it": [False] * 3, "with it": [True] * 3}
    page = found.to_html()
    assert "&lt;i&gt;" in page and "<i> " not in page and "MRN7712301" not in page
    private = unspur.scan(X, y, prediction=has_it, examples=False)
    assert "filler" not in private.to_html() + str(private.to_dict())


def test_lengths_and_overlaps_by_a_plain_count():
    X = pd.DataFrame({"a": ["It isn't  so.", None, "我喜欢猫"], "b": ["So it IS, so.", "Yes", "猫 ok"]})
    assert Length(columns=["a", "b"]).transform(X).to_numpy().tolist() == [[3, 4, -1], [0, 1, -1], [4, 2, 2]]
    assert Length().transform(["one two", ""]).to_numpy().tolist() == [[2], [0]]
    assert Overlap(columns=["a", "b"]).transform(X).iloc[:, 0].tolist() == [2 / 3, 0, 0.5]


@pytest.mark.parametrize(
    ("source", "X", "words"),
    [
        (Overlap(), ["one text"], "compares two columns"),
        (Length(), np.zeros((3, 2)), "Length needs a text"),
        (Length(), np.zeros((3, 2, 2)), "Length needs a text"),
        (Length(), pd.DataFrame({"age": [1, 2]}), "holds free text"),
        (Length(columns="tetx"), pd.DataFrame({"text": ["a"]}), "Did you mean 'text'"),
    ],
)
def test_what_cannot_be_measured_is_refused(source, X, words):
    with pytest.raises(UnspurError, match=words):
        source.transform(X)


def test_a_few_distinct_lengths_are_still_amounts():
    X, y, _ = pairs("length")
    model = NuRDClassifier("linear", nuisance=Length(columns="b"), cv=2).fit(X, y)
    assert model.nuisance_kinds_ == {"text length": "number"}
    cells = unspur.audit(y, model, X=X, nuisance=model.nuisance).to_dict()["model"]["cells"]
    assert all(" to " in cell["nuisance"] for cell in cells)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--nuisance a --text-columns b", "is for a nuisance that is made from texts"),
        ("--nuisance-from length --text-columns b --drop b", "another option names too"),
        ("--nuisance-from length --text-columns c", "text column"),
    ],
)
def test_text_columns_that_cannot_be_read_are_refused(options, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pairs("length")[0].assign(y=np.arange(N) % 2).to_csv("pairs.csv", index=False)
    with pytest.raises(SystemExit):
        main(shlex.split(f"fit pairs.csv --label y -o m {options}"))
    assert words in " ".join(capsys.readouterr().err.split())
