"""How the commands show an audit or a comparison, and where its page may go."""

import json
import os
from pathlib import Path
from typing import Any, cast

from .._errors import UnspurError
from .command import check_output
from .terminal import line_width, show


def check_report(report: Path, *inputs: Path, model: Path | None = None) -> None:
    """`model` is another output of the same command, which may not exist yet."""
    check_output(report, *inputs, flag="--report")
    if model and os.path.realpath(report.expanduser()) == os.path.realpath(model.expanduser()):
        raise UnspurError(f"--report and -o both name {report}, so the model would be lost. Change one.")
    # Or `--report a.csv b.csv`, with the page's name forgotten, would replace a table.
    if report.suffix.lower() not in (".html", ".htm"):
        raise UnspurError(
            f"--report is {report}, but the report is a web page. Give a name that ends in .html."
        )


def show_report(summary: dict[str, Any], brief: bool = False) -> None:
    from .._audit.render import as_text
    from .._audit.summary import Summary

    show(as_text(cast(Summary, summary), line_width(), brief=brief).rstrip("\n"))


def show_json(summary: dict[str, Any]) -> None:
    print(json.dumps(summary, indent=2, allow_nan=False))
