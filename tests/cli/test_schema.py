"""Python and the shell take a table's columns alike."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, UnspurWarning, load
from unspur._io.model_file import read_model, write_model
from unspur.sources import Inferred

FIT = "fit data.csv --label income --nuisance site --learner linear --strength 0 -o m"
pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


@pytest.fixture
def visits(table):
    rows = table(200)[["signal", "scanner", "site", "income"]]
    rows.insert(1, "visit_id", np.arange(200))
    return rows.assign(smokes=rows.signal > 1.5, share=np.random.default_rng(0).random(200))


def fitted(rows, estimator="linear"):
    model = NuRDClassifier(estimator, nuisance="site", random_state=0)
    return model.fit(rows.drop(columns="income"), rows.income)


def test_python_and_the_shell_fit_the_same_model_and_neither_needs_the_id(cli, visits):
    visits.to_csv("t.csv", index=False)
    assert (
        "Left out 'visit_id' as an ID"
        in cli("fit t.csv --label income --nuisance site --learner linear -o m").err
    )
    with pytest.warns(UnspurWarning, match="Left out 'visit_id' as an ID"):
        model = fitted(visits)
    assert model.feature_kinds_ == load("m").feature_kinds_ | {"visit_id": "id"}
    model.save("python")
    visits.drop(columns="visit_id").to_csv("new.csv", index=False)
    for name in ("m", "python"):
        assert cli(f"predict {name} new.csv -o out.csv").code == 0
        np.testing.assert_allclose(
            pd.read_csv("out.csv").iloc[:, -2:], model.predict_proba(visits), atol=1e-6
        )


def test_an_id_still_counts_among_the_columns_that_fit_was_given(visits):
    model, names = fitted(visits), ["signal", "visit_id", "scanner", "smokes", "share"]
    assert (model.n_features_in_, list(model.feature_names_in_), list(model.feature_kinds_)) == (
        5,
        names,
        names,
    )
    np.testing.assert_allclose(
        model.predict_proba(visits[names].to_numpy(float)), model.predict_proba(visits)
    )
    with pytest.raises(UnspurError, match="expecting 5 features"):
        model.predict(np.zeros((1, 4)))


def test_a_quantity_an_array_and_the_users_own_estimator_keep_the_column(visits):
    assert fitted(visits.astype({"visit_id": "Float64"})).feature_kinds_["visit_id"] == "number"
    array = visits[["signal", "visit_id"]].to_numpy()
    model = NuRDClassifier("linear").fit(array, visits.income, nuisance=visits.site)
    assert model.feature_kinds_["1"] == "number"
    own = fitted(visits, LogisticRegression(max_iter=1000))
    assert (own.predict_proba(visits.assign(visit_id=0)) != own.predict_proba(visits)).any()


def test_the_shell_reads_yes_and_no_only_where_python_had_booleans(cli, visits):
    model, words = fitted(visits), np.where(visits.smokes, "yes", "no")
    model.save("m")
    visits.assign(smokes=words).to_csv("new.csv", index=False)
    assert cli("predict m new.csv -o out.csv").code == 0
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, -2:], model.predict_proba(visits))
    visits.assign(share=words).to_csv("new.csv", index=False)
    assert "'share' held numbers in training" in cli("predict m new.csv").err


def test_a_file_without_kinds_takes_for_booleans_all_that_its_scaler_allows(cli, visits):
    fitted(visits.drop(columns="visit_id")).save("m")
    content = read_model("m")
    content["fit"] = replace(content["fit"], columns=replace(content["fit"].columns, kinds=None))
    write_model("old", content)
    words = np.where(visits.smokes, "yes", "no")
    visits.assign(smokes=words, share=words).to_csv("new.csv", index=False)
    assert cli("predict old new.csv -o out.csv").code == 0
    expected = load("m").predict_proba(visits.assign(share=visits.smokes))
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, -2:], expected)
    assert load("old").feature_kinds_ == load("m").feature_kinds_


def test_an_id_is_left_out_unless_called_a_number(cli, table):
    table(200).assign(Row=np.arange(200)).to_csv("data.csv", index=False)
    assert "--type Row=number" in cli(FIT).err
    assert "Row" not in load("m").feature_kinds_
    assert "--type Row=number" not in cli(f"{FIT} --type row=number").err
    assert load("m").feature_kinds_["Row"] == "number"


def test_a_repeated_id_draws_a_hint_and_a_code_does_not(cli, table):
    table().assign(type_id=np.arange(600) % 25).to_csv("data.csv", index=False)
    notes = cli(FIT).err
    assert "add --group patient" in notes
    assert "type_id" not in notes
    assert "add --group" not in cli(f"{FIT} --group patient").err


def test_python_leaves_out_a_count_under_any_name_unless_it_is_a_quantity(visits):
    rows = visits.rename(columns={"visit_id": "day"}).drop(columns="income")
    model, y = NuRDRegressor("linear", nuisance="site"), rows.day / 10 + rows.share
    with pytest.warns(UnspurWarning, match="Left out 'day' as an ID.*Float64"):
        assert model.fit(rows, y).feature_kinds_["day"] == "id"
    model.fit(rows.astype({"day": "Float64"}), y)
    assert np.corrcoef(model.predict(rows), rows.day)[0, 1] > 0.99


@pytest.mark.parametrize("name", ["order_id", "patient_id"])
def test_a_nuisance_named_as_an_id_is_fitted_by_its_ranks(visits, name):
    numbers = pd.Series(np.random.default_rng(0).choice(10**8, 200, replace=False) + 10**8, name=name)
    with pytest.warns(UnspurWarning, match="named like an ID"):
        model = NuRDClassifier("linear").fit(visits[["signal"]], visits.income, nuisance=numbers)
    assert model.nuisance_kinds_ == {name: "number"}
    assert not re.search(r"e\+08|\d{3},?\d{3},?\d{3}", repr(model.audit_))


def test_a_splitter_and_an_inferred_source_still_take_the_table_with_its_id(visits):
    class ById:
        def split(self, X, y, groups):
            return [
                (np.flatnonzero(X.visit_id % 2 != k), np.flatnonzero(X.visit_id % 2 == k)) for k in (0, 1)
            ]

    X = visits[["signal", "visit_id", "scanner"]]
    model = NuRDClassifier("linear", nuisance=Inferred(), cv=ById(), random_state=0).fit(X, visits.income)
    assert model.feature_kinds_["visit_id"] == "id"
    assert list(model.nuisance_source_.transform(X.to_numpy())) == list(model.nuisance_source_.transform(X))
