"""Each claim that the deployment guide makes for `fit_student`."""

import pickle
import re
import subprocess
import sys
import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, OneHotEncoder, TargetEncoder
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import unspur
from unspur import NuRDClassifier, NuRDRegressor, UnspurError, UnspurWarning, fit_student
from unspur._data.task import Classification
from unspur._learners.base import WeightedRows
from unspur._student import teaching
from unspur.datasets import make_gaussian_regression

# A student that should have kept its robustness fails its test if it is warned about.
pytestmark = pytest.mark.filterwarnings("error:The student .* less robust")

FEATURES = ["marker", "scanner", "noise"]
NAMES = np.array(["well", "ill"])  # Sorting reverses these.


def lightgbm_trees(**settings):
    return LGBMClassifier(**{"n_estimators": 40, "num_leaves": 6, "n_jobs": 1, "verbose": -1} | settings)


def xgboost_trees(**settings):
    kind = pytest.importorskip("xgboost").XGBClassifier
    return kind(**{"n_estimators": 20, "max_depth": 3, "n_jobs": 1} | settings)


def catboost_trees(**settings):
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    kind = pytest.importorskip("catboost").CatBoostClassifier
    return kind(**{"iterations": 20, "depth": 3, "learning_rate": 0.3} | quiet | settings)


def scikit_learn_trees(monotone_constraints=None, **settings):
    return HistGradientBoostingClassifier(
        **{"max_iter": 30, "max_depth": 3, "monotonic_cst": monotone_constraints} | settings
    )


BOOSTERS = [lightgbm_trees, xgboost_trees, catboost_trees, scikit_learn_trees]


@pytest.fixture(scope="module")
def rows(clinic):
    return clinic()


@pytest.fixture(scope="module")
def model(rows):
    return NuRDClassifier("linear", nuisance="site", random_state=0).fit(*rows)


@pytest.fixture(scope="module")
def named_model(rows):
    return NuRDClassifier("linear", nuisance="site", random_state=0).fit(rows[0], NAMES[rows[1]])


@pytest.fixture(scope="module")
def new(clinic):
    return clinic(500, 0.5, seed=1)[0][FEATURES]


def distance(student, model, X):
    return np.abs(student.predict_proba(X) - model.predict_proba(X)).mean()


def with_words_and_gaps(frame, y):
    rng = np.random.default_rng(0)
    told = np.where(rng.random(len(y)) < 0.7, y, 1 - y)
    filler = rng.choice([f"word{at}" for at in range(20)], (len(y), 6))
    notes = [f"{['calm', 'fever'][k]} {' '.join(words)}" for k, words in zip(told, filler, strict=True)]
    messy = frame.assign(
        ward=rng.choice(["east", "west", "annex"], len(y)),
        shift=pd.array(rng.choice(["day", "night", None], len(y)), dtype="string"),
        floor=pd.Categorical(rng.integers(3, size=len(y))),
        note=notes,
        visits=pd.array(rng.integers(4, size=len(y)), dtype="Int64"),
    )
    for name in ("marker", "ward", "floor", "note", "visits"):
        messy[name] = messy[name].mask(rng.random(len(y)) < 0.03)
    return messy


# The learners


@pytest.mark.parametrize("make", BOOSTERS)
def test_a_booster_is_as_robust_as_its_teacher(make, model, rows, new, flipped_accuracy):
    learner = make()
    student = fit_student(model, *rows, estimator=learner)
    assert type(student) is type(learner) and student is not learner
    assert distance(student, model, new) < 0.05
    assert flipped_accuracy(student) > flipped_accuracy(model) - 0.02
    assert flipped_accuracy(student) > flipped_accuracy(make().fit(rows[0][FEATURES], rows[1])) + 0.2


def test_a_linear_student_of_a_linear_model_has_its_probabilities(model, rows, new):
    student = fit_student(model, *rows, estimator=LogisticRegression(C=1e6, tol=1e-8))
    assert student.predict_proba(new) == pytest.approx(model.predict_proba(new), abs=1e-3)


