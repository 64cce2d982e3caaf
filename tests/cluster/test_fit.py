import operator
import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

import unspur
from unspur import NuRDClassifier, NuRDRegressor, UnspurError
from unspur._cluster import backend, hold_out
from unspur._data.task import Classification, Regression
from unspur._nurd.rows import Arguments
from unspur._questions.compare.api import fitted_to_compare
from unspur.datasets import make_gaussian_regression
from unspur.sources import Inferred

dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")

COLUMNS = ["marker", "scanner", "noise", "site"]


def spread(frame, n_partitions=4):
    return dd.from_pandas(frame.reset_index(drop=True), npartitions=n_partitions)


def classifier(**settings):
    return NuRDClassifier(**{"nuisance": "site", "random_state": 0} | settings)


def fit_on_cluster(model, X, y):
    with fitted_to_compare(model, Arguments(X, y)) as fitted:
        return fitted


def test_it_is_as_good_as_a_local_fit_and_only_the_sample_moves(
    client, clinic, flipped_accuracy, monkeypatch, tmp_path
):
    from distributed import get_task_stream

    frame, y = clinic(30_000)
    table = spread(frame.assign(y=y))
    monkeypatch.setattr(hold_out, "MOST_ROWS", 5000)
    received, gather = [], client._gather

    async def recording(*args, **options):
        received.append(await gather(*args, **options))
        return received[-1]

    monkeypatch.setattr(client, "_gather", recording)
    with get_task_stream(client) as stream:
        model = classifier(estimator="trees").fit(table[COLUMNS], table["y"])
    tasks = stream.data

    (sample,) = [item for batch in received for item in batch if isinstance(item, pd.DataFrame)]
    assert 4500 < len(sample) <= 5000
    assert sum(len(pickle.dumps(batch)) for batch in received) < len(pickle.dumps(frame))
    trainers = [task["worker"] for task in tasks if "_train_part" in str(task["key"])]
    assert sorted(trainers) == sorted(2 * list(client.nthreads()))  # s and t

    assert model.learner_ == "trees"
    local = classifier(estimator="trees").fit(frame, y)
    assert flipped_accuracy(model) > flipped_accuracy(local) - 0.02
    assert flipped_accuracy(model) > 0.72
    assert model.audit_.worst_case == pytest.approx(local.audit_.worst_case, abs=0.04)
    assert model.effective_sample_size_ == pytest.approx(local.effective_sample_size_, rel=0.1)

    client.close()
    model.save(tmp_path / "model")
    assert b"127.0.0.1" not in pickle.dumps(unspur.load(tmp_path / "model"))
    for copy in (unspur.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_proba(frame), model.predict_proba(frame))
    with pytest.warns(unspur.UnspurWarning, match="100% of these rows were in the model's training data"):
        unspur.audit(y[:5000], model, X=frame[:5000], nuisance=frame["site"][:5000])


@pytest.mark.slow
def test_sorted_and_empty_partitions_give_the_same_model_and_it_beats_a_plain_fit(client, clinic):
    frame, y = clinic(4000)
    frame = frame.assign(y=np.array(["no", "yes"])[y])
    by_cell = [part for _, part in frame.groupby(["y", "site"])]
    in_cells = dd.from_map(
        lambda part: part, [frame[:0], *by_cell, frame[:0]], meta=frame[:0], enforce_metadata=False
    )
    fits = [
        fit_on_cluster(classifier(), table[COLUMNS], table["y"]) for table in (spread(frame, 1), in_cells)
    ]
    assert np.array_equal(*(fit.model.predict_proba(frame) for fit in fits))

    worst = fits[1].compare(full=False).to_frame()["worst_case"]
    assert worst["NuRD"] > 0.68 and worst["plain"] < 0.4


@pytest.mark.slow
def test_subsampling_is_a_fair_rival_where_the_sample_favours_a_rare_class(client, clinic, monkeypatch):
    monkeypatch.setattr(hold_out, "MOST_ROWS", 2000)
    frame, y = clinic(100_000, 0.7, positive=0.004)
    table = spread(frame.assign(y=y))
    fit = fit_on_cluster(classifier(), table[["marker", "site"]], table["y"])
    today = fit.compare(full=True).to_frame()["today"]
    assert today["subsampled"] == pytest.approx(today["reweighted"], abs=0.05)


