"""Reviews whose genre goes with the label. One opinion in five misleads."""

import numpy as np
import pandas as pd


def reviews(n_rows=1200, association=0.9, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n_rows) < 0.5
    genres = np.where(y == (rng.random(n_rows) < association), "romance", "horror")
    opinions = np.where(y == (rng.random(n_rows) < 0.8), "good", "bad")
    fillers = rng.integers(40, size=(n_rows, 3))
    texts = [
        f"w{a} {genre} w{b} {opinion} w{c}"
        for genre, opinion, (a, b, c) in zip(genres, opinions, fillers, strict=True)
    ]
    return pd.DataFrame({"review": texts}), y
