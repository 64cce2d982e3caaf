"""Problems drawn at random: uneven sites, rare classes and repeated measures, with or without a shortcut."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

KINDS = ("no shortcut", "causes differ by site", "shortcut", "shortcut and causes")


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    site: np.ndarray
    patient: np.ndarray | None


@dataclass(frozen=True)
class RandomProblem:
    """The label depends on three causes and on its site. Three more features show the site, and four are noise."""

    kind: str
    n_rows: int
    site_shares: np.ndarray
    site_effects: np.ndarray  # on the log odds
    site_means: np.ndarray  # of the features
    slopes: np.ndarray
    intercept: float
    has_visits: bool  # whether a patient has several rows, and a sicker one has more

    @classmethod
    def draw(cls, seed: int) -> "RandomProblem":
        rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
        n_sites = round(2 * 100 ** rng.random())
        effects = rng.normal(0, rng.uniform(0.5, 1.5), n_sites) * (kind.startswith("shortcut"))
        means = np.zeros((n_sites, 10))
        means[:, :3] = rng.normal(0, rng.uniform(0.2, 0.8), (n_sites, 3)) * ("causes" in kind)
        means[:, 3:6] = rng.normal(size=(n_sites, 3)) + rng.uniform(0, 1.5) * effects[:, None]
        shares = rng.dirichlet(np.ones(n_sites)) + 0.2 / n_sites
        return cls(
            kind,
            int(rng.integers(1500, 5000)),
            shares / shares.sum(),
            effects,
            means,
            rng.uniform(0.2, 1, 3),
            rng.uniform(-3.5, 0),
            rng.random() < 1 / 3,
        )

    def rows(self, n_rows: int, seed: int) -> Rows:
        rng = np.random.default_rng(seed)
        site = rng.choice(len(self.site_shares), n_rows, p=self.site_shares)
        X = self.site_means[site] + rng.normal(size=(n_rows, 10))
        risk = X[:, :3] @ self.slopes
        y = (rng.logistic(size=n_rows) < self.intercept + self.site_effects[site] + risk).astype(int)
        if not self.has_visits:
            return Rows(X, y, site.astype(str), None)
        patient = np.repeat(np.arange(n_rows), 1 + rng.poisson(4 * expit(risk - 1)))[:n_rows]
        return Rows(X[patient] + rng.normal(0, 0.3, X.shape), y[patient], site[patient].astype(str), patient)