def test_a_pipeline_of_text_learns_the_signal_and_not_the_shortcut():
    def reviews(association, seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=1000)
        z, told = (np.where(rng.random(1000) < share, y, 1 - y) for share in (association, 0.8))
        texts = [
            f"{['bad', 'good'][t]} {['phone', 'food'][k]} only{at}"
            for at, (t, k) in enumerate(zip(told, z, strict=True))
        ]
        return texts, y, z

    (texts, y, z), flipped = reviews(0.9, 0), reviews(0.1, 1)
    learner = make_pipeline(TfidfVectorizer(min_df=2), LogisticRegression())
    model = NuRDClassifier(learner, random_state=0).fit(texts, y, nuisance=z)
    student = fit_student(model, texts, y, nuisance=z)
    assert student.score(*flipped[:2]) > 0.75 > 0.5 > learner.fit(texts, y).score(*flipped[:2])
    # The copies of a row do not lift its own words over min_df.
    assert set(student[0].vocabulary_) == {"bad", "good", "phone", "food"}


def test_a_pipelines_supervised_steps_see_the_true_labels(rows):
    frame, y = rows
    X = frame.assign(marker=pd.qcut(frame["marker"], 8, labels=list("abcdefgh")).astype(str))
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(X, y)
    encoder = make_column_transformer((TargetEncoder(), ["marker"]), remainder="passthrough")
    student = fit_student(model, X, y, estimator=make_pipeline(encoder, LogisticRegression(C=100)))
    assert distance(student, model, X) < 0.05


@pytest.mark.parametrize(
    ("make", "stopping", "n_trees"),
    [
        (lightgbm_trees, {"n_estimators": 2000, "early_stopping_rounds": 3}, lambda m: m.best_iteration_),
        (xgboost_trees, {"n_estimators": 2000, "early_stopping_rounds": 3}, lambda m: m.best_iteration),
        (catboost_trees, {"iterations": 2000, "early_stopping_rounds": 3}, lambda m: m.tree_count_),
        (scikit_learn_trees, {"max_iter": 2000, "early_stopping": True, "tol": 1e-3}, lambda m: m.n_iter_),
    ],
)
@pytest.mark.filterwarnings("ignore:XGBoost only takes")
def test_early_stopping_stops_once_the_teacher_is_learned(make, stopping, n_trees, named_model, rows, new):
    student = fit_student(named_model, rows[0], NAMES[rows[1]], estimator=make(**stopping))
    assert 5 < n_trees(student) < 1000
    assert distance(student, named_model, new) < 0.06


def test_catboost_reads_its_own_categories_in_the_model_and_in_the_student(rows):
    X, learner = rows[0].assign(ward=np.resize(["east", "west"], 1500)), catboost_trees(cat_features=["ward"])
    model = NuRDClassifier(learner, nuisance="site", cv=2, random_state=0).fit(X, rows[1])
    student = fit_student(model, X, rows[1])
    assert student.get_cat_feature_indices() == [3]
    assert distance(student, model, X.drop(columns="site")) < 0.05


# The default


def test_the_default_is_the_models_own_learner(rows):
    model = NuRDClassifier(lightgbm_trees(max_bin=31), nuisance="site", cv=3, random_state=0).fit(*rows)
    student = fit_student(model, *rows)
    assert (type(student), student.max_bin, student.feature_name_) == (LGBMClassifier, 31, FEATURES)
    assert not hasattr(model.estimator, "classes_")


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_the_default_for_a_repaired_model_is_a_copy_of_the_frozen_one(rows, clinic):
    frame, y = clinic(seed=5)
    frozen = LogisticRegression().fit(frame[FEATURES], y)
    before = frozen.coef_.copy()
    model = NuRDClassifier(FrozenEstimator(frozen), nuisance="site", random_state=0).fit(*rows)
    student = fit_student(model, *rows)
    assert (frozen.coef_ == before).all()
    assert abs(student.coef_[0, 1]) < before[0, 1] / 3


