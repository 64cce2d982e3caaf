import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from unspur import NuRDClassifier, NuRDRegressor, UnspurWarning

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
NUMBERS, TEXTS = ("tensor(double)", ["N", 1]), ("tensor(string)", ["N", 1])


def fitted(X, value, site, learner="linear", classes=None, **settings):
    if classes is None:
        return NuRDRegressor(learner, cv=2, random_state=0, **settings).fit(X, value, nuisance=site)
    y = np.array(classes)[pd.qcut(value, len(classes), labels=False)]
    return NuRDClassifier(learner, cv=2, random_state=0, **settings).fit(X, y, nuisance=site)


def awkward(frame):
    """With gaps, infinities and extremes where training had none, and unseen levels."""
    frame = frame.astype({"stay": float, "code": object})
    frame.loc[10:19, ["dose", "scanner", "stay", "code"]] = np.nan
    frame.loc[20:23, "scanner"] = [np.inf, -np.inf, 1e300, -500]
    frame.loc[30:33, "ward"] = ["new", "  a  ", "A", " "]
    frame.loc[40:44, "code"] = [1.0, "2.0", 9, True, "false"]
    return frame


@pytest.mark.parametrize("learner", [None, "linear", "trees"])
@pytest.mark.parametrize("classes", [None, ["no", "yes"], [3, 5, 7]])
def test_the_graph_predicts_as_the_model_does(exported, mixed, learner, classes):
    model = fitted(*mixed(), learner, classes, strength=3.0)
    graph = exported(model)
    graph.assert_matches(model, awkward(mixed(seed=1)[0]))
    graph.assert_matches(model, mixed()[0])  # which has the pooled levels


def test_the_file_is_standard_and_describes_itself(exported, mixed):
    graph = exported(fitted(*mixed(), None, ["no", "yes"]))
    texts = {"ward": TEXTS, "code": TEXTS}
    assert graph.inputs == dict.fromkeys(["dose", "scanner", "weight", "smokes", "stay"], NUMBERS) | texts
    assert json.loads(graph.metadata["classes"]) == ["no", "yes"]
    assert json.loads(graph.metadata["ignored_columns"]) == ["patient", "unit"]
    meanings = json.loads(graph.metadata["inputs"])
    assert "NaN" in meanings["dose"] and "empty string" in meanings["ward"]
    onnx.checker.check_model(graph.path, full_check=True)
    assert {node.domain for node in onnx.load(graph.path).graph.node} <= {"", "ai.onnx.ml"}
    assert graph(mixed()[0][:0])["probabilities"].shape == (0, 2)
    assert np.isfinite(graph(mixed()[0][:3].assign(ward=None))["probabilities"]).all()


@pytest.mark.parametrize("classes", [[False, True], np.array([2, 1], np.uint8), [1.0, 4.0]])
def test_labels_keep_their_type_and_the_prior_is_inside(exported, mixed, classes):
    frame, value, site = mixed(200)
    model = fitted(frame, value, site, classes=classes, class_prior=[0.9, 0.1])
    graph = exported(model)
    graph.assert_matches(model, frame)
    assert graph(frame)["prediction"].dtype == model.classes_.dtype


def test_the_floor_is_inside(exported, mixed):
    frame, value, site = mixed()
    model = fitted(frame, value.clip(0), site)
    assert model.result_.fit.predictor.floor == 0 == model.predict(frame).min()
    exported(model).assert_matches(model, frame)


def test_a_labels_large_mean_costs_no_precision(exported, mixed):
    frame, value, site = mixed()
    model = fitted(frame, value + 1e5, site, "trees")
    exported(model).assert_matches(model, frame)


@pytest.mark.parametrize("learner", ["linear", "trees"])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_unnamed_numbers_are_one_matrix(exported, learner, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8)) * (rng.random((300, 8)) < 0.5) * 5
    X[:, 2] = 0
    model = fitted(form(X), X[:, 0] - X[:, 5] + rng.normal(size=300), X[:, 1] > 0, learner, [0, 1])
    graph = exported(model)
    assert graph.inputs == {"features": ("tensor(double)", ["N", 8])}
    X[:4, 0] = np.nan, np.inf, -1e9, 1e-40
    graph.assert_matches(model, form(X), fed=X)


def test_an_unnamed_table_with_categories_has_an_input_for_each(exported, mixed):
    frame, value, site = mixed()
    X = frame[["dose", "unit", "ward"]].to_numpy()
    model = fitted(X, value, site)
    graph = exported(model)
    assert graph.inputs == {"x0": NUMBERS, "x2": TEXTS}
    graph.assert_matches(model, X, fed=pd.DataFrame(X).add_prefix("x"))


def test_names_that_the_graph_uses_itself(exported, mixed):
    frame, value, site = mixed()
    names = ["prediction", "input_prediction", "unspur/constant_0", "unspur//IsNaN_1", ""]
    X = frame[["dose", "scanner", "ward", "weight", "stay"]].set_axis(names, axis=1)
    model = fitted(X, value, site)
    with pytest.warns(UnspurWarning, match="cannot be named"):
        graph = exported(model)
    assert list(graph.inputs) == ["input_input_prediction", *names[1:4], "input_"]
    graph.assert_matches(model, X, fed=X.set_axis(list(graph.inputs), axis=1))


@pytest.mark.slow
def test_a_table_model_needs_no_torch(tmp_path, mixed):
    fitted(*mixed(200)).save(tmp_path / "m")
    code = (
        "import sys, unspur; unspur.export_onnx(unspur.load('m'), 'm.onnx'); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert (tmp_path / "m.onnx").exists()


POOLS = st.one_of(
    st.lists(st.floats(), min_size=2, max_size=8, unique=True),
    st.lists(st.integers(-(2**62), 2**62), min_size=2, max_size=8, unique=True),
    st.lists(st.none() | st.text("aé 10.Z?", max_size=4), min_size=2, max_size=8, unique=True),
    st.just([True, False, None]),
)


@settings(max_examples=20)
@given(
    st.lists(POOLS, min_size=1, max_size=4),
    st.sampled_from(["linear", "trees"]),
    st.sampled_from([None, ["a", "b"], [0, 1, 2]]),
)
def test_any_mixed_table(exported, pools, learner, classes):
    rng = np.random.default_rng(0)
    picks = [rng.integers(len(pool), size=200) for pool in pools]
    frame = pd.DataFrame(
        {f"c{place}": [pools[place][pick] for pick in column] for place, column in enumerate(picks)}
    ).assign(x=rng.normal(size=200))
    value = sum(column % 2 for column in picks) + frame["x"].to_numpy()
    model = fitted(frame[:150], value[:150], np.arange(150) % 2, learner, classes)
    exported(model).assert_matches(model, frame)


def test_trees_for_labels_far_from_zero(mixed, exported):
    frame, value, site = mixed()
    model = fitted(frame, 1.7e9 + value, site, "trees")
    assert np.std(model.predict(frame) - value) < 0.6 * value.std()
    exported(model).assert_matches(model, frame)
