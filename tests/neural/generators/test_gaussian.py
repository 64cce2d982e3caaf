import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

from unspur import UnspurError
from unspur.datasets import make_gaussian_classes, make_gaussian_regression
from unspur.neural._papers.generators.gaussian import GaussianGenerator

X, y, z = make_gaussian_classes(6000, random_state=0)
SHIFTED = make_gaussian_classes(6000, a=0, random_state=1)


def quick(**settings):
    return GaussianGenerator(**{"epochs": 2, "learning_rate": 1e-2, "random_state": 0, **settings})


@pytest.fixture(scope="module")
def fitted():
    return quick(epochs=30, batch_size=256, learning_rate=1e-2).fit(X, y, z)


def means(y, z):
    return np.column_stack([y - z, y + z])


def test_it_recovers_the_means_and_both_variances_where_label_and_nuisance_are_independent(fitted):
    _, y, z = SHIFTED
    drawn = fitted.sample(y, z, random_state=0)
    np.testing.assert_allclose(np.mean((drawn - means(y, z)) ** 2, axis=0), [9, 0.01], rtol=0.2)
    slopes = LinearRegression().fit(np.column_stack([y, z]), drawn).coef_
    np.testing.assert_allclose(slopes[0], [1, -1], atol=0.3)
    np.testing.assert_allclose(slopes[1], [1, 1], atol=0.03)


def test_its_score_is_near_the_true_likelihood_and_beats_ignoring_label_and_nuisance(fitted):
    X_new, y_new, z_new = SHIFTED
    truth = stats.norm.logpdf(X_new, means(y_new, z_new), [3, 0.1]).sum(axis=1).mean()
    constant = np.zeros(len(y))
    blind = quick().fit(X, constant, constant)
    assert fitted.score(*SHIFTED) == pytest.approx(truth, abs=0.1)
    assert fitted.score(*SHIFTED) > blind.score(X_new, constant, constant) + 2


def test_models_of_real_rows_recover_label_and_nuisance_from_samples(fitted):
    drawn = fitted.sample(y, z, random_state=0)
    assert LogisticRegression().fit(X, y).score(drawn, y) > 0.8
    assert LinearRegression().fit(X, z).score(drawn, z) > 0.8


def test_a_continuous_label_is_followed():
    X, y, z = make_gaussian_regression(3000, a=0, random_state=0)
    drawn = quick(epochs=6).fit(X, 50 + 10 * y, z).sample(50 + 10 * y, z, random_state=0)
    np.testing.assert_allclose(np.mean((drawn - means(y, z)) ** 2, axis=0), [1.5, 0.5], rtol=0.25)


def test_a_frame_gives_a_frame_and_a_table_of_nuisances_is_read_by_name():
    site = np.arange(600) % 3
    nuisance = pd.DataFrame({"site": site, "side": np.where(z[:600] > 0, "l", "r"), "dose": z[:600]})
    frame = pd.DataFrame({"a": 10 * (site == 1) + y[:600], "b": X[:600, 1], "c": 0.1, "d": site == 2})
    frame, label = frame.astype({"a": "Int16", "b": "float32"}), np.array(["no", "yes"])[y[:600]]
    model = quick(epochs=20).fit(frame, label, nuisance)
    drawn = model.sample(label, nuisance.iloc[:, ::-1], random_state=0)
    pd.testing.assert_series_equal(drawn.dtypes, frame.dtypes)
    assert (drawn["c"] == 0.1).all()
    assert ((drawn["a"] > 5) == (site == 1)).mean() > 0.95
    assert len(model.sample(label[:1], nuisance[:1])) == 1
    with pytest.raises(UnspurError, match="holds 7, which the generator never saw"):
        model.sample(label, nuisance.assign(site=7))


def test_seeds_repeat_and_leave_torch_as_it_was():
    state = torch.get_rng_state()
    model = quick(epochs=0.2).fit(X, y, z)
    drawn = model.sample(y, z, random_state=1)
    np.testing.assert_array_equal(clone(model).fit(X, y, z).sample(y, z, random_state=1), drawn)
    assert not np.array_equal(model.sample(y, z, random_state=2), drawn)
    assert torch.equal(torch.get_rng_state(), state)


def test_groups_are_held_out_whole():
    groups = np.arange(len(y)) // 100

    class Watched(GaussianGenerator):
        def _train(self, training):
            self.sides = set(groups[training.train_rows]), set(groups[training.held_out])

    kept, held_out = Watched().fit(X, y, z, groups=groups).sides
    assert (len(kept), len(held_out), kept & held_out) == (48, 12, set())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: quick(width=0).fit(X, y, z), "width is 0"),
        (lambda _: quick(epochs="many").fit(X, y, z), "epochs is 'many'"),
        (lambda _: quick().fit(X[1:], y, z), "X has 5,999 rows"),
        (lambda _: quick().fit(X, y, None), "nuisance is None"),
        (lambda _: quick().fit(X * np.nan, y, z), "missing"),
        (lambda _: quick().fit(X * 0, y, z), "nothing to model"),
        (lambda _: quick().fit(np.zeros((6000, 2, 2)), y, z), "X is images"),
        (lambda _: quick().fit(pd.DataFrame({"a": z, "b": "word"}), y, z), "something else: 'b'"),
        (lambda model: model.sample(y, z[1:]), "nuisance has 5,999"),
        (lambda model: model.sample(y + 1, z), "y holds 2"),
        (lambda model: model.sample(y, X), "nuisance has 2 columns"),
        (lambda model: model.sample(y, np.zeros((6000, 2, 2))), "was a column or a table"),
        (lambda model: model.score(X[:, :1], y, z), "expecting 2"),
    ],
)
def test_bad_input_is_explained(fitted, call, message):
    with pytest.raises(UnspurError, match=message):
        call(fitted)


def test_a_generator_is_not_fitted_before_a_fit_or_after_one_that_failed():
    failed = quick(epochs=0.1).fit(X, y, z)
    with pytest.raises(UnspurError):
        failed.fit(X[1:], y, z)
    for generator in (quick(), failed):
        with pytest.raises(NotFittedError):
            generator.sample(y, z)
        with pytest.raises(NotFittedError):
            generator.score(X, y, z)


def test_a_fitted_generator_runs_on_the_device_that_its_settings_now_name():
    X, y, z = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2, np.arange(40) // 20
    generator = GaussianGenerator(epochs=1, random_state=0).fit(X, y, z)
    with pytest.raises(UnspurError, match="'abacus' cannot be used here"):
        generator.set_params(device="abacus").sample(y, z)
    assert generator.set_params(device="cpu").sample(y, z).shape == X.shape
