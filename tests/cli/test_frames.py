"""What a fit notes of its file, and how its model takes that file from pandas."""

import numpy as np
import pandas as pd
import pytest

from unspur import UnspurError, UnspurWarning, load, read_table


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_a_model_takes_its_own_file_from_pandas_as_from_the_reader(cli, table):
    rows = table(200)
    rng, high = np.random.default_rng(0), rows.pop("signal") > 1

    def either(*cells):
        return np.where(high ^ (rng.random(200) < 0.3), cells[0], rng.choice(cells[1:], 200))

    rows = rows[["income", "site"]].assign(
        awake=either("Y", "N", ""),
        smokes=either("yes", "no"),
        share=either("12%", "7.5%", "?"),
        price=either("$1,200.50", "$80.00"),
        seen=either("25/03/2024", "01/02/2024", "unknown"),
        score=either("-999", "100", "110"),
        zip=either("00501", "10001", ""),
        town=either(" Paris", "Lyon", "?", "unknown"),
        care=either("None", "some"),
    )
    rows.rename(columns={"town": " town"}).to_csv("t.csv", index=False)
    assert (
        cli("fit t.csv --label income --nuisance site --learner linear --missing -999 unknown -o m").code == 0
    )
    assert cli("predict m t.csv -o out.csv").code == 0
    model, expected, frame = load("m"), pd.read_csv("out.csv").iloc[:, -1], pd.read_csv("t.csv")
    with pytest.warns(UnspurWarning, match="'care' has gaps.*taken as 'None'"):
        np.testing.assert_allclose(model.predict_proba(frame)[:, 1], expected)
    pd.testing.assert_frame_equal(frame, pd.read_csv("t.csv"))
    for other in (frame.convert_dtypes(), frame.astype(object), read_table("t.csv", types={"seen": "text"})):
        np.testing.assert_allclose(model.predict_proba(other[::-3])[:, 1], expected[::-3])
    with pytest.raises(UnspurError, match=r"'share' held numbers in training, but has 'most' at row 5"):
        model.predict(frame[5:6].assign(share="most"))


@pytest.mark.parametrize("column", ["signal", "scanner", "age"])
def test_a_sentinel_in_the_label_a_feature_or_the_nuisance_gets_a_note(cli, table, column):
    rows = table(120)[["signal", "scanner"]].assign(age=np.arange(120) % 50 + 20.5)
    rows.loc[::30, column] = -9999
    rows.to_csv("t.csv", index=False)
    for command in ("fit t.csv -o m --learner linear --label signal --nuisance age", "audit t.csv --model m"):
        assert cli(command).err.count(f"-9999 lies far from every other value of {column!r}") == 1
    assert "--missing" not in cli("audit t.csv --model m --missing -9999").err


def test_thousands_that_pandas_took_for_fractions_get_a_warning(cli, table):
    rows = table(120)[["signal", "site", "income"]]
    rows["signal"] = [f"{int(5000 + 900 * value):,}".replace(",", ".") for value in rows.signal]
    rows.to_csv("t.csv", sep=";", index=False)
    assert cli("fit t.csv --label income --nuisance site --learner linear --decimal , -o m").code == 0
    with pytest.warns(UnspurWarning, match="thousands of 'signal'"):
        load("m").predict(pd.read_csv("t.csv", sep=";"))