@pytest.mark.parametrize("learner", ["linear", "trees", LogisticRegression()], ids=str)
def test_the_default_takes_a_table_with_words_and_gaps_as_it_comes(learner, clinic):
    (frame, y), (later, later_y) = clinic(800), clinic(300, 0.5, seed=1)
    X, later = with_words_and_gaps(frame, y), with_words_and_gaps(later, later_y)
    model = NuRDClassifier(learner, nuisance="site", cv=2, random_state=0).fit(X, y)
    student = fit_student(model, X, y)
    later.loc[:5, "ward"] = "a new ward"
    assert distance(student, model, later.drop(columns="site")) < 0.06
    assert (student.predict_proba(later) == student.predict_proba(later.drop(columns="site"))).all()


def test_the_default_is_trees_where_a_line_cannot_follow_the_model(rows):
    frame, y = rows
    X = frame.assign(marker=(frame["marker"] + 3) * np.sign(frame["noise"]))
    model = NuRDClassifier("trees", nuisance="site", cv=2, random_state=0).fit(X, y)
    assert type(fit_student(model, X, y)[-1]) is LGBMClassifier


# Labels and rows


@pytest.mark.parametrize("make", [lightgbm_trees, catboost_trees, LogisticRegression])
def test_the_student_predicts_the_users_own_labels(make, named_model, rows, new):
    student = fit_student(named_model, rows[0], NAMES[rows[1]], estimator=make())
    assert list(student.classes_) == ["ill", "well"]
    assert np.mean(student.predict(new) == named_model.predict(new)) > 0.9


def test_xgboost_predicts_positions_among_the_classes_and_says_so(named_model, rows, new):
    learner = xgboost_trees()
    with pytest.warns(UnspurWarning, match="0 for 'ill', 1 for 'well'"):
        student = fit_student(named_model, rows[0], NAMES[rows[1]], estimator=learner)
    assert np.mean(named_model.classes_[student.predict(new)] == named_model.predict(new)) > 0.9


@pytest.mark.parametrize(
    "make",
    [
        lambda: LogisticRegression(class_weight="balanced"),
        lambda: lightgbm_trees(scale_pos_weight=5),
        lambda: catboost_trees(auto_class_weights="Balanced"),
        lambda: catboost_trees(class_weights=[1, 5]),
    ],
)
def test_the_models_class_prior_carries_over_whatever_the_learners_class_weights(make, rows, new):
    model = NuRDClassifier("linear", nuisance="site", class_prior=[0.85, 0.15], random_state=0).fit(*rows)
    risks = fit_student(model, *rows, estimator=make()).predict_proba(new)[:, 1]
    assert risks.mean() == pytest.approx(model.predict_proba(new)[:, 1].mean(), abs=0.02)
    assert risks.mean() < 0.3


def many_classes(association, seed, n_classes=8, n_rows=1500):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    z = (y % 2) ^ (rng.random(n_rows) > association)
    return (
        np.column_stack([2.5 * np.eye(n_classes)[y], 3 * z]) + rng.normal(size=(n_rows, n_classes + 1)),
        y,
        z,
    )


