"""What the shape of a fit promises: rows are read once, a model is left alone, and a backend is one file."""

import importlib
import sys
from collections import Counter

import joblib
import numpy as np
import pytest
from sklearn.decomposition import PCA

import unspur
from unspur import NuRDClassifier, _estimators
from unspur._estimators import base as estimator
from unspur._monitor.stored import mixture
from unspur._nurd import pipeline
from unspur._nurd.rows import FeatureReader

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")

NEW_BACKEND = """
import numpy as np

from .._data.encoder import FeatureEncoder
from .._data.task import Regression
from .._learners.base import WeightedRows
from .._learners.cross_fit import cross_fit
from .._learners.linear import LinearLearner, LinearModel
from .._nurd.backend import Backend, CrossFitted, CrossFittedForNuRD, Weighting
from .._nurd.folds import choose_folds
from .._nurd.predictor import Blend, Predictor
from .base import PredictsClasses


class OneFoldBackend(Backend):
    def check(self, settings):
        pass

    def folds(self, rows, cv, cells, weights, seed):
        return choose_folds(cv, rows, cells, seed)[:1]

    def encode(self, rows):
        return FeatureEncoder.fit(rows.features)

    def cross_fit(self, plan):
        weighting, label = Weighting.of(plan), plan.rows.label
        s = self._learn(plan, label.values, weighting.weights, label.task)
        t = self._learn(plan, weighting.directions.residuals, weighting.weights, Regression())
        fitted = self._together(plan, s, t)
        return CrossFittedForNuRD(
            **vars(fitted),
            weighting=weighting,
            bases=(np.eye(fitted.scores.shape[1], label.task.n_outputs),),  # the head starts from s
            probes=np.concatenate([s.probes, t.probes], axis=2),
        )

    def cross_fit_label(self, plan, weights, sampling, doing):
        label = plan.rows.label
        return self._together(plan, self._learn(plan, label.values, weights, label.task, sampling))

    def _learn(self, plan, target, weights, task, sampling="none"):
        rows = WeightedRows(plan.encoded.linear(plan.rows.features), target, weights, task)
        return cross_fit(LinearLearner(), rows, plan.folds, seed=plan.seed, sampling=sampling)

    def _together(self, plan, *fits):
        scores = np.hstack([fit.scores for fit in fits])
        blends = tuple(Blend(("linear",), (fit.model,), (1.0,)) for fit in fits)
        predictor = Predictor(plan.encoded, blends, LinearModel.unchanged(scores.shape[1]))
        return CrossFitted(predictor=predictor, scores=scores, learner="one linear fold")


class OneFoldClassifier(PredictsClasses):
    _tag = "one-fold"
    groups, keep_nuisance, categorical_nuisance, strength, cv = None, False, "auto", "auto", None
    metric, max_price = "auto", None

    def __init__(self, nuisance=None, method="NuRD", random_state=None):
        self.nuisance, self.method, self.random_state = nuisance, method, random_state

    def _backend(self):
        return OneFoldBackend()
"""


def test_save_changes_nothing_and_writes_the_same_bytes_each_time(clinic, tmp_path):
    frame, y = clinic(600)
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(frame, y)
    before = joblib.hash((model.get_params(), model.result_.fit))
    model.save(tmp_path / "first")
    assert joblib.hash((model.get_params(), model.result_.fit)) == before
    audit = model.audit_.to_dict()
    model.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert unspur.load(tmp_path / "first").audit_.to_dict() == audit


@pytest.mark.parametrize("max_price", [None, 0.5])
def test_heads_are_fitted_once_in_fit_and_the_mixture_once_on_first_use(
    clinic, tmp_path, monkeypatch, max_price
):
    frame, y = clinic(600)
    calls = Counter()

    def counted(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.update([name]) or function(*given))

    counted(pipeline, "nested_scores")
    counted(mixture, "fit_mixture")
    model = NuRDClassifier("linear", nuisance="site", max_price=max_price, random_state=0).fit(frame, y)
    assert model.audit_.verdict
    assert calls == {"nested_scores": 1}
    model.save(tmp_path / "model")
    unspur.monitor(model, frame)
    model.adapt(frame).save(tmp_path / "adapted")
    assert calls == {"nested_scores": 1, "fit_mixture": 1}


def test_folds_that_hold_out_a_single_group_still_give_a_model(clinic, flipped_accuracy):
    frame, y = clinic(1200)
    groups = np.arange(1200) // 400
    folds = [(np.flatnonzero(groups > 0), np.flatnonzero(groups == 0))]
    model = NuRDClassifier("linear", nuisance="site", cv=folds, strength=100, random_state=0)
    assert flipped_accuracy(model.fit(frame, y, groups=groups)) > 0.6


def test_a_comparison_reads_hashes_and_embeds_its_rows_once(clinic, monkeypatch):
    frame, y = clinic(600)
    calls = Counter()

    def counted(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.update([name]) or method(*given))

    for owner, name in [(FeatureReader, "read"), (FeatureReader, "hashes")]:
        counted(owner, name)
    counted(PCA, "fit_transform")
    counted(PCA, "transform")
    model = NuRDClassifier("linear", encoder=PCA(3))
    unspur.compare(frame.drop(columns="site"), y, nuisance=frame["site"], estimator=model)
    # The explanation gives both models its shuffled rows, in two calls each.
    assert calls == {"read": 1, "hashes": 1, "fit_transform": 1, "transform": 4}


def test_a_new_backend_is_one_file(clinic, flipped_accuracy, tmp_path, monkeypatch):
    (tmp_path / "one_fold.py").write_text(NEW_BACKEND)
    monkeypatch.setattr(_estimators, "__path__", [*_estimators.__path__, str(tmp_path)])
    monkeypatch.setattr(estimator, "_ESTIMATOR_OF_TAG", dict(estimator._ESTIMATOR_OF_TAG))
    name = "unspur._estimators.one_fold"
    try:
        frame, y = clinic(4000)
        model = importlib.import_module(name).OneFoldClassifier("site")
        report = unspur.compare(frame, y, nuisance="site", estimator=model)
        assert report.to_dict()["data"]["rows"] == 800
        assert flipped_accuracy(report.models["NuRD"]) > 0.7

        pytest.importorskip("onnx")
        with pytest.raises(unspur.UnspurError, match="no export to ONNX for OneFoldClassifier"):
            unspur.export_onnx(report.models["NuRD"], tmp_path / "model.onnx")

        report.models["NuRD"].save(tmp_path / "model")
        loaded = unspur.load(tmp_path / "model")
        assert np.array_equal(loaded.predict_proba(frame), report.models["NuRD"].predict_proba(frame))
    finally:
        sys.modules.pop(name, None)
