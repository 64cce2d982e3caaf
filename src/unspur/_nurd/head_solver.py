"""The head's convex problem, and its solvers: Newton's method for one score, L-BFGS for one a class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._data.task import Task
from .._learners.lbfgs import minimise
from .._learners.linear import softmax_loss


@dataclass(frozen=True)
class Problem:
    """Minimise  Σ shares · loss(scores @ W + b) + ½ Σ ridge · B² + strength · ‖covariance @ W‖² / n_outputs.

    W = Σ θ · ties + B. With one output the first tie's θ stays at 1, so that the ridge pulls toward it.
    Without a ridge there is no B, and only the θ are fitted.
    """

    scores: np.ndarray
    target: np.ndarray
    shares: np.ndarray
    task: Task
    ties: tuple[np.ndarray, ...]
    ridge: np.ndarray | None
    covariance: np.ndarray | None

    @property
    def pull(self) -> float:
        """A slight pull of each θ toward its start keeps it finite when the classes separate."""
        return 0.1 * float(self.shares @ self.shares)

    def penalty(self, strength: float) -> np.ndarray:
        """The matrix P of the penalty ½ tr(Wᵀ P W)."""
        if self.covariance is None:
            return np.zeros((self.scores.shape[1],) * 2)
        return 2 * strength / self.ties[0].shape[1] * self.covariance.T @ self.covariance


@dataclass(frozen=True)
class Solution:
    coef: np.ndarray
    intercept: np.ndarray
    parameters: np.ndarray


def solve(problem: Problem, strength: float, start: Solution | None) -> Solution:
    solver = _newton if problem.ties[0].shape[1] == 1 else _quasi_newton
    return solver(problem, problem.penalty(strength), None if start is None else start.parameters)


def _newton(problem: Problem, penalty: np.ndarray, start: np.ndarray | None) -> Solution:
    design = np.vstack([problem.scores.T, np.ones(len(problem.target))])
    prior = np.append(problem.ties[0], 0)
    ridge = np.diag(np.append(problem.pull if problem.ridge is None else problem.ridge, 1e-9))
    penalty = np.pad(penalty, (0, 1))
    target, shares, is_values = problem.target, problem.shares, not problem.task.has_classes

    def objective(beta: np.ndarray) -> float:
        loss = shares @ problem.task.losses((beta @ design)[:, None], target)
        return (loss / 2 if is_values else loss) + (
            (beta - prior) @ ridge @ (beta - prior) + beta @ penalty @ beta
        ) / 2

    beta = prior if start is None else start
    for _ in range(50):
        mean = beta @ design if is_values else expit(beta @ design)
        curvature = shares if is_values else shares * mean * (1 - mean)
        gradient = design @ (shares * (mean - target)) + ridge @ (beta - prior) + penalty @ beta
        step = np.linalg.lstsq((design * curvature) @ design.T + ridge + penalty, gradient, rcond=1e-14)[0]
        promised = gradient @ step
        if not is_values and promised > 0.01:
            # Far from the optimum a full step can overshoot.
            before = objective(beta)
            while objective(beta - step) > before and np.abs(step).max() > 1e-12:
                step = step / 2
        beta = beta - step
        if is_values or promised < 1e-8:
            break
    return Solution(beta[:-1, None], beta[-1:], beta)


def _quasi_newton(problem: Problem, penalty: np.ndarray, start: np.ndarray | None) -> Solution:
    scores, shares, ties = problem.scores, problem.shares, np.stack(problem.ties)
    n_ties, _, n_classes = ties.shape
    prior = np.eye(n_ties)[0]
    n_free = 0 if problem.ridge is None else ties[0].size

    def unpack(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        theta, intercept, free = np.split(parameters, [n_ties, n_ties + n_classes])
        free = free.reshape(-1, n_classes)
        return theta, intercept, free, np.tensordot(theta, ties, 1) + (free if n_free else 0)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        theta, intercept, free, coef = unpack(parameters)
        loss, errors = softmax_loss(scores @ coef + intercept, problem.target, shares)
        pushed = penalty @ coef
        slope = scores.T @ errors + pushed
        shrunk = free if problem.ridge is None else problem.ridge[:, None] * free
        value = loss + (np.vdot(coef, pushed) + np.vdot(free, shrunk)) / 2
        value += problem.pull * np.sum(np.square(theta - prior)) / 2
        gradient = [np.tensordot(ties, slope, 2) + problem.pull * (theta - prior), errors.sum(axis=0)]
        return value, np.concatenate([*gradient, (slope + shrunk).ravel() if n_free else []])

    if start is None:
        start = np.concatenate([prior, np.zeros(n_classes + n_free)])
    best = minimise(objective, start, slope=1e-5, gain=1e-7)
    _, intercept, _, coef = unpack(best)
    return Solution(coef, intercept, best)
