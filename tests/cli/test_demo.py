import re
from pathlib import Path


def test_the_plain_model_fails_after_the_flip_and_ours_holds(cli):
    result = cli("demo")
    assert result.code == 0, result.err
    plain, ours = (
        [float(figure) for figure in re.search(name + r" (\S+)% (\S+)% (\S+)%", result.text).groups()]
        for name in ("plain model", "unspur")
    )
    assert plain[-1] < plain[0] - 30
    assert min(ours) > plain[-1] + 20
    assert "Note:" not in result.err
    assert "Switch" in Path("unspur-demo.html").read_text(encoding="utf-8")


def test_a_page_that_cannot_be_written_does_not_fail_the_demo(cli):
    result = cli("demo --report absent/page.html")
    assert result.code == 0
    assert "page was not written" in result.err
    assert "Open" not in result.out
