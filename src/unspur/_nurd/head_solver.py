"""The head's convex problem, and its solvers: Newton's method for one output, and L-BFGS for several."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.task import Task
from .._learners.base import effective_size
from .._learners.lbfgs import minimise
from .._learners.linear import newton_logistic, softmax_loss


@dataclass(frozen=True)
class Problem:
    """Minimise  Σ shares · loss(scores @ W + b) + ½ Σ ridge · B² + strength · ‖covariance @ W‖² / n_outputs.

    W = Σ θ · bases + B, where each basis is a fixed map from the scores to the outputs, and the first gives r = s. With
    one output its θ stays at 1, so that the ridge pulls toward s. Without a ridge there is no B, and only θ is fitted.
    """

    scores: np.ndarray
    target: np.ndarray
    shares: np.ndarray
    task: Task
    bases: tuple[np.ndarray, ...]
    ridge: np.ndarray | None
    covariance: np.ndarray | None

    @property
    def pull(self) -> float:
        """A slight ridge toward each θ's starting value, which keeps it finite when the classes separate."""
        return 0.1 / effective_size(self.shares)

    @cached_property
    def design(self) -> np.ndarray:
        """The scores, and a column of ones."""
        design = np.ones((len(self.target), self.scores.shape[1] + 1), order="F")
        design[:, :-1] = self.scores
        return design

    def penalty(self, strength: float) -> np.ndarray:
        """The matrix P of the penalty ½ tr(Wᵀ P W)."""
        if self.covariance is None:
            return np.zeros((self.scores.shape[1],) * 2)
        return 2 * strength / self.bases[0].shape[1] * self.covariance.T @ self.covariance


@dataclass(frozen=True)
class Solution:
    coef: np.ndarray
    intercept: np.ndarray
    parameters: np.ndarray  # from which the next strength's solver starts


def solve(problem: Problem, strength: float, start: Solution | None) -> Solution:
    solver = _newton if problem.bases[0].shape[1] == 1 else _quasi_newton
    return solver(problem, problem.penalty(strength), None if start is None else start.parameters)


def _newton(problem: Problem, penalty: np.ndarray, start: np.ndarray | None) -> Solution:
    design, prior = problem.design, np.append(problem.bases[0], 0)
    ridge = np.diag(np.append(problem.pull if problem.ridge is None else problem.ridge, 1e-9))
    curvature, pull = ridge.copy(), ridge @ prior
    curvature[:-1, :-1] += penalty
    if problem.task.has_classes:
        (beta,) = newton_logistic(
            design, problem.target, problem.shares, [curvature], pull, prior if start is None else start
        )
    else:
        weighted = design.T * problem.shares
        gram, moments = weighted @ design + curvature, weighted @ problem.target + pull
        beta = np.linalg.lstsq(gram, moments, rcond=1e-14)[0]
    return Solution(beta[:-1, None], beta[-1:], beta)


def _quasi_newton(problem: Problem, penalty: np.ndarray, start: np.ndarray | None) -> Solution:
    scores, shares, bases = problem.scores, problem.shares, np.stack(problem.bases)
    n_bases, _, n_classes = bases.shape
    prior = np.eye(n_bases)[0]
    n_free = 0 if problem.ridge is None else bases[0].size

    def unpack(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        theta, intercept, free = np.split(parameters, [n_bases, n_bases + n_classes])
        free = free.reshape(-1, n_classes)
        return theta, intercept, free, np.tensordot(theta, bases, 1) + (free if n_free else 0)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        theta, intercept, free, coef = unpack(parameters)
        loss, errors = softmax_loss(scores @ coef + intercept, problem.target, shares)
        penalty_gradient = penalty @ coef
        slope = scores.T @ errors + penalty_gradient
        ridge_gradient = free if problem.ridge is None else problem.ridge[:, None] * free
        value = loss + (np.vdot(coef, penalty_gradient) + np.vdot(free, ridge_gradient)) / 2
        value += problem.pull * np.sum(np.square(theta - prior)) / 2
        gradient = [np.tensordot(bases, slope, 2) + problem.pull * (theta - prior), errors.sum(axis=0)]
        return value, np.concatenate([*gradient, (slope + ridge_gradient).ravel() if n_free else []])

    if start is None:
        start = np.concatenate([prior, np.zeros(n_classes + n_free)])
    best = minimise(objective, start, gtol=1e-5, ftol=1e-7)
    _, intercept, _, coef = unpack(best)
    return Solution(coef, intercept, best)
