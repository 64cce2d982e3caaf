"""The forum's natural task, with the identity words named in place of the column that marks them."""

import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unspur
from unspur.sources import Words

from ..common import data
from ..common.runner import SEEDS, Figures, Job
from ..natural import tasks

# As a user might list them. They overlap the list behind `identity_term`, and are not that list.
IDENTITIES = (
    *(
        "jew|jews|jewish",
        "muslim*|islam*",
        "gay|gays|homosexual*|lesbian*",
        "immigrant*",
        "mexican*",
        "asian*",
    ),
    *("woman|women", "black|blacks|african*", "white|whites"),
)
NUISANCES = {"a level each": IDENTITIES, "as one": ("|".join(IDENTITIES),)}
METHODS = ("plain", "identity_term", *NUISANCES)


def jobs(scale: str) -> Iterator[Job]:
    for seed, method in product(SEEDS[scale], METHODS):
        yield Job.of(_forum, section="forum", method=method, seed=seed)


def _forum(section: str, method: str, seed: int) -> Figures:
    train, test = tasks.halves("forum", seed)
    texts, words = train.table["text"], TfidfVectorizer()
    if method == "plain":
        model = make_pipeline(words, LogisticRegression(class_weight="balanced", max_iter=1000))
        model.fit(texts, train.y)
    else:
        source = Words(NUISANCES[method]) if method in NUISANCES else None
        model = unspur.NuRDClassifier(
            tasks.learner_for("forum", seed),
            nuisance=source,
            encoder=words,
            class_prior="balanced",
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
            model.fit(texts, train.y, nuisance=None if source else train.z)
    cases = pd.read_csv(data.data_file("hate_sentences/hatecheck.csv"))
    is_hateful, predicted = cases["label_gold"] == "hateful", model.predict(cases["test_case"].rename("text"))
    return tasks.score(test, model.predict(test.table["text"])) | {
        "harmless": np.mean(predicted[~is_hateful & cases["target_ident"].notna()] == 0),
        "mentions": np.mean(predicted[cases["functionality"].str.startswith("ident_")] == 0),
        "hateful": np.mean(predicted[is_hateful] == 1),
    }
