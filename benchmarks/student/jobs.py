"""A NuRD model and its student, trained on the same rows and scored on the same new ones."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product

from unspur import NuRDClassifier, NuRDRegressor, fit_student

from ..common import flip_tasks
from ..common.costs import timed
from ..common.learners import make_learner
from ..common.runner import SEEDS, Figures, Job
from ..tables import tasks

_ALL_LEARNERS = ("linear", "trees", "default")
# For each task: its problem, and the teachers' learners.
TASKS = {
    **{task: (partial(flip_tasks.problem, task), _ALL_LEARNERS) for task in flip_tasks.TABLES},
    "reviews-tfidf": (partial(flip_tasks.problem, "reviews-tfidf"), ("linear", "default")),
    "digits": (tasks.digits, _ALL_LEARNERS),
    "regression": (tasks.gaussian_regression, _ALL_LEARNERS),
}


def jobs(scale: str) -> Iterator[Job]:
    for task, (_, learners) in TASKS.items():
        for seed, learner in product(SEEDS[scale], learners):
            yield Job.of(_measure, section=task, learner=learner, method="student", seed=seed)


def _measure(section: str, learner: str, method: str, seed: int) -> Figures:
    problem = TASKS[section][0](seed)
    base = None if learner == "default" else make_learner(learner, seed, regression=problem.regression)
    teacher = (NuRDRegressor if problem.regression else NuRDClassifier)(base, random_state=seed)
    _, teacher_seconds = timed(partial(teacher.fit, nuisance=problem.z), problem.X, problem.y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        student, seconds = timed(partial(fit_student, nuisance=problem.z), teacher, problem.X, problem.y)
    figures = {
        "warned": float(any("less robust" in str(each.message) for each in caught)),
        "teacher_seconds": teacher_seconds,
        "student_seconds": seconds,
    }
    for name, model in (("teacher", teacher), ("student", student)):
        scores = problem.score(model)
        worst = scores["worst_case" if "worst_case" in scores else "held"]
        figures |= {f"{name}_today": scores["train_like"], f"{name}_worst": worst}
    return figures