def test_three_classes_a_numeric_nuisance_and_values_for_every_argument(client):
    def draw(n_rows, association, seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(3, size=n_rows)
        age = association * y + rng.normal(size=n_rows)
        ward = pd.Categorical(np.where(rng.random(n_rows) < 0.6, y, rng.integers(3, size=n_rows)).astype(str))
        X = pd.DataFrame(
            {"marker": y + rng.normal(size=n_rows), "ward": ward, "grey": age + rng.normal(0, 0.3, n_rows)}
        )
        return X.assign(y=y, age=age, patient=np.arange(n_rows) // 3, weight=1.0 + (y == 2))

    frame, flipped, features = draw(9000, 1, 0), draw(5000, -1, 1), ["marker", "ward", "grey"]
    table = spread(frame)
    model = NuRDClassifier("trees", random_state=0, class_prior="balanced").fit(
        table[features],
        table["y"],
        nuisance=table["age"],
        groups=table["patient"],
        sample_weight=table["weight"],
    )
    plain = LGBMClassifier(n_estimators=30, verbosity=-1).fit(frame[features], frame["y"])
    accuracy, of_plain = (np.mean(fit.predict(flipped[features]) == flipped["y"]) for fit in (model, plain))
    assert accuracy > of_plain + 0.1
    assert model.nuisance_kinds_ == {"age": "number"}
    assert set(np.bincount(model.result_.fit.held_out.groups)) == {3}


@pytest.mark.slow
def test_a_regressor_is_as_good_as_a_local_one(client):
    train = make_gaussian_regression(10_000, random_state=0)
    flipped = make_gaussian_regression(5000, a=-1, random_state=1)
    frame = pd.DataFrame(train.X, columns=["a", "b"]).assign(z=train.nuisance, y=train.y)
    table, new = spread(frame), pd.DataFrame(flipped.X, columns=["a", "b"])
    model = NuRDRegressor("trees", nuisance="z", random_state=0).fit(table[["a", "b", "z"]], table["y"])
    local = NuRDRegressor("trees", nuisance="z", random_state=0).fit(frame[["a", "b", "z"]], frame["y"])
    error, local_error = (np.mean((fit.predict(new) - flipped.y) ** 2) for fit in (model, local))
    assert error < min(1.1 * local_error, flipped.y.var())


@pytest.mark.filterwarnings("ignore:Parameter n_jobs")
def test_workers_learn_labels_far_from_zero(client):
    from unspur._cluster.workers import Job
    from unspur._learners.base import WeightedRows
    from unspur._learners.trees import TreeLearner

    features = np.random.default_rng(0).normal(size=(2000, 1))
    rows, workers = (
        WeightedRows(features, 1.7e9 + features[:, 0], np.ones(2000), Regression()),
        sorted(client.nthreads()),
    )
    shares = {worker: client.scatter(rows, workers=[worker], hash=False) for worker in workers}
    job, learner = Job(client, "testing", workers), TreeLearner(most_rounds=15, learning_rate=0.3)
    model = job.run(lambda: backend.boost(job, shares, learner, learner.settings(rows, 0), rows))
    assert rows.loss(model.scores(features)) / 2000 < 0.05


@pytest.mark.filterwarnings("ignore:Parameter n_jobs")
def test_a_worker_may_lack_a_class(client):
    """LightGBM's own classifier would call the second worker's classes 0 and 1."""
    from unspur._cluster.workers import Job
    from unspur._learners.base import WeightedRows
    from unspur._learners.trees import TreeLearner

    def rows(classes):
        features = np.random.default_rng(0).uniform(0, 3, (20_000, 1))
        features = features[np.isin(features[:, 0].astype(int), classes)]
        target = features[:, 0].astype(int)
        return WeightedRows(features, target, np.ones(len(target)), Classification(3))

    workers, learner, everything = sorted(client.nthreads()), TreeLearner(most_rounds=20), rows([0, 1, 2])
    shares = {
        worker: client.scatter(rows(classes), workers=[worker], hash=False)
        for worker, classes in zip(workers, ([0, 1, 2], [1, 2]), strict=True)
    }
    job = Job(client, "testing", workers)
    model = job.run(lambda: backend.boost(job, shares, learner, learner.settings(everything, 0), everything))
    assert model.scores(np.array([[0.5], [1.5], [2.5]])).argmax(axis=1).tolist() == [0, 1, 2]


def test_a_dask_frame_is_predicted_where_it_lies_and_never_gathered(client, clinic):
    frame, y = clinic(600)
    model, table = classifier(estimator="linear").fit(frame, y), spread(frame.assign(y=y))
    for use in (model.predict, model.predict_proba, lambda X: model.score(X, table["y"])):
        with pytest.raises(UnspurError, match="map_partitions"):
            use(table[COLUMNS])
    assert np.allclose(table.map_partitions(model.predict_proba).compute(), model.predict_proba(frame))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": "linear"}, "only the default and 'trees' train"),
        ({"nuisance": Inferred()}, "must be a column"),
        ({"cv": 3}, "one sample is held out"),
        ({"nuisance": None}, "No nuisance was given"),
        ({"groups": COLUMNS[:3]}, "No feature is left"),
        ({"nuisance": "sites"}, "Did you mean 'site'"),
        ({}, "there is no Dask client"),
    ],
)
def test_what_cannot_run_on_a_cluster_is_refused(clinic, settings, message):
    frame, y = clinic(100)
    table = spread(frame.assign(y=y))
    with pytest.raises(UnspurError, match=message):
        classifier(**settings).fit(table[COLUMNS], table["y"])


