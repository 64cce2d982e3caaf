"""NuRD for values."""

from typing import Any

from .around import AroundLearner
from .tasks import PredictsValues


class NuRDRegressor(PredictsValues, AroundLearner):
    """A regressor that holds when the tie between the label and a nuisance changes.

    It takes the parameters of `NuRDClassifier`, except `class_prior`, and has its attributes, except those
    about classes. `estimator` is a scikit-learn regressor or pipeline, "linear", "trees" or None.

    Examples
    --------
    >>> from unspur.datasets import make_gaussian_regression
    >>> train = make_gaussian_regression(random_state=0)
    >>> model = NuRDRegressor("linear", random_state=0).fit(train.X, train.y, nuisance=train.nuisance)
    >>> (model.predict([[1, 0], [0, 1]]) - model.predict([[0, 0]])).round(1)  # (x1 + x2) / 3
    array([0.3, 0.3])
    """

    _tag = "nurd-regressor"

    def __init__(
        self,
        estimator: Any = None,
        *,
        nuisance: Any = None,
        groups: Any = None,
        strength: float | str = "auto",
        categorical_nuisance: Any = "auto",
        keep_nuisance: bool = False,
        encoder: Any = None,
        cv: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.nuisance = nuisance
        self.groups = groups
        self.strength = strength
        self.categorical_nuisance = categorical_nuisance
        self.keep_nuisance = keep_nuisance
        self.encoder = encoder
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
