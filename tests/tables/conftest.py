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
