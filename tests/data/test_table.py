import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from unspur import UnspurError
from unspur._data.hashing import hash_rows
from unspur._data.schema import Schema
from unspur._data.table import as_table, take_rows

FRAME = pd.DataFrame({"age": [30, 40, 50], "job": ["a", "b", "c"], "pay": [1.5, 2.5, 3.5]})


@pytest.mark.parametrize("X", [FRAME, np.eye(3), sparse.csr_matrix(np.eye(3))])
def test_a_table_is_not_copied(X):
    assert as_table(X) is X


@pytest.mark.parametrize("form", ["coo", "csc", "csr", "lil", "dok", "dia", "bsr"])
def test_every_sparse_format_becomes_csr(form):
    table = as_table(sparse.coo_array(np.eye(3)).asformat(form))
    assert isinstance(table, sparse.csr_matrix)
    np.testing.assert_array_equal(table.toarray(), np.eye(3))


@pytest.mark.parametrize("X", [pa.table(FRAME), FRAME.to_dict("list"), FRAME.to_dict("records")])
def test_other_tables_with_names_become_frames(X):
    pd.testing.assert_frame_equal(as_table(X), FRAME)


@pytest.mark.parametrize("wrap", [list, tuple, np.array, pd.Series, pa.array])
def test_texts_stay_flat(wrap):
    table = as_table(wrap(["a good film", "a bad film"]))
    assert table.dtype == object
    assert table.tolist() == ["a good film", "a bad film"]


def test_values_survive_conversion():
    assert as_table([[1.5, "a"], [2, "b"]]).tolist() == [[1.5, "a"], [2, "b"]]
    assert as_table(pd.Series([1, 2], name="age")).to_dict("list") == {"age": [1, 2]}
    np.testing.assert_array_equal(as_table(np.ma.array([[1, 2]], mask=[[0, 1]])), [[1, np.nan]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.arange(3.0), "Reshape your data"),
        (np.arange(3).astype(object), "Reshape your data"),
        (sparse.coo_array(np.arange(3)), "Reshape your data"),
        (np.empty((0, 3)), "0 rows"),
        ([], "0 rows"),
        (np.empty((12, 0)), r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required."),
        (np.ones((2, 2)) * 1j, "Complex data not supported"),
        (pd.DataFrame({"a": [1j]}), "Complex data not supported"),
        (np.ones((2, 2, 2)), "3 dimensions"),
        ([[1, 2], [3]], "differ in length"),
        ({"a": [1], "b": [1, 2]}, "cannot be read as a table"),
        ("data.csv", "single str"),
        (None, "single NoneType"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "named 'a'"),
    ],
)
def test_what_is_not_a_table_is_refused(X, message):
    with pytest.raises(UnspurError, match=message):
        as_table(X)


def test_rows_are_taken_by_position():
    assert take_rows(FRAME.set_axis([2, 0, 1]), [2, 0])["age"].tolist() == [50, 30]
    assert take_rows(sparse.csr_matrix(np.eye(3)), [2]).toarray().tolist() == [[0, 0, 1]]
    assert take_rows(np.eye(2), [False, True]).tolist() == [[0, 1]]
    assert take_rows(np.eye(2), []).shape == (0, 2)


@given(arrays(float, (30, 3), elements=st.sampled_from([0.0, -0.0, 1, -1, 2, np.nan, -np.nan, np.inf])))
def test_hashes_agree_exactly_where_rows_do(X):
    hashes = hash_rows(X)
    equal = ((X[:, None] == X) | (np.isnan(X[:, None]) & np.isnan(X))).all(axis=2)
    np.testing.assert_array_equal(hashes[:, None] == hashes, equal)
    for same in (sparse.csr_matrix(X), pd.DataFrame(X).astype({0: "float32"}), X.astype(object)):
        np.testing.assert_array_equal(hash_rows(same), hashes)


def test_hashes_tell_similar_rows_apart():
    bits = (np.arange(2**16)[:, None] >> np.arange(16)) & 1
    for X in (bits, 2.0 * bits - 1, 2**60 + np.arange(100)[:, None]):
        assert len(np.unique(hash_rows(X))) == len(X)


def test_hashes_of_mixed_columns_follow_their_rows():
    frame = pd.DataFrame(
        {
            "word": ["a", "b", "a", "a", None],
            "when": pd.to_datetime(["2020-01-01"] * 3 + ["2021-01-01", None], utc=True),
            "list": [[1], [1], [1], [1], None],
            "count": pd.array([1, 1, 1, 1, None], dtype="Int64"),
        }
    )
    hashes = hash_rows(frame)
    assert pd.factorize(hashes)[0].tolist() == [0, 1, 0, 2, 3]
    np.testing.assert_array_equal(hash_rows(frame[::-1]), hashes[::-1])


def test_columns_are_found_by_name():
    shuffled = FRAME[["pay", "job", "age"]].assign(extra=0)
    pd.testing.assert_frame_equal(Schema.of(FRAME).align(shuffled, "Model"), FRAME)


def test_missing_columns_are_named_with_the_nearest():
    with pytest.raises(UnspurError, match=r"'age' is not in.*Did you mean 'Age'.*Also missing: 'pay'"):
        Schema.of(FRAME).align(FRAME[["age", "job"]].rename(columns={"age": "Age"}), "Model")


def test_unnamed_input_is_counted():
    with pytest.raises(UnspurError, match="X has 1 features, but Model is expecting 4 features as input"):
        Schema.of(np.eye(4)).align(np.ones((2, 1)), "Model")


def test_integer_labels_are_names_too():
    frame = pd.DataFrame(np.eye(4))
    columns = Schema.of(frame[[0, 3]])
    for later in (frame[[3, 2, 1, 0]], frame.rename(columns=str)):
        pd.testing.assert_frame_equal(columns.align(later, "Model"), frame[[0, 3]])
    with pytest.raises(UnspurError, match="'3' is not in"):
        columns.align(frame[[0, 1]], "Model")


def test_input_takes_the_form_that_training_saw():
    for unnamed in (FRAME.to_numpy(), FRAME.set_axis(range(3), axis=1)):
        pd.testing.assert_frame_equal(Schema.of(FRAME).align(unnamed, "Model"), FRAME)
    assert Schema.of(as_table(["x y"])).align(FRAME[["job"]], "Model").tolist() == ["a", "b", "c"]
    assert isinstance(Schema.of(np.eye(3)).align(FRAME, "Model"), np.ndarray)
