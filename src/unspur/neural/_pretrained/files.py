"""A model's files: finding them and their revision, downloading them, and reading them through transformers."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..._errors import UnspurError, require, warn
from ..._io.outputs import check_input
from ..._process_state import shared_by_threads

_WEIGHTS, _SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"
_FILE_PATTERNS = ["*.json", "*.txt", "*.model", "*.codes", _WEIGHTS, "model-*.safetensors"]

LOCAL = {"local_files_only": True, "trust_remote_code": False}  # These go to every `from_pretrained`.


@dataclass(frozen=True)
class ModelFiles:
    name: str
    folder: Path  # For a hub model, it may hold only config.json until `fetch`.
    revision: str  # The hub's commit, or a digest of a local folder's files.
    on_hub: bool

    def read(self, file: str) -> Any:
        """The content of one of the model's JSON files, or {} if it has no such file."""
        try:
            return json.loads((self.folder / file).read_bytes())
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            raise UnspurError(f"Cannot read {file} of {self.name}: {error}. Get a fresh copy.") from error

    def read_optional(self, file: str) -> Any:
        """As `read`, but download the file if the model has it, and warn if that cannot be known."""
        if not self._download(file):
            warn(
                f"The hub cannot be reached to see whether {self.name} has {file}, so its defaults are used, and the "
                "embeddings may differ from the model's own. Use the model once online, or give a folder that "
                "holds all its files."
            )
        return self.read(file)

    def required(self, file: str) -> Path:
        """The path of a file that the model cannot do without. It is downloaded if need be."""
        was_answered = self._download(file)
        if not (self.folder / file).is_file():
            remedy = "Get a whole copy, with weights as safetensors" if was_answered else "Use it once online"
            raise UnspurError(
                f"{self.name} needs {file}, which is missing. {remedy}, or choose another model."
            )
        return self.folder / file

    def _download(self, file: str) -> bool:
        """Return False if the file is not here, and the hub could not say whether it exists."""
        return (
            not self.on_hub or (self.folder / file).is_file() or _hub_answers(self.name, self.revision, file)
        )

    @property
    def takes_text(self) -> bool:
        config = self.read("config.json")
        if isinstance(config, dict) and not config.get("is_encoder_decoder"):
            if config.keys() & {"num_channels", "image_size", "patch_size"}:
                return False
            if "vocab_size" in config and not config.keys() & {"vision_config", "conv_kernel"}:
                return True
        raise UnspurError(
            f"{self.name} is not an encoder of images alone or of text alone. "
            "Choose one such as facebook/dinov2-small or sentence-transformers/all-MiniLM-L6-v2."
        )

    def fetch(self) -> None:
        """Download any missing files, and refuse weights that would have to be unpickled."""
        if self.on_hub:
            hub = require("huggingface_hub", "pretrained")
            try:
                with _silenced():
                    hub.snapshot_download(
                        self.name,
                        revision=self.revision,
                        allow_patterns=_FILE_PATTERNS,
                        ignore_patterns=["*/*"],
                    )
            except Exception as error:  # The client lets its HTTP library's own errors through.
                if not self._has_weights():
                    raise _hub_error(self.name, error) from error
        # Each of these settings can make transformers load a file that is not safetensors.
        named = [self.read("config.json").get("transformers_weights") or _WEIGHTS]
        named += self.read(_SHARD_INDEX).get("weight_map", {}).values()
        redirected = (self.folder / "adapter_config.json").exists()
        if redirected or not self._has_weights() or not all(str(n).endswith(".safetensors") for n in named):
            raise UnspurError(
                f"{self.name} does not hold all its weights as safetensors, and other formats can run code as "
                "they load. If you trust it, load it with transformers, call save_pretrained, and give that folder."
            )

    def _has_weights(self) -> bool:
        return (self.folder / _WEIGHTS).is_file() or (self.folder / _SHARD_INDEX).is_file()