def test_arguments_must_share_their_partitions(clinic):
    frame, y = clinic(100)
    table = spread(frame.assign(y=y))
    for X, label, message in [
        (table[COLUMNS], y, "y must be a Dask series"),
        (frame, table["y"], "needs X as a Dask data frame"),
        (table[COLUMNS], table["y"].repartition(npartitions=2), "different partitions"),
    ]:
        with pytest.raises(UnspurError, match=message):
            classifier().fit(X, label)


def test_bad_rows_on_a_worker_give_the_usual_error(client, clinic):
    frame, y = clinic(2000)
    table = spread(
        frame.assign(y=y, gaps=np.where(np.arange(2000) == 1999, np.nan, y), rare=np.append(y[1:], 7))
    )
    with pytest.raises(UnspurError, match=r"^The label is missing in 1 rows"):
        classifier().fit(table[COLUMNS], table["gaps"])
    with pytest.raises(UnspurError, match=r"The class 7 \(1 rows\) is too rare"):
        classifier().fit(table[COLUMNS], table["rare"])
    with pytest.raises(UnspurError, match="sample_weight has negative or missing"):
        classifier().fit(table[COLUMNS], table["y"], sample_weight=table["gaps"])
    nothing = table[table["y"] > 1]
    with pytest.raises(UnspurError, match="has no rows"):
        classifier().fit(nothing[COLUMNS], nothing["y"])


@pytest.mark.slow
def test_the_weights_alone_undo_the_shortcut_and_a_rare_class_keeps_its_prior(client, clinic, monkeypatch):
    monkeypatch.setattr(hold_out, "MOST_ROWS", 3000)
    frame, y = clinic(60_000, positive=0.05)
    table = spread(frame.assign(y=y == 1))
    model = classifier(strength=0).fit(table[COLUMNS], table["y"])
    assert model.result_.fit.held_out.label.values.mean() > 0.15
    assert model.class_prior_[1] == pytest.approx(y.mean())
    assert model.audit_.worst_case > 0.62


def test_an_open_socket_is_never_asked_to_leave_its_worker(client, clinic, monkeypatch):
    """Dask may run a task that names no worker on any of them, and then waits for ever for the socket."""
    submit, unpacked_on = client.submit, []

    def recording(function, *args, **options):
        if isinstance(function, operator.itemgetter):
            unpacked_on.append((options.get("workers"), client.who_has([args[0]])))
        return submit(function, *args, **options)

    monkeypatch.setattr(client, "submit", recording)
    frame, y = clinic(3000)
    table = dd.from_pandas(frame.assign(y=y), npartitions=2)
    NuRDClassifier("trees", nuisance="site", method="plain", random_state=0).fit(
        table[list(frame)], table["y"]
    )
    assert unpacked_on
    for workers, holders in unpacked_on:
        assert workers is not None and len(workers) == 1
        assert all(set(held) <= set(workers) for held in holders.values())
