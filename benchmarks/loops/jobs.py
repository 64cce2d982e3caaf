"""Each recipe with and without the penalty, and several labels in one network."""

from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupShuffleSplit

from unspur import nuisance_weights
from unspur.datasets import make_colored_digits

from ..common import data
from ..common.costs import timed, warm_up_torch
from ..common.measures import flip_scores
from ..common.runner import SEEDS, Figures, Job

RECIPES = {"digits": ("plain loop", "Lightning", "Trainer"), "forum": ("Trainer",)}
METHODS = ("plain", "weights", "weights and penalty")
_STEPS, _BATCH_SIZE, _LEARNING_RATE = 600, 32, 2e-3
_WORDS, _TEXT_LENGTH, _FEWEST_WITH_A_FINDING = 5000, 32, 100


def jobs(scale: str) -> Iterator[Job]:
    for seed in SEEDS[scale][:5]:
        for section, recipes in RECIPES.items():
            for recipe, method in product(recipes, METHODS):
                yield Job.of(_one_label, section=section, recipe=recipe, method=method, seed=seed)
        yield Job.of(_one_label, section="digits", recipe="estimator", method="NuRD", seed=seed)
        for method in METHODS:
            yield Job.of(_findings, section="findings", method=method, seed=seed)


def _one_label(section: str, recipe: str, method: str, seed: int) -> Figures:
    import torch

    from unspur.neural import NeuralNuRDClassifier

    from . import recipes

    torch.manual_seed(seed)
    network, (X, y, z), test = (_digits if section == "digits" else _forum)(seed)
    if recipe == "estimator":
        model = NeuralNuRDClassifier(
            network,
            epochs=_STEPS * _BATCH_SIZE / len(y),
            batch_size=_BATCH_SIZE,
            learning_rate=_LEARNING_RATE,
            random_state=seed,
        )
        predicted = model.fit(X, y, nuisance=z).predict(test[0])
    else:
        # Every method draws the classes equally often, so that the largest logit suits balanced accuracy.
        weights = (
            1 / np.bincount(y)[y] if method == "plain" else nuisance_weights(y, z, class_prior="balanced")
        )
        tensors = map(torch.tensor, (X, y, z, weights))
        is_penalised = method == "weights and penalty"
        recipes.RECIPES[recipe](
            network, recipes.Training(*tensors, is_penalised, _STEPS, _BATCH_SIZE, _LEARNING_RATE)
        )
        predicted = network.eval()(torch.tensor(test[0])).argmax(dim=1).numpy()
    return flip_scores(test[1], predicted, test[2]) | {
        "collapsed": float(np.bincount(predicted, minlength=2).min() == 0)
    }


def _digits(seed: int):
    from torch import nn

    def rows(split: str, association: float):
        X, y, z = make_colored_digits(
            n_classes=2, split=split, association=association, as_images=True, random_state=seed
        )
        return np.ascontiguousarray(X.transpose(0, 3, 1, 2), np.float32), y, z

    layers = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(576, 64), nn.ReLU(), nn.Linear(64, 2)
    return nn.Sequential(*layers), rows("train", 0.9), rows("test", 0.5)


def _forum(seed: int):
    from torch import nn
    from transformers import BertConfig, BertForSequenceClassification

    class SmallBert(nn.Module):
        def __init__(self):
            super().__init__()
            sizes = {
                "hidden_size": 32,
                "num_hidden_layers": 1,
                "num_attention_heads": 2,
                "intermediate_size": 64,
            }
            self.bert = BertForSequenceClassification(BertConfig(vocab_size=_WORDS + 3, **sizes))

        def forward(self, ids):
            return self.bert(ids, ids > 0).logits

    table = data.forum()
    train, test = np.split(np.random.default_rng(seed).permutation(len(table.y)), [int(0.7 * len(table.y))])
    words = CountVectorizer(max_features=_WORDS).fit(table.X["text"].iloc[train])
    ids = np.zeros(
        (len(table.y), _TEXT_LENGTH), np.int64
    )  # 0 pads, 1 starts a text, and 2 is an unknown word.
    for row, tokens in zip(ids, map(words.build_analyzer(), table.X["text"]), strict=True):
        own = [1, *(words.vocabulary_.get(token, -1) + 3 for token in tokens)][:_TEXT_LENGTH]
        row[: len(own)] = own
    return SmallBert(), *((ids[rows], table.y[rows], table.z[rows]) for rows in (train, test))


@cache
def _nih_xrays() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Standardised images, a column for each common finding, whether the view is AP, and the patient."""
    names = [("images.npz", "metadata.csv"), ("nih_other_findings.npz", "nih_other_findings.csv")]
    images = np.concatenate([np.load(data.data_file(f"chest_xray/{name}"))["images"] for name, _ in names])
    table = pd.concat([pd.read_csv(data.data_file(f"chest_xray/{name}")) for _, name in names])
    images, table = images[table["source"] == "nih", None].astype(np.float32), table[table["source"] == "nih"]
    findings = table["findings"].str.get_dummies("|").drop(columns="No Finding")
    findings = findings.loc[:, findings.sum() >= _FEWEST_WITH_A_FINDING].to_numpy(np.float32)
    return (
        (images - images.mean()) / images.std(),
        findings,
        (table["view"] == "AP").to_numpy(int),
        table["patient_id"],
    )


def _findings(section: str, method: str, seed: int) -> Figures:
    import torch
    from torch import nn
    from torch.nn.functional import binary_cross_entropy_with_logits

    from unspur.neural import nuisance_penalty

    warm_up_torch()
    torch.manual_seed(seed)
    X, Y, view, patients = _nih_xrays()
    train, test = next(GroupShuffleSplit(test_size=0.3, random_state=seed).split(X, groups=patients))
    blocks = [
        layer
        for before, after in ((1, 16), (16, 32), (32, 32), (32, 64))
        for layer in (nn.Conv2d(before, after, 3, stride=2, padding=1), nn.BatchNorm2d(after), nn.ReLU())
    ]
    network = nn.Sequential(*blocks, nn.Flatten(), nn.Dropout(0.5), nn.Linear(1024, Y.shape[1]))

    def fit() -> None:
        weights = np.ones_like(Y[train]) if method == "plain" else nuisance_weights(Y[train], view[train])
        rows = torch.utils.data.TensorDataset(
            *map(torch.tensor, (X[train], Y[train], view[train], weights.astype("f4")))
        )
        optimiser = torch.optim.AdamW(network.parameters(), 1e-3)
        for _ in range(10):
            for images, labels, views, own in torch.utils.data.DataLoader(rows, 64, shuffle=True):
                logits = network(images)
                loss = binary_cross_entropy_with_logits(logits, labels, own)
                if method == "weights and penalty":
                    loss = loss + nuisance_penalty(logits, labels, nuisance=views, sample_weight=own)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()

    seconds = timed(fit)[1]
    scores = network.eval()(torch.tensor(X[test])).detach().numpy()
    aucs = [_aucs(y, own, view[test]) for y, own in zip(Y[test].T, scores.T, strict=True)]
    return dict(zip(("today", "worst_case"), np.mean(aucs, axis=0), strict=True)) | {"seconds": seconds}


def _aucs(y: np.ndarray, scores: np.ndarray, view: np.ndarray) -> tuple[float, float]:
    """Today's, and the lowest with the positive rows all from one view and the negative rows all from one."""
    pairs = (view == np.where(y == 1, *views) for views in product((0, 1), repeat=2))
    return roc_auc_score(y, scores), min(roc_auc_score(y[rows], scores[rows]) for rows in pairs)
