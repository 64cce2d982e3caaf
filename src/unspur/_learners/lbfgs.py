"""L-BFGS for smooth, convex objectives, on NumPy alone.

SciPy's wheels bring a BLAS of their own. Its threads and NumPy's, called in turn at every step, spin on each
other's cores, which made fits up to four times slower. A cap on them would hold for the user's whole process.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]  # gives the value and the gradient
Move = tuple[np.ndarray, np.ndarray, float]  # a step, the gradient's change over it, and their product

_MOST_STEPS = 200
_MEMORY = 10
_MOST_TRIES = 30
_ARMIJO = 1e-4  # the share of its predicted decrease that a step must reach


def minimise(objective: Objective, start: np.ndarray, *, gtol: float, ftol: float = 0.0) -> np.ndarray:
    """Stops once no partial derivative exceeds `gtol`, or a step gains no more than `ftol` of the value."""
    point, (value, gradient) = start, objective(start)
    moves: deque[Move] = deque(maxlen=_MEMORY)
    for _ in range(_MOST_STEPS):
        if np.abs(gradient).max() <= gtol:
            break
        step = -_newton_step(gradient, moves)
        for _ in range(_MOST_TRIES):
            predicted = -gradient @ step
            new_value, new_gradient = objective(point + step)
            gained = value - new_value
            if gained >= _ARMIJO * predicted:
                break
            # To the bottom of the parabola through the two values.
            step = step * np.fmax(predicted / (2 * (predicted - gained)), 0.1)
        else:
            break
        change = new_gradient - gradient
        if (product := float(step @ change)) > 0:
            moves.append((step, change, product))
        point, value, gradient = point + step, new_value, new_gradient
        if gained <= ftol * max(abs(value), 1):
            break
    return point


def _newton_step(gradient: np.ndarray, moves: deque[Move]) -> np.ndarray:
    """The gradient times the inverse Hessian that the last moves suggest."""
    if not moves:
        return gradient
    result, shares = gradient.copy(), []
    for step, change, product in reversed(moves):
        shares.append(step @ result / product)
        result -= shares[-1] * change
    _, change, product = moves[-1]
    result *= product / (change @ change)
    for step, change, product in moves:
        result += (shares.pop() - change @ result / product) * step
    return result