class CountsRows(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        self.n_rows_ = len(y)
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize(("many_rows", "copies"), [(100_000, (8, 8)), (1000, (1, 4.5))])
def test_many_classes_are_sampled_on_a_long_table(many_rows, copies, monkeypatch):
    monkeypatch.setattr(teaching, "MANY_ROWS", many_rows)
    (X, y, z), (flipped, flipped_y, _) = many_classes(0.9, 0), many_classes(0.1, 1)
    model = NuRDClassifier("linear", random_state=0).fit(X, y, nuisance=z)
    student = fit_student(model, X, y, nuisance=z, estimator=CountsRows(C=100))
    assert copies[0] <= student.n_rows_ / len(y) <= copies[1]
    assert student.score(flipped, flipped_y) > np.mean(model.predict(flipped) == flipped_y) - 0.02
    assert distance(student, model, flipped) < 0.01


def test_sampled_copies_stay_few_under_an_unsure_teacher_and_keep_every_classes_weight():
    rng, n_rows, n_classes = np.random.default_rng(0), 25_000, 40
    probabilities = rng.dirichlet(np.full(n_classes, 50), n_rows) * np.r_[1e-5, np.ones(n_classes - 1)]
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    rows = WeightedRows(
        np.zeros((n_rows, 1)), np.zeros(n_rows, int), np.ones(n_rows), Classification(n_classes)
    )
    copies = teaching.copies_by_class(rows, probabilities, rng)
    assert len(copies.target) < 4.1 * n_rows
    totals = np.bincount(copies.target, copies.weights)
    assert totals[1:] == pytest.approx(probabilities.sum(axis=0)[1:], rel=0.1)
    assert totals[0] == pytest.approx(probabilities[:, 0].sum(), rel=0.7)


@pytest.mark.parametrize(
    "learner", [None, LGBMRegressor(n_estimators=60, num_leaves=12, n_jobs=1, verbose=-1)]
)
def test_regression(learner):
    train, flipped = (make_gaussian_regression(2000, a=a, random_state=1 + a) for a in (1, -1))
    model = NuRDRegressor("linear", random_state=0).fit(train.X, train.y, nuisance=train.nuisance)
    student = fit_student(model, train.X, train.y, nuisance=train.nuisance, estimator=learner)
    assert student.score(flipped.X, flipped.y) > 0.55
    assert Ridge().fit(train.X, train.y).score(flipped.X, flipped.y) < 0.3


def test_the_nuisance_is_a_feature_only_if_the_model_keeps_it(model, rows):
    assert list(fit_student(model, *rows).feature_names_in_) == FEATURES
    kept = NuRDClassifier("linear", nuisance="site", keep_nuisance=True, random_state=0).fit(*rows)
    student = fit_student(kept, *rows)
    assert list(student.feature_names_in_) == [*FEATURES, "site"]
    assert distance(student, kept, rows[0]) < 0.02


def test_an_array_loses_the_columns_that_the_model_names_by_position(rows):
    X = np.column_stack([rows[0]["site"] == "north", rows[0][FEATURES]])
    model = NuRDClassifier("linear", nuisance=0, random_state=0).fit(X, rows[1])
    assert distance(fit_student(model, X, rows[1]), model, X[:, 1:]) < 0.01


def test_sample_weights_say_where_the_student_follows_the_model(model, rows):
    frame, y = rows
    is_high = frame["marker"].to_numpy() > 1
    stump = DecisionTreeClassifier(max_depth=1)
    with warnings.catch_warnings(action="ignore", category=UnspurWarning):
        low, high = (
            fit_student(model, frame, y, estimator=stump, sample_weight=weights).tree_.threshold[0]
            for weights in (1.0 * ~is_high, 1.0 * is_high)
        )
    assert low < 1 < high


def test_a_group_is_held_out_whole(rows):
    trained_on = []

    class Spy(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            trained_on.append(np.unique(X.index))
            return super().fit(X, y, sample_weight)

    frame, y = rows
    groups = np.arange(len(y)) // 5
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(frame, y, groups=groups)
    fit_student(model, frame, y, groups=groups, estimator=Spy())
    assert sorted(map(len, trained_on)) == [1200] * 5 + [1500]
    assert all(set(np.bincount(groups[index])) <= {0, 5} for index in trained_on)


def test_a_seed_repeats_the_student(model, rows, new):
    forest = RandomForestClassifier(8, min_samples_leaf=30)
    first, second = (fit_student(model, *rows, estimator=forest).predict_proba(new) for _ in range(2))
    assert (first == second).all()


# An ordinary estimator


@pytest.fixture(scope="module")
def ordinary(rows):
    X = with_words_and_gaps(*rows)
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(X, rows[1])
    encoder = make_column_transformer((OneHotEncoder(), ["ward"]), ("passthrough", FEATURES))
    learners = [None, make_pipeline(encoder, lightgbm_trees())]
    with warnings.catch_warnings(action="ignore", category=UnspurWarning):
        return X, [fit_student(model, X, rows[1], estimator=learner) for learner in learners]


@pytest.mark.slow
def test_a_student_predicts_where_unspur_cannot_be_imported(ordinary):
    X, students = ordinary
    program = (
        "import pickle, sys; sys.modules['unspur'] = None; X, students = pickle.load(sys.stdin.buffer); "
        "pickle.dump([student.predict_proba(X) for student in students], sys.stdout.buffer)"
    )

    def run(models):
        return subprocess.run(
            [sys.executable, "-c", program], input=pickle.dumps((X, models)), capture_output=True
        )

    for student, there in zip(students, pickle.loads(run(students).stdout), strict=True):
        assert there == pytest.approx(student.predict_proba(X))
    assert b"ModuleNotFoundError" in run([NuRDClassifier()]).stderr


def test_a_student_holds_no_training_row(ordinary):
    X, students = ordinary

    def found_in(model):
        content = pickle.dumps(model)
        cells = [
            *(value.tobytes() for value in X["scanner"].to_numpy()),
            *(note.encode() for note in X["note"].dropna()),
        ]
        return sum(cell in content for cell in cells)

    assert [found_in(student) for student in students] == [0, 0]
    assert found_in(KNeighborsClassifier().fit(X[["scanner"]], X["site"])) == len(X)


def falls_along(predictor, X, column):
    """The largest fall in any row's probability as the column rises."""
    curves = [predictor.predict_proba(X.assign(**{column: value}))[:, 1] for value in np.linspace(-3, 4, 15)]
    return -np.diff(curves, axis=0).min()


@pytest.mark.parametrize(
    ("make", "constraints"),
    [
        (lightgbm_trees, [1, 0, 1]),
        (xgboost_trees, (1, 0, 1)),
        (catboost_trees, [1, 0, 1]),
        (scikit_learn_trees, {"noise": 1}),
    ],
)
def test_a_student_keeps_monotone_constraints(make, constraints, rows, new):
    frame, y = rows
    X = frame.assign(noise=frame["noise"] - 0.3 * y)  # The model's risk falls as this rises.
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(X, y)
    student = fit_student(model, X, y, estimator=make(monotone_constraints=constraints))
    assert falls_along(student, new, "noise") <= 1e-7 < 0.01 < falls_along(model, new, "noise")


@pytest.mark.parametrize("make", BOOSTERS[:3])
def test_shap_values_add_up_to_the_students_log_odds(make, model, rows, new):
    shap = pytest.importorskip("shap")
    student = fit_student(model, *rows, estimator=make())
    explanation, risks = shap.TreeExplainer(student)(new), student.predict_proba(new)[:, 1]
    totals = explanation.base_values + explanation.values.sum(axis=1)
    assert totals == pytest.approx(np.log(risks / (1 - risks)), abs=1e-3)
    marker, scanner, _ = np.abs(explanation.values).mean(axis=0)
    assert marker > 5 * scanner


def test_lightgbms_own_export(model, rows, new, tmp_path):
    student = fit_student(model, *rows, estimator=lightgbm_trees())
    student.booster_.save_model(tmp_path / "model.txt")
    risks = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(new)
    assert risks == pytest.approx(student.predict_proba(new)[:, 1])


@pytest.mark.parametrize(("make", "name"), [(xgboost_trees, "model.json"), (catboost_trees, "model.cbm")])
def test_xgboosts_and_catboosts_own_export(make, name, model, rows, new, tmp_path):
    student = fit_student(model, *rows, estimator=make())
    student.save_model(str(tmp_path / name))
    loaded = type(student)()
    loaded.load_model(str(tmp_path / name))
    assert loaded.predict_proba(new) == pytest.approx(student.predict_proba(new))


# The check


def only(column):
    return make_pipeline(make_column_transformer(("passthrough", [column])), LogisticRegression())


@pytest.mark.parametrize("case", ["training rows", "loaded model", "new rows"])
def test_a_student_that_keeps_little_is_warned_about(case, model, rows, clinic, tmp_path):
    if case == "loaded model":
        model.save(tmp_path / "model.unspur")
        model = unspur.load(tmp_path / "model.unspur")
    frame, y = clinic(seed=7) if case == "new rows" else rows
    fit_student(model, frame, y, estimator=only("marker"))
    with pytest.warns(UnspurWarning, match="less robust .* balanced accuracy .* of site is") as caught:
        fit_student(model, frame, y, estimator=only("scanner"))
    report = model.audit_
    if case == "new rows":
        report = unspur.audit(y, model.predict_proba(frame), nuisance=frame["site"])
    worst = report.to_dict()["model"]["bounded_worst_case"]["value"]
    quoted = re.search(r"the model's ([\d.]+)%", str(caught[0].message))[1]
    assert float(quoted) == pytest.approx(100 * worst, abs=0.6 if case == "new rows" else 0.06)


def test_a_large_loss_that_few_rows_cannot_confirm_is_called_possible(clinic):
    frame, y = clinic(200, 0.8)
    model = NuRDClassifier("linear", nuisance="site", strength=10, random_state=0).fit(frame, y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for threshold in (0.7, 0, -0.3, -0.6, -1):  # The first is the best cut of the marker.
            cut = make_column_transformer((Binarizer(threshold=threshold), ["marker"]))
            fit_student(model, frame, y, estimator=make_pipeline(cut, LogisticRegression()))
    assert 0 < sum("may be less robust" in str(each.message) for each in caught) < 5


def test_a_teacher_that_memorised_its_rows_is_judged_by_its_held_out_score(rows):
    model = NuRDClassifier(RandomForestClassifier(15), nuisance="site", strength=0, random_state=0).fit(*rows)
    frame, y = rows
    is_rare = (frame["site"] == "south") != y
    assert np.mean(model.predict(frame[is_rare]) == y[is_rare]) > 0.9  # No honest model passes 76%.
    fit_student(model, frame, y, estimator=LogisticRegression())


def test_a_student_that_memorises_its_rows_is_judged_on_others(model, rows):
    encoder = make_column_transformer(("passthrough", ["noise"]))
    with pytest.warns(UnspurWarning, match="less robust"):
        student = fit_student(model, *rows, estimator=make_pipeline(encoder, DecisionTreeClassifier()))
    assert distance(student, model, rows[0]) < 0.01


# Refusals


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (KNeighborsClassifier(), "KNeighborsClassifier keeps training rows"),
        (SVC(), "SVC keeps training rows"),
        (BaggingClassifier(SVC()), "SVC keeps training rows"),
        (make_pipeline(KNNImputer(), LogisticRegression()), "KNNImputer keeps training rows"),
        (LinearDiscriminantAnalysis(), "no sample_weight.*Give another"),
        (LinearSVC(), "no predict_proba.*Give another"),
        (Ridge(), "must be a classifier"),
        (PCA(), "no sample_weight"),
        (GridSearchCV(LogisticRegression(), {"C": [1, 2]}), "is a search.*best_estimator_"),
        (LogisticRegressionCV(), "sets rows aside.*without its cross-validation"),
        (GradientBoostingClassifier(n_iter_no_change=3), "sets rows aside.*early stopping off"),
        (FrozenEstimator(LogisticRegression()), "cannot be trained"),
        (NuRDClassifier(), "part of unspur"),
        (LogisticRegression, "an instance"),
        ("trees", "an instance"),
        (
            lightgbm_trees(monotone_constraints=[1, 0, 0, 0]),
            "failed as a student.*'marker', 'scanner', 'noise'",
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_learner_that_cannot_be_taught_is_refused(learner, message, model, rows):
    with pytest.raises(UnspurError, match=message):
        fit_student(model, *rows, estimator=learner)


def test_wrong_arguments_are_refused(model, rows):
    frame, y = rows
    with pytest.raises(UnspurError, match="takes a fitted NuRD model"):
        fit_student(LogisticRegression(), frame, y)
    with pytest.raises(NotFittedError):
        fit_student(NuRDClassifier(), frame, y)
    with pytest.raises(UnspurError, match="y has the classes 'ill', 'well', but the model has 0, 1"):
        fit_student(model, frame, NAMES[y])
    with pytest.raises(UnspurError, match="'noise' is not in the data"):
        fit_student(model, frame.drop(columns="noise"), y)
    of_values = NuRDClassifier("linear").fit(frame[FEATURES], y, nuisance=frame["site"])
    with pytest.raises(UnspurError, match="needs the nuisance"):
        fit_student(of_values, frame[FEATURES], y)


def test_the_default_student_refuses_dates(rows):
    X = rows[0].assign(seen=pd.date_range("2020-01-01", periods=len(rows[1])))
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(X, rows[1])
    with pytest.raises(UnspurError, match="dates or durations in 'seen'"):
        fit_student(model, X, rows[1])


# NuRD around a constrained learner


@pytest.mark.parametrize(
    ("make", "kinds"),
    [
        (lambda: lightgbm_trees(monotone_constraints=[1, 0, 0]), "monotone"),
        (lambda: make_pipeline(lightgbm_trees(interaction_constraints=[[0], [1, 2]])), "interaction"),
        (lambda: scikit_learn_trees({"marker": 1}, interaction_cst="pairwise"), "monotone and interaction"),
        (lambda: xgboost_trees(monotone_constraints="(1,0,0)"), "monotone"),
        (lambda: catboost_trees(monotone_constraints=[1, 0, 0]), "monotone"),
    ],
)
def test_a_nurd_fit_says_that_constraints_are_lost(make, kinds, rows):
    learner = make()
    with pytest.warns(UnspurWarning, match=f"has {kinds} constraints, which are lost.*fit_student"):
        NuRDClassifier(learner, nuisance="site", cv=2, random_state=0).fit(*rows)


@pytest.mark.filterwarnings("error:.*constraints")
@pytest.mark.parametrize("constraints", [None, [0, 0, 0], {"x1": 0}])
def test_constraints_that_bind_nothing_get_no_warning(constraints, rows):
    learner, X = scikit_learn_trees(constraints, max_iter=3), rows[0].rename(columns={"marker": "x1"})
    NuRDClassifier(learner, nuisance="site", cv=2, random_state=0).fit(X, rows[1])


@pytest.mark.parametrize(("method", "holds"), [("NuRD", False), ("reweighted", True), ("plain", True)])
def test_only_the_baselines_keep_a_learners_constraints(method, holds, rows, new, recwarn):
    learner = lightgbm_trees(monotone_constraints=[0, 1, 0])
    model = NuRDClassifier(learner, nuisance="site", method=method, strength=10, cv=2, random_state=0).fit(
        *rows
    )
    assert (falls_along(model, new, "scanner") <= 1e-9) == holds
    assert any("constraints" in str(each.message) for each in recwarn) != holds


def test_the_default_student_takes_an_infinite_value_for_a_gap(rows):
    X = rows[0].assign(marker=rows[0]["marker"].mask(rows[0].index < 3, np.inf))
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(X, rows[1])
    student = fit_student(model, X, rows[1])
    assert np.mean(student.predict(X) == model.predict(X)) > 0.95
