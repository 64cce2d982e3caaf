import re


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
