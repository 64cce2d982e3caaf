import csv
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from unspur import read_table


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return saved


@pytest.fixture
def table_of(saved):
    return lambda content, name="table.csv", **options: read_table(saved(content, name), **options)


@pytest.fixture(scope="session")
def read():
    """Read files, each given as its columns or as the cells of its one column "x". An Arrow array goes to Parquet."""

    def read(*files, separator=",", **options):
        sources = []
        for letter, file in zip("abc", files, strict=False):
            columns = file if isinstance(file, dict) else {"x": file}
            columns = columns | {"row": [f"r{row}" for row in range(len(next(iter(columns.values()))))]}
            if isinstance(columns.get("x"), pa.Array):
                pq.write_table(pa.table(columns), source := io.BytesIO())
            else:
                csv.writer(text := io.StringIO(), delimiter=separator).writerows(
                    [columns, *zip(*columns.values(), strict=True)]
                )
                source = io.BytesIO(text.getvalue().encode())
            source.seek(0)
            source.name = f"{letter}.csv"
            sources.append(source)
        return read_table(sources, separator=separator, header=True, skip_rows=0, totals=False, **options)

    return read


@pytest.fixture(scope="session")
def values(read):
    """The values of column "x", with None for the missing."""

    def values(*files, **options):
        column = read(*files, **options)["x"]
        return [None if missing else value for value, missing in zip(column, column.isna(), strict=True)]

    return values
