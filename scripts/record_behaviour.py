"""Print what seeded calls and commands give, so that `diff` can hold a change of structure to the same results.

Usage: python scripts/record_behaviour.py [CASE...] > after.txt
"""

import io
import json
import os
import re
import shlex
import sys
import tempfile
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import unspur
from unspur import NuRDClassifier, NuRDRegressor
from unspur._cli import main
from unspur.sources import Inferred, Words

NUMBERS = ["marker", "scanner", "noise"]
FEATURES = [*NUMBERS, "ward", "smoker", "seen", "zip"]


def visits(n=600, association=0.85, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < 0.4
    north = ill == (rng.random(n) < association)
    words = zip(
        np.where(ill == (rng.random(n) < 0.8), "bad", "good"), np.where(north, "oui", "yes"), strict=True
    )
    return pd.DataFrame(
        {
            "marker": 1.5 * ill + rng.normal(size=n),
            "scanner": 3 * north + rng.normal(size=n),
            "noise": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "ward": rng.choice(["a", "b", "c", None], n),
            "smoker": rng.random(n) < 0.3,
            "seen": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
            "zip": rng.choice(["01234", "04401", "50667"], n),
            "note": [
                f"the patient felt {mood} and said {word} on day {rng.integers(99)}" for mood, word in words
            ],
            "patient_id": np.arange(n) // 3,
            "site": np.where(north, "north", "south"),
            "clinic": [f"{'ns'[is_north]}{rng.integers(3)}" for is_north in north.tolist()],
            "age": 50 + 10 * north + 5 * rng.normal(size=n),
            "grade": np.array(["low", "mid", "high"])[ill + (rng.random(n) < 0.4).astype(int)],
            "stay": 2 * ill + 2 * north + rng.normal(size=n),
            "y": np.where(ill, "ill", "well"),
        }
    ).round(dict.fromkeys((*NUMBERS, "age", "stay"), 4))


TRAIN, LATER = visits(), visits(300, 0.2, seed=1)


def classifier(learner="linear", columns=FEATURES, label="y", nuisance="site", groups=None, **settings):
    model = NuRDClassifier(learner, random_state=0, **settings)
    given = None if "nuisance" in settings or nuisance is None else TRAIN[nuisance]
    return model.fit(TRAIN[columns], TRAIN[label], nuisance=given, groups=groups)


def of_model(model, columns=FEATURES):
    """Its predictions and audit, before and after it is saved."""
    found = {"kinds": model.feature_kinds_, "strength": model.strength_, "audit": model.audit_.to_dict()}
    model.save("model")
    for name, each in (("fitted", model), ("loaded", unspur.load("model"))):
        predict = getattr(each, "predict_proba", each.predict)
        found[name] = predict(LATER[columns])[:20].tolist()
    return found | {"loaded audit": unspur.load("model").audit_.to_dict()}


def asked(function, *given, **named):
    result = function(*given, **named)
    return {"text": str(result), "summary": result.to_dict()}


def compared(label="y", nuisance="site", **named):
    return asked(
        unspur.compare,
        TRAIN[FEATURES],
        TRAIN[label],
        nuisance=TRAIN[nuisance],
        estimator="linear",
        random_state=0,
        **named,
    )


def commands(*lines):
    TRAIN.to_csv("train.csv", index=False)
    LATER.to_csv("later.csv", index=False)
    found = []
    for line in lines:
        with (
            redirect_stdout(io.StringIO()) as out,
            redirect_stderr(io.StringIO()) as err,
            suppress(SystemExit),
        ):
            main(shlex.split(line))
        found.append(
            {"line": line, "out": out.getvalue().splitlines()[:150], "err": err.getvalue().splitlines()}
        )
    return found


def network():
    from unspur.neural import NeuralNuRDClassifier

    model = NeuralNuRDClassifier(epochs=2, random_state=0)
    model.fit(TRAIN[NUMBERS[:2]].to_numpy(), TRAIN.y, nuisance=TRAIN.site).save("model")
    return [
        each.predict_proba(LATER[NUMBERS[:2]].to_numpy())[:9].tolist()
        for each in (model, unspur.load("model"))
    ]


def images():
    from PIL import Image

    rng = np.random.default_rng(0)
    for row, (site, label) in enumerate(zip(TRAIN.site[:120], TRAIN.y, strict=False)):
        (folder := Path(site, label)).mkdir(parents=True, exist_ok=True)
        pixels = rng.normal(90 + 40 * (site == "north") + 15 * (label == "ill"), 12, (8, 8))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{row}.png")
    return commands(
        "fit north south --nuisance folder --epochs 1 -o m", "predict m north", "scan north south"
    )


def with_kept_site():
    columns = [*FEATURES, "site"]
    model = NuRDClassifier("linear", nuisance="site", keep_nuisance=True, random_state=0)
    return of_model(model.fit(TRAIN[columns], TRAIN.y), columns)


def adapted():
    model = classifier().adapt(LATER[FEATURES])
    return model.predict_proba(LATER[FEATURES])[:20].tolist()


def own_model():
    model = LogisticRegression().fit(TRAIN[NUMBERS[:2]], TRAIN.y)
    return asked(unspur.audit, LATER.y, model, X=LATER[NUMBERS[:2]], nuisance=LATER.site)


FIT = "fit train.csv --learner linear --drop note clinic age grade stay patient_id"
CASES = {
    "linear": lambda: of_model(classifier()),
    "trees": lambda: of_model(classifier("trees")),
    "own learner": lambda: classifier(LogisticRegression(), NUMBERS[:2]).audit_.to_dict(),
    "plain": lambda: of_model(classifier(method="plain")),
    "reweighted": lambda: of_model(classifier(method="reweighted")),
    "three classes": lambda: of_model(classifier(label="grade")),
    "numeric nuisance": lambda: of_model(classifier(nuisance="age")),
    "two nuisances": lambda: of_model(classifier(nuisance=["site", "age"])),
    "groups": lambda: of_model(classifier(groups=TRAIN.patient_id)),
    "identifier": lambda: of_model(classifier(columns=[*NUMBERS, "patient_id"]), [*NUMBERS, "patient_id"]),
    "kept site": with_kept_site,
    "texts": lambda: of_model(classifier(columns=["note"]), ["note"]),
    "words": lambda: of_model(
        NuRDClassifier("linear", nuisance=Words(["oui"]), random_state=0).fit(TRAIN[["note"]], TRAIN.y),
        ["note"],
    ),
    "inferred": lambda: of_model(
        NuRDClassifier("linear", nuisance=Inferred(), random_state=0).fit(TRAIN[NUMBERS], TRAIN.y), NUMBERS
    ),
    "values": lambda: of_model(
        NuRDRegressor("linear", random_state=0).fit(TRAIN[FEATURES], TRAIN.stay, nuisance=TRAIN.site)
    ),
    "network": network,
    "compare": compared,
    "compare values": lambda: compared("stay", "age"),
    "compare across": lambda: compared(across=TRAIN.clinic, metric="roc_auc"),
    "audit": lambda: asked(unspur.audit, LATER.y, classifier(), X=LATER[FEATURES], nuisance=LATER.site),
    "audit own model": own_model,
    "scan": lambda: asked(unspur.scan, TRAIN[[*FEATURES, "site", "age"]], TRAIN.y, random_state=0),
    "explain": lambda: asked(unspur.explain, classifier(), LATER[FEATURES], LATER.y, nuisance=LATER.site),
    "monitor": lambda: asked(unspur.monitor, classifier(), LATER[FEATURES]),
    "adapt": adapted,
    "weights": lambda: unspur.nuisance_weights(TRAIN.y, TRAIN.age)[:20].tolist(),
    "command classes": lambda: commands(
        f"{FIT} --label y --nuisance site -o m",
        "predict m later.csv --keep patient_id",
        "audit later.csv --model m --json",
        "explain m later.csv",
        "monitor m later.csv --by seen",
        "adapt m later.csv -o adapted",
    ),
    "command values": lambda: commands(
        "fit train.csv --learner linear --label stay --nuisance age --group patient_id --drop note -o m --json",
        "predict m later.csv",
    ),
    "command predictions": lambda: commands(
        f"{FIT} --label y --nuisance site -o m",
        "predict m later.csv --keep y site -o scored.csv",
        "audit scored.csv --label y --nuisance site --prediction probability_well",
        "scan train.csv --label y --drop note",
    ),
    "command images": images,
}


def rounded(text):
    """To seven digits, and without durations, which differ from run to run."""
    text = re.sub(r"\d+\.\d{7,}(e-?\d+)?", lambda number: f"{float(number[0]):.7g}", text)
    return re.sub(r'(seconds\\?": )[\d.]+|[\d.]+ s\b', r"\1", text)


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        with (
            tempfile.TemporaryDirectory() as folder,
            chdir(folder),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always", unspur.UnspurWarning)
            record = {"result": CASES[case](), "warnings": [str(each.message) for each in caught]}
        print(
            f"== {case}\n{rounded(json.dumps(record, indent=1, default=str, ensure_ascii=False))}", flush=True
        )
