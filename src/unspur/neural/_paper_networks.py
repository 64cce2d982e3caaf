"""The networks of the NuRD paper's Appendix B. Their layers are part of the model format.

The paper gives channels but no kernels or strides. Here each convolution is 3 × 3 with stride 2.
"""

from torch import nn

from .._errors import UnspurError

NAMES = ("nurd-gaussians", "nurd-mnist", "nurd-xray")


def named_body(name: str, shape: tuple[int, ...]) -> nn.Module:
    """Each ends in one unit: the scalar representation."""
    if (len(shape) == 1) != (name == "nurd-gaussians"):
        takes, got = ("vectors", "images") if len(shape) > 1 else ("images", "vectors")
        raise UnspurError(
            f"The network {name!r} takes {takes}, but is given {got} of shape {shape}. If that is the nuisance, "
            "set weight_network=None and critic__network=None, and a network to suit it is chosen."
        )
    if name == "nurd-gaussians":
        return nn.Sequential(nn.Linear(shape[0], 16), nn.ReLU(), nn.Linear(16, 1))
    channels, height, width = shape
    layers: list[nn.Module] = []
    for next_channels in (32, 64, 128, 256) if name == "nurd-mnist" else (64, 64, 64):
        layers.append(nn.Conv2d(channels, next_channels, 3, stride=2, padding=1))
        if name == "nurd-xray":
            layers += [nn.BatchNorm2d(next_channels), nn.ReLU(), nn.Dropout(0.5)]
        else:
            layers.append(nn.ReLU())
        channels, height, width = next_channels, (height + 1) // 2, (width + 1) // 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * height * width, 1))
