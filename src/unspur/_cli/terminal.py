"""Results go to standard output; progress and notices go to standard error. Nothing is read as markup."""

import json
import shutil
import sys
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from rich.cells import cell_len

from .._errors import UnspurWarning
from .._io.safe_text import printable
from .._progress import Lines, Listener, reporting_to

if TYPE_CHECKING:
    from .._render.report import Renderable

_WIDEST = 100
_SECONDS_BETWEEN_LINES = 10


def _printable(text: str) -> str:
    """Spell out control characters, so that a cell of a table cannot drive the terminal."""
    return "\n".join(map(printable, text.split("\n")))


def tell(message: str) -> None:
    """Print a line to standard error."""
    print(_printable(message), file=sys.stderr)


def show(line: str = "") -> None:
    """Print a line to standard output."""
    print(_printable(line))


def line_width() -> int:
    return min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)


def show_paragraph(text: str, heading: str = "") -> None:
    """Wrap text to the terminal, with a hanging indent as wide as the heading."""
    lines = textwrap.wrap(
        text, max(line_width() - len(heading), 20), break_long_words=False, break_on_hyphens=False
    )
    show(heading + ("\n" + " " * len(heading)).join(lines))


def show_facts(facts: Mapping[str, str]) -> None:
    width = max(map(len, facts)) + 2
    for name, fact in facts.items():
        for place, line in enumerate(fact.split("\n")):
            show_paragraph(line, heading="  " + ("" if place else name).ljust(width))


def show_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows with the name on the left and the numbers aligned on the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers in rows:
        aligned = (number.rjust(width) for number, width in zip(numbers, widths[1:], strict=True))
        show("  " + "    ".join([name.ljust(widths[0]), *aligned]))


@contextmanager
def notices() -> Iterator[None]:
    """Show each of the library's warnings once, as a plain line."""
    told: set[str] = set()
    with warnings.catch_warnings():
        show_other = warnings.showwarning

        def show_warning(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
            if not issubclass(category, UnspurWarning):
                show_other(message, category, *where, **more)
            elif str(message) not in told:
                told.add(str(message))
                tell(f"Note: {message}")

        warnings.simplefilter("always", UnspurWarning)
        warnings.showwarning = show_warning
        yield


@contextmanager
def notices_held() -> Iterator[set[str]]:
    """Delay warnings until the block ends. Then show them, except those whose text was added to the yielded set."""
    withheld: set[str] = set()
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield withheld
    finally:
        for warning in caught:
            if str(warning.message) not in withheld:
                warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)


@contextmanager
def progress() -> Iterator[None]:
    """Follow the library's long work: a bar on a terminal, a few plain lines in a log."""
    lines = Lines(tell, _SECONDS_BETWEEN_LINES, greets=True)
    with _bar() if sys.stderr.isatty() else nullcontext(lines) as listener, reporting_to(listener):
        yield


@contextmanager
def _bar() -> Iterator[Listener]:
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        TaskProgressColumn,
        TextColumn,
        TimeElapsedColumn,
        TimeRemainingColumn,
    )

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True, markup=False, soft_wrap=True)
    with Progress(
        *columns,
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("Working", total=None)

        def move(doing: str, done: int, total: int) -> None:
            if done == 0:
                bar.reset(task)
            bar.update(task, description=_sentence(doing), completed=done, total=total)

        yield move


def _sentence(words: str) -> str:
    return _printable(words[:1].upper() + words[1:])


def show_report(summary: dict[str, Any], brief: bool = False) -> None:
    from .._render.summary import Summary
    from .._render.text import as_text

    show(as_text(cast(Summary, summary), line_width(), brief=brief).rstrip("\n"))


def show_result(
    result: "Renderable", report: Path | None, as_json: bool, page: "Renderable | None" = None
) -> None:
    """Show a report or a scan, and write its page. `page` replaces it in the file, if given."""
    if report:  # It is written first, in case standard output is a closed pipe.
        (page or result).to_html(report)
    if as_json:
        show_json(result.to_dict())
    else:
        show(repr(result))
    if report:
        tell(f"Wrote the report to {report}")


def show_json(summary: dict[str, Any]) -> None:
    print(json.dumps(summary, indent=2, allow_nan=False))
