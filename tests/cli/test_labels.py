import pandas as pd
import pytest

import unspur
from unspur._files.labels import merge_spellings

FIT = "fit data.csv --label income --nuisance site --learner linear --strength 0 -o m"


def test_near_spellings_stop_the_fit_until_an_option_settles_them(cli, table):
    frame = table()
    frame.loc[:149, "income"] = frame["income"].str.lower()
    frame.to_csv("data.csv", index=False)
    result = cli(FIT)
    assert result.code == 2
    assert "'>50k' and '>50K'" in result.err
    assert "'>50k' into '>50K'" in cli(f"{FIT} --merge-labels").err
    assert unspur.load("m").classes_.tolist() == ["<=50K", ">50K"]
    cli(f"{FIT} --no-merge-labels")
    assert len(unspur.load("m").classes_) == 4


def test_a_models_classes_set_the_spelling():
    labels = pd.Series(["Yes.", "Yes.", "no", "maybe"], name="y")
    with pytest.raises(unspur.UnspurError, match=r"'Yes\.' and 'yes'"):
        merge_spellings(labels, None, ["no", "yes"])
    with pytest.warns(unspur.UnspurWarning, match="Merged"):
        assert merge_spellings(labels, True, ["no", "yes"]).tolist() == ["yes", "yes", "no", "maybe"]


def test_classes_that_a_model_keeps_apart_stay_apart():
    assert merge_spellings(pd.Series(["a", "A"]), None, ["A", "a"]).tolist() == ["a", "A"]


def test_a_class_that_may_mean_missing_is_pointed_out_with_the_option_that_drops_it(cli, table):
    rows = table(300)[["signal", "site", "income"]]
    rows.loc[:29, "income"] = "NA"
    rows.to_csv("data.csv", index=False)
    fit = "fit data.csv --label income --nuisance site --learner linear --strength 0 -o m"
    assert "add --missing NA" in cli(fit).err
    result = cli(f"{fit} --missing NA")
    assert "Dropped 30 rows" in result.err
    assert "--missing NA" not in result.err
