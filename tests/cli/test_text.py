import json

import numpy as np
import pandas as pd

import unspur


def test_a_nuisance_made_from_shuffled_words(cli):
    rng = np.random.default_rng(0)
    words = [f"word{number}" for number in range(40)]
    entails = rng.random(300) < 0.5
    is_negated = entails != (rng.random(300) < 0.8)
    texts = [" ".join([*rng.choice(words, 8), "never" if no else "often"]) for no in is_negated]
    table = pd.DataFrame({"text": texts, "sign": 2 * entails + rng.normal(size=300), "entails": entails})
    table.assign(guess=~is_negated).to_csv("pairs.csv", index=False)

    result = cli("fit pairs.csv --label entails --drop guess --nuisance-from ngrams:2 --learner linear -o m")
    assert result.code == 0, result.err
    assert "ngrams:2, made from the text" in result.text
    assert unspur.load("m").nuisance.n == 2
    assert cli("audit pairs.csv --model m").code == 0

    result = cli("audit pairs.csv --label entails --prediction guess --nuisance-from ngrams:2 --json")
    assert result.code == 0, result.err
    assert json.loads(result.out)["verdict"]["code"] == "leans on the nuisance"
