import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, export_onnx, load

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from unspur._export.graph import Graph  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


@pytest.fixture
def refused(tmp_path):
    def check(model, message):
        path = tmp_path / "model.onnx"
        path.write_text("an earlier export")
        with pytest.raises(UnspurError, match=message):
            export_onnx(model, path)
        assert list(tmp_path.iterdir()) == [path]
        assert path.read_text() == "an earlier export"

    return check


@pytest.fixture(scope="module")
def models(mixed):
    frame, value, site = mixed()
    return {
        "linear": NuRDClassifier("linear", cv=2, random_state=0).fit(frame, value > 0.5, nuisance=site),
        "trees": NuRDRegressor("trees", cv=2, random_state=0).fit(frame, value, nuisance=site),
    }


def single_precision(attribute):
    thresholds = onnx.numpy_helper.to_array(attribute.t).clip(-1e30, 1e30)
    attribute.t.CopyFrom(onnx.numpy_helper.from_array(thresholds.astype(np.float32).astype(float)))


def all_zero(attribute):
    attribute.ints[:] = [0] * len(attribute.ints)


def setting(value):
    return lambda attribute: setattr(attribute, "i", value)


@pytest.mark.parametrize(
    ("learner", "name", "damage", "message"),
    [
        ("trees", "nodes_values_as_tensor", single_precision, "differs"),
        ("trees", "nodes_missing_value_tracks_true", all_zero, "differs"),
        ("linear", "default_int64", setting(0), "differs"),
        ("linear", "default_int64", setting(1000), "does not run"),
        ("linear", "keepdims", None, "differs"),
    ],
)
def test_a_broken_graph_is_not_written(models, refused, monkeypatch, learner, name, damage, message):
    def broken(graph, metadata, serialised=Graph.serialised):
        model = onnx.load_from_string(serialised(graph, metadata))
        for node in model.graph.node:
            for attribute in (attribute for attribute in node.attribute if attribute.name == name):
                if damage:
                    damage(attribute)
                else:
                    node.op_type = "ArgMin"  # the right probabilities, with the wrong label
        return model.SerializeToString()

    monkeypatch.setattr(Graph, "serialised", broken)
    refused(models[learner], message)


def test_dates_and_text_are_named(refused):
    model = load(Path(__file__).parents[1] / "saved" / "nurd-classifier-v1.unspur")
    refused(model, r"'seen' holds dates.*'note' holds free text.*--drop")


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"estimator": Ridge()}, "own Ridge.*built-in"), ({"encoder": StandardScaler()}, "StandardScaler")],
)
def test_parts_of_the_users_own(refused, mixed, settings, message):
    frame, value, site = mixed(100)
    model = NuRDRegressor("linear", cv=2, random_state=0).set_params(**settings)
    refused(model.fit(frame[["scanner", "stay"]], value, nuisance=site), message)


def test_a_model_that_reads_no_column(refused, mixed, monkeypatch):
    """A fit refuses such a table, but a file from the first release can hold one."""
    frame, value, site = mixed(100)
    model = NuRDRegressor("linear", random_state=0).fit(frame.assign(x=value)[["x"]], value, nuisance=site)
    fit = model.result_.fit
    monkeypatch.setitem(vars(fit), "columns", replace(fit.columns, kinds=("constant",)))
    refused(model, "reads none")


def test_what_is_no_fitted_model(refused):
    refused(NuRDClassifier(), "Call fit")
    refused("model.unspur", "unspur.load")


def test_a_saved_models_name_is_not_taken(models, tmp_path):
    with pytest.raises(UnspurError, match=r"\.onnx"):
        export_onnx(models["linear"], tmp_path / "model.unspur")


def test_a_missing_extra_gives_its_command(models, refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    refused(models["linear"], r"pip install.*\[onnx\]")
