import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

from unspur._data.task import Classification, Regression
from unspur._learners.base import Candidates, WeightedRows
from unspur._learners.cross_fit import ConstantModel, cross_fit
from unspur._learners.linear import LinearLearner
from unspur._learners.trees import TreeLearner
from unspur._learners.wrapped import WrappedLearner

rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=(600, 4)), rng.exponential(size=600)
VALUES = X[:, 0] + rng.normal(size=600)
FOLDS = list(KFold(3).split(X))


def test_scores_are_those_of_cross_val_predict():
    y = (VALUES > 0).astype(int)
    fit = cross_fit(
        WrappedLearner(LogisticRegression()),
        WeightedRows(X, y, np.ones(600), Classification(2)),
        FOLDS,
        seed=0,
    )
    expected = cross_val_predict(LogisticRegression(), X, y, cv=FOLDS, method="decision_function")
    np.testing.assert_allclose(fit.scores[:, 0], expected)


def test_a_fold_takes_the_setting_that_the_others_prefer():
    class FirstFoldDissents:
        def fit(self, train, held_out, seed):
            losses = [0.0, 9.0] if held_out.target[0] == VALUES[0] else [1.0, 0.0]
            return Candidates(np.array(losses), lambda index: ConstantModel(np.array([index])))

    scores = cross_fit(
        FirstFoldDissents(), WeightedRows(X, VALUES, WEIGHTS, Regression()), FOLDS, seed=0
    ).scores
    assert scores[[0, 200, 400], 0].tolist() == [1, 0, 0]


def test_trees_stop_early_on_noise():
    fit = cross_fit(TreeLearner(), WeightedRows(X[:, 1:], VALUES, np.ones(600), Regression()), FOLDS, seed=0)
    assert max(model.booster.num_trees() for model in fit.model.models) < 20


@pytest.mark.parametrize("learner", [LinearLearner(), TreeLearner(), WrappedLearner(LogisticRegression())])
def test_a_class_that_a_fold_never_saw_gets_a_low_score(learner):
    y = (VALUES > 0) * 2
    y[:5] = 1
    scores = cross_fit(learner, WeightedRows(X, y, np.ones(600), Classification(3)), FOLDS, seed=0).scores
    assert (scores[:200].argmin(axis=1) == 1).all()
