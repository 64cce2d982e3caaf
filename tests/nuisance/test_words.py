import shlex
import unicodedata
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st

import unspur
from tests.texts import reviews
from unspur import NuRDClassifier, UnspurError, UnspurWarning
from unspur._cli import main
from unspur.sources import Words

NONE = "none of them"


@pytest.mark.parametrize(
    ("words", "text", "level"),
    [
        (["cat"], "A CAT.", "cat"),
        (["cat"], "cats concatenate", NONE),
        (["cat*"], "cats", "cat*"),
        (["new york"], "in New\n York", "new york"),
        (["c++", "u.s."], "the U.S. and C++", "c++"),
        (["u.s."], "uxsx", NONE),
        (["not|never"], "Never!", "not|never"),
        (["été"], "Cet ÉTÉ", "été"),
        (["caf\u00e9"], "un cafe\u0301 noir", "caf\u00e9"),
        (["cafe\u0301"], "un CAF\u00c9 noir", "cafe\u0301"),
        (["cafe"], "un cafe\u0301 noir", NONE),
        (["*n't"], "I don\u2019t", "*n't"),
        (["cat"], None, NONE),
    ],
)
def test_what_counts_as_a_word(words, text, level):
    assert Words(words).transform([text]).tolist() == [level]


@given(st.lists(st.lists(st.sampled_from(["a", "b", "ab", "c"])), min_size=1))
def test_a_text_counts_for_the_first_word_that_it_has(texts):
    expected = [next((word for word in ("b", "a") if word in text), NONE) for text in texts]
    assert Words(["b", "a"]).transform(list(map(" ".join, texts))).tolist() == expected


@pytest.mark.parametrize("words", [[], [""], ["a|"], ["*"], [3], None])
def test_other_things_than_words_are_refused(words):
    with pytest.raises(UnspurError, match="Give a list such as"):
        Words(words).transform(["a"])


def test_a_misspelt_word_is_pointed_out():
    X, y = reviews(300)
    with pytest.raises(UnspurError, match="No text has 'horor'"):
        NuRDClassifier(nuisance=Words(["horor"])).fit(X, y)
    with pytest.warns(UnspurWarning, match="No text has 'horor'"):
        Words(["horor", "romance"]).fit_transform(X)


def test_a_model_stops_leaning_on_the_words_and_is_saved(tmp_path):
    (X, y), (flipped, truth) = reviews(), reviews(association=0.1, seed=1)
    report = unspur.compare(X, y, nuisance=Words(["horror", "romance"]), estimator="linear")
    report.models["NuRD"].save(tmp_path / "model")
    model = unspur.load(tmp_path / "model")
    assert np.mean(report.models["plain"].predict(flipped) == truth) < 0.5
    assert np.mean(model.predict(flipped) == truth) > 0.7
    assert model.nuisance.words == ["horror", "romance"]
    (carrier,) = report.to_dict()["leakage"]["carriers"]
    assert set(carrier["words"][:2]) == {"horror", "romance"}
    assert '"horror"' in repr(report)


def test_a_scan_proposes_words_and_its_next_step_runs(tmp_path, monkeypatch):
    X, y = reviews(600)
    found = unspur.scan(X["review"].tolist(), y, estimator="linear").to_dict()
    assert {each["word"] for each in found["candidates"][:2]} == {"horror", "romance"}
    assert {each["word"] for each in found["candidates"]} <= {"horror", "romance", "good", "bad"}
    assert "Words(['" in found["next"]["python"]

    monkeypatch.chdir(tmp_path)
    X.assign(liked=y).to_csv("DATA", index=False)
    command = unspur.scan(X, pd.Series(y, name="liked"), estimator="linear").to_dict()["next"]["command"]
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*shlex.split(command)[1:], "--learner", "linear"])
    assert unspur.load("model.unspur").nuisance.words in (["horror"], ["romance"])


def test_no_word_is_proposed_by_chance():
    X, y = reviews(600)
    with pytest.raises(UnspurError, match="no word goes with the label"):
        unspur.scan(X, np.random.default_rng(0).permutation(y))


def test_half_of_a_pair_as_the_nuisance_gets_a_note(recwarn):
    X, y = reviews(200)
    X = X.assign(hypothesis=reviews(200, seed=1)[0]["review"])
    NuRDClassifier("linear", nuisance="hypothesis", keep_nuisance=True).fit(X, y)
    assert not any("--keep-nuisance" in str(each.message) for each in recwarn)
    with pytest.warns(UnspurWarning, match="'hypothesis' is the nuisance.*--keep-nuisance"):
        NuRDClassifier("linear", nuisance="hypothesis").fit(X, y)


def test_a_text_that_is_named_as_a_candidate_is_still_read():
    X, y = reviews(600)
    X["length"] = np.random.default_rng(1).random(600)
    first = unspur.scan(X, y, candidates=["review"], estimator="linear").to_dict()["candidates"][0]
    assert (first["word"] in ("horror", "romance"), first["verdict"]) == (True, "leans")


@pytest.mark.parametrize("form", ["pair", "array", "apart"])
def test_the_proposed_call_looks_where_the_scan_found_the_word(form):
    X, y = reviews(600)
    pair = X.assign(other=reviews(600, seed=1)[0]["review"])
    given = {
        "pair": {"X": pair},
        "array": {"X": pair.to_numpy()},
        "apart": {"X": pair[["other"]], "candidates": X},
    }[form]
    step = unspur.scan(**given, y=y, estimator="linear").to_dict()["next"]
    stub = SimpleNamespace(sources=unspur.sources, compare=lambda X, y, nuisance, estimator: nuisance)
    nuisance = eval(step["python"], {"unspur": stub, "y": y, **given})
    levels = nuisance.transform(given["X"]) if isinstance(nuisance, Words) else nuisance
    assert ((levels != NONE) == X["review"].str.contains(step["nuisance"].split('"')[1])).all()


def test_an_audit_checks_other_words_than_the_models_own():
    model, (X, y) = (
        NuRDClassifier("linear", nuisance=Words(["horror"])).fit(*reviews(300)),
        reviews(300, seed=1),
    )
    with pytest.raises(UnspurError, match="No text has 'horor'"):
        unspur.audit(y, model, X=X, nuisance=Words(["horor"]))
    assert "never saw" not in str(unspur.audit(y, model, X=X, nuisance=Words(["romance"])).to_dict()["notes"])


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_decomposed_accents_and_sparse_arrays_change_no_result():
    rng = np.random.default_rng(0)
    y, filler = rng.integers(2, size=300), [f"mot{k}" for k in range(30)]
    texts = [
        f"{' '.join(rng.choice(filler, 6))} {['déçu', 'génial'][k]}" for k in y ^ (rng.random(300) < 0.2)
    ]
    decomposed = [unicodedata.normalize("NFD", text) for text in texts]
    settings = {"sparse_interface": "sparray"} if "sparse_interface" in sklearn.get_config() else {}
    with sklearn.config_context(**settings):
        model = NuRDClassifier("linear", cv=2).fit(decomposed, y, nuisance=rng.integers(2, size=300))
        np.testing.assert_array_equal(model.predict_proba(texts), model.predict_proba(decomposed))
        used = unspur.explain(model, decomposed, y).to_frame().index[:2]
        found = unspur.scan(decomposed, y, estimator="linear").to_dict()["candidates"]
    assert set(used) == {each["word"] for each in found} == {"déçu", "génial"}
