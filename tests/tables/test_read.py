"""The public data sets, each of which trips some other reader."""

import io

import pandas as pd
import pytest

from unspur import UnspurError, UnspurWarning, read_table


def test_adult(data_dir):
    with pytest.warns(UnspurWarning, match=r"'>50K' and '>50K\.'"):
        frame = read_table([data_dir / "adult" / name for name in ("adult.data", "adult.test")])
    assert frame.shape == (32_561 + 16_281, 15)
    assert frame.loc[0, ["column_1", "column_2"]].tolist() == [39, "State-gov"]
    assert frame["column_2"].isna().sum() == 2799
    assert any("|1x3 Cross validator" in guess for guess in frame.attrs["guesses"])


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
@pytest.mark.parametrize("site", ["imdb", "yelp", "amazon_cells"])
def test_sentences_with_unbalanced_quotes(data_dir, site):
    path = data_dir / "sentiment_sentences" / f"{site}_labelled.txt"
    lines = [line.split("\t") for line in path.read_text(encoding="utf-8").split("\n") if line]
    frame = read_table(path)
    assert len(frame) == 1000
    assert frame.to_numpy().tolist() == [[text.strip(), int(label)] for text, label in lines]


def test_diabetes(data_dir):
    frame = read_table(data_dir / "diabetes_130" / "diabetic_data.csv.gz")
    assert frame.shape == (101_766, 50)
    assert (frame["A1Cresult"] == "None").sum() == 84_748 and frame["race"].isna().sum() == 2273
    assert {"V57", "250.01", "8"} <= set(frame["diag_1"])


def test_heart(data_dir):
    frame = read_table(sorted((data_dir / "heart_disease").glob("processed.*.data")), file_column="hospital")
    counts = {"cleveland": 303, "hungarian": 294, "switzerland": 123, "va": 200}
    assert frame["hospital"].value_counts().to_dict() == counts
    assert sorted(frame["column_2"].unique()) == [0, 1]


@pytest.mark.parametrize("name", ["bank_marketing/bank-full.csv", "wine_quality/winequality-red.csv"])
def test_semicolons_and_quoted_names(data_dir, name):
    expected = pd.read_csv(data_dir / name, sep=";", true_values=["yes"], false_values=["no"])
    pd.testing.assert_frame_equal(read_table(data_dir / name), expected, check_dtype=False)


def test_the_commands_type_for_labels_is_not_offered():
    with pytest.raises(UnspurError, match=r"unknown type 'label'.*'date', 'boolean'\.$"):
        read_table(io.StringIO("a,b\n1,2\n"), types={"a": "label"})
