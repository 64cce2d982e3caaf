"""CelebA and BAR, from folders in their publishers' layouts."""

from functools import cache

import numpy as np
import pandas as pd

from unspur._io.images import read_images

from .data import data_file
from .paths import CACHE

BACKBONE = "microsoft/resnet-18"


@cache
def celeba() -> pd.DataFrame:
    """The attributes as 0 and 1, `person` and `path`, of the faces that the folder has."""
    listed = data_file("celeba/list_attr_celeba.txt")
    table = (pd.read_csv(listed, sep=r"\s+", skiprows=1) > 0).astype(int)
    people = pd.read_csv(data_file("celeba/identity_CelebA.txt"), sep=r"\s+", header=None, index_col=0)[1]
    table = table.assign(
        person=people, path=[listed.parent / "img_align_celeba" / name for name in table.index]
    )
    return table[[path.is_file() for path in table["path"]]].sort_index()


@cache
def bar() -> pd.DataFrame:
    """`path`, `action` as a code, and `is_test`."""
    folder = data_file("BAR/test/climbing_326.jpg").parents[1]
    paths = sorted(folder.glob("t*/*.jpg"))
    actions = pd.factorize(pd.Series([path.stem.rpartition("_")[0] for path in paths]), sort=True)[0]
    return pd.DataFrame(
        {"path": paths, "action": actions, "is_test": [path.parent.name == "test" for path in paths]}
    )


@cache
def pixels(name: str, side: int) -> np.ndarray:
    return read_images({"CelebA": celeba, "BAR": bar}[name]()["path"], size=(side, side))[0]


@cache
def vectors(name: str, side: int) -> np.ndarray:
    # Imported late: most benchmarks run without torch.
    from unspur.neural import PretrainedEncoder

    return PretrainedEncoder(BACKBONE, image_size=side, cache=CACHE).transform(pixels(name, side))
