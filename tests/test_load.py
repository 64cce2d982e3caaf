from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, load
from unspur._io.model_file import read_model, write_model

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
SAVED = Path(__file__).parent / "saved"


def visits(n_rows=240):
    """Every kind of column, without random numbers, so that the saved files' rows never change."""
    row = np.arange(n_rows)
    level = np.sin(row * 1.7) + row % 3 / 2
    return pd.DataFrame(
        {
            "level": np.where(row % 11 == 0, np.nan, level + np.sin(row * 5.1) / 2),
            "ward": np.array(["a", "b", "c"])[row % 3],
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(row, unit="D"),
            "note": [
                f"pain in the {'left arm' if x > 0.5 else 'right leg'} day {k % 40}"
                for k, x in enumerate(level)
            ],
            "site": np.where((level > 0.5) ^ (row % 5 == 0), "north", "south"),
        }
    ), level + np.cos(row * 2.3)


def outputs(model, frame):
    return model.predict_proba(frame) if hasattr(model, "predict_proba") else model.predict(frame)


@pytest.mark.parametrize("learner", [None, "linear", "trees"])
@pytest.mark.parametrize("labels", [None, ["no", "yes"], [False, True], [3, 5, 7]])
def test_a_saved_model_comes_back_whole(tmp_path, learner, labels):
    frame, y = visits()
    if labels is None:
        model = NuRDRegressor(learner, nuisance=["site"], random_state=0).fit(frame, y)
    else:
        model = NuRDClassifier(
            learner, nuisance="site", class_prior=dict.fromkeys(labels, 1 / len(labels)), random_state=0
        )
        model.fit(frame, np.array(labels)[pd.qcut(y, len(labels), labels=False)])
    model.save(tmp_path / "model.unspur")
    loaded = load(tmp_path / "model.unspur")
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(outputs(loaded, frame), outputs(model, frame))
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame), strict=True)
    loaded.save(tmp_path / "again.unspur")
    assert (tmp_path / "again.unspur").read_bytes() == (tmp_path / "model.unspur").read_bytes()


@pytest.mark.parametrize("path", sorted(SAVED.glob("nurd-*.unspur")), ids=lambda path: path.stem)
def test_files_of_every_format_version_still_predict_the_same(path):
    expected = np.loadtxt(path.with_suffix(".txt"))
    np.testing.assert_allclose(outputs(load(path), visits()[0][: len(expected)]), expected, rtol=1e-6)


def test_a_splitter_does_not_stop_a_save(tmp_path):
    NuRDRegressor("linear", nuisance="site", cv=KFold(3), random_state=0).fit(*visits()).save(
        tmp_path / "model.unspur"
    )
    assert load(tmp_path / "model.unspur").cv is None


def test_a_cut_file_of_trees_is_an_error_not_a_crash(tmp_path):
    path = tmp_path / "model.unspur"
    NuRDRegressor("trees", nuisance="site", random_state=0).fit(*visits()).save(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UnspurError):
        load(path)


def test_a_users_estimator_is_refused_and_the_ways_named_work(tmp_path):
    frame, y = visits()
    model = NuRDClassifier(HistGradientBoostingClassifier(max_iter=5), nuisance="site", random_state=0).fit(
        frame, y > 0.5
    )
    with pytest.raises(UnspurError, match=r"skops.*joblib"):
        model.save(tmp_path / "model.unspur")
    assert not list(tmp_path.iterdir())
    joblib.dump(model, tmp_path / "model.joblib")
    data = skops.io.dumps(model)
    for copy in (
        joblib.load(tmp_path / "model.joblib"),
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data)),
    ):
        np.testing.assert_array_equal(copy.predict_proba(frame), model.predict_proba(frame))


@pytest.mark.parametrize(
    ("part", "added"),
    [("settings", {"later": 1}), ("settings", {"cv": {"later": 1}}), ("reading", {"later": 1})],
)
def test_a_later_setting_asks_for_an_upgrade(tmp_path, part, added):
    content = read_model(SAVED / "nurd-regressor-v1.unspur")
    write_model(tmp_path / "model", content | {part: content[part] | added})
    with pytest.raises(UnspurError, match=r"'later'.*Upgrade unspur"):
        load(tmp_path / "model")


def test_a_network_is_refused_where_there_is_none():
    with pytest.raises(UnspurError, match="holds no network"):
        load(SAVED / "nurd-regressor-v1.unspur", network=object())
