"""A table of categories, dates and text is predicted a block at a time, and only the memory shows it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from unspur import NuRDClassifier, NuRDRegressor, UnspurError

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
ROWS_A_BLOCK = "unspur._data.table._MIXED_ROWS_PER_BLOCK"
FORMS = {
    "frame": lambda frame: frame,
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.to_numpy(dtype=object),
    "strings": lambda frame: frame.fillna("").to_numpy(dtype=str),
    "texts": lambda frame: frame["note"].fillna("").tolist(),
}


def visits(n_rows, seed):
    """The features, all as strings, then a value that each of them bears on, and a site."""
    rng = np.random.default_rng(seed)
    dose, ward, day, mood = rng.normal(size=n_rows), *rng.integers([4, 90, 2], size=(n_rows, 3)).T
    frame = pd.DataFrame(
        {
            "dose": dose.round(2).astype(str),
            "ward": np.array(list("abcd"))[ward],
            "seen": (np.datetime64("2024-01-01") + day).astype(str),
            "note": [
                f"the cough got {('better', 'worse')[m]} on day {d}" for m, d in zip(mood, day, strict=True)
            ],
        },
        dtype=object,
    )
    return frame, dose + ward + day / 30 + 2 * mood, rng.integers(2, size=n_rows)


@pytest.fixture(scope="module", params=["linear", "trees"])
def model(request):
    frame, value, site = visits(300, 0)
    fitted = NuRDRegressor(request.param, cv=2, random_state=0).fit(frame, value, nuisance=site)
    assert list(fitted.feature_kinds_.values()) == ["number", "category", "date", "text"]
    return fitted


def fitted_on(form):
    frame, value, site = visits(300, 0)
    return NuRDRegressor("linear", cv=2, random_state=0).fit(FORMS[form](frame), value, nuisance=site)


def assert_blocks_change_nothing(model, form, monkeypatch):
    frame = visits(23, 1)[0]
    frame.iloc[5:10] = None  # a whole block
    frame.loc[10:14, ["ward", "note"]] = "unseen"
    whole = model.predict(FORMS[form](frame))
    assert whole.std() > 0.5
    for rows in (1, 5):
        monkeypatch.setattr(ROWS_A_BLOCK, rows)
        np.testing.assert_allclose(model.predict(FORMS[form](frame)), whole, rtol=0, atol=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["frame", "arrow"])
def test_a_rows_prediction_does_not_depend_on_its_block(model, form, monkeypatch):
    assert_blocks_change_nothing(model, form, monkeypatch)


@pytest.mark.parametrize("form", ["objects", "strings", "texts"])
def test_nor_does_it_in_an_array(form, monkeypatch):
    assert_blocks_change_nothing(fitted_on(form), form, monkeypatch)


@pytest.mark.parametrize(("form", "row"), [("frame", "v17"), ("objects", "17"), ("strings", "17")])
def test_an_error_names_the_row_of_the_whole_table(form, row, monkeypatch):
    model = fitted_on(form)
    monkeypatch.setattr(ROWS_A_BLOCK, 5)
    for position, name in ((0, "dose"), (2, "seen")):
        frame = visits(23, 1)[0].rename(index="v{}".format)
        frame.loc["v17", name] = "soon"
        column = repr(name) if form == "frame" else position
        with pytest.raises(UnspurError, match=f"Column {column} held .* but row {row} has 'soon'"):
            model.predict(FORMS[form](frame))


def test_the_users_pipeline_gets_its_texts_as_they_came_beside_a_built_in_learner():
    frame, value, _ = visits(300, 0)
    # Two priors cannot learn three sites, so a built-in learner does, from encoded texts.
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB(class_prior=[0.5, 0.5]))
    texts, site = FORMS["texts"](frame), pd.factorize(frame["seen"].str[:7])[0]
    model = NuRDClassifier(pipeline, cv=2, strength=0.01, random_state=0).fit(texts, value > 4, nuisance=site)
    assert {blend.views for blend in model.result_.fit.predictor.blends} == {("raw",), ("linear",)}
    assert np.mean(model.predict(texts) == (value > 4)) > 0.55


def test_memory_does_not_grow_with_the_encoded_table():
    rng, levels = np.random.default_rng(0), 100
    ward = rng.integers(levels, size=600_000)
    frame = pd.DataFrame({"dose": rng.normal(size=len(ward)), "ward": pd.Categorical(ward)})
    model = NuRDRegressor("linear", cv=2, random_state=0).fit(
        frame[:2000], ward[:2000], nuisance=ward[:2000] % 2
    )
    assert len(model.result_.fit.predictor.encoder.linear_sources) == 1 + levels
    tracemalloc.start()
    try:
        model.predict(frame)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(frame) * levels * 8 / 4
