"""Why? What a model uses, beside the plain one."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression

from unspur import NuRDClassifier, UnspurError, compare, explain

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def test_it_shows_what_was_given_up_and_what_took_its_place(clinic):
    frame, y = clinic(2000)
    report = compare(frame, y, nuisance="site", estimator="linear")
    result = explain(report.models["NuRD"], frame, y)
    uses = result.to_frame()
    assert uses.index[0] == "marker" and uses["importance"].is_monotonic_decreasing
    assert uses.loc["scanner", "importance"] < 0.2 < 0.5 < uses.loc["scanner", "plain"]
    assert uses.loc["scanner", "dependence"] > 0.3 > 0.02 > uses.loc["marker", "dependence"]
    for summary in (result.to_dict(), report.to_dict()["reliance"]):
        assert (summary["given_up"], summary["taken_up"]) == (["scanner"], ["marker"])
    for shown in (repr(result), result.to_html(), repr(report), report.to_html()):
        assert "less of scanner" in shown


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, pd.DataFrame])
def test_importance_is_a_linear_models_share_of_the_spread(form):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = X @ [3, 4, 0]
    uses = explain(LinearRegression().fit(X, y), form(X), y).to_frame()
    assert uses["importance"].to_dict() == pytest.approx({"1": 0.8, "0": 0.6, "2": 0}, abs=0.05)
    assert uses["dependence"].isna().all()


@pytest.mark.parametrize("form", [list, lambda texts: pd.DataFrame({"review": texts, "stars": 3})])
def test_a_text_is_explained_by_its_words(form):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    z, sign = (y ^ (rng.random(1500) < share) for share in (0.1, 0.2))
    fillers = (" ".join(f"w{k}" for k in row) for row in rng.integers(300, size=(1500, 5)))
    X = form(
        [
            f"{['Bad', 'Good'][s]} {['horror', 'romance'][k]}, {rest}"
            for s, k, rest in zip(sign, z, fillers, strict=True)
        ]
    )
    uses = explain(
        NuRDClassifier("linear", random_state=0).fit(X, y, nuisance=z), X, y, nuisance=z
    ).to_frame()
    assert set(uses.index[:2]) == {"good", "bad"}
    assert (
        set(uses["change"].nsmallest(2).index)
        == {"horror", "romance"}
        == set(uses["dependence"].nlargest(2).index)
    )


def test_a_wide_table_keeps_the_columns_that_matter():
    X = np.random.default_rng(0).normal(size=(500, 260))
    y = X[:, 255] > 0
    result = explain(NuRDClassifier("linear", cv=2).fit(X, y, nuisance=X[:, 0] > 0), X, y)
    assert result.to_frame().index[0] == "255" and result.to_dict()["unmeasured"] == 60


def test_refusals(clinic):
    frame, y = clinic(200)
    model = NuRDClassifier("linear", nuisance="site").fit(frame, y)
    with pytest.raises(UnspurError, match="needs a fitted model"):
        explain(y, frame, y)
    with pytest.raises(UnspurError, match="same rows"):
        explain(model, frame, y[:100])
    with pytest.raises(UnspurError, match="tables and texts"):
        explain(LinearRegression(), np.zeros((200, 4, 4)), y)


def test_any_model_is_given_its_own_columns(clinic):
    frame, _ = clinic(300)
    model = LinearRegression().fit(frame[["scanner"]], np.arange(300) / 7)
    uses = explain(model, frame, np.arange(300) / 7, nuisance="site").to_frame()
    assert uses.index.tolist() == ["scanner"] and uses["dependence"].notna().all()


def test_an_arrays_columns_keep_their_positions(clinic):
    frame, y = clinic(600)
    X = np.column_stack([frame["site"].factorize()[0], frame["scanner"], frame["marker"]])
    report = compare(X, y, nuisance=0, estimator="linear", cv=2)
    uses = explain(report.models["NuRD"], X, y).to_frame()
    assert uses.index.tolist() == ["2", "1"] and uses["dependence"].idxmax() == "1"
    assert report.to_dict()["reliance"]["given_up"] == ["1"]
    assert explain(report.models["NuRD"], X[:, 1:], y).to_frame().index.tolist() == ["1", "0"]
