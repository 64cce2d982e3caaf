"""The steps of an encoder in a model file of version 0.1 or 0.2, which stored none.

Those versions read only some of a model's settings. A model that was trained on their embeddings needs the same.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..._errors import UnspurError
from .files import ModelFiles
from .image_steps import Preparation
from .text_steps import NORMALIZE, TextSteps, listed_modules, steps_to_pooling


def old_text_steps(files: ModelFiles) -> TextSteps:
    folders = {kind.rpartition(".")[2]: folder for kind, folder in listed_modules(files)}
    pooling = files.read_optional(f"{folders['Pooling']}/config.json") if "Pooling" in folders else {}
    layers = (NORMALIZE,) if NORMALIZE in folders else ()
    return replace(steps_to_pooling(files, pooling), lowers_case=False, layers=layers)


@lru_cache(maxsize=8)
def old_preparation(files: ModelFiles) -> Preparation:
    files.fetch()
    processor, config = files.read("preprocessor_config.json"), files.read("config.json")
    normalises = processor.get("do_normalize", True)
    if normalises and not {"image_mean", "image_std"} <= set(processor):
        raise UnspurError(
            f"{files.name} has no preprocessor_config.json with image_mean and image_std, so the scale of "
            "its pixels is unknown. Save its image processor in the same folder."
        )
    cropped = processor.get("do_center_crop") and processor.get("crop_size")
    size = cropped or processor.get("size") or config.get("image_size", 224)
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size["height"], size["width"])
    # The processor rescales 8-bit pixels to [0, max_value], but these pixels are in [0, 1].
    max_value = 255 * (processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1)
    mean, std = (processor["image_mean"], processor["image_std"]) if normalises else (0.0, 1.0)
    return Preparation(
        (size, size) if isinstance(size, int) else (size[0], size[1]),
        "bilinear" if processor.get("resample") == 2 else "bicubic",
        1 if config.get("num_channels") == 1 else 3,
        np.ravel(mean) / max_value,
        np.ravel(std) / max_value,
    )
