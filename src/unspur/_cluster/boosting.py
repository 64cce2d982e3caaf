"""One model of trees, trained by several workers through LightGBM's Dask interface."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

import numpy as np

from .._learners.base import WeightedRows, without_offset
from .._learners.trees import LEAST_GAIN, TreeLearner, TreeModel, raw_as_scores
from .._process_state import shared_by_threads, warning_filters_kept
from .workers import Job


class StopOnHeldOut:
    """Every worker scores the same held-out rows with the same trees, so all stop at one round.

    An `eval_set` would be cut up among the workers, and LightGBM would fetch training rows to the client to
    find out which workers have any.
    """

    def __init__(self, rows: WeightedRows, patience: int) -> None:
        self._rows, self._patience = rows, patience

    def __call__(self, state: Any) -> None:
        from lightgbm.callback import EarlyStopException

        if state.iteration == 0:
            self._raw, self._best_loss, self._best_round = np.zeros(1), np.inf, 0
        is_grown = state.model.current_iteration() > state.iteration  # False when no split is left.
        if is_grown:
            self._raw = self._raw + state.model.predict(
                self._rows.features,
                start_iteration=state.iteration,
                num_iteration=1,
                raw_score=True,
                num_threads=state.params.get("num_threads", 0),
            )
            loss = self._rows.loss(raw_as_scores(self._raw))
            if loss < self._best_loss * (1 - LEAST_GAIN):
                self._best_loss, self._best_round = loss, state.iteration
        is_last = state.iteration + 1 == state.end_iteration
        if not is_grown or is_last or state.iteration - self._best_round >= self._patience:
            raise EarlyStopException(self._best_round, [])


class _Pinned:
    """The client as LightGBM sees it. It trains wherever it finds a share, and Dask is free to move them."""

    def __init__(self, job: Job, workers: list[str]) -> None:
        self._job, self._workers = job, workers
        self._workers_of_task: dict[Any, list[str]] = {}

    def compute(self, shares: list[Any]) -> list[Any]:
        return [
            self._job.compute(share, workers=[worker])
            for share, worker in zip(shares, self._workers, strict=True)
        ]

    def who_has(self, shares: list[Any]) -> dict[Any, list[str]]:
        """In a fixed order, since it settles which worker bins which feature."""
        return {share.key: [worker] for share, worker in zip(shares, self._workers, strict=True)}

    def submit(self, function: Any, *args: Any, **options: Any) -> Any:
        """A task that names no worker runs where its argument is.

        LightGBM reserves a port on each worker, and leaves it to Dask where the open socket is then unpacked. A
        socket cannot be sent to another worker, and Dask would try for ever.
        """
        if "workers" not in options:
            options["workers"] = self._workers_of_task[args[0].key]
        future = self._job.submit(function, *args, is_joint="machines" in options, **options)
        self._workers_of_task[future.key] = options["workers"]
        return future

    def __getattr__(self, name: str) -> Any:
        return getattr(self._job.client, name)


class _WithoutPortNotice:
    """Standard output without the line that LightGBM prints at any verbosity."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._is_in_notice = stream, False

    def write(self, text: str) -> int:
        ends_notice = self._is_in_notice and text == "\n"
        self._is_in_notice = text.startswith("Finding random open ports")
        return len(text) if self._is_in_notice or ends_notice else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@shared_by_threads
@contextmanager
def quiet_lightgbm() -> Iterator[None]:
    stream: Any = sys.stdout and _WithoutPortNotice(sys.stdout)
    with warning_filters_kept(), redirect_stdout(stream):
        warnings.filterwarnings("ignore", "Parameter n_jobs will be ignored")  # It is LightGBM's own default.
        yield


def boost(
    job: Job, shares: dict[str, Any], learner: TreeLearner, settings: dict[str, Any], held_out: WeightedRows
) -> TreeModel:
    """`shares` has a future of `WeightedRows` for each worker."""
    import dask.array as da
    from lightgbm import DaskLGBMRegressor

    if offset := held_out.task.offset(held_out.target):
        held_out = without_offset(held_out, offset)
        shares = {
            worker: job.submit(without_offset, rows, offset, workers=[worker])
            for worker, rows in shares.items()
        }

    def array(field: str, *width: int) -> Any:
        empty = np.empty((0, *width))
        blocks = [
            da.from_delayed(job.submit(getattr, rows, field, workers=[worker]), (np.nan, *width), meta=empty)
            for worker, rows in shares.items()
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)

    # LightGBM's classifier numbers the classes on each worker, differently if one lacks a class.
    # Its regressor takes any objective, and leaves the codes alone.
    client: Any = _Pinned(job, list(shares))
    estimator = DaskLGBMRegressor(
        client=client,
        n_estimators=learner.most_rounds,
        **{name: value for name, value in settings.items() if name != "num_threads"},
    )
    estimator.fit(
        array("features", held_out.features.shape[1]),
        array("target"),
        sample_weight=array("weights"),
        categorical_feature=list(learner.categoricals),
        callbacks=[job.client.scatter(StopOnHeldOut(held_out, learner.patience), hash=False)],
    )
    return TreeModel(_without_network(estimator.booster_.model_to_string()), offset)


def _without_network(text: str) -> str:
    """A model's text lists its settings, and LightGBM reads them back. The workers' addresses are among them."""
    network = ("[machines:", "[num_machines:", "[local_listen_port:", "[tree_learner:")
    return "".join(line for line in text.splitlines(keepends=True) if not line.startswith(network))
