"""The paths in the command that a scan proposes. The page and the JSON get shared, so they reveal less of them."""

import shlex
from collections.abc import Callable, Collection
from pathlib import Path
from typing import cast

from .._render.report import Scan
from .._render.scan_summary import ScanSummary


def on_terminal(path: Path) -> str | None:
    """The path relative to the working folder if it lies inside, and otherwise as typed."""
    whole, here = path.expanduser(), Path.cwd()
    return str(whole.relative_to(here) if whole.is_relative_to(here) else path)


def in_json(path: Path) -> str | None:
    """The path as on the terminal, or None if that is absolute."""
    shown = on_terminal(path)
    return None if Path(str(shown)).expanduser().is_absolute() else shown


def on_page(path: Path) -> str | None:
    """The name of a file that lies directly in the working folder, or None for any other path."""
    shown = Path(str(on_terminal(path)))
    return str(shown) if len(shown.parts) == 1 and not shown.is_dir() else None


def with_paths(scan: Scan, data: Collection[Path], shown: Callable[[Path], str | None]) -> Scan:
    """The scan with each path of its command as `shown` gives it, or else with a placeholder."""
    summary = scan.to_dict()
    if step := summary["next"]:
        given, words = shlex.split(step["command"])[2:], ["unspur", "fit"]
        typed = {str(path) for path in data}
        while given[0] in typed:
            if (word := shown(Path(given.pop(0))) or "DATA") != words[-1]:
                words.append(word)
        for word in given:
            words.append(shown(Path(word)) or "DIR" if words[-1] == "--image-root" else word)
        step["command"] = shlex.join(words)
    return Scan(cast(ScanSummary, summary))
