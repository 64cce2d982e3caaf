import numpy as np
import pandas as pd
import pytest

import unspur
from unspur._data.ids import IN_THE_SHELL, find_ids

FIT = "fit data.csv --label income --nuisance site --learner linear -o m"
RNG = np.random.default_rng(0)


def distinct(span, count):
    return RNG.choice(span, count, replace=False)


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("instant", np.arange(1, 25), True),
        ("shuffled", 1000 + distinct(500, 500), True),
        ("sampled", distinct(17_000, 1000), True),
        ("with a gap", np.append(np.arange(100), np.nan), True),
        ("in each file", np.append(np.arange(1, 50), np.arange(1, 30)), True),
        ("encounter_id", distinct(10**8, 100), True),
        ("PatientID", distinct(10**8, 100), True),
        ("Case No.", distinct(10**8, 100), True),
        ("salary", distinct(10**5, 500), False),
        ("sorted price", np.sort(distinct(10**6, 500)), False),
        ("paid", distinct(10**5, 100), False),
        ("reynolds_number", distinct(10**5, 100), False),
        ("rank", 1.0 + distinct(500, 500), False),
        ("visit_id", pd.array(np.arange(500), "Float64"), False),
        ("unbounded", np.append(np.arange(300), np.inf), False),
        ("year", np.arange(1950, 2025), False),
        ("hour", np.arange(240) % 24, False),
        ("dose", np.arange(300) / 2, False),
        ("id", np.arange(10), False),
    ],
)
def test_what_numbers_the_rows(name, values, is_id):
    assert find_ids(pd.DataFrame({name: values}), [name], IN_THE_SHELL, n_files=2) == [name] * is_id


def test_an_id_is_left_out_unless_called_a_number(cli, table):
    table().assign(Row=np.arange(600)).to_csv("data.csv", index=False)
    assert "--type Row=number" in cli(FIT).err
    assert "Row" not in unspur.load("m").feature_kinds_
    assert "--type Row=number" not in cli(f"{FIT} --type row=number").err
    assert unspur.load("m").feature_kinds_["Row"] == "number"


def test_a_repeated_id_draws_a_hint_and_a_code_does_not(cli, table):
    table().assign(type_id=np.arange(600) % 25).to_csv("data.csv", index=False)
    notes = cli(FIT).err
    assert "add --group patient" in notes
    assert "type_id" not in notes
    assert "add --group" not in cli(f"{FIT} --group patient").err
