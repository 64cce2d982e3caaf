"""What differs on Windows, with the platform's name patched."""

import errno
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import unspur
from unspur import _shell
from unspur._cli import command, main, paths
from unspur._errors import require
from unspur.typing import Scan


@pytest.fixture(autouse=True)
def on_windows(monkeypatch):
    monkeypatch.setattr(_shell, "sys", SimpleNamespace(platform="win32"))


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        ("größe=number", "größe=number"),
        ("", '""'),
        ("it's here", '"it\'s here"'),
        ("R&D", '"R&D"'),
        ("a,b", '"a,b"'),
        ("<=50K", '"<=50K"'),
        ("price ($)", '"price ($)"'),
        ('5" disk', '"5"" disk"'),
        (r"C:\scans\a.csv", r'"C:\scans\a.csv"'),
        ("C:\\my scans\\", r'"C:\my scans\\"'),
        ("Al's $total", "'Al''s $total'"),
    ],
)
def test_words_are_quoted_for_powershell_and_cmd(word, typed):
    assert _shell.shell_word(word) == typed


def test_nothing_else_quotes_for_a_shell():
    files = Path(unspur.__file__).parent.rglob("*.py")
    assert [file.name for file in files if "shlex" in file.read_text("utf-8")] == ["_shell.py"]


def test_the_command_that_installs_an_extra():
    with pytest.raises(ImportError, match=r'pip install "\.\[dicom\]"$'):
        require("unspur.absent", "dicom")


def test_a_scan_s_next_command_is_quoted_and_hides_its_folders(cli, table):
    path = Path("my data", "rows.csv").absolute()
    path.parent.mkdir()
    table().rename(columns={"site": "R&D site"}).to_csv(path, index=False)
    result = cli(
        f"scan '{path}' --label income --learner linear --candidates 'R&D site' --json --report r.html"
    )
    typed = json.loads(result.out)["next"]["command"]
    assert typed.startswith('unspur fit "my data/rows.csv" ')
    assert '--nuisance "R&D site"' in typed
    assert "my data" not in Path("r.html").read_text("utf-8")


def test_a_page_hides_quoted_paths_of_tables_and_images():
    data, root = [Path("a b/1.csv"), Path("a b/2.csv")], Path("Al's scans/x")
    typed = _shell.command_line(["unspur", "fit", *map(str, data), "--image-root", str(root), "--label", "y"])
    scan = paths.with_paths(
        Scan({"next": {"command": typed, "concept_model": None}}), data, root, paths.on_page
    )
    assert scan.to_dict()["next"]["command"] == "unspur fit DATA --image-root DIR --label y"


@pytest.mark.parametrize(
    ("platform", "filename", "code"), [("win32", None, 141), ("win32", "a?.csv", 2), ("linux", None, 2)]
)
def test_a_closed_pipe_is_quiet_but_a_bad_path_is_not(
    cli, trained, monkeypatch, capsys, platform, filename, code
):
    def fail(*_):
        raise OSError(errno.EINVAL, "Invalid argument", filename)

    with Path("out").open("w") as stdout, monkeypatch.context() as patch:
        patch.setattr(command, "sys", SimpleNamespace(platform=platform, stdout=stdout, exit=sys.exit))
        patch.setattr("unspur._tables.write.shutil.copyfileobj", fail)
        with pytest.raises(SystemExit) as ending:
            main(["predict", str(trained.path), "data.csv"])
    assert (ending.value.code, "Invalid argument" in capsys.readouterr().err) == (code, code == 2)
