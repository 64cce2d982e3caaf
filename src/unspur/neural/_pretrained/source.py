"""Finding a model's files, and which version of it they are, without loading it."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..._errors import UnspurError, require

_WEIGHTS, _SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"
_FILES = ["*.json", "*.txt", "*.model", "*.codes", _WEIGHTS, "model-*.safetensors"]


@dataclass(frozen=True)
class Source:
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
        """Have every file on disk, and refuse weights that would have to be unpickled."""
        if self.on_hub:
            hub = require("huggingface_hub", "pretrained")
            try:
                hub.snapshot_download(
                    self.name, revision=self.revision, allow_patterns=_FILES, ignore_patterns=["*/*"]
                )
            except Exception as error:  # The client lets its HTTP library's own errors through.
                if not self._has_weights():
                    raise _hub_error(self.name, error) from error
        # Each of these can send transformers to a file of another format.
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


def locate(model: Any, revision: str | None = None) -> Source:
    """A hub model at `revision` if that can be had, else the copy already downloaded, else the latest."""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise UnspurError(f"model is {model!r}. Give a name on the Hugging Face hub, or a folder.")
    name = os.fspath(model)
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise UnspurError(f"{name} has no config.json. Give a folder written by save_pretrained.")
        return Source(name, folder.resolve(), _digest_folder(folder.resolve()), on_hub=False)
    if not isinstance(model, str) or folder.is_absolute() or name.startswith(".") or name.count("/") > 1:
        raise UnspurError(f"There is no folder {name}. Give a model's folder, or its name on the hub.")
    config = _hub_config(name, revision)
    return Source(name, config.parent, config.parent.name, on_hub=True)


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


def _hub_error(name: str, error: Exception) -> UnspurError:
    statuses = {getattr(getattr(e, "response", None), "status_code", None) for e in (error, error.__cause__)}
    invalid = require("huggingface_hub.errors", "pretrained").HFValidationError
    if statuses & {401, 403, 404} or isinstance(error, invalid):
        return UnspurError(
            f"{name!r} is neither a folder nor a model that the Hugging Face hub will give you. "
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
            if path.is_file() and any(map(path.match, [*_FILES, "*.safetensors"])):
                stat = path.stat()
                digests.append(
                    (path.name, _digest_file(path, (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)))
                )
    except OSError as error:
        raise UnspurError(f"Cannot read the model in {folder}: {error}. Check its permissions.") from error
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


@lru_cache(maxsize=256)
def _digest_file(path: Path, stamp: tuple[int, ...]) -> str:
    """Read again only when the stamp changes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