def locate(model: object, revision: str | None = None) -> ModelFiles:
    """Find a model's files. For a hub model, try `revision`, then the downloaded copy, then the latest."""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise UnspurError(f"model is {model!r}. Give a name on the Hugging Face hub, or a folder.")
    name = os.fspath(model)
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise UnspurError(f"{name} has no config.json. Give a folder written by save_pretrained.")
        check_input(folder)
        return ModelFiles(name, folder.resolve(), _digest_folder(folder.resolve()), on_hub=False)
    if not isinstance(model, str) or folder.is_absolute() or name.startswith(".") or name.count("/") > 1:
        raise UnspurError(f"There is no folder {name}. Give a model's folder, or its name on the hub.")
    config = _hub_config(name, revision)
    check_input(config.parent)
    return ModelFiles(name, config.parent, config.parent.name, on_hub=True)


def _hub_config(name: str, revision: str | None) -> Path:
    download = require("huggingface_hub", "pretrained").hf_hub_download
    if revision:
        with suppress(Exception):
            return Path(download(name, "config.json", revision=revision))
    with suppress(OSError, ValueError):
        return Path(download(name, "config.json", local_files_only=True))
    try:
        return Path(download(name, "config.json"))
    except Exception as error:
        raise _hub_error(name, error) from error


@lru_cache(maxsize=256)  # A hub that cannot be reached takes many seconds to give up on.
def _hub_answers(name: str, revision: str, file: str) -> bool:
    """Download a file if it exists. The client remembers the files that an earlier request found absent."""
    hub = require("huggingface_hub", "pretrained")
    try:
        if hub.try_to_load_from_cache(name, file, revision=revision) is None:
            with _silenced():
                hub.hf_hub_download(name, file, revision=revision)
    except Exception as error:  # The client lets its HTTP library's own errors through.
        return 404 in _statuses(error)
    return True


def _statuses(error: Exception) -> set[int | None]:
    """The HTTP statuses behind an error. A mirror's 404 comes wrapped in the error for a lost connection."""
    return {getattr(getattr(e, "response", None), "status_code", None) for e in (error, error.__cause__)}


def _hub_error(name: str, error: Exception) -> UnspurError:
    invalid = require("huggingface_hub.errors", "pretrained").HFValidationError
    if _statuses(error) & {401, 403, 404} or isinstance(error, invalid):
        return UnspurError(
            f"{name!r} is neither a folder nor a model that you can access on the Hugging Face hub. "
            "Check the spelling; for a private or gated model, run: hf auth login"
        )
    return UnspurError(
        f"{name!r} is not on this computer, and could not be downloaded ({type(error).__name__}). "
        "Check the network and the free disk space, or give a folder that holds the model."
    )


def _digest_folder(folder: Path) -> str:
    digests = []
    try:
        for path in sorted(folder.iterdir()):
            if path.is_file() and any(map(path.match, [*_FILE_PATTERNS, "*.safetensors"])):
                stat = path.stat()
                digests.append(
                    (path.name, _digest_file(path, (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)))
                )
    except OSError as error:
        raise UnspurError(f"Cannot read the model in {folder}: {error}. Check its permissions.") from error
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


@lru_cache(maxsize=256)
def _digest_file(path: Path, stamp: tuple[int, ...]) -> str:
    """Hash a file. `stamp` is part of the cache's key, so a changed file is hashed again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Keep transformers quiet while it loads a part of a model, and explain its errors."""
    with _silenced():
        try:
            yield
        except Exception as error:  # transformers, tokenizers and safetensors share no narrower class.
            reason = str(error).strip().partition("\n")[0]
            raise UnspurError(
                f"Cannot load {name}: {reason} Its files must be complete, and of an architecture built into "
                "transformers, since code that comes with a model is never run."
            ) from error


@shared_by_threads
@contextmanager
def _silenced() -> Iterator[None]:
    """Silence transformers and the hub's progress bars, and then put them back as they were."""
    logging = require("transformers", "pretrained").logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
