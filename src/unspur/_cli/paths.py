"""The paths in the command that a scan proposes. The page and the JSON get shared, so they reveal less of them."""

from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import cast

from .._render.report import Scan
from .._render.scan import with_model_as
from .._render.scan_summary import ScanSummary
from .._shell import command_line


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


def with_paths(
    scan: Scan, data: Sequence[Path], image_root: Path | None, shown: Callable[[Path], str | None]
) -> Scan:
    """The scan with each path of its command as `shown` gives it, or else with a placeholder."""
    summary = scan.to_dict()
    if step := summary["next"]:
        files = [word for word, _ in groupby(shown(path) or "DATA" for path in data)]
        changes = [(["unspur", "fit", *map(str, data)], ["unspur", "fit", *files])]
        if image_root:
            changes.append((["--image-root", str(image_root)], ["--image-root", shown(image_root) or "DIR"]))
        for typed, wanted in changes:
            step["command"] = step["command"].replace(
                f"{command_line(typed)} ", f"{command_line(wanted)} ", 1
            )
        if (model := step["concept_model"]) and Path(model).expanduser().is_dir():
            summary["next"] = with_model_as(step, shown(Path(model)) or "MODEL")
    return Scan(cast(ScanSummary, summary))
