"""The networks of "Predictive Modeling in the Presence of Nuisance-Induced Spurious Correlations".

Their layers are part of the model format, so a change needs a new name.
"""

from functools import partial

import torch
from torch import Tensor, nn

from ..._errors import UnspurError, listing
from .._networks import Body, NamedBody
from .._ranks import custom_dropout


def _nurd_body(name: str, shape: tuple[int, ...]) -> nn.Module:
    """A network of Appendix B. Its output is one unit, which is the scalar representation.

    The paper gives channels but no kernels or strides. Here each convolution is 3 × 3 with stride 2.
    """
    if (len(shape) == 1) != (name == "nurd-gaussians"):
        takes, got = ("vectors", "images") if len(shape) > 1 else ("images", "vectors")
        raise UnspurError(
            f"The network {name!r} takes {takes}, but is given {got} of shape {shape}. If that is the nuisance, "
            "set weight_network=None and critic__network=None, so that a suitable network is chosen."
        )
    if name == "nurd-gaussians":
        return nn.Sequential(nn.Linear(shape[0], 16), nn.ReLU(), nn.Linear(16, 1))
    channels, height, width = shape
    layers: list[nn.Module] = []
    for next_channels in (32, 64, 128, 256) if name == "nurd-mnist" else (64, 64, 64):
        layers.append(nn.Conv2d(channels, next_channels, 3, stride=2, padding=1))
        if name == "nurd-xray":
            layers += [nn.BatchNorm2d(next_channels), nn.ReLU(inplace=True), HalfDropout()]
        else:
            layers.append(nn.ReLU())
        channels, height, width = next_channels, (height + 1) // 2, (width + 1) // 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * height * width, 1))


NURD_NETWORKS = {
    name: NamedBody(name, partial(_nurd_body, name)) for name in ("nurd-gaussians", "nurd-mnist", "nurd-xray")
}


def read_network(network: object, setting: str = "network") -> Body:
    """The body that the parameter named `setting` asks for: None, a module, or a paper's network by name."""
    if network is None or isinstance(network, nn.Module):
        return network
    if isinstance(network, str) and network in NURD_NETWORKS:
        return NURD_NETWORKS[network]
    raise UnspurError(
        f"{setting} is {network!r}. Give None, an instance of a torch.nn.Module, or one of "
        f"{listing(NURD_NETWORKS)}."
    )


class HalfDropout(nn.Module):
    """Dropout with p = 0.5, which masks eight values with each 64-bit random number.

    On a CPU, torch's own dropout takes a third of a training step.
    """

    def forward(self, values: Tensor) -> Tensor:
        return half_dropout(values) if self.training else values


@custom_dropout
def half_dropout(values: Tensor) -> Tensor:
    words = values.new_empty(values.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
    # One bit of each byte gives 0 or 2, which also scales the values that are kept.
    return values * (words.view(torch.uint8)[: values.numel()] & 2).view(values.shape)
