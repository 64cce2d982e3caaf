import io
import json
import sys
import warnings
from types import SimpleNamespace

import pytest

import unspur
from unspur import _progress
from unspur._cli import terminal
from unspur._errors import warn
from unspur._progress import track


def test_version(cli):
    assert cli("--version").out == f"unspur {unspur.__version__}\n"


def test_ctrl_c_is_quiet(cli, monkeypatch):
    def interrupt(*sources, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("unspur._files.tables.read", interrupt)
    result = cli("fit data.csv --label income --nuisance site -o m")
    assert (result.code, result.out, result.err) == (130, "", "")


def test_notices_are_plain_and_said_once_and_other_warnings_pass(capsys):
    with pytest.warns(RuntimeWarning), terminal.notices():
        for _ in range(3):
            warn("[red]a[/] \x1b[2J")
        warnings.warn("other", RuntimeWarning, stacklevel=1)
    assert capsys.readouterr() == ("", "Note: [red]a[/] \\x1b[2J\n")


def test_a_log_gets_a_line_only_now_and_then(capsys, monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(_progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with terminal.progress():
        for _ in track(range(25), "fitting", 25):
            clock.now += 1
    assert capsys.readouterr() == (
        "",
        "Fitting...\nFitting: 10 of 25, about 15 s left\nFitting: 20 of 25, about 5 s left\n",
    )


def test_a_terminal_gets_a_bar_that_reads_no_markup(monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    with terminal.notices(), terminal.progress():
        for _ in track(range(2), "fitting [/x]", 2):
            warn("see [/y]")
    for part in ("Fitting [/x]", "100%", "Note: see [/y]"):
        assert part in screen.getvalue()


@pytest.mark.parametrize("command", ["fit", "audit", "predict"])
def test_help_cuts_no_option_at_80_columns(cli, monkeypatch, command):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 80)
    shown = cli(f"{command} -h").out
    assert "--image-root" in shown
    assert "…" not in shown


def test_audit_gives_a_note_once(cli, trained):
    notes = json.loads(cli(f"audit data.csv --model {trained.model} --json").out)["notes"]
    [note] = [note for note in notes if "train" in note]
    result = cli(f"audit data.csv --model {trained.model}")
    assert note in result.text
    assert note not in result.err
