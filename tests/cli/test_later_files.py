"""A model gives the same predictions for a later file, however that file was saved."""

import io
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unspur

FIT = "--label y --nuisance site --learner linear --strength 0 -o m"


def rows(n=400):
    """Every column bears on the label, so that a misread one changes the probabilities."""
    rng = np.random.default_rng(0)
    y = rng.random(n) < 0.5

    def like_y(yes, no):
        return np.where(y == (rng.random(n) < 0.7), yes, no)

    return pd.DataFrame(
        {
            "Zip Code": like_y("01234", "04401"),
            "ward": pd.Series(like_y("Paris", "Zürich")).where(like_y(True, False)),
            "test": like_y("NA", "high"),
            "dose": like_y(1.234, 2.5),
            "weight": like_y("60 kg", "80 kg"),
            "flag": like_y(1, 0),
            "smoker": like_y("yes", "no"),
            "seen": pd.to_datetime(like_y("2024-02-01", "2024-03-25")),
            "site": rng.choice(["north", "south"], n),
            "y": np.where(y, "ill", "well"),
        }
    )


ROWS = rows()


@pytest.fixture(scope="module")
def model(tmp_path_factory, run):
    with chdir(folder := tmp_path_factory.mktemp("later")):
        ROWS.to_csv("train.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
        assert run(f"fit train.csv {FIT}").code == 0
    return folder / "m"


def predicted(cli, model, name, options=""):
    result = cli(f"predict {model} {name} {options}")
    assert result.code == 0, result.err
    return pd.read_csv(io.StringIO(result.out)).probability_ill.to_numpy(), result.err


@pytest.mark.parametrize(
    ("change", "how", "note"),
    [
        ({"Zip Code": ROWS["Zip Code"].astype(int)}, {}, "'1234' as '01234'"),
        ({"Zip Code": ROWS["Zip Code"].astype(float)}, {}, "'1234.0' as '01234'"),
        ({}, {"na_rep": "NA"}, "'NA' as missing"),
        ({"test": ROWS.test.replace("NA", "")}, {}, "'' as 'NA'"),
        ({"ward": ROWS.ward.str.upper() + "."}, {}, "'PARIS.' as 'Paris'"),
        ({"flag": ROWS.flag.map({1: "yes", 0: "no"}), "smoker": (ROWS.smoker == "yes") * 1}, {}, ""),
        ({"weight": ROWS.weight.str[:2]}, {}, ""),
        ({}, {"date_format": "%m/%d/%Y"}, "month first"),
        ({}, {"date_format": "%Y%m%d"}, ""),
        ({"seen": (ROWS.seen - pd.Timestamp("1899-12-30")).dt.days}, {}, ""),
        ({}, {"header": [name.upper().replace(" ", "_") for name in ROWS]}, ""),
        ({}, {"header": False, "columns": list(ROWS)[:-1]}, "by position"),
    ],
)
def test_another_spelling_gives_the_same_predictions(cli, model, change, how, note):
    ROWS.assign(**change).to_csv("new.csv", index=False, **how)
    found, notes = predicted(cli, model, "new.csv")
    np.testing.assert_allclose(found, predicted(cli, model, model.with_name("train.csv"))[0])
    assert note in notes and "does not know" not in notes


def test_typed_files_and_frames_give_them_too(cli, model):
    expected, _ = predicted(cli, model, model.with_name("train.csv"))
    (later := ROWS.assign(**{"Zip Code": ROWS["Zip Code"].astype(int)})).to_parquet("new.parquet")
    np.testing.assert_allclose(predicted(cli, model, "new.parquet")[0], expected)
    np.testing.assert_allclose(unspur.load(model).predict_proba(later)[:, 0], expected)


@pytest.mark.parametrize("how", [{"sep": ";", "decimal": ","}, {}])
def test_one_row_is_read_in_the_formats_of_training(cli, model, how):
    row = ROWS.query("dose == 1.234 and seen < '2024-03'")[:1]
    row.to_csv("new.csv", index=False, date_format="%d/%m/%Y", **how)
    expected, _ = predicted(cli, model, model.with_name("train.csv"))
    np.testing.assert_allclose(predicted(cli, model, "new.csv")[0], expected[row.index])


@pytest.mark.parametrize(
    ("change", "code", "message"),
    [
        (
            {"ward": 7},
            0,
            "'ward' held categories such as 'Paris' in training, but the model does not know 400",
        ),
        ({"smoker": "maybe"}, 0, "held booleans in training, but has 'maybe' at line 2"),
        ({"dose": "yes"}, 2, "held numbers in training, but has 'yes' at line 2"),
        ({"weight": "130 lb"}, 2, "in 'kg' in training"),
    ],
)
def test_what_training_did_not_hold_is_named(cli, model, change, code, message):
    ROWS.assign(**change).to_csv("new.csv", index=False)
    result = cli(f"predict {model} new.csv")
    assert result.code == code and message in " ".join(result.err.split())


def test_other_columns_are_not_typed_and_are_kept_as_written(cli, model):
    ROWS[:2].assign(y=["oops", 1], price=["0.50", "1e3"]).to_csv("a.csv", index=False)
    ROWS[:1].assign(price=pd.Timestamp("2023-05-12")).to_excel("b.xlsx", index=False)
    out = cli(f"predict {model} a.csv b.xlsx --keep PRICE").out
    assert [line.split(",")[0] for line in out.splitlines()] == ["price", "0.50", "1e3", "2023-05-12"]


def test_codes_of_more_categories_than_the_format_lists_get_their_zeros_back(cli):
    codes = np.tile(np.arange(1200), 3)
    table = pd.DataFrame({"zip": [f"{code:05}" for code in codes], "y": np.where(codes % 2, "ill", "well")})
    table.assign(x=codes % 7, site=np.arange(len(codes)) // 1200).to_csv("train.csv", index=False)
    Path("new.csv").write_text("zip,x\n501,1\n")
    assert cli(f"fit train.csv {FIT}").code == 0
    assert "'501' as '00501'" in predicted(cli, "m", "new.csv")[1]


def test_what_an_spss_file_declared_missing_is_missing_in_a_later_file(cli):
    library = pytest.importorskip("pyreadstat")
    table = ROWS[["site", "y"]].assign(
        pain=np.where(ROWS.flag, 99.0, ROWS.dose), sex=np.where(ROWS.dose > 2, 9.0, 1 + ROWS.flag)
    )
    labels = {1: "male", 2: "female", 9: "refused"}
    missing = {"pain": [{"lo": 90, "hi": 99}], "sex": [9]}
    library.write_sav(table, "train.sav", variable_value_labels={"sex": labels}, missing_ranges=missing)
    assert cli(f"fit train.sav {FIT}").code == 0
    (later := table.assign(sex=table.sex.map(labels))).to_csv("new.csv", index=False)
    expected, _ = predicted(cli, "m", "train.sav")
    np.testing.assert_allclose(predicted(cli, "m", "new.csv")[0], expected)
    np.testing.assert_allclose(unspur.load("m").predict_proba(later)[:, 0], expected)


def test_a_later_file_is_turned_as_in_training_unless_it_is_upright(cli):
    table = ROWS[["dose", "flag", "site", "y"]].rename(index="s{}".format).rename_axis("id")
    table.T.rename_axis("id").to_csv("turned.csv")
    table.to_csv("upright.csv")
    assert cli(f"fit turned.csv --transpose {FIT}").code == 0
    np.testing.assert_allclose(predicted(cli, "m", "turned.csv")[0], predicted(cli, "m", "upright.csv")[0])


def test_one_later_file_is_named_as_in_training(cli):
    for site, part in ROWS.groupby("flag"):
        part[["dose", "y"]].to_csv(f"processed.{['va', 'bern'][site]}.data", index=False)
    assert (
        cli(f"fit processed.va.data processed.bern.data --file-column site --keep-nuisance {FIT}").code == 0
    )
    assert cli("predict m processed.va.data --keep site").out.splitlines()[1].startswith("va,")


@pytest.mark.parametrize("classes", [["None", "NA"], ["007", "1"], ["yes", "no"], ["1 star", "2 star"]])
def test_a_label_stays_as_written(cli, classes):
    ROWS[["dose", "site"]].assign(y=np.array(classes)[ROWS.flag]).to_csv("train.csv", index=False)
    assert cli(f"fit train.csv {FIT}").code == 0
    assert sorted(unspur.load("m").classes_) == sorted(classes)
