import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

from unspur import UnspurError
from unspur._data.encoder import FeatureEncoder
from unspur._data.table import as_table

pytestmark = pytest.mark.filterwarnings("error")


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def views(encoder, table):
    return np.hstack([dense(encoder.linear(table)), dense(encoder.trees(table))])


def one(values, dtype=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


@pytest.fixture(scope="module")
def mixed():
    rng, rows = np.random.default_rng(0), 60
    frame = pd.DataFrame(
        {
            "id": [f"p{i}" for i in range(rows)],
            "job": rng.choice(["Never worked", "Self employed", "Civil servant"], rows),
            "pay": rng.normal(size=rows).round(3),
            "when": pd.date_range("2021-01-01", periods=rows, freq="77h", tz="Europe/Paris"),
            "note": [" ".join(rng.choice(list("abcdefgh"), 5)) for _ in range(rows)],
            "one": 1,
            "code": pd.Categorical(rng.integers(3, size=rows)),
            "flag": pd.array(rng.random(rows) < 0.5, dtype="boolean"),
            "wait": pd.to_timedelta(rng.integers(10**6, size=rows), unit="s"),
        }
    )
    frame.iloc[3, [1, 2, 3, 4, 6, 7, 8]] = None
    return frame


def test_kinds_and_sources(mixed):
    encoder = FeatureEncoder.fit(mixed)
    assert " ".join(encoder.kinds) == "id category number date text constant category number number"
    assert not encoder.is_plain
    assert np.isfinite(encoder.linear(mixed).data).all()
    assert encoder.tree_sources[encoder.tree_categoricals].tolist() == [1, 6]
    sources = np.concatenate([encoder.linear_sources, encoder.tree_sources])
    before = np.nan_to_num(views(encoder, mixed))
    for position, name in enumerate(mixed):
        after = np.nan_to_num(views(encoder, mixed.assign(**{name: mixed[name].array[::-1]})))
        changed = set(sources[(after != before).any(axis=0)])
        assert changed == (set() if name in ("id", "one") else {position})


@pytest.mark.parametrize(
    "restore",
    [
        lambda frame: frame,
        lambda frame: frame.astype(object),
        lambda frame: frame.astype("category"),
        lambda frame: frame.to_numpy(),
        lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
        lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False))),
        lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False)), dtype=str),
        lambda frame: frame.assign(when=frame["when"].dt.tz_convert("Asia/Tokyo")),
        lambda frame: frame.assign(when=frame["when"].dt.tz_localize(None)),
    ],
)
def test_a_row_is_encoded_alike_whatever_its_dtypes_and_neighbours(mixed, restore):
    encoder = FeatureEncoder.fit(mixed)
    expected = views(encoder, mixed)
    for rows in (slice(None), slice(3, 4), slice(40, 41), slice(None, None, -1)):
        np.testing.assert_allclose(views(encoder, restore(mixed[rows])), expected[rows], atol=1e-12)


@pytest.mark.parametrize(
    ("values", "dtype", "kind"),
    [
        ([True, False, None], object, "number"),
        ([1, 2.5, None], object, "number"),
        ([Decimal("1.5"), Decimal(2)], object, "number"),
        (["1.5", "2", "?"], None, "number"),
        ([1, 2], "int64[pyarrow]", "number"),
        ([1, 0], "Sparse[int]", "number"),
        ([1, None], None, "number"),
        ([datetime.timedelta(1), datetime.timedelta(2), None], object, "number"),
        (["007", "12"], None, "category"),
        (["250.1", "V57"], None, "category"),
        ([1, "a", {"b": 2}, [3], None], object, "category"),
        (["2020-13-45", "2020-14-45"], None, "category"),
        (["!! ??", "?? .."], None, "category"),
        (pd.cut([1, 5, 9], 3), None, "category"),
        ([datetime.date(2020, 1, 1), datetime.date(9999, 12, 31), None], object, "date"),
        (["2020-01-01T10:00:00Z", "2020-01-02 11:00+02:00", "2020-03-01"], None, "date"),
        (pd.period_range("2020-01", periods=3, freq="M"), None, "date"),
        (pd.date_range("2020", periods=3, tz="dateutil/Europe/Paris"), None, "date"),
        (["2020-01-01", "2021-01-01", "2016-01-01"], "datetime64[s]", "date"),
        (["2021-01-01", None], "datetime64[ns]", "date"),
        ([None, None], object, "constant"),
        ([None, None], "datetime64[ns]", "constant"),
        (["a", "a"], None, "constant"),
    ],
)
def test_kind_of_a_column(values, dtype, kind):
    table = pd.concat([one(values, dtype)] * (2 if kind == "category" else 1))  # No level of one row is kept.
    encoder = FeatureEncoder.fit(table)
    assert encoder.kinds == (kind,)
    assert encoder.linear(table).shape[1] == len(encoder.linear_sources) > 0
    assert encoder.trees(table).shape[1] == len(encoder.tree_sources) > 0
    assert np.isfinite(encoder.linear(table)).all()
    assert encoder.linear(table).any() == (kind != "constant")


def test_an_array_of_strings_keeps_its_numbers():
    encoder = FeatureEncoder.fit(np.array([[30, "a"], [40, "b"]] * 2))
    assert encoder.kinds == ("number", "category")


@pytest.mark.parametrize("rows", [15, 100, 10_000])
def test_gaussian_columns_are_only_standardised(rows):
    X = np.random.default_rng(0).normal(5, 3, size=(rows, 20))
    encoder = FeatureEncoder.fit(X)
    assert encoder.is_plain
    np.testing.assert_allclose(encoder.linear(X + 6), StandardScaler().fit(X).transform(X + 6), atol=1e-10)
    np.testing.assert_array_equal(encoder.trees(X), X)


