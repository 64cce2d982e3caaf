"""What the shape of a fit promises: rows are read once, a model is left alone, and a backend is one file."""

import importlib
import sys
from collections import Counter

import joblib
import numpy as np
import pytest
from sklearn.decomposition import PCA

import unspur
from unspur import NuRDClassifier, _api
from unspur._api import estimator
from unspur._nurd.rows import FeatureReader

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")

NEW_BACKEND = """
from dataclasses import dataclass

from .._nurd.local import LocalBackend
from .estimator import PredictsClasses


@dataclass(frozen=True)
class OneFoldBackend(LocalBackend):
    def folds(self, *given):
        return super().folds(*given)[:1]


class OneFoldClassifier(PredictsClasses):
    _tag = "one-fold"
    groups, keep_nuisance, categorical_nuisance, strength, cv = None, False, "auto", "auto", None

    def __init__(self, nuisance=None, random_state=None):
        self.nuisance, self.random_state = nuisance, random_state

    def _backend(self):
        return OneFoldBackend("linear", None, None)
"""


def test_save_changes_nothing_and_writes_the_same_bytes_each_time(clinic, tmp_path):
    frame, y = clinic(600)
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(frame, y)
    before = joblib.hash(model)
    model.save(tmp_path / "first")
    assert joblib.hash(model) == before
    audit = model.audit_.to_dict()
    model.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert unspur.load(tmp_path / "first").audit_.to_dict() == audit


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
    assert calls == {"read": 1, "hashes": 1, "fit_transform": 1}


def test_a_new_backend_is_one_file(clinic, flipped_accuracy, tmp_path, monkeypatch):
    (tmp_path / "one_fold.py").write_text(NEW_BACKEND)
    monkeypatch.setattr(_api, "__path__", [*_api.__path__, str(tmp_path)])
    monkeypatch.setattr(estimator, "_ESTIMATOR_OF_TAG", dict(estimator._ESTIMATOR_OF_TAG))
    name = "unspur._api.one_fold"
    try:
        frame, y = clinic(4000)
        model = importlib.import_module(name).OneFoldClassifier("site")
        report = unspur.compare(frame, y, nuisance="site", estimator=model)
        assert report.to_dict()["data"]["rows"] == 800
        assert flipped_accuracy(report.models["NuRD"]) > 0.7

        report.models["NuRD"].save(tmp_path / "model")
        del sys.modules[name], estimator._ESTIMATOR_OF_TAG["one-fold"]  # as in another process
        loaded = unspur.load(tmp_path / "model")
        assert np.array_equal(loaded.predict_proba(frame), report.models["NuRD"].predict_proba(frame))
    finally:
        sys.modules.pop(name, None)
