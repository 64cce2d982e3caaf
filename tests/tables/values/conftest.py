import pyarrow as pa
import pytest

from unspur._tables.values import Part, ValueOptions, read_columns


def _part(columns, separator, name):
    arrays = {
        column: pa.chunked_array([cells if isinstance(cells, pa.Array) else pa.array(cells, pa.string())])
        for column, cells in columns.items()
    }
    return Part(arrays, lambda row: f"line {row + 2} of {name}", separator)


@pytest.fixture(scope="session")
def read():
    """Read files, each given as its columns, or as the cells of its one column "x"."""

    def read(*files, separator=",", types=None, like=None, **options):
        parts = [
            _part(file if isinstance(file, dict) else {"x": file}, separator, f"{letter}.csv")
            for letter, file in zip("abc", files, strict=False)
        ]
        return read_columns(parts, ValueOptions(**options), types or {}, like or {})

    return read


@pytest.fixture(scope="session")
def values(read):
    """The values of column "x", with None for the missing."""

    def values(*files, **options):
        column = read(*files, **options).frame["x"]
        return [None if missing else value for value, missing in zip(column, column.isna(), strict=True)]

    return values
