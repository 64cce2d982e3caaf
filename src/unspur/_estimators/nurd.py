"""NuRD around a learner, for classes and for values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags

from .._cluster.backend import read_on_cluster
from .._data.schema import column_names
from .._data.table import is_dask
from .._errors import UnspurError
from .._nuisance.sources.base import Source
from .._nurd.backend import Backend
from .._nurd.local import LocalBackend
from .._nurd.result import Fit, Result
from .._nurd.rows import Arguments, Settings
from .._seeds import Seed
from .._types import CategoricalChoice, ClassLabel, ClassPrior, ColumnNames, Splits
from .base import BaseNuRD, FitInputs, PredictsClasses, PredictsValues
from .settings import SavableEncoder, encoder_settings

LearnerChoice: TypeAlias = BaseEstimator | Literal["linear", "trees"] | None


class AroundLearner(BaseNuRD):
    """What the classifier and the regressor share: they train a learner on this machine, or on a Dask cluster."""

    estimator: LearnerChoice
    base_score: ColumnNames | None
    encoder: BaseEstimator | None
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__") and not isinstance(self.estimator, type):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags

    def _backend(self) -> LocalBackend:
        base_score = tuple(map(str, column_names(self.base_score, "base_score")))
        return LocalBackend(self.estimator, self.encoder, self.n_jobs, base_score=base_score)

    @contextmanager
    def _open(self, given: Arguments, settings: Settings, backend: Backend) -> Iterator[FitInputs]:
        if any(map(is_dask, vars(given).values())):
            rows, on_cluster = read_on_cluster(given, settings, self._backend())
            yield FitInputs(rows, settings, on_cluster)
        else:
            with super()._open(given, settings, backend) as inputs:
                yield inputs

    def _to_save(self, result: Result) -> tuple[dict[str, Any], Fit]:
        is_built_in, frozen = self.estimator is None or isinstance(self.estimator, str), result.frozen_encoder
        if not is_built_in or not (frozen is None or isinstance(frozen, SavableEncoder)):
            own = frozen if is_built_in else self.estimator
            raise UnspurError(
                f"save cannot store your own {type(own).__name__} without pickle. Use "
                "skops.io.dump(model, path) or joblib.dump(model, path), or fit with the built-in learners."
            )
        encoder = None if frozen is None else encoder_settings(frozen)
        return self.get_params(deep=False) | {"encoder": encoder}, result.fit


class NuRDClassifier(PredictsClasses, AroundLearner):
    """A classifier that holds when the association between the label and a nuisance changes.

    Rows are weighted so that the label and the nuisance are independent. Cross-fitted copies of the learner
    score each of them, and a small head takes out of the label's score what still follows the nuisance.
    Prediction needs no nuisance.

    Parameters
    ----------
    estimator : scikit-learn classifier or pipeline, "linear", "trees" or None
        None fits the built-in linear and LightGBM learners, and picks or blends them on held-out rows.
        A fitted model in `sklearn.frozen.FrozenEstimator` is repaired, and never refitted: give rows that it never saw.
    nuisance : column name, list of names or source, optional
        Columns of X (for an array, positions), or one of `unspur.sources`. Values for each row go to `fit` instead.
    groups : column name, optional
        Rows of one group are held out together, and count as dependent.
    method : "NuRD", "reweighted" or "plain"
        "reweighted" uses the weights without the head, and "plain" is the ordinary fit, for comparison.
    strength : "auto" or float
        The weight of the penalty on following the nuisance. 0 only reweights; 100 is nearly a constraint.
        "auto" scores each strength on held-out rows, by its bounded worst case plus half of its score today, and
        takes the lowest that is within noise of the best.
    max_price : float, optional
        The most that the model may lose today against the plain one, in the units of `metric`: 0.01 is one point.
        Strengths that cost more are ruled out. If all do, the plain model is fitted, with a warning.
    metric : str
        In which the strength is chosen, and `audit_` and `score` are given. As in `unspur.metrics.worst_case_score`.
    pos_label : class, optional
        Of two classes, the one that average precision and sensitivity are about. By default, the second.
    horizon : float, optional
        Predict the risk of an event by this time. `y` is then a record array or a data frame of (event, time), the
        classes are 0 and 1, and `pos_label` names the event's value if that is not 1 or True.
    class_prior : "balanced", dict or sequence, optional
        The classes' shares where the model will be used. By default, those of the training rows.
    categorical_nuisance : "auto", bool, list or dict
        Which nuisance columns are categories. "auto" takes words, and whole numbers with at most 30 values.
        A list names all that are; a dict such as ``{"age": False}`` overrules some guesses.
    keep_nuisance : bool
        The named columns will be there at prediction, so use them as features and correct for them directly. A row
        in which they are new or missing gets an ordinary model's prediction, with a warning.
    base_score : column name or list of names, or for an array positions, optional
        Columns of X with another model's scores, which are repaired: one for two classes or values, else one a class.
    encoder : transformer, optional
        A frozen encoder for images or texts, such as `unspur.neural.PretrainedEncoder`. It never sees the label.
    cv : int, splitter or list of index pairs, optional
        The folds for cross-fitting. By default 5, or 10 where rows are few and thinned. A long table
        gets one hold-out instead, of at most a fifth of its rows.
    random_state : int, RandomState or None
    n_jobs : int, optional
        How many folds to fit at once. By default the built-in learners use every core, and your own estimator's folds
        are fitted in turn. The result does not depend on it.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
    audit_ : Report
        The model under shifts, from out-of-fold predictions. Computed on first access.
    method_ : str
        The method that was fitted. It differs from `method` only where `max_price` allowed only the plain model.
    strength_ : float
    effective_sample_size_ : float
        The number of independent, equally weighted rows that would hold as much information.
    learner_ : str
        What was fitted, in words.
    nuisance_kinds_, feature_kinds_ : dict
        How each column was read. Features that only your own estimator reads are not listed.
    nuisance_source_ : source
        Only where a source made the nuisance. An `Inferred` comes fitted.
    n_duplicates_ : int
        Rows that repeat an earlier one, and were held out with it.
    n_features_in_, feature_names_in_
        The columns that prediction needs.

    Examples
    --------
    >>> from unspur.datasets import make_gaussian_classes
    >>> train, flipped = make_gaussian_classes(random_state=0), make_gaussian_classes(a=-0.9, random_state=1)
    >>> model = NuRDClassifier("linear", random_state=0).fit(train.X, train.y, nuisance=train.nuisance)
    >>> bool((model.predict(flipped.X) == flipped.y).mean() > 0.6)
    True
    """

    _tag = "nurd-classifier"

    def __init__(
        self,
        estimator: LearnerChoice = None,
        *,
        nuisance: Source | ColumnNames | None = None,
        groups: ColumnNames | None = None,
        method: str = "NuRD",
        strength: float | Literal["auto"] = "auto",
        max_price: float | None = None,
        metric: str = "auto",
        pos_label: ClassLabel | None = None,
        horizon: float | None = None,
        class_prior: ClassPrior | None = None,
        categorical_nuisance: CategoricalChoice = "auto",
        keep_nuisance: bool = False,
        base_score: ColumnNames | None = None,
        encoder: BaseEstimator | None = None,
        cv: Splits | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.nuisance = nuisance
        self.groups = groups
        self.method = method
        self.strength = strength
        self.max_price = max_price
        self.metric = metric
        self.pos_label = pos_label
        self.horizon = horizon
        self.class_prior = class_prior
        self.categorical_nuisance = categorical_nuisance
        self.keep_nuisance = keep_nuisance
        self.base_score = base_score
        self.encoder = encoder
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs


class NuRDRegressor(PredictsValues, AroundLearner):
    """A regressor that holds when the association between the label and a nuisance changes.

    It takes the parameters of `NuRDClassifier`, except `pos_label`, `horizon` and `class_prior`, and has its
    attributes, except those about classes. `estimator` is a scikit-learn regressor or pipeline, "linear", "trees" or
    None.

    Examples
    --------
    >>> from unspur.datasets import make_gaussian_regression
    >>> train = make_gaussian_regression(random_state=0)
    >>> model = NuRDRegressor("linear", strength=100, random_state=0).fit(train.X, train.y, nuisance=train.nuisance)
    >>> (model.predict([[1, 0], [0, 1]]) - model.predict([[0, 0]])).round(1)  # (x1 + x2) / 3
    array([0.3, 0.3])
    """

    _tag = "nurd-regressor"

    def __init__(
        self,
        estimator: LearnerChoice = None,
        *,
        nuisance: Source | ColumnNames | None = None,
        groups: ColumnNames | None = None,
        method: str = "NuRD",
        strength: float | Literal["auto"] = "auto",
        max_price: float | None = None,
        metric: str = "auto",
        categorical_nuisance: CategoricalChoice = "auto",
        keep_nuisance: bool = False,
        base_score: ColumnNames | None = None,
        encoder: BaseEstimator | None = None,
        cv: Splits | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.nuisance = nuisance
        self.groups = groups
        self.method = method
        self.strength = strength
        self.max_price = max_price
        self.metric = metric
        self.categorical_nuisance = categorical_nuisance
        self.keep_nuisance = keep_nuisance
        self.base_score = base_score
        self.encoder = encoder
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs


NURD_FOR_TASK: dict[str, type[NuRDClassifier | NuRDRegressor]] = {
    "classification": NuRDClassifier,
    "regression": NuRDRegressor,
}
