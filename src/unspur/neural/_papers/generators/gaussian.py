"""The conditional Gaussian, for tables of numbers."""

import math

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor, nn

from ...._data.images import is_images
from ...._data.schema import Schema
from ...._data.table import Table, as_table
from ...._errors import UnspurError, listing
from ...._seeds import Seed
from ...._types import Features
from ..._device import Device
from ..._inputs import ChannelAxis, as_type
from ..._saved_settings import saved_as
from ..._settings import check_integers
from .base import Generator
from .conditions import Condition, ConditionVector

# Without a limit, a column that y and z determine would have an unbounded likelihood.
_LOG_VARIANCE_LIMIT = 16.0


@saved_as("gaussian")
class GaussianGenerator(Generator):
    """A Gaussian with independent columns, whose means and variances depend on the label and the nuisance.

    The model is p(x | y, z) = N(μ(y, z), diag σ²(y, z)), where a perceptron gives μ and log σ².

    The defaults are those of "Predictive Modeling in the Presence of Nuisance-Induced Spurious
    Correlations". Columns of whole numbers are rounded when sampled.

    Parameters
    ----------
    width : int
        The number of ReLU units in the single hidden layer.
    epochs : float
        The number of epochs. The weights with the best held-out likelihood are kept.
    batch_size : int
        The number of rows in each training step.
    learning_rate : float
        The learning rate of Adam.
    channel_axis : "auto", 1 or -1
        The axis of the channels, if the nuisance is images.
    device : "auto", str or torch.device
        "auto" uses CUDA if it is available.
    random_state : int, NumPy generator or None
        The seed of all random choices in `fit`.
    """

    def __init__(
        self,
        *,
        width: int = 16,
        epochs: float = 100,
        batch_size: int = 64,
        learning_rate: float = 1e-3,
        channel_axis: ChannelAxis = "auto",
        device: Device = "auto",
        random_state: Seed = None,
    ) -> None:
        self.width = width
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.channel_axis = channel_axis
        self.device = device
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        check_integers(self, "width")

    def _fit_format(self, X: Features) -> None:
        table = _as_dense_table(X)
        values = _as_numbers(table)
        self._columns, self._empty_table = Schema.of(table), table[:0].copy()
        self._centre, self._varies = values.mean(axis=0), np.ptp(values, axis=0) > 0
        self._spread = values.std(axis=0)[self._varies]
        self._centre[~self._varies] = values[0, ~self._varies]
        if not self._varies.any():
            raise UnspurError("Every row of X is the same, so there is nothing to model. Check the columns.")

    def _read(self, X: Features) -> Tensor:
        values = _as_numbers(self._columns.align(_as_dense_table(X), "the generator"))
        return torch.tensor((values - self._centre)[:, self._varies] / self._spread, dtype=torch.float32)

    def _write(self, targets: Tensor) -> np.ndarray | pd.DataFrame:
        values = np.tile(self._centre, (len(targets), 1))
        values[:, self._varies] += targets.numpy() * self._spread
        if not isinstance(self._empty_table, pd.DataFrame):
            return as_type(values, self._empty_table.dtype)
        columns = [
            pd.Series(as_type(column, getattr(dtype, "numpy_dtype", dtype))).astype(dtype)
            for column, dtype in zip(values.T, self._empty_table.dtypes, strict=True)
        ]
        return pd.concat(columns, axis="columns").set_axis(self._empty_table.columns, axis="columns")

    def _build(self) -> nn.Module:
        vector = ConditionVector(self._conditions)
        return nn.Sequential(
            vector,
            nn.Linear(vector.width, self.width),
            nn.ReLU(),
            nn.Linear(self.width, 2 * len(self._spread)),
        )

    def _moments(self, condition: Condition) -> tuple[Tensor, Tensor]:
        mean, log_variance = self._network(condition).chunk(2, dim=1)
        return mean, _LOG_VARIANCE_LIMIT * torch.tanh(log_variance / _LOG_VARIANCE_LIMIT)

    def _log_likelihood(self, targets: Tensor, condition: Condition) -> Tensor:
        mean, log_variance = self._moments(condition)
        terms = (targets - mean) ** 2 * torch.exp(-log_variance) + log_variance + math.log(2 * math.pi)
        # The last term is the log-Jacobian of standardising, so that the density is in the units of X.
        return -terms.sum(dim=1) / 2 - float(np.log(self._spread).sum())

    def _draw(self, condition: Condition) -> Tensor:
        mean, log_variance = self._moments(condition)
        return mean + torch.exp(log_variance / 2) * torch.randn_like(mean)


def _as_dense_table(X: Features) -> Table:
    if is_images(X):
        raise UnspurError(
            "GaussianGenerator models a table of numbers, but X is images. Use PixelCNNGenerator for pixels "
            "that take two values, or VQVAEGenerator."
        )
    table = as_table(X)
    return table.toarray() if isinstance(table, sparse.csr_matrix) else table


def _as_numbers(table: Table) -> np.ndarray:
    frame = pd.DataFrame(table).infer_objects()
    others = [repr(name) for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
    if others:
        raise UnspurError(
            f"GaussianGenerator models numbers only, but these columns hold something else: {listing(others)}. "
            "Drop or encode them, or use reweighting."
        )
    values = frame.to_numpy(dtype=float, na_value=np.nan)
    if not np.isfinite(values).all():
        raise UnspurError("Some values of X are missing (NaN) or infinite. Fill them, or drop their rows.")
    return values
