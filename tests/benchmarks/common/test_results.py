import pytest

from benchmarks.common.results import Results, publish


def test_a_table_needs_its_place(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- table:other --><!-- /table -->")
    with pytest.raises(ValueError, match="table:score"):
        publish(page, {"score": ""})


def test_a_page_keeps_its_prose_and_its_other_tables(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("".join(f"prose<!-- table:{place} -->old<!-- /table -->" for place in "abc"))
    publish(page, {"b": "new"})
    assert [page.read_text().count(word) for word in ("prose", "old", "new")] == [3, 2, 1]


def test_the_machine_is_described_with_its_versions():
    machine = {"processor": "chip", "cores": 2, "system": "Linux", "versions": {"Python": "3", "unspur": "1"}}
    assert Results(machine, []).describe_machine() == "Last run on chip (2 cores), Linux. Python 3, unspur 1."
