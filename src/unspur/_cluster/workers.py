"""Running work on a Dask cluster, so that a failure ends in an error and never in a wait."""

import pkgutil
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from .. import __version__
from .._errors import UnspurError, listing, require

T = TypeVar("T")

_SECONDS_BETWEEN_POLLS = 0.25
_SECONDS_WITHOUT_WORKERS = 30  # long enough for a nanny to bring one back
_SECONDS_TO_RESTART = 120


def current_client() -> Any:
    try:
        return require("distributed", "dask").Client.current()
    except UnspurError:
        raise
    except ValueError:
        raise UnspurError(
            "X is a Dask data frame, but there is no Dask client, so no cluster to train on. Make one first, "
            "as in distributed.Client('tcp://scheduler:8786'), or pass X.compute() if it fits in memory."
        ) from None


def check_workers(client: Any) -> None:
    """Models cross between the machines as objects and as LightGBM's text, so the versions must agree."""
    import lightgbm

    for package, ours in {"unspur": __version__, "lightgbm": lightgbm.__version__}.items():
        # A function of ours could not even be sent to a worker that lacks unspur.
        found = client.run(pkgutil.resolve_name, f"{package}:__version__", on_error="return")
        if not found:
            raise UnspurError(
                "The cluster has no workers, so nothing can train. Start some, and wait for them with "
                "client.wait_for_workers(n)."
            )
        if different := [
            f"{worker} ({'cannot import it' if isinstance(version, BaseException) else version})"
            for worker, version in sorted(found.items())
            if version != ours
        ]:
            raise UnspurError(
                f"Every worker needs {package} {ours}, as this machine has, but these differ: "
                f"{listing(different, 3)}. Install it there, and restart them."
            )


def computed(client: Any, task: Any, doing: str) -> Any:
    """The result of a task that is pinned to no worker, so that Dask can move it if one is lost."""
    job = Job(client, doing)
    return job.run(lambda: job.compute(task).result())


class Job:
    """One piece of work on the cluster. It submits tasks through this object, which can then cancel them.

    Dask waits for ever on a task that is pinned to a worker that has gone.
    """

    def __init__(self, client: Any, doing: str, needed: Collection[str] = ()) -> None:
        self.client, self._doing, self._needed = client, doing, set(needed)
        self._futures: list[Any] = []
        self._joint: dict[str, Any] = {}
        self._lock, self._is_over = threading.Lock(), False

    def run(self, work: Callable[[], T]) -> T:
        outcome: Future[T] = Future()
        threading.Thread(target=self._work, args=(work, outcome), daemon=True).start()
        try:
            self._watch(outcome)
            return outcome.result()
        except Exception as error:
            raise self._explained(error) from error
        except BaseException:  # Ctrl-C, or a signal to stop.
            self._cancel()
            raise
        finally:
            self._futures, self._joint = [], {}

    def compute(self, collection: Any, **options: Any) -> Any:
        with self._lock:
            self._refuse_if_over()
            made = self.client.compute(collection, **options)
            self._futures += made if isinstance(made, list) else [made]
            return made

    def submit(self, function: Callable[..., Any], *args: Any, is_joint: bool = False, **options: Any) -> Any:
        """A joint task waits on the others in native code, where nothing but a restart can end it."""
        with self._lock:
            self._refuse_if_over()
            future = self.client.submit(function, *args, **options)
            self._futures.append(future)
            if is_joint:
                self._joint[options["workers"][0]] = future
            return future

    def release(self, futures: list[Any]) -> None:
        """Let the workers drop these results as soon as no task needs them."""
        keys = {future.key for future in futures}
        with self._lock:
            self._futures = [future for future in self._futures if future.key not in keys]
        futures.clear()

    def _work(self, work: Callable[[], T], outcome: Future[T]) -> None:
        try:
            with self.client.as_current():
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))

    def _watch(self, outcome: Future[T]) -> None:
        polls_without_workers = 0
        while not wait([outcome], _SECONDS_BETWEEN_POLLS).done:
            alive = set(self.client.nthreads())
            polls_without_workers = 0 if alive else polls_without_workers + 1
            if self._needed - alive:
                raise ConnectionError("A worker has left.")
            if polls_without_workers * _SECONDS_BETWEEN_POLLS > _SECONDS_WITHOUT_WORKERS:
                raise ConnectionError("All its workers have left.")

    def _refuse_if_over(self) -> None:
        if self._is_over:
            raise RuntimeError("The job was cancelled.")

    def _explained(self, error: Exception) -> UnspurError:
        try:
            lost, stuck = self._cancel()
        except Exception:  # Dask raises several types once its connection has closed.
            return UnspurError(
                f"The connection to the scheduler was lost while {self._doing}, so there is no model. "
                "Check the cluster, and fit again."
            )
        if isinstance(error, UnspurError):
            return UnspurError(str(error))
        after = (
            f" Restart {listing(stuck, 3)}, where LightGBM may still wait for the others." if stuck else ""
        )
        if lost:
            return UnspurError(
                f"The worker {listing(lost, 3)} was lost while {self._doing}, and the training cannot go on "
                f"without it.{after} Fit again; if it ran out of memory, add workers first."
            )
        cause = " ".join(str(error).split())[:300]
        return UnspurError(
            f"The cluster failed while {self._doing} ({type(error).__name__}: {cause}).{after} "
            "The workers' logs say more."
        )

    def _cancel(self) -> tuple[list[str], list[str]]:
        """Cancel the tasks. Returns the lost workers, and those that need a restart and could not be given one."""
        with self._lock:
            self._is_over = True
        waiting = {worker for worker, future in self._joint.items() if future.status != "finished"}
        self.client.cancel(self._futures)
        alive = set(self.client.nthreads())
        survivors = sorted(waiting & alive)
        return sorted(self._needed - alive), [] if self._restart(survivors) else survivors

    def _restart(self, workers: list[str]) -> bool:
        if not workers:
            return True
        try:
            self.client.restart_workers(workers, timeout=_SECONDS_TO_RESTART)
        except (ValueError, TimeoutError, RuntimeError):  # A worker without a nanny cannot be restarted.
            return False
        return True
