"""The settings of every method. They are part of each job's key, so a change reruns the jobs that it touches."""

from typing import Any

# Quick runs guide development, so they stay off the published seeds.
SEEDS = {"quick": range(100, 101), "small": range(3), "paper": range(10)}

# `inferred` and `known` on Colored MNIST: the MLP's width, and arguments of NeuralNuRDClassifier.
NURD: dict[str, Any] = {"width": 128, "epochs": 3, "learning_rate": 2e-3}

_TRAINING = {"width": 128, "epochs": 20, "batch_size": 256, "learning_rate": 2e-3}
# EIIL has the reduced setting of benchmarks.environment_paper. X-rays and tables run with the defaults.
ON_DIGITS: dict[str, dict[str, Any]] = {
    "inferred": NURD,
    "known": NURD,
    "plain": _TRAINING,
    "jtt": _TRAINING | {"first_epochs": 1},
    "xrm": _TRAINING | {"twin_steps": 400, "twin_batch_size": 512, "twin_rates": [1e-4, 1e-3, 1e-2]},
}

# What the quick scale overrides, for the methods that have the setting, and its cap on training rows.
QUICK = {"width": 32, "twin_steps": 20, "epochs": 4}
QUICK_ROWS = 3000
