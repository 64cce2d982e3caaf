import numpy as np
import pytest

from unspur import UnspurError, load
from unspur._nuisance.sources import SOURCES, Source, parse_source
from unspur.sources import Border, HighPass, IntensityFilter, RegionMask, ShuffledNgrams, ShuffledPatches


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("border", Border()),
        ("Border: 0.1", Border(0.1)),
        ("mask:0,0.25,0.5,1", RegionMask((0, 0.25, 0.5, 1))),
        ("patches:4", ShuffledPatches(4)),
        ("highpass", HighPass()),
        ("intensity:0.7", IntensityFilter(0.7)),
        ("ngrams:2", ShuffledNgrams(2)),
    ],
)
def test_the_command_lines_words(text, source):
    assert parse_source(text)._to_settings() == source._to_settings()


@pytest.mark.parametrize(
    "text",
    ["", "edge:4", "border:", "border:wide", "border:-1", "border:nan", "mask:1,2", "mask:3", "ngrams:1.5"],
)
def test_bad_words_get_an_example(text):
    with pytest.raises(UnspurError, match=r"(as in|one of:) \w+:\d"):
        parse_source(text)


def test_a_mask_is_read_from_a_picture(tmp_path):
    mask = np.tri(18, 24, dtype=bool)
    pytest.importorskip("PIL.Image").fromarray(mask).save(tmp_path / "lungs.png")
    assert (parse_source(f"mask:{tmp_path / 'lungs.png'}").region == mask).all()


def test_a_new_source_is_known_to_the_command_line_and_to_model_files(cli, monkeypatch):
    class Above(Source):
        _tag, _name = "above", "high reading"
        _argument = "2", "a reading above 0"

        def __init__(self, level=1):
            self.level = level

        def transform(self, X):
            return X["scanner"] > self.level

    monkeypatch.setattr("unspur._nuisance.sources.SOURCES", (*SOURCES, Above))
    fit = "fit data.csv --label income --drop site patient --learner linear -o m --nuisance-from"
    assert "must be a reading above 0, as in above:2" in cli(f"{fit} above:high").err
    assert cli(f"{fit} above:2.5").code == 0
    source = load("m").nuisance
    assert (type(source), source.level) == (Above, 2.5)
    assert cli("audit data.csv --model m").code == 0
