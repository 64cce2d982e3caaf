import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def figures(text):
    return [float(figure) for figure in re.findall(r"\b0\.\d\d\b", text)]


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_the_heart_disease_page_shows_what_the_script_prints(data_dir, capsys):
    runpy.run_path(str(ROOT / "examples" / "heart_disease.py"))["main"](data_dir)
    printed = re.split(r"^\d\. .*\n\n", capsys.readouterr().out, flags=re.MULTILINE)[1:]
    page = (ROOT / "docs" / "heart-disease.md").read_text(encoding="utf-8")
    shown = re.findall(r"^```text\n(.*?)^```", page, re.DOTALL | re.MULTILINE)

    assert [part.splitlines()[0] for part in shown[:2]] == [part.splitlines()[0] for part in printed[:2]]
    assert re.findall(r"(\w+)\s+\(\d+%,", printed[0]) == ["ca", "thal", "chol"]
    for on_page, in_output in zip(shown[1:], printed[1:], strict=True):
        assert len(figures(on_page)) > 20
        assert figures(on_page) == pytest.approx(figures(in_output), abs=0.021)
