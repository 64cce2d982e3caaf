"""Where the benchmarks read and write."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "benchmarks" / ".cache"
RESULTS = ROOT / "benchmarks" / "results"


def data_file(relative: str) -> Path:
    path = Path(os.environ.get("UNSPUR_DATA", ROOT.parent / "shared" / "data")) / relative
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is not there. Set UNSPUR_DATA to the folder that docs/benchmarks.md describes."
        )
    return path


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)