@pytest.mark.parametrize("wild", [1e12, np.inf, 1e308])
def test_a_wild_value_does_not_flatten_its_column(wild):
    X = np.random.default_rng(0).normal(size=(1000, 1))
    X[0] = wild
    linear = FeatureEncoder.fit(X).linear(X)
    assert 5 < linear[0, 0] < 20
    assert linear[1:].std() > 0.8


def test_a_rare_flag_is_kept_but_not_blown_up():
    X = np.eye(10_000, 1)
    assert np.ptp(FeatureEncoder.fit(X).linear(X)) == pytest.approx(20)


def test_a_missing_number_is_centred_and_flagged():
    X = np.array([[1, 0], [3, 2], [np.nan, 1]])
    encoder = FeatureEncoder.fit(X)
    assert encoder.linear(np.array([[np.nan, np.nan], [3, 1]])).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert not encoder.is_plain
    assert np.isnan(encoder.trees(X)[2, 0])


@given(arrays(float, (25, 3)), arrays(float, (4, 3)), st.sampled_from([np.asarray, sparse.csr_matrix]))
def test_any_floats_give_a_finite_linear_view_and_are_left_alone(train, later, form):
    tables = form(train.copy()), form(later.copy())
    encoder = FeatureEncoder.fit(tables[0])
    assert np.isfinite(dense(encoder.linear(tables[1]))).all()
    assert not np.isinf(dense(encoder.trees(tables[1]))).any()
    np.testing.assert_array_equal(dense(tables[0]), train)
    np.testing.assert_array_equal(dense(tables[1]), later)


@pytest.mark.parametrize("name", ["pay", "when", "wait"])
def test_text_in_the_wrong_column_is_located(mixed, name):
    later = mixed.astype(object)
    later.loc[7, name] = "soon"
    with pytest.raises(UnspurError, match=f"Column '{name}' held .* row 7 has 'soon'"):
        FeatureEncoder.fit(mixed).linear(later)


def test_rare_missing_and_new_levels():
    encoder = FeatureEncoder.fit(one(["a"] * 300 + ["b"] * 200 + [None, "c", "c", "d", "d", "lone"]))
    later = one(["a", "b", None, "c", "d", "new", "lone"])
    np.testing.assert_array_equal(encoder.linear(later), np.eye(5, 4)[[0, 1, 2, 3, 3, 4, 4]])
    np.testing.assert_array_equal(encoder.trees(later).ravel(), [0, 1, 2, 3, 3, np.nan, np.nan])


def test_a_level_has_one_code_however_it_is_written():
    encoder = FeatureEncoder.fit(one([0, 0, 0, 1, 1, 2, 2], "category"))
    assert encoder.trees(one([1, 1.0, "1", "1.0", " 1"], object)).ravel().tolist() == [1] * 5
    assert encoder.trees(one(pd.Categorical([2, 0], categories=[9, 2, 0]))).ravel().tolist() == [2, 0]


def test_many_levels_are_capped_and_sparse():
    table = one([f"site{i}" for i in range(1200)] * 5)
    linear = FeatureEncoder.fit(table).linear(table)
    assert sparse.issparse(linear)
    assert linear.shape[1] == 1001


def test_dates_give_a_trend_and_the_cycles_that_vary():
    table = one(pd.date_range("1970-01-01", periods=14))
    encoder = FeatureEncoder.fit(table)
    assert encoder.trees(table).tolist() == [[day, (day + 3) % 7] for day in range(14)]
    waves = encoder.linear(table)[:, 1:]
    np.testing.assert_allclose(waves[:7], waves[7:])
    assert np.linalg.matrix_rank(waves) == 6


def test_hours_are_local():
    table = one(pd.date_range("2021-07-01 09:00", periods=2, freq="h", tz="America/New_York"))
    assert FeatureEncoder.fit(table).trees(table)[:, 1].tolist() == [9, 10]


def test_text_matches_scikit_learn():
    texts = ["A good, good film", "not a good film", "Très mauvais film", "dull and long"]
    later = ["good good good film", "unheard of", ""]
    encoder = FeatureEncoder.fit(as_table(texts))
    peer = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), sublinear_tf=True, min_df=2).fit(texts)
    order = [peer.vocabulary_[term] for term in encoder.parts[0].vocabulary]
    assert len(order) == len(peer.vocabulary_)
    peer.idf_ = peer.idf_ * [0.7 if " " in term else 1 for term in peer.get_feature_names_out()]
    np.testing.assert_allclose(dense(encoder.linear(as_table(later))), dense(peer.transform(later))[:, order])


def test_sparse_columns_are_shrunk_but_never_enlarged():
    X = np.array([[0.01, 300, 0], [0, 0, 0], [0, 300, 0]])
    encoder = FeatureEncoder.fit(sparse.csr_matrix(X))
    assert encoder.kinds == ("number", "number", "constant")
    for later in (X, sparse.csr_matrix(X)):
        assert encoder.linear(later).toarray().tolist() == [[0.01, 1], [0, 0], [0, 1]]
        np.testing.assert_array_equal(encoder.trees(later).toarray(), X[:, :2])


def test_a_model_of_dense_rows_takes_sparse_ones():
    encoder = FeatureEncoder.fit(np.eye(3))
    np.testing.assert_array_equal(encoder.linear(sparse.csr_matrix(np.eye(3))), encoder.linear(np.eye(3)))


def test_a_huge_number_is_encoded_alike_with_and_without_an_infinity_beside_it():
    column = np.array([[1.0], [2e100], [np.inf]])
    encoder = FeatureEncoder.fit(column)
    assert encoder.trees(column[:2])[1] == encoder.trees(column)[1]
