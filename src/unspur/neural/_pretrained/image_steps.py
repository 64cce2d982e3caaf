"""The steps that prepare images for a model, measured from the model's own image processor.

The processor itself cannot serve. It crops, it rounds to 8 bits as it resizes, and it can neither run on a GPU's batch
nor be exported. So it is run on test images, and torch repeats what it did to them.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._errors import UnspurError, require
from ..._records import record
from .files import LOCAL, ModelFiles, loading

_NEAREST = "nearest-exact"
_MODE_OF_FILTER = {
    0: _NEAREST,
    2: "bilinear",
    3: "bicubic",
}  # A processor stores Pillow's code for its filter.
_DEFAULT_SIDE = 224  # This is for a model whose processor and configuration both leave the size open.


@record("preparation")
class Preparation:
    """Resizes and normalises images for a model. They come with channels first, scaled to [0, 1]."""

    size: tuple[int, int]
    mode: str
    channels: int
    mean: np.ndarray
    std: np.ndarray
    is_bgr: bool = False  # Whether the model takes blue first.

    def at_size(self, side: int | None) -> "Preparation":
        return self if side is None else replace(self, size=(int(side), int(side)))

    def resized(self, images: Tensor) -> Tensor:
        """Resize without cropping, since the border may be the nuisance. An alpha channel is dropped."""
        images = images[:, :3] if images.shape[1] >= 3 else images[:, :1]
        if tuple(images.shape[2:]) == self.size:
            return images
        return nn.functional.interpolate(images, self.size, mode=self.mode, antialias=self.mode != _NEAREST)

    def normalised(self, images: Tensor) -> Tensor:
        images = images.mean(dim=1, keepdim=True) if self.channels == 1 else images.expand(-1, 3, -1, -1)
        images = images.flip(1) if self.is_bgr else images
        mean, std = (images.new_tensor(each.tolist()).view(-1, 1, 1) for each in (self.mean, self.std))
        return (images.clamp(0, 1) - mean) / std


@lru_cache(maxsize=8)
def read_preparation(files: ModelFiles) -> Preparation:
    files.fetch()
    if not files.read("preprocessor_config.json") and not files.read("processor_config.json"):
        raise UnspurError(
            f"{files.name} has no preprocessor_config.json, so the scale of its pixels is unknown. "
            "Save its image processor in the same folder, or use a model from the hub once online."
        )
    transformers = require("transformers", "pretrained")
    with loading(f"the image processor of {files.name}"):
        config = transformers.AutoConfig.from_pretrained(files.folder, **LOCAL)
        processor = transformers.AutoImageProcessor.from_pretrained(files.folder, **LOCAL)
        preparation = measured(processor, config)
    if preparation is None:
        raise UnspurError(
            f"The image processor of {files.name} does more than unspur can repeat, which is to resize with the "
            "nearest, bilinear or bicubic filter and to scale each channel. Choose another model, or embed the "
            "images with transformers and give the vectors as X."
        )
    return preparation


def measured(processor: Any, config: Any) -> Preparation | None:
    """The steps that give the processor's pixels, or None if there are none. The processor is changed."""
    channels = 1 if getattr(config, "num_channels", 3) == 1 else 3
    shape = (*np.broadcast_to(getattr(config, "image_size", None) or _DEFAULT_SIDE, 2), channels)
    # The second image is darker, which exposes a processor that scales each image by its own statistics.
    first, second = (
        np.random.default_rng(top).integers(top, size=shape, dtype=np.uint8) for top in (256, 128)
    )

    def processed(image: np.ndarray) -> Tensor:
        return processor(image, input_data_format="channels_last", return_tensors="pt")["pixel_values"]

    size, mode = processed(first).shape[-2:], _MODE_OF_FILTER.get(getattr(processor, "resample", 3))
    processor.do_resize = processor.do_center_crop = processor.do_pad = False
    outputs = processed(first)
    if mode is None or outputs.shape != (1, channels, *shape[:2]):
        return None
    # Regress each channel of the output on a constant and the channels of the input.
    design = np.insert(first.reshape(-1, channels) / 255, 0, 1, axis=1)
    solution = np.linalg.lstsq(design, outputs[0].flatten(1).T.numpy(), rcond=None)[0]
    intercepts, slopes = solution[0], solution[1:]
    std, is_bgr = 1 / slopes.sum(axis=0), bool(np.abs(slopes[:, 0]).argmax())
    preparation = Preparation((size[0], size[1]), mode, channels, -intercepts * std, std, is_bgr)
    repeated = preparation.normalised(torch.from_numpy(second).permute(2, 0, 1)[None] / 255)
    half_a_grey_level = 0.5 / 255 / np.abs(std).max()
    return preparation if (repeated - processed(second)).abs().max() < half_a_grey_level else None
