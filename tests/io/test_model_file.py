import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy import sparse

from unspur import UnspurError
from unspur._data.encoder import FeatureEncoder
from unspur._data.schema import Schema
from unspur._io.model_file import FORMAT_VERSION, read_model, seal, write_model
from unspur._records import record


@record("test-line")
class Line:
    slope: object
    intercept: float = 0.5


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert_same(got.tolist(), expected.tolist())
    elif dataclasses.is_dataclass(expected):
        assert_same(vars(got), vars(expected))
    elif isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    else:
        assert repr(got) == repr(expected)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.unspur"


@pytest.fixture
def saved(path):
    write_model(path, Line(np.arange(3.0)))
    return path.read_bytes()


DTYPES = st.sampled_from(["?", "i1", "u2", "i8", "u8", "f2", "f4", "f8", "U3", "M8[D]", "M8[ns]", "m8[s]"])
ARRAYS = hnp.arrays(DTYPES.map(np.dtype), hnp.array_shapes(min_dims=0, min_side=0, max_side=3))
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | ARRAYS


def branches(inner):
    keys = st.text() | st.just("type")
    return st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner) | inner.map(Line)


@given(st.recursive(LEAVES, branches, max_leaves=10))
def test_any_tree_comes_back_exactly(path, content):
    write_model(path, content)
    assert_same(read_model(path), content)


@pytest.mark.parametrize(
    "content",
    [
        [float("nan"), float("-inf"), -0.0, 2**80, "\ud800\x00é"],
        [
            np.float32(0.1),
            np.float64(1),
            np.int8(-3),
            np.True_,
            np.str_("a"),
            np.str_(""),
            np.datetime64("2020"),
        ],
        np.array(["<=50K", True, 1, 1.0, None, np.nan, np.int64(2), (1, 2)], dtype=object),
        np.array([["a", "bcd"]]).T,
        np.empty((0, 2), dtype=object),
        np.empty((2, 0)),
        np.array(["2020-01-01", "NaT"], dtype="M8[us]"),
        np.arange(24.0).reshape(4, 6)[::-2, ::3],
        np.arange(6).reshape(2, 3).T,
        np.broadcast_to(1.0, (2, 3)),
    ],
)
def test_awkward_values_come_back_exactly(path, content):
    write_model(path, content)
    assert_same(read_model(path), content)


def test_arrays_come_back_writable_and_in_native_order(path):
    write_model(path, np.arange(3, dtype=">i4"))
    loaded = read_model(path)
    loaded += 1
    assert loaded.tolist() == [1, 2, 3]


def test_long_text_is_compressed_outside_the_header(path):
    content = {"trees": "leaf_value=0.25\n" * 100_000, "words": tuple(f"word{i}" for i in range(10_000))}
    write_model(path, content)
    data = path.read_bytes()
    assert int.from_bytes(data[:8], "little") < 1000
    assert len(data) < 100_000
    assert read_model(path) == content


def test_fitted_features_can_be_saved(path):
    frame = pd.DataFrame(
        {
            "pay": [1.0, None, 3.0],
            "job": ["a", "b", None],
            "when": pd.date_range("2020", periods=3, tz="Asia/Tokyo"),
            "wait": pd.to_timedelta([1, 2, 3], unit="s"),
            "note": ["a good film", "a bad film", "dull and long"],
        }
    )
    for table in (frame, sparse.csr_matrix(np.eye(3))):
        fitted = Schema.of(table), FeatureEncoder.fit(table)
        write_model(path, fitted)
        loaded = read_model(path)
        assert_same(loaded, fitted)
        np.testing.assert_array_equal(loaded[1].linear(table).toarray(), fitted[1].linear(table).toarray())


def test_the_file_is_plain_safetensors(path, saved):
    assert [tensor.tolist() for tensor in safetensors.numpy.load_file(path).values()] == [[0, 1, 2]]


def test_saving_again_gives_the_same_bytes(path):
    files = set()
    for _ in range(10):
        write_model(path, [np.arange(3, dtype=dtype) for dtype in "ifdBif"] + ["x" * 10**5])
        files.add(path.read_bytes())
    assert len(files) == 1


def test_every_truncation_is_refused(path, saved):
    for data in [saved[:length] for length in range(len(saved))] + [saved + b"\0"]:
        path.write_bytes(data)
        with pytest.raises(UnspurError, match=r"damaged|empty"):
            read_model(path)


def test_every_flipped_bit_is_refused(path, saved):
    with path.open("rb+", buffering=0) as file:
        for bit in range(8 * len(saved)):
            data = bytearray(saved)
            data[bit // 8] ^= 1 << bit % 8
            file.seek(0)
            file.write(data)
            with pytest.raises(UnspurError, match="damaged"):
                read_model(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (pickle.dumps({"a": 1}), "looks like a pickle"),
        (b"age,job\n30,clerk\n" * 10, "not an unspur model"),
        (safetensors.numpy.save({"weight": np.ones(3)}, metadata={"format": "pt"}), "not an unspur model"),
    ],
    ids=["empty", "pickle", "csv", "safetensors"],
)
def test_a_foreign_file_is_refused(path, data, message):
    path.write_bytes(data)
    with pytest.raises(UnspurError, match=message):
        read_model(path)


def test_a_path_that_is_no_file_is_refused(tmp_path):
    with pytest.raises(UnspurError, match="no model file"):
        read_model(tmp_path / "absent")
    with pytest.raises(UnspurError, match="Cannot read"):
        read_model(tmp_path)


def read_manifest(path, content, version=FORMAT_VERSION):
    path.write_bytes(seal({"format": version, "unspur": "9.9", "content": content}, {}))
    return read_model(path)


def line(**fields):
    return {"type": "record", "tag": "test-line", "fields": fields}


def test_an_older_file_takes_the_defaults(path):
    assert_same(read_manifest(path, line(slope=2)), Line(2, 0.5))


@pytest.mark.parametrize(
    ("content", "version", "named"),
    [
        (None, FORMAT_VERSION + 1, f"format {FORMAT_VERSION + 1}"),
        (line(slope=2, bend=1), FORMAT_VERSION, "bend"),
        (line() | {"tag": "test-curve"}, FORMAT_VERSION, "test-curve"),
        ({"type": "set"}, FORMAT_VERSION, "set"),
    ],
)
def test_a_newer_file_asks_for_an_upgrade(path, content, version, named):
    with pytest.raises(UnspurError, match=f"needs a newer unspur.*9.9.*{named}"):
        read_manifest(path, content, version)


@pytest.mark.parametrize(
    "content", [line(), {}, {"type": "packed", "tensor": "0"}, {"type": "dict", "items": 1}]
)
def test_a_malformed_manifest_is_refused(path, content):
    with pytest.raises(UnspurError, match="not a valid unspur model"):
        read_manifest(path, content)


@pytest.mark.parametrize("value", [{1, 2}, {1: 2}, len, np.array([1j]), np.array([len]), np.ma.array([1])])
def test_an_unsavable_value_is_located_and_nothing_is_written(tmp_path, value):
    with pytest.raises(UnspurError, match=r"cannot be saved: model\['a'\]\[0\]\.slope"):
        write_model(tmp_path / "model", {"a": [Line(value)]})
    assert not list(tmp_path.iterdir())


def test_a_cycle_is_refused(path):
    cycle = []
    cycle.append(cycle)
    with pytest.raises(UnspurError, match="contains itself"):
        write_model(path, cycle)
