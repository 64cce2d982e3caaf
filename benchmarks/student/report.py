"""The table of students and their teachers."""

import numpy as np

from ..common.results import Results, markdown, mean_and_error, number
from .jobs import TASKS

_TITLES = {
    "reviews-tfidf": "reviews, TF-IDF",
    "digits": "ten-colour digits",
    "regression": "Gaussian regression",
}
_HEADER = [
    *("task", "learner", "teacher today", "student's change"),
    *("teacher's worst case", "student's change", "warnings", "time against the teacher's"),
]


def tables(results: Results) -> dict[str, str]:
    cases = [(task, learner) for task, (_, learners) in TASKS.items() for learner in learners]
    rows = [_row(results, task, learner) for task, learner in cases]
    today, worst = (
        mean_and_error(
            np.mean(np.broadcast_arrays(*(_change(results, score, *case) for case in cases)), axis=0)
        )
        for score in ("today", "worst")
    )
    return {"students": markdown(_HEADER, [*rows, ["mean", "", "", today, "", worst, "", ""]])}


def _change(results: Results, score: str, task: str, learner: str) -> np.ndarray:
    student, teacher = (
        results.seeds(f"{model}_{score}", section=task, learner=learner) for model in ("student", "teacher")
    )
    return student - teacher


def _row(results: Results, task: str, learner: str) -> list[str]:
    def seeds(figure: str) -> np.ndarray:
        return results.seeds(figure, section=task, learner=learner)

    cells = [_TITLES.get(task, task), learner]
    for score in ("today", "worst"):
        cells += [
            mean_and_error(seeds(f"teacher_{score}")),
            mean_and_error(_change(results, score, task, learner)),
        ]
    ratio = seeds("student_seconds").mean() / seeds("teacher_seconds").mean()
    return [*cells, number(seeds("warned").sum(), ".0f"), number(ratio, ".1f")]
