import io
import re
import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import typer.main

from unspur._cli import main


@pytest.fixture(scope="session", autouse=True)
def parser_built_once():
    """Typer builds the parser of every command on each call, which takes longer than most commands here."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", cache(typer.main.get_command))
        yield


def run_unspur(words):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:  # noqa: SIM117
        with pytest.raises(SystemExit) as ending:
            main(shlex.split(words))
    text = re.sub(r"\s+", " ", out.getvalue())
    return SimpleNamespace(code=ending.value.code, out=out.getvalue(), text=text, err=err.getvalue())


def make_table(n=600, association=0.9, seed=0):
    """The site goes with the label, and shows through `scanner`. Only `signal` is a true sign."""
    rng = np.random.default_rng(seed)
    rich = rng.random(n) < 0.5
    north = rich == (rng.random(n) < association)
    return pd.DataFrame(
        {
            "signal": 2 * rich + rng.normal(size=n),
            "scanner": 4 * north + rng.normal(size=n),
            "code": rng.choice(["007", "12", "NA"], n),
            "site": np.where(north, "north", "south"),
            "ward": rng.integers(3, size=n),
            "patient": np.arange(n) // 2,
            "income": np.where(rich, ">50K", "<=50K"),
        }
    )


@cache
def default_csv():
    return make_table().to_csv(index=False, lineterminator="\n")


@pytest.fixture(scope="session")
def table():
    return make_table


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command line in a folder of its own, which holds data.csv."""
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(default_csv(), encoding="utf-8")
    return run_unspur


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with chdir(folder):
        make_table().to_csv("data.csv", index=False)
        result = run_unspur(
            "fit data.csv --label income --nuisance site --drop patient ward -o m --learner linear"
        )
    assert result.code == 0, result.err
    result.path = folder / "m"
    result.model = shlex.quote(str(result.path))
    return result


@pytest.fixture(scope="session")
def run():
    """Run a command line where the process stands, for fixtures that outlive a test."""
    return run_unspur
