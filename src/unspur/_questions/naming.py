"""Which phrases name what a model relies on? `scan` asks that of a plain model, and a report of `Inferred`'s reference.

A phrase is ranked by the margin that it lends the right class: the rise in that class's logit for a standard deviation
of the phrase, within classes, times the amount by which the class has more of the phrase than the others. That amount
stays a cosine, so a phrase that describes a shortcut outranks one that only correlates with it. The drop in score ranks
phrases much worse, since most of them cost about the same once a model is accurate. Callers rank on half of the rows,
and test the first few names on the other half.
"""

from dataclasses import dataclass

import numpy as np

from .._learners.folds import Fold, make_folds
from .._nuisance.sources.concepts import Concepts, Items, phrases_of
from .._nuisance.sources.vocabulary import Theme
from .._shift.independence import independence_test

_SYNONYM_CORRELATION = 0.6
# A phrase joins the few that sort the rows if it describes this share of them, and explains that much more of y.
_LEAST_SHARE, _LEAST_GAIN = 0.03, 0.02


@dataclass(frozen=True)
class Name:
    """A phrase and its near-synonyms, as positions among the phrases."""

    phrase: int
    synonyms: list[int]


@dataclass(frozen=True)
class Described:
    """How well each phrase describes each row."""

    phrases: list[str]
    themes: list[Theme]  # of each phrase
    vectors: np.ndarray  # the rows' embeddings
    scores: np.ndarray  # each row's similarity to each phrase

    @classmethod
    def of(cls, source: Concepts, items: Items) -> "Described":
        own = phrases_of(source)
        themes = [Theme(tuple(own), is_exclusive=True)] if own else items.vocabulary
        theme_of = {phrase: theme for theme in themes for phrase in theme.phrases}
        return cls(list(theme_of), list(theme_of.values()), *items.similarities(list(theme_of)))

    def margins(
        self, rows: np.ndarray, logits: np.ndarray | None, strata: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """What each phrase lends to each stratum of the label in these rows. `logits` has a column for each stratum.

        Without logits, the model is taken to rely on all phrases alike.
        """
        n_strata = strata.max() + 1 if logits is None else logits.shape[1]
        scores, is_in = self.scores[rows], strata[rows] == np.arange(n_strata)[:, None]
        shares = is_in * weights[rows] / (is_in @ weights[rows]).clip(1e-300)[:, None]
        means, balanced = shares @ scores, shares.sum(axis=0)
        # A name says what a class has, and not what it lacks.
        gaps = (means - np.average(scores, axis=0, weights=balanced)).clip(0) * is_in.any(axis=1)[:, None]
        if logits is None:
            return gaps
        within = scores - means[strata[rows]]
        deviations = np.sqrt(np.average(within**2, axis=0, weights=balanced))
        slopes = (balanced * logits[rows].T) @ within / balanced.sum() / deviations.clip(1e-300)
        return slopes.clip(0) * gaps

    def names(self, rows: np.ndarray, margins: np.ndarray) -> list[Name]:
        """All the phrases, by their margins. A phrase joins a higher one of its theme with much the same scores."""
        are_alike = _correlations(self.scores[rows]) > _SYNONYM_CORRELATION
        names: list[Name] = []
        for at in np.argsort(-margins, kind="stable").tolist():
            higher = (each for each in names if self.themes[each.phrase] is self.themes[at])
            if name := next((each for each in higher if are_alike[each.phrase, at]), None):
                name.synonyms.append(at)
            else:
                names.append(Name(at, []))
        return names

    def echoes(self, phrases: list[str]) -> list[str]:
        """The later phrases that order the rows much as the first does, or in reverse, whatever their themes."""
        correlations = _correlations(self.scores[:, [self.phrases.index(each) for each in phrases]])[0]
        return [phrases[at] for at in np.flatnonzero(np.abs(correlations) > _SYNONYM_CORRELATION) if at]

    def exclusive_phrases(self, phrase: int, strata: np.ndarray) -> list[str]:
        """This phrase, and a few of its theme that sort the rows with it. Alone, if none do.

        Levels that a person can confirm remove a shortcut better than the scores of the highest phrases do.
        """
        theme, chosen, explained = self.themes[phrase], [phrase], 0.0
        if not theme.is_exclusive:
            return [self.phrases[phrase]]
        rivals = [at for at, each in enumerate(self.themes) if each is theme]
        shares = np.bincount(self.scores[:, rivals].argmax(axis=1)) / len(strata)
        for at in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares >= _LEAST_SHARE)]:
            tried = [*chosen, rivals[at]]
            levels = self.scores[:, tried].argmax(axis=1)
            effect = independence_test(strata, levels).effect
            least_share = np.bincount(levels, minlength=len(tried)).min() / len(strata)
            if effect > explained + _LEAST_GAIN and least_share >= _LEAST_SHARE:
                chosen, explained = tried, effect
        return [self.phrases[at] for at in chosen]


def _correlations(scores: np.ndarray) -> np.ndarray:
    """Between the columns. A constant one has 0 with all."""
    centred = scores - scores.mean(axis=0)
    units = centred / np.linalg.norm(centred, axis=0).clip(1e-300)
    return units.T @ units


def halves(strata: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> Fold:
    """The rows that rank the phrases, and those that test them."""
    return make_folds(strata, groups, 2, rng)[0]


def across_labels(ordered: np.ndarray, strata: np.ndarray, most: int) -> np.ndarray:
    """The first of these rows from each stratum in turn, so that they show what they share and not a class."""
    turns = np.array(
        [np.count_nonzero(strata[ordered[:at]] == strata[row]) for at, row in enumerate(ordered)]
    )
    return ordered[np.argsort(turns, kind="stable")[:most]]
